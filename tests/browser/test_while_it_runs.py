"""A running turn under a real mouse and real keys, in real JupyterLab."""

import threading

import pytest
from browsers import PANEL, needs_chromium, press
from playwright.sync_api import expect

from nbtools.testing import Reply, call

pytestmark = needs_chromium

TOOLS = """%%tools
import os, time
def count(until: str):
    n = 0
    while not os.path.exists(until):
        n += 1; print(f"line {n};"); time.sleep(0.02)
    return "counted"
def echo(n: int): return n"""
SEND = "%%tools --confirm\ndef send(body: str): return 'sent'"
SELECTED = "getSelection().toString()"


@pytest.fixture(scope="module")
def shared(lab):
    with lab.open(lab.write("%load_ext nbtools", TOOLS, SEND)) as notebook:
        notebook.page.set_viewport_size({"width": 1200, "height": 800})
        notebook.run_all()
        notebook.wait()
        yield notebook


@pytest.fixture
def notebook(shared, provider):
    shared.command("notebook:clear-all-cell-outputs")
    shared.run(shared.add(f"%chat scripted --reset --base-url {provider.url}"))
    yield shared
    shared.page.evaluate(f"{PANEL}.sessionContext.session.kernel.interrupt()")


def ask(notebook, source="%%ask\n?"):
    notebook.start(notebook.add(source))
    return notebook.page.locator(".nbt-live")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def summary(live, key):
    return live.locator(f"[data-key={key}] summary").first


def drag_over(page, box, width):
    page.mouse.move(box["x"] + 1, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + width, box["y"] + 8, steps=3)
    page.wait_for_timeout(100)
    page.mouse.up()
    selected = page.evaluate(SELECTED)
    assert selected.strip()
    return selected


def test_a_streaming_row_takes_every_press_and_keeps_the_readers_place(notebook, provider):
    page = notebook.page
    thoughts = "".join(f"thought {n}\n" for n in range(9000))
    provider.add(Reply("Done.", reasoning=thoughts, chunk=6, pace=0.002))
    live = ask(notebook)
    row = live.locator("[data-key=r1t] details")
    for number in range(9):
        press(summary(live, "r1t"))
        assert row.evaluate("row => row.open") == (number % 2 == 0)
    block = row.locator("pre")
    expect(block).to_contain_text("thought")
    block.hover()
    page.mouse.wheel(0, 170)
    page.wait_for_timeout(300)
    selected = drag_over(page, block.bounding_box(), 90)
    place = "pre => [pre.scrollTop, pre.textContent.slice(0, 40)]"
    before, length = block.evaluate(place), len(block.text_content())
    page.wait_for_function(
        "([pre, length]) => pre.textContent.length > length + 13000",
        arg=[block.element_handle(), length],
    )
    assert before[0] > 0 and block.evaluate(place) == before
    assert page.evaluate(SELECTED) == selected
    press(button(live, "■ Stop"))
    notebook.wait()


def test_what_is_open_inside_a_row_stays_so(notebook, provider):
    provider.add(call("echo", n=1), Reply("word " * 9000, chunk=5, pace=0.02))
    live = ask(notebook)
    press(summary(live, "r1"))
    press(live.locator("summary", has_text="Raw request"))
    inner = notebook.page.locator(".nbt details details", has_text="Raw request")
    words = live.locator(".nbt-answer").text_content().strip()
    expect(live.locator(".nbt-answer")).to_contain_text(words + " word" * 30)
    assert inner.evaluate("inner => inner.open && inner.contains(document.activeElement)")
    press(button(live, "■ Stop"))
    notebook.wait()


def test_a_selection_in_the_answer_outlasts_the_stream(notebook, provider):
    provider.add(Reply("".join(f"word{n} " for n in range(200)), chunk=4, pace=0.02))
    live = ask(notebook)
    answer = live.locator(".nbt-answer")
    expect(answer).to_contain_text("word5 ")
    answer.scroll_into_view_if_needed()
    selected = drag_over(notebook.page, answer.bounding_box(), 70)
    expect(answer).to_contain_text(f"word{len(answer.text_content().split()) + 10} ")
    assert notebook.page.evaluate(SELECTED) == selected
    notebook.wait()
    expect(live).to_have_count(0)
    assert notebook.page.evaluate(SELECTED) == selected


def test_prints_show_as_they_come_and_the_end_moves_nothing(notebook, provider, tmp_path):
    page, flag = notebook.page, tmp_path / "enough"
    provider.add([call("echo", n=n) for n in range(75)], call("count", until=str(flag)), "Done.")
    live = ask(notebook)
    press(summary(live, "r2c1"))
    expect(live).to_contain_text("line 60;")
    expect(live).not_to_contain_text("The model received")
    block = page.locator(".nbt pre", has_text="line 1;")
    block.hover()
    page.mouse.wheel(0, 200)
    page.wait_for_timeout(300)
    place = "pre => [pre.scrollTop, Math.round(pre.closest('details').getBoundingClientRect().top)]"
    before = block.evaluate(place)
    page.screenshot(path=tmp_path / "running.png")
    flag.touch()
    notebook.wait()
    expect(live).to_have_count(0)
    page.wait_for_timeout(300)
    page.screenshot(path=tmp_path / "ended.png")
    assert before[0] > 0 and block.evaluate(place) == pytest.approx(before, abs=2)
    expect(page.locator(".nbt summary:focus")).to_contain_text("count")


def test_a_reason_and_the_focus_are_kept(notebook, provider):
    page = notebook.page
    provider.add([call("send", body=body) for body in ("Dear Bo,\n\n你好", "b", "c")], "ok")
    live = ask(notebook)
    assert live.locator(".nbt-lines").inner_text() == "Dear Bo,\n\n你好"
    press(live.locator("input"))
    page.keyboard.type("not 这个")
    press(summary(live, "r1c1"))
    expect(live).to_contain_text("Arguments")
    press(live.locator("input"))
    page.keyboard.press("End")
    page.keyboard.type(" one")
    page.keyboard.press("Enter")

    expect(button(live.locator("[data-key=r1c2]"), "Allow")).to_be_enabled()
    expect(summary(live, "r1c1")).to_be_focused()
    for _ in range(5):
        if not live.locator("button:focus").count():
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(button(live.locator("[data-key=r1c3]"), "Allow")).to_be_enabled()
    expect(summary(live, "r1c2")).to_be_focused()
    press(button(live, "Deny"))
    notebook.wait()
    denied = "This call was denied"
    assert provider.requests[1].results == [f"{denied}: not 这个 one", "sent", f"{denied}."]


def test_a_press_that_began_as_allow_appeared_allows_nothing(notebook, provider):
    page = notebook.page
    provider.add([call("send", body=body) for body in "ab"], "ok")
    live = ask(notebook)
    first = button(live, "Allow")
    expect(first).to_be_enabled()
    # The clock stands still, so that a slow machine presses as early as a quick hand does.
    page.evaluate(
        "() => { const real = window.setTimeout; window.late = [];"
        "window.setTimeout = (f, ms, ...rest) => ms === 400 ? late.push(f) : real(f, ms, ...rest);"
        "window.resume = () => { window.setTimeout = real; late.forEach(f => f()) } }"
    )
    press(first)
    second = button(live.locator("[data-key=r1c2]"), "Allow")
    second.hover()
    page.mouse.down()
    page.evaluate("resume()")
    page.wait_for_timeout(100)
    page.mouse.up()
    press(button(live, "Deny"))
    notebook.wait()
    assert provider.requests[1].results == ["sent", "This call was denied."]


def test_approval_outlasts_a_second_view_and_a_cleared_output(notebook, provider, tmp_path):
    page = notebook.page
    provider.add([call("send", body=body) for body in "abc"], "ok")
    live = ask(notebook)
    expect(button(live, "Allow")).to_be_visible()
    notebook.command("notebook:create-output-view")
    expect(button(live, "Allow")).to_have_count(2)
    press(button(page.locator(".jp-LinkedOutputView"), "Allow"))
    expect(button(live.locator("[data-key=r1c2]"), "Allow")).to_have_count(2)
    press(page.locator(".lm-TabBar-tab", has_text="Output View").locator(".lm-TabBar-tabCloseIcon"))
    expect(live).to_have_count(1)
    press(button(live, "Deny"))
    expect(button(live.locator("[data-key=r1c3]"), "Allow")).to_be_visible()
    notebook.command("notebook:clear-cell-output")
    dock = page.locator(".nbt-dock")
    expect(button(dock, "Allow")).to_be_enabled()
    page.screenshot(path=tmp_path / "dock.png")
    press(button(dock, "Allow"))
    notebook.wait()
    expect(dock).to_have_count(0)
    assert provider.requests[1].results == ["sent", "This call was denied.", "sent"]


@pytest.mark.parametrize("asking", ["chat.ask", "await chat.ask_async"])
def test_a_python_call_shows_its_timeline_once(notebook, provider, asking):
    provider.add(call("send", body="a"), "It is **sent**.", Reply("So far", stall=True))
    notebook.run(notebook.add("import nbtools; chat = nbtools.current_chat()"))
    live = ask(notebook, f"{asking}('?', show=True)")
    press(button(live, "Allow"))
    notebook.wait()
    expect(notebook.page.locator(".nbt-answer strong")).to_have_text("sent")
    (output,) = notebook.save().cells[-1].outputs
    assert set(output.data) == {"text/html", "text/plain"}

    ask(notebook, f"{asking}('!', show=True)")
    expect(live).to_contain_text("So far")
    press(button(live, "■ Stop"))
    notebook.wait()
    expect(notebook.page.locator(".nbt").last).to_contain_text("interrupted")


def test_a_notebook_saved_or_reloaded_during_a_turn(lab, provider, tmp_path):
    gate = threading.Event()
    calls = [call("send", body=body) for body in "ab"]
    provider.add(calls, lambda _: gate.wait(60) and "All **done**.")
    setup = f"%load_ext nbtools\n%chat scripted --base-url {provider.url}"
    with lab.open(lab.write(setup, SEND, "%%ask\n?")) as notebook:
        page = notebook.page
        notebook.run("%load_ext"), notebook.run("%%tools"), notebook._wait_for_report()
        notebook.start("%%ask")
        expect(button(page, "Allow")).to_be_visible()
        notebook.reload()
        press(button(page.locator(".nbt-dock"), "Allow"))

        gate.set()
        press(button(page.locator(".nbt-dock [data-key=r1c2]"), "Deny"))
        expect(page.locator(".nbt-answer strong:visible")).to_have_text("done")
        assert provider.requests[1].results == ["sent", "This call was denied."]

        provider.add(calls[0], "Once **more**.")
        notebook.start("%%ask")
        expect(button(page, "Allow")).to_be_visible()
        assert "jupyter.widget" not in str(notebook.save())
        copy = lab.root / f"copy-{notebook.path.name}"
        copy.write_bytes(notebook.path.read_bytes())
        notebook.reload()
        press(button(page.locator(".jp-OutputArea"), "Allow"))
        expect(page.locator(".nbt-answer strong:visible")).to_have_text("more")

        notebook.command("docmanager:open", path=copy.name, kernel={"name": "python3"})
        output = page.locator(".jp-NotebookPanel:visible .jp-OutputArea").last
        expect(output).to_contain_text("only the start of a turn")
        assert "rror" not in output.inner_text()
        page.screenshot(path=tmp_path / "reopened.png")
