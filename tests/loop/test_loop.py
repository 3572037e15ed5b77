"""Each scenario of the loop, on every protocol, against the strict provider."""

import asyncio
import itertools
import time
from dataclasses import dataclass
from typing import Literal, TypedDict

import pytest
from pydantic import BaseModel, Field

import nbtools
from nbtools import Chat, Usage, tool
from nbtools.testing import Failure, Reply, call


def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> dict:
    """Current weather in a city."""
    if city == "Atlantis":
        raise KeyError(city)
    return {"city": city, "sky": "晴"}


def get_time() -> str:
    """The time."""
    return "12:00"


TOOLS = [get_weather, get_time]


@pytest.fixture
def chat(make, protocol, stream):
    return lambda *steps, **more: make(
        *steps, **{"tools": TOOLS, "protocol": protocol, "stream": stream} | more
    )


def test_calls_results_and_a_follow_up(chat, provider):
    calls = [call("get_weather", city="北京"), call("get_time")]
    c = chat(
        Reply("Let me look.", calls, usage=(100, 20, 0)), Reply("北京是晴天。", usage=(150, 5, 96)),
        "You are welcome.", system="Be brief.",
    )  # fmt: skip
    turn = c.ask("北京今天天气怎么样？")
    assert (turn.status, turn.text) == ("done", "北京是晴天。")
    assert [(k.name, k.status) for k in turn.calls] == [("get_weather", "ok"), ("get_time", "ok")]
    assert turn.calls[0].value == {"city": "北京", "sky": "晴"}
    assert provider.requests[1].results == ['{"city": "北京", "sky": "晴"}', "12:00"]
    assert turn.usage == Usage(250, 25, 96)
    assert c.ask("Thanks").text == "You are welcome."
    last = provider.requests[2].raw.decode()
    assert "\\u" not in last
    assert all(
        part in last
        for part in ("Be brief.", "北京今天天气怎么样？", "Let me look.", "北京是晴天。")
    )
    assert c.turns[1].parent == turn.id
    assert provider.connections == 1


def test_the_prefix_is_byte_stable(chat, provider):
    c = chat(
        Reply(calls=[call("get_time")], reasoning="hm"), "a", call("get_time"), "b", system="S"
    )
    c.ask("one"), c.ask("two")
    bodies = [request.raw for request in provider.requests]
    assert all(later.startswith(earlier[:-2]) for earlier, later in itertools.pairwise(bodies))
    assert [r.request for turn in c.turns for r in turn.rounds] == [
        r.body for r in provider.requests
    ]


def test_what_is_not_set_is_not_sent(chat, provider, protocol, stream):
    chat("hi", tools=[]).ask("hello")
    extra = {
        "chat": {"messages", *(["stream_options"] if stream else [])},
        "messages": {"messages", "max_tokens", "cache_control"},
        "responses": {"input", "store"},
    }
    assert set(provider.requests[0].body) == {"model", "stream"} | extra[protocol]


def test_mistakes_go_back_to_the_model(chat, provider, protocol):
    calls = [
        call("get_weather", '{"city": "Os'), call("get_weather", city="Oslo", unit="kelvin"),
        call("get_tide"), call("get_weather", city="Atlantis"), call("functions.get_time"),
    ]  # fmt: skip
    turn = chat(calls, "Sorry.").ask("?")
    assert [c.status for c in turn.calls] == ["invalid", "invalid", "invalid", "error", "ok"]
    results = provider.requests[1].results
    assert '"celsius" or "fahrenheit"' in results[1]
    assert "get_weather, get_time" in results[2]
    assert results[3] == "KeyError: 'Atlantis'"
    assert "raise KeyError(city)" in turn.calls[3].traceback
    if protocol == "messages":
        blocks = provider.requests[1].body["messages"][-1]["content"]
        assert [block.get("is_error", False) for block in blocks] == [True] * 4 + [False]


@pytest.mark.parametrize("choice", ["required", "get_time"])
def test_a_forced_choice_holds_for_the_first_round(chat, provider, choice):
    assert chat(call("get_time"), "Noon.").ask("?", choice=choice).text == "Noon."
    assert [request.choice for request in provider.requests] == [choice, "auto"]


def test_choice_none_runs_nothing(chat, provider):
    c = chat(Reply("Well.", [call("get_time")]), "Next.")
    turn = c.ask("?", choice="none")
    assert (provider.requests[0].choice, turn.calls[0].status) == ("none", "skipped")
    assert c.ask("and?").text == "Next."


def test_a_refused_forced_choice_becomes_an_instruction(chat, provider):
    refusal = Failure(400, 'tool_choice: type "tool" and "any" are not supported for this model.')
    c = chat(refusal, call("get_time"), "Noon.", call("get_time"), "Still noon.")
    turn = c.ask("?", choice="get_time")
    assert [request.choice for request in provider.requests] == ["get_time", "auto", "auto"]
    assert "You must call the tool get_time" in provider.requests[1].question
    assert "refuses a forced choice" in turn._repr_mimebundle_()["text/plain"]
    assert c.ask("again", choice="get_time").text == "Still noon."


def test_an_ignored_choice_is_asked_for_once_more(chat):
    turn = chat(call("get_weather", city="Oslo"), call("get_time"), "Noon.").ask(
        "?", choice="get_time"
    )
    assert [c.status for c in turn.calls] == ["skipped", "ok"]
    c = chat("No.", "Never.", "Fine.")
    with pytest.raises(nbtools.ModelError, match="ignored") as failure:
        c.ask("?", choice="required")
    assert failure.value.turn.status == "failed"
    assert c.ask("ok").text == "Fine."


def test_max_rounds_ends_an_endless_loop(chat, provider):
    c = chat(*[call("get_time")] * 4, "It is noon.", "Yes.")
    turn = c.ask("?", max_rounds=4)
    assert (turn.status, turn.text, provider.requests[-1].choice) == (
        "limit",
        "It is noon.",
        "none",
    )
    assert ["same call" in k.content for k in turn.calls] == [False, False, True, True]
    assert c.ask("Sure?").text == "Yes."


@pytest.mark.parametrize(("stop", "status"), [("length", "truncated"), ("refusal", "refused")])
def test_a_cut_off_or_refused_call_never_runs(chat, stop, status):
    c = chat(Reply("I will", [call("get_time")], reasoning="hm", stop=stop), "Next.")
    turn = c.ask("?")
    assert (turn.status, turn.calls[0].status, turn.calls[0].started) == (status, "skipped", None)
    assert c.ask("again").text == "Next."


def test_a_paused_reply_is_continued(make):
    turn = make(Reply("One, ", stop="pause"), "two.", protocol="messages").ask("Count")
    assert (turn.status, turn.text) == ("done", "One, two.")


def test_a_failed_turn_keeps_its_finished_rounds(chat, provider):
    c = chat(call("get_time"), Failure(400, "no good"), "Noon.")
    with pytest.raises(nbtools.Error, match="no good") as failure:
        c.ask("?")
    assert failure.value.turn.calls[0].status == "ok"
    c.ask("Well?")
    assert b"12:00" in provider.requests[-1].raw


class Person(BaseModel):
    name: str
    age: int = Field(ge=0)


@dataclass
class PersonData:
    name: str
    age: int


class PersonDict(TypedDict):
    name: str
    age: int


@pytest.mark.parametrize("kind", [Person, PersonData, PersonDict])
def test_structured_output(chat, provider, kind):
    name = kind.__name__
    c = chat(call(name, name="张三", age="old"), call(name, name="张三", age=30), "Bye.", tools=[])
    turn = c.ask("我叫张三，30 岁", schema=kind)
    assert (turn.status, turn.value) == ("done", kind(name="张三", age=30))
    assert [request.choice for request in provider.requests] == [name, name]
    assert "age" in provider.requests[1].results[0]
    assert c.ask("Thanks").text == "Bye."


def test_structured_output_beside_other_tools(chat, provider):
    guess, answer = call("Person", name="?", age=0), call("Person", name="Bo", age=12)
    turn = chat([call("get_time"), guess], "Bo is 12.", answer).ask("?", schema=Person)
    assert turn.value == Person(name="Bo", age=12)
    assert [request.choice for request in provider.requests] == ["required", "required", "Person"]


def test_repairs_are_bounded(chat):
    with pytest.raises(nbtools.ModelError, match="No valid Person in 3 tries"):
        chat(*[call("Person", name="Bo", age=-1)] * 3).ask("?", schema=Person)


def test_a_schema_that_is_no_object_or_is_chinese(make, provider):
    @dataclass
    class 人:
        姓名: str

    def answer(request):
        (offered,) = request.body["tools"]
        return call(offered["name"], dict.fromkeys(offered["input_schema"]["properties"], "张三"))

    c = make(call("answer", value=[1, 2]), answer, protocol="messages")
    assert c.ask("?", schema=list[int]).value == [1, 2]
    assert c.ask("?", schema=人).value == 人("张三")


def test_approval(make, provider):
    ran = []

    @tool(confirm=True)
    def drop(table: str, force: bool = True):
        ran.append(table)

    seen = []

    def approve(request):
        seen.append(request.validated)
        return {"a": True, "b": "not that one"}.get(request.arguments["table"], 1)

    calls = [call("drop", table=name) for name in "abc"]
    turn = make(calls, "ok", tools=[drop], approve=approve).ask("?")
    assert (ran, [c.status for c in turn.calls]) == (["a"], ["ok", "denied", "denied"])
    assert seen[0] == {"table": "a", "force": True}
    assert "not that one" in provider.requests[1].results[1]
    nobody = make(call("drop", table="z"), "ok", tools=[drop]).ask("?")
    assert (ran, nobody.calls[0].status) == (["a"], "denied")


def test_ask_async_runs_async_tools_on_the_callers_loop(chat):
    loops = []

    async def where():
        loops.append(asyncio.get_running_loop())

    async def approve(_):
        return True

    async def main():
        c = chat(call("where"), "Here.", tools=[tool(where, confirm=True)], approve=approve)
        return await c.ask_async("?"), asyncio.get_running_loop()

    turn, loop = asyncio.run(main())
    assert (turn.text, loops) == ("Here.", [loop])


def test_ask_works_inside_a_running_loop(make):
    async def now():
        await asyncio.sleep(0)
        return "12:00"

    async def main():
        return make(call("now"), "Noon.", tools=[now]).ask("?")

    assert asyncio.run(main()).calls[0].value == "12:00"


@pytest.mark.parametrize("step", [Reply("Hal", stall=True), Reply("x", delay=30), call("slow")])
def test_cancelling_ask_async(make, provider, protocol, step):
    ticks = []

    async def slow():
        while True:
            ticks.append(1)
            await asyncio.sleep(0.01)

    async def main(c):
        task = asyncio.create_task(c.ask_async("?"))
        while not provider.requests:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        seen = len(ticks)
        await asyncio.sleep(0.1)
        assert len(ticks) == seen
        return await c.ask_async("again")

    c = make(step, "Back.", tools=[slow], protocol=protocol)
    assert asyncio.run(main(c)).text == "Back."
    assert c.turns[0].status == "interrupted"
    assert provider.hangups == isinstance(step, Reply)


def test_one_chat_takes_one_turn_at_a_time(make):
    async def main(c):
        return await asyncio.gather(c.ask_async("a"), c.ask_async("b"), return_exceptions=True)

    first, second = asyncio.run(main(make(Reply("A", delay=0.05))))
    assert (first.text, type(second)) == ("A", nbtools.ConfigError)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"prompt": " \n"}, "empty"),
        ({"prompt": 5}, "must be text"),
        ({"prompt": "?", "choice": "get_wether"}, "Did you mean get_weather"),
        ({"prompt": "?", "max_rounds": 0}, "max_rounds"),
        ({"prompt": "?", "schema": time.struct_time}, "pydantic model"),
    ],
)
def test_bad_arguments_are_named(make, arguments, words):
    with pytest.raises(nbtools.ConfigError, match=words):
        make(tools=TOOLS).ask(**arguments)


def test_with_no_model_it_says_how_to_choose():
    with pytest.raises(nbtools.ConfigError, match="%chat local"):
        Chat().ask("?")


def test_two_different_structured_answers_are_sent_back(make):
    a, b = (call("Person", name=name, age=1) for name in "ab")
    assert make([a, b], b).ask("?", schema=Person).value.name == "b"


def test_an_async_tool_may_ask_another_chat(make):
    async def inner():
        return "deep"

    async def outer():
        return make(tools=[inner]).ask("?").calls[0].value

    assert (
        make(call("outer"), call("inner"), "a", "b", tools=[outer]).ask("?").calls[0].value
        == "deep"
    )
