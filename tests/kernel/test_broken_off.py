"""An Interrupt in a real kernel: the model hears of it, and replay gets past it."""

from nbtools.testing import Reply, call

TOOLS = """%%tools
runs = []
def note(text: str):
    runs.append(text)
    return "Noted."
"""


def test_go_on_after_an_interrupt_and_then_replay(kernel, provider):
    kernel.ok("%config NBTools.widget = False")
    kernel.ok(TOOLS, "tools")
    provider.add(call("note", text="a"), Reply("从前有座山", stall=True), "山里有座庙")
    interrupts = [kernel.manager.interrupt_kernel]

    def interrupt_once_shown(kind, content):
        if interrupts and "从前有座山" in str(content.get("data")):
            interrupts.pop()()

    broken = kernel.run("%%ask\nTell a story", "A", watch=interrupt_once_shown).turn
    assert broken.status == "interrupted"
    kernel.ok("%%ask\ngo on", "B")
    assert provider.requests[-1].body["messages"][-2]["content"] == (
        "从前有座山\n\n[The answer broke off here: the turn was interrupted.]"
    )

    kernel.save()
    kernel.ok("%chat --replay saved.ipynb")
    again = kernel.ok("%%ask\nTell a story", "A")
    assert (again.turn.status, again.turn.digest) == ("interrupted", broken.digest)
    assert "从前有座山" in again.html and "When it was recorded" in again.html
    assert kernel.ok("%%ask\ngo on", "B").turn.text == "山里有座庙"
    assert (kernel.value("runs"), len(provider.requests)) == (["a", "a"], 3)
