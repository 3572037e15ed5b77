"""The line that says how far a map has got."""

from nbtools import Chat, tool
from nbtools.batch.tally import Tally
from nbtools.testing import Provider, call


def line_after(function):
    def answer(request):
        return "ok" if request.results else call("buy", item="tea")

    tally = Tally(3, kept=0)
    with Provider(answer) as provider:
        chat = Chat("scripted", base_url=provider.url, tools=[function])
        for turn in chat.map(["a", "b", "c"]):
            tally.add(turn)
    return str(tally)


def test_it_says_once_why_a_tool_runs_alone():
    cart = []

    def buy(item: str):
        cart.append(item)

    assert line_after(buy).count("buy runs alone: it changes cart") == 1
    assert "runs alone" not in line_after(tool(buy, parallel=False))


def test_it_is_silent_on_a_tool_that_overlaps():
    def buy(item: str):
        return item

    assert "runs alone" not in line_after(buy)
