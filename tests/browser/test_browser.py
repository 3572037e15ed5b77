"""The timeline in real JupyterLab and Notebook 7."""

import subprocess
import sys
import threading

import pytest
from browsers import needs_chromium
from playwright.sync_api import expect

from nbtools.notebook.history import ipynb
from nbtools.record import saved
from nbtools.testing import Reply, call

pytestmark = needs_chromium

TOOLS = """%%tools
import time, matplotlib.pyplot as plt
def wait(seconds: float, n: int = 0):
    print("waiting"); time.sleep(seconds)
    return seconds
def echo(text: str): print(text); raise ValueError(text)
def plot(): plt.figure(figsize=(3, 1)); plt.plot([1, 2])"""
DROP = "%%tools --confirm\ndef drop(table: str, force: bool = False): return 'gone'"
EVIL = "<img src='http://x.invalid/a' onerror='window.hit=1'><script>window.hit=1</script>"
ANSWER = f"A coat is $40 and boots are $90. {EVIL} ![a](http://x.invalid/b) [b](javascript:window.hit=1) **Done**"


@pytest.fixture
def write(lab, provider):
    setup = f"%load_ext nbtools\n%chat scripted --base-url {provider.url}"
    return lambda *cells: lab.write(setup, TOOLS, DROP, *cells)


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_live_rows_and_every_button(lab, write, provider, app):
    provider.add(
        [
            call("wait", seconds=0.3),
            call("wait", seconds=0.3),
            *(call("drop", table=t) for t in "abc"),
        ],
        Reply("Some **words** so far", stall=True),
    )
    with lab.open(write("%%ask\n?", "print('after')"), app) as notebook:
        page = notebook.page
        notebook.run_all()
        live = page.locator(".nbt-live")
        expect(live).to_contain_text("drop(table='a', force=False)")
        first, second = (live.locator(f"[data-key=r1c{n}] .nbt-bar").bounding_box() for n in (1, 2))
        assert second["x"] < first["x"] + first["width"] / 2

        live.locator("[data-key=r1c1] summary").press("Enter")
        expect(live).to_contain_text("For the model")
        live.locator("[data-key=r1] summary").first.click()
        expect(live).to_contain_text("stopped for 5 calls")
        live.locator("[data-key=r1] summary").first.click()

        live.get_by_role("button", name="Allow").click()
        live.locator("[data-key=r1c4] input").press_sequentially("not dd that")
        live.get_by_role("button", name="Deny").click()
        last = live.locator("[data-key=r1c5]").get_by_role("button", name="Allow")
        expect(last).to_be_enabled()
        last.press("Enter")
        expect(live.locator(".nbt-answer strong")).to_have_text("words")
        assert provider.requests[1].results[2:] == [
            "gone",
            "This call was denied: not dd that",
            "gone",
        ]

        live.get_by_role("button", name="Stop").click()
        notebook.wait()
        expect(live).to_have_count(0)
        expect(page.locator(".nbt details[open]")).to_contain_text("waiting")
        expect(page.locator(".nbt")).to_contain_text("This answer is incomplete")
        kept = notebook.save()
    assert kept.cells[-1].outputs == [] and provider.hangups == 1
    assert "widgets" not in kept.metadata and "jupyter.widget" not in str(kept)


def test_stop_during_a_tool_and_run_all_keeps_its_order(lab, write, provider):
    provider.add(call("drop", table="a"), "ok", call("wait", seconds=600))
    with lab.open(
        write("order = [1]", "%%ask\n?", "order += [2]", "print(order)", "%%ask\n?", "print(3)")
    ) as notebook:
        notebook.run_all()
        notebook.page.get_by_role("button", name="Allow").click()
        expect(notebook.page.locator(".nbt-live")).to_contain_text("running")
        notebook.page.get_by_role("button", name="Stop").click()
        notebook.wait()
        cells = notebook.save().cells
    assert (cells[-3].outputs[0].text, cells[-1].outputs) == ("[1, 2]\n", [])


def test_the_fallback_when_the_front_end_lacks_anywidget(lab, write, provider):
    provider.add(call("drop", table="a"), Reply("So far", stall=True))
    with lab.open(write("%%ask\n?"), without="**/anywidget/**") as notebook:
        page = notebook.page
        notebook.run_all()
        page.locator(".jp-Stdin-input").fill("y")
        page.locator(".jp-Stdin-input").press("Enter")
        expect(page.locator(".nbt")).to_contain_text("So far")
        outputs = " ".join(page.locator(".jp-OutputArea").all_inner_texts())
        assert "rror" not in outputs and "widget" not in outputs
        notebook.command("notebook:interrupt-kernel")
        notebook.wait()
    assert provider.requests[1].results == ["gone"]


def looks_right(page):
    timeline = page.locator(".nbt").first
    expect(timeline).to_contain_text("A coat is $40 and boots are $90. <img")
    expect(timeline.locator("img")).to_have_count(1)
    expect(timeline.locator("img")).to_be_visible()
    assert timeline.locator("mjx-container, script, a[href*=javascript]").count() == 0
    assert timeline.locator("summary").first.bounding_box()["height"] < 26
    assert timeline.locator(".nbt-ok-bar").first.bounding_box()["width"] > 10
    timeline.locator("summary", has_text="echo").click()
    expect(timeline.get_by_text("Traceback")).to_be_visible()


def test_save_reopen_untrusted_and_export(lab, write, provider):
    gate = threading.Event()

    def answer_when_let(_request):
        gate.wait(30)
        return Reply(ANSWER, reasoning=EVIL, pace=0.03)

    provider.add(
        [call("wait", seconds=0.5, n=2**60 + 1), call("echo", text=EVIL), call("plot"), call(EVIL)],
        answer_when_let,
    )
    name = write(
        "%%ask -o turn\n?",
        "from nbtools.record import saved; print(saved.dump(turn)['json'], end='')",
    )
    with lab.open(name) as notebook:
        notebook.run_all()
        notebook.page.locator(".nbt-live summary", has_text="echo").click()
        expect(notebook.page.get_by_text("Traceback")).to_be_visible()
        notebook.page.locator(".nbt-live summary", has_text="echo").click()
        gate.set()
        notebook.wait()
        looks_right(notebook.page)
        assert (notebook.page.evaluate("window.hit"), notebook.page.strays) == (None, [])
        kept = notebook.save()
    assert kept.cells[-2].outputs[0].data[saved.MIME]["json"] == kept.cells[-1].outputs[0].text
    assert ipynb.read(lab.root / name).turns[0].calls[0].arguments["n"] == 2**60 + 1

    stranger = lab.root / f"untrusted-{name}"
    stranger.write_text((lab.root / name).read_text().replace("%%ask -o turn", "%%ask"))
    for path in (name, stranger.name):
        with lab.open(path) as notebook:
            looks_right(notebook.page)
            assert notebook.page.locator(".nbt style").count() == (path == name)
    subprocess.run(
        [sys.executable, "-m", "nbconvert", "--to=html", stranger], check=True, capture_output=True
    )
    page = lab.page(java_script_enabled=False)
    page.goto(stranger.with_suffix(".html").as_uri())
    looks_right(page)
    page.close()


def test_five_calls_fit_and_a_narrow_window_does_not_overflow(lab, write, provider):
    provider.add(
        [call("wait", seconds=0, n=n) for n in range(3)], [call("wait", seconds=0.1)] * 2, "Done."
    )
    with lab.open(write("%%ask\n?"), "notebook") as notebook:
        notebook.run_all()
        notebook.wait()
        box = notebook.page.locator(".nbt-box")
        expect(box).to_contain_text("Round 3")
        assert box.bounding_box()["height"] <= 250
        notebook.page.set_viewport_size({"width": 420, "height": 1600})
        assert box.evaluate("box => box.scrollWidth <= box.clientWidth")


def test_a_thousand_calls_and_twenty_thousand_tokens(lab, write, provider):
    rounds = [[call("wait", seconds=0.1, n=100 * r + n) for n in range(100)] for r in range(10)]
    provider.add(*rounds, Reply("word " * 19_999 + "last", chunk=25, pace=0.0005))
    with lab.open(write("%%ask --max-rounds 20\n?")) as notebook:
        notebook.run_all()
        expect(notebook.page.locator(".nbt-live")).to_contain_text("Calls 1–")
        notebook.wait()
        expect(notebook.page.locator(".nbt")).to_contain_text("word last")
        expect(notebook.page.locator(".nbt-head")).to_contain_text("1,000 calls")
        assert "rate exceeded" not in notebook.page.content()
