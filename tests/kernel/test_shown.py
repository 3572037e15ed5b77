"""`ask(show=True)` in a kernel, a terminal and a script, and approval with no page to give it."""

import subprocess
import sys

from test_widget import FrontEnd

from nbtools.notebook.history import ipynb
from nbtools.testing import call

SETUP = """from nbtools import Chat, tool
@tool(confirm=True)
def drop(): return 'gone'
def new(): return Chat('scripted', base_url={url!r}, tools=[drop])
"""


def test_a_shown_turn_is_drawn_once_and_is_no_record(kernel, provider):
    kernel.ok(SETUP.format(url=provider.url))
    provider.add("One.", "Two.")
    ran = kernel.ok("new().ask('?', show=True)", cell="a")
    assert [output.output_type for output in ran.outputs] == ["display_data"]
    assert "One." in ran.html and ipynb.read(kernel.save()).turns == []
    assert "One." in kernel.ok("_").html
    assert len(kernel.ok("display(new().ask('?', show=True))").outputs) == 2


def test_turns_that_run_together_each_have_their_buttons(kernel, provider):
    kernel.ok(SETUP.format(url=provider.url))
    provider.add(*[lambda request: "ok" if request.results else call("drop")] * 4)

    def watch(kind, content):
        if kind == "comm_open" and "slot" in content["data"]["state"]:
            kernel.click(content["comm_id"], do="ready")
        if kind == "comm_msg" and "data-do" in str(content):
            kernel.click(content["comm_id"], do="allow", key="r1c1")

    source = "import asyncio\nturns = await asyncio.gather(*(new().ask_async('?', show=True) for _ in 'ab'))"
    kernel.ok(source, answers=[], watch=watch)
    assert kernel.value("[turn.calls[0].value for turn in turns]") == ["gone", "gone"]


def test_a_call_is_denied_once_no_page_has_answered_for_long(kernel, provider):
    kernel.ok("import nbtools.frontend.live.kernel as live; live.LONGEST_SILENCE = 0.3")
    kernel.ok("%%tools --confirm\ndef drop(): return 'gone'")
    provider.add([call("drop")] * 2, "ok")
    ran = kernel.ok("%%ask\n?", answers=[], watch=FrontEnd(kernel))
    assert [call.status for call in ran.turn.calls] == ["denied", "denied"]
    assert "no page was open" in provider.requests[1].results[0]


def test_a_script_prints_the_rows_and_asks_on_its_terminal(make, capsys, monkeypatch):
    from nbtools import tool

    @tool(confirm=True)
    def drop():
        return "gone"

    monkeypatch.setattr("nbtools.frontend.prompts.can_ask", lambda: True)
    monkeypatch.setattr("builtins.input", lambda question: "y")
    make(call("drop"), "It is gone.", tools=[drop]).ask("?", show=True)
    printed = capsys.readouterr().out
    assert "✓" in printed and "drop()" in printed and printed.endswith("It is gone.\n")


def test_terminal_ipython_draws_the_turn_once(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    provider.add("One.")
    source = SETUP.format(url=provider.url) + "new().ask('?', show=True)"
    command = [sys.executable, "-m", "IPython", "-c", source]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.count("Round 1") == 1 and "<Turn" in printed
