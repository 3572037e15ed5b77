"""Chats inside tools: whose they are, and what reaches them."""

import asyncio
import contextvars
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbtools import BudgetError, Chat, ConfigError, tool
from nbtools.loop.nesting import MOST_DEPTH
from nbtools.record import saved
from nbtools.testing import Failure, Provider, Reply, call
from nbtools.view import calls, text

ANSWER = Reply("Found.", usage=(10_000, 1_000, 0))
WAIT = 10


@pytest.fixture
def other():
    """The inner chat's provider."""
    with Provider(default=ANSWER) as provider:
        yield provider
        assert provider.refusals == []


def chat_on(provider, **settings):
    return Chat("scripted", base_url=provider.url, retries=0, **settings)


def uses(name, **arguments):
    """A script that calls a tool once in each turn, however the turns interleave."""

    def step(request):
        has_result = request.body["messages"][-1]["role"] == "tool"
        return "Used." if has_result else call(name, **arguments)

    return step


def ask(chat, how):
    if how == "ask":
        return chat.ask("?")
    if how == "ask_async":
        return asyncio.run(chat.ask_async("?"))
    return chat.map(["?"])[0]


def askers(inner):
    def blocking():
        return inner.ask("q").text

    def mapping():
        return inner.map(["q"])[0].text

    async def awaiting():
        return (await inner.ask_async("q")).text

    async def blocking_the_loop():
        return inner.ask("q").text

    return {
        "blocking": tool(blocking, "look"),
        "mapping": tool(mapping, "look"),
        "awaiting": tool(awaiting, "look"),
        "blocking_the_loop": tool(blocking_the_loop, "look"),
        "overlapping": tool(blocking, "look", parallel=True),
        "overlapping_async": tool(awaiting, "look", parallel=True),
    }


@pytest.mark.parametrize("how", ["ask", "ask_async", "map"])
@pytest.mark.parametrize("kind", list(askers(None)))
def test_any_chat_in_a_tool_belongs_to_the_call_and_asks_the_outer_approve(make, other, how, kind):
    asked = []
    other.add(Reply(calls=[call("send")], usage=(10_000, 1_000, 0)))
    inner = chat_on(other, tools=[tool(lambda: "sent", "send", confirm=True)])
    outer = make(
        Reply(calls=[call("look")], usage=(100, 10, 0)),
        Reply("Done.", usage=(100, 10, 0)),
        tools=[askers(inner)[kind]],
        approve=lambda call: asked.append(call.name) or True,
    )
    turn = ask(outer, how)
    (inner_turn,) = turn.calls[0].turns
    assert (inner_turn.text, inner_turn.calls[0].content, asked) == ("Found.", "sent", ["send"])
    assert turn.usage.tokens == 22_220
    assert turn.calls[0].started <= inner_turn.offset <= turn.calls[0].ended
    assert "20,200 in" in text.page(turn)
    assert saved.load(saved.dump(turn)).usage == turn.usage
    if how != "map":
        assert outer.usage == turn.usage


def test_an_inner_chats_own_approve_decides_and_its_prints_reach_the_user(make, other, capsys):
    def approve(call):
        print("May I?")
        return "not today"

    other.add(call("send"))
    inner = chat_on(other, tools=[tool(lambda: 1, "send", confirm=True)], approve=approve)
    outer = make(call("a", question="q"), "Done.", tools=[inner.as_tool("a", "A.")], approve=bool)
    (asked,) = outer.ask("?").calls
    assert asked.turns[0].calls[0].status == "denied"
    assert (asked.output, capsys.readouterr().out) == ("", "May I?\n")


def test_turns_are_there_while_they_run_and_after_the_tool_raises(make, other):
    seen, looking = [], []

    def peek():
        seen.extend(turn.status for turn in looking[0].turns)

    def look():
        chat_on(other, tools=[peek]).ask("q")
        raise ValueError("no good")

    other.add(call("peek"))
    outer = make(call("look"), "Done.", tools=[tool(look, confirm=True)])
    outer.approve = lambda call: looking.append(call) or True
    (failed,) = outer.ask("?").calls
    assert (seen, failed.status, failed.turns[0].text) == (["running"], "error", "Found.")


def double(n: int):
    return 2 * n


def test_calls_of_a_chat_with_safe_tools_overlap_each_with_a_fresh_history(make, other):
    both = threading.Barrier(2, timeout=WAIT)
    other.add(*[lambda request: (both.wait(), ANSWER)[1]] * 2)
    inner = chat_on(other, tools=[double], system="Be brief.")
    asked = [call("a", question="甲"), call("a", question="乙")]
    turn = make(asked, call("a", question="丙"), "Done.", tools=[inner.as_tool("a", "A.")]).ask("?")
    assert [(each.content, each.alone) for each in turn.calls] == [("Found.", None)] * 3
    assert [each.turns[0].question for each in turn.calls] == ["甲", "乙", "丙"]
    assert [len(request.body["messages"]) for request in other.requests] == [2, 2, 2]
    assert inner.turns == []


@pytest.mark.parametrize("how", ["ask", "ask_async", "map"])
def test_a_tool_that_needs_the_callers_thread_gets_it_two_chats_down(make, how):
    conn = sqlite3.connect(":memory:")
    conn.execute("create table log (n)")

    def write():
        conn.execute("insert into log values (1)")

    with Provider(default=uses("write")) as low, Provider(default=uses("b", question="q")) as mid:
        middle = chat_on(mid, tools=[chat_on(low, tools=[write]).as_tool("b", "B.")])
        outer = make([call("a", question="q")] * 2, "Done.", tools=[middle.as_tool("a", "A.")])
        turn = ask(outer, how)
    assert conn.execute("select count(*) from log").fetchone() == (2,)
    conn.close()
    assert "its chat has write" in turn.calls[0].alone.reason
    assert turn.calls[0].ended <= turn.calls[1].started


def test_what_one_chat_writes_is_read_alone_by_the_tools_around_it(make, other):
    notes = []

    def note(words: str):
        notes.append(words)

    def how_many():
        return len(notes)

    writer = chat_on(other, tools=[note]).as_tool("writer", "Writes.")
    reader = chat_on(other, tools=[how_many]).as_tool("reader", "Reads.")
    asked = [call("reader", question="q"), call("how_many")]
    turn = make(asked, "Done.", tools=[writer, reader, how_many]).ask("?")
    assert all("note can change" in each.alone.reason for each in turn.calls)


def test_a_function_around_a_chats_tool_runs_alone(make, other):
    helper = chat_on(other).as_tool("helper", "Helps.")

    def around():
        return helper("q")

    turn = make([call("around")] * 2, "Done.", tools=[around]).ask("?")
    assert all(each.alone and each.turns for each in turn.calls)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Reply("The total is 4", stop="length"), "cut off"),
        (Reply("No.", stop="refusal"), "refused"),
        (Failure(400, "bad thing"), "could not answer"),
    ],
)
def test_an_inner_turn_that_ends_badly_fails_the_call(make, other, step, words):
    other.add(step)
    outer = make(call("a", question="q"), "Done.", tools=[chat_on(other).as_tool("a", "A.")])
    (failed,) = outer.ask("?").calls
    assert (failed.status, len(failed.turns)) == ("error", 1)
    assert words in failed.content


def test_a_chat_that_is_offered_to_itself_stops_at_the_stated_depth():
    with Provider(default=uses("me", question="again")) as provider:
        chat = chat_on(provider)
        chat.tools.add(chat.as_tool("me", "Myself."))
        turn = saved.load(saved.dump(chat.ask("?")))
    for _ in range(MOST_DEPTH):
        (turn,) = turn.calls[0].turns
    assert f"nested {MOST_DEPTH} deep" in turn.calls[0].content
    assert len(provider.requests) == 2 * (MOST_DEPTH + 1)


@pytest.mark.parametrize("at_once", [1, 2])
def test_a_time_out_ends_the_inner_turn_with_its_call(make, other, at_once):
    other.add(*[Reply("Hm", stall=True)] * at_once)
    slow = chat_on(other).as_tool("a", "A.").flagged(timeout=0.3)
    turn = make([call("a", question="q")] * at_once, "Done.", tools=[slow]).ask("?")
    for each in saved.load(saved.dump(turn)).calls:
        assert (each.status, each.turns[0].status) == ("timeout", "interrupted")


def test_a_large_inner_map_is_counted_whole_and_saved_and_drawn_in_part(make, other):
    def label():
        chat_on(other).map([f"row {n}" for n in range(120)])

    turn = make(call("label"), "Done.", tools=[label]).ask("?")
    assert (len(turn.calls[0].turns), turn.calls[0].content) == (120, "None")
    loaded = saved.load(saved.dump(saved.load(saved.dump(turn))))
    assert len(loaded.calls[0].turns) == saved.MOST_INNER_TURNS
    assert loaded.calls[0].usage.tokens == 120 * 11_000
    assert "120 turns in all · 100 saved" in text.page(loaded)
    assert len(text.page(turn).splitlines()) < 45


def test_large_inner_turns_are_saved_within_the_bound(make, other):
    def label():
        chat_on(other).map([f"{n} " + "x" * 300_000 for n in range(6)])

    turn = make(call("label"), "Done.", tools=[label]).ask("?")
    record = saved.dump(turn)
    assert len(record["json"]) < saved.INNER_CHARACTERS
    loaded = saved.load(record)
    assert (len(loaded.calls[0].turns), loaded.calls[0].unsaved.turns) == (3, 3)
    assert loaded.usage == turn.usage


def test_a_turn_left_in_the_background_goes_on_and_the_record_stays_closed(make, other):
    arrived, release = threading.Event(), threading.Event()
    other.add(lambda request: (arrived.set(), release.wait(WAIT), ANSWER)[2])
    futures = []
    with ThreadPoolExecutor() as pool:

        def start():
            futures.append(pool.submit(contextvars.copy_context().run, chat_on(other).ask, "q"))
            arrived.wait(WAIT)

        turn = make(call("start"), "Done.", tools=[start]).ask("?")
        record = saved.dump(turn)
        release.set()
        assert futures[0].result().text == "Found."
    assert saved.dump(turn) == record
    assert "still running" in saved.load(record).calls[0].turns[0].error


def test_a_thread_pool_executor_keeps_the_call_and_a_tools_own_thread_does_not(make, other):
    def look():
        return chat_on(other).ask("q").text

    with ThreadPoolExecutor() as pool:
        own = tool(lambda: pool.submit(look).result(), "own")
        tools = [tool(look, executor=pool), own]
        turn = make([call("look"), call("own")], "Done.", tools=tools).ask("?")
    assert [(each.content, len(each.turns)) for each in turn.calls] == [
        ("Found.", 1),
        ("Found.", 0),
    ]


def test_an_inner_chats_key_is_hidden_everywhere(make, provider):
    key = "sk-inner-0123456789abcdefghij"
    with Provider(call("leak"), f"It is {key}.", Failure(400, f"bad {key}"), key=key) as other:
        inner = chat_on(other, api_key=key, tools=[tool(lambda: key, "leak")])
        asked = call("a", question="q")
        turn = make(asked, asked, "Done.", tools=[inner.as_tool("a", "A.")]).ask("?")
    sent = [request.body for request in provider.requests]
    assert [each.status for each in turn.calls] == ["ok", "error"]
    assert key not in json.dumps([saved.dump(turn), sent, text.page(turn), calls.whole(turn, 1)])


def test_a_call_is_shown_run_again_and_written_as_code(make, other):
    other.add(call("double", n=4))
    helper = chat_on(other, tools=[double]).as_tool("a", "A.")
    turn = make(call("a", question="Twice four?"), "Done.", tools=[helper]).ask("?")
    assert all("double(n=4)" in form for form in calls.whole(turn, 1).values())
    assert "# This asked a model" in turn.code()
    assert all(line.startswith("#") for line in turn.code().splitlines() if line)
    assert turn.calls[0].rerun(question="Again").turns[0].question == "Again"
    assert turn.calls[0].turns[0].calls[0].rerun(n=5).value == 10


def test_the_outer_limit_stops_an_inner_map_and_then_the_turn(make, other):
    inner = chat_on(other, price=(1, 1))

    def label():
        inner.map([f"row {n}" for n in range(50)], concurrency=1)

    outer = make(Reply(calls=[call("label")], usage=(90, 10, 0)), tools=[label], price=(1, 1))
    outer.token_limit = 30_000
    with pytest.raises(BudgetError):
        outer.ask("?")
    assert len(other.requests) == 3
    assert (inner.spent.tokens, outer.spent.tokens, outer.usage.tokens) == (33_000, 33_100, 33_100)
    assert outer.usage.cost == pytest.approx(0.0331)
    assert "token_limit" in outer.turns[0].calls[0].rerun().content
    assert len(other.requests) == 3


def test_a_stopped_map_keeps_its_inner_turns_and_notices_a_changed_inner_chat(provider, other):
    def run(system="A", limit=None):
        outer = chat_on(provider, tools=[chat_on(other, system=system).as_tool("a", "A.")])
        outer.token_limit = limit
        return outer.map(["x", "y"], concurrency=1)

    provider.add(*[uses("a", question="q")] * 4)
    with pytest.raises(BudgetError):
        run(limit=5000)
    with pytest.raises(ConfigError, match="a chat that a tool asks"):
        run(system="B")
    assert [row.calls[0].turns[0].text for row in run()] == ["Found."] * 2
    assert len(other.requests) == 2


def test_mistakes_name_their_fix(other):
    with pytest.raises(ConfigError, match="as_tool"):
        Chat(tools=[chat_on(other)])
    with pytest.raises(ConfigError, match="needs a description"):
        chat_on(other).as_tool("a", " ")
