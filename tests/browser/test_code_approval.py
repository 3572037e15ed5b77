"""Approving code in real JupyterLab."""

from browsers import needs_chromium, press
from playwright.sync_api import expect

from nbtools.testing import call

pytestmark = needs_chromium

CODE = (
    """import math  # 退款率
def rate(rows, floor=0.5):
    return len([r for r in rows if r > floor]) / len(rows)
note = "<b>\u202eab\u200b</b>"
db.execute("select 1")
"""
    + "".join(f"x{n} = {n}\n" for n in range(20))
    + "rate([0, 1])"
)


def test_code_is_shown_whole_and_the_rest_of_a_turn_can_be_allowed(lab, provider, tmp_path):
    steps = [call("python", code=code) for code in (CODE, "1", "2")]
    provider.add(*steps, call("send", body="Dear Bo,\n\nHello."), "ok", steps[1], "ok")
    name = lab.write(
        f"%load_ext nbtools\n%chat scripted --base-url {provider.url}\n%tools use python",
        "%%tools --confirm\nimport sqlite3\ndb = sqlite3.connect(':memory:')\ndef send(body: str): return 'sent'",
        "%%ask\nLook at {{db}}",
        "%%ask\nAgain",
    )
    with lab.open(name) as notebook:
        page = notebook.page
        notebook.run_all()
        lines = page.locator(".nbt-live .nbt-lines")
        expect(lines).to_contain_text("rate([0, 1])")
        assert lines.text_content() == CODE.replace("\u202e", r"\u202e").replace(
            "\u200b", r"\u200b"
        )
        assert lines.evaluate("pre => pre.scrollHeight <= pre.clientHeight")
        expect(lines.locator(".nbt-keyword").first).to_have_text("import")
        expect(page.locator(".nbt-live")).to_contain_text("db (Connection) is shared")
        page.locator(".nbt-live").screenshot(path=tmp_path / "light.png")
        notebook.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        page.locator(".nbt-live").screenshot(path=tmp_path / "dark.png")

        allow = page.get_by_role("button", name="Allow", exact=True)
        rest = page.get_by_role("button", name="Allow python for the rest of this turn")
        press(allow)
        expect(lines).to_have_text("1")
        press(rest)
        expect(lines).to_contain_text("Dear Bo,")
        expect(rest).to_have_count(0)
        page.locator(".nbt-live").screenshot(path=tmp_path / "lines.png")
        press(allow)
        expect(rest).to_have_count(1)
        press(page.get_by_role("button", name="Deny"))
        notebook.wait()
    results = [request.results[-1] for request in provider.requests if request.results]
    assert results[:4] == ["{{python_1}}: 0.5", "{{python_2}}: 1", "{{python_3}}: 2", "sent"]
    assert results[-1] == "This call was denied."
