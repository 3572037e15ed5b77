"""Inner chats while they run, in real JupyterLab."""

import os

import pytest
from browsers import PANEL, needs_chromium, press
from playwright.sync_api import expect

from nbtools.testing import Reply, call

pytestmark = needs_chromium

SETUP = """import nbtools
def send(to: str): return "sent"
clerk = nbtools.Chat("scripted", base_url="{url}", tools=[nbtools.tool(send, confirm=True)])
mailer = clerk.as_tool("mailer", "Sends mail.")
def label(): return len(clerk.map([f"row {{n}}" for n in range(30)]))
async def later(): return (await clerk.ask_async("Mail Ada")).text
lead = nbtools.Chat("scripted", base_url="{url}", tools=[mailer, later])
%chat scripted --reset --base-url {url}
%tools add mailer label later"""


@pytest.fixture(scope="module")
def shared(lab):
    with lab.open(lab.write("%load_ext nbtools")) as notebook:
        notebook.page.set_viewport_size({"width": 1200, "height": 1300})
        notebook.run_all()
        notebook.wait()
        yield notebook


@pytest.fixture
def notebook(shared, provider):
    shared.command("notebook:clear-all-cell-outputs")
    shared.run(shared.add(SETUP.format(url=provider.url)))
    yield shared
    shared.page.evaluate(f"{PANEL}.sessionContext.session.kernel.interrupt()")


def photograph(notebook, name):
    if folder := os.environ.get("NBTOOLS_SCREENSHOTS"):
        notebook.page.screenshot(path=f"{folder}/{name}.png")


@pytest.mark.parametrize(
    ("source", "asked"),
    [
        ("%%ask\nTell Ada.", call("mailer", question="Mail Ada")),
        ("%%ask\nTell Ada later.", call("later")),
        ("await lead.ask_async('Tell Ada.', show=True)", call("mailer", question="Mail Ada")),
    ],
    ids=["magic", "async tool", "awaited"],
)
def test_an_inner_call_is_approved_with_its_own_buttons(notebook, provider, source, asked):
    steps = [{"calls": [asked]}, {"calls": [call("send", to="Ada")]}, {"text": "Mailed."}]
    provider.add(*[Reply(**step, usage=(1000, 10, 0)) for step in [*steps, {"text": "Told."}]])
    notebook.start(notebook.add(source))
    live = notebook.page.locator(".nbt-live")
    allow = live.locator("[data-key=r1c1i1-r1c1]").get_by_role("button", name="Allow", exact=True)
    expect(allow).to_be_visible(timeout=20_000)
    expect(live).to_contain_text("waiting for you")
    expect(live).to_contain_text("2,000 in")
    photograph(notebook, "inner-approval")
    press(allow)
    notebook.wait()
    final = notebook.page.locator(".nbt").last
    expect(final).to_contain_text("4,000 in")
    expect(final).to_contain_text("sent")


def test_stop_reaches_the_rows_of_an_inner_map(notebook, provider):
    provider.add(call("label"), *["Fine."] * 14, *[Reply("Let me see", stall=True)] * 8)
    notebook.start(notebook.add("%%ask\nLabel them."))
    live = notebook.page.locator(".nbt-live")
    expect(live).to_contain_text("22 turns in all · 8 running", timeout=20_000)
    expect(live).to_contain_text("Let me see")
    photograph(notebook, "inner-map")
    press(live.get_by_role("button", name="Stop"))
    notebook.wait()
    expect(notebook.page.locator(".nbt").last).to_contain_text("22 turns in all")
    expect(notebook.page.locator("progress")).to_have_count(0)
    assert len(provider.requests) == 23
