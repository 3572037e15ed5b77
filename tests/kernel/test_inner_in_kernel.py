"""Inner chats under the magics: prompts, Interrupt and replay."""

from kernels import Kernel

from nbtools.testing import Failure, call

TOOLS = """import nbtools
ran = []
def note(words: str):
    ran.append(words)
    return "noted"
clerk = nbtools.Chat("scripted", base_url="{url}", tools=[note], retries=0)
helper = clerk.as_tool("helper", "Helps.")
def label(rows: int):
    ran.append(rows)
    clerk.map([f"row {{n}}" for n in range(rows)])
async def later(): return (await clerk.ask_async("q")).text
%tools add helper label later"""


def test_replay_serves_inner_chats_and_sends_nothing(kernel, provider, tmp_path):
    tools = TOOLS.format(url=provider.url)
    kernel.ok(tools)
    scripts = {
        "A": [call("helper", question="Note it"), call("note", words="hi"), "Noted.", "Done."],
        "B": [call("label", rows=5), *["Fine."] * 5, "Done."],
        "C": [call("label", rows=101), *["Fine."] * 101, "Done."],
        "D": [call("helper", question="Fail"), Failure(400, "no"), "Done."],
    }
    usage = {}
    for cell, script in scripts.items():
        provider.add(*script)
        ran = kernel.ok(f"%%ask\n{cell}?", cell)
        usage[cell] = ran.turn.usage.tokens
        assert len(ran.outputs) == 1
        if cell in "BC":
            assert ran.turn.calls[0].content == "None"
    assert "Note it" in kernel.ok("%call 1.1").text
    kernel.save()
    sent = len(provider.requests)

    with Kernel(tmp_path) as fresh:
        fresh.ok("%load_ext nbtools\n%chat --replay saved")
        fresh.ok(tools)
        for cell in scripts:
            ran = fresh.ok(f"%%ask\n{cell}?", cell)
            assert ran.turn.usage.tokens == usage[cell]
            assert all(turn.rounds[0].replayed for turn in ran.turn.calls[0].turns)
            assert ("does not run" in ran.text) == (cell in "CD")
        assert fresh.value("ran") == ["hi", 5]

        fresh.ok("clerk.system = 'Be rude.'")
        error = fresh.run("%%ask\nA?", "A").error
        assert "Not replayed" in error
        assert "Be rude." in error
        assert len(provider.requests) == sent

        fresh.ok(f"%chat scripted --base-url {provider.url}\n%chat --replay saved --live")
        provider.add("No.", "It will not.")
        assert fresh.ok("%%ask\nA?", "A").turn.calls[0].content == "No."


def test_an_inner_approval_is_typed_and_an_interrupt_ends_every_level(kernel, provider):
    kernel.ok(TOOLS.format(url=provider.url))
    kernel.ok("clerk.tools.add(note, confirm=True)\n%config NBTools.widget = False")
    for asked in (call("helper", question="q"), call("later")):
        provider.add(asked, call("note", words="hi"), "Noted.", "Done.")
        ran = kernel.ok("%%ask\n?", answers=["y"])
        assert "note(words='hi')" in ran.prompts[0]["prompt"]
        assert ran.turn.calls[0].turns[0].calls[0].content == "noted"
        assert ran.turn.calls[0].output == ""

    provider.add(call("helper", question="q"), call("note", words="hi"))
    turn = kernel.run("%%ask\n?", answers=[KeyboardInterrupt]).turn
    (inner,) = turn.calls[0].turns
    assert {turn.status, turn.calls[0].status, inner.status} == {"interrupted"}
    assert inner.calls[0].status == "skipped"
