"""A local model that repeats a forced call is cut short. A scripted server stands in for it."""

import json

import pytest

from nbtools import Chat
from nbtools.models import local
from nbtools.protocols import PROTOCOLS, repeats
from nbtools.testing import call


def weather(city: str):
    """Get the weather in a city."""
    return "fog"


@pytest.fixture
def ask(provider, monkeypatch, protocol, stream):
    """ask(cities, choice) gives the first round of a turn whose model calls for those cities."""
    server = local.LocalServer(provider.url, "a-key-for-this-test", "scripted", "")
    monkeypatch.setattr(local, "serve", lambda *_: server)

    def run(cities, choice):
        provider.add([call("weather", city=city) for city in cities], "Foggy.")
        turn = Chat("local", [weather], protocol=protocol, stream=stream).ask("Well?", choice)
        assert turn.text == "Foggy." and provider.refusals == []
        return turn.rounds[0]

    return run


def test_a_forced_reply_is_cut_at_its_first_repeat(ask):
    round = ask(["Oslo", "Lima"] * 10, "required")
    ran = [(each.arguments["city"], each.status) for each in round.calls]
    assert ran == [("Oslo", "ok"), ("Lima", "ok")]
    assert "kept repeating" in round.notes[0]


@pytest.mark.parametrize(("times", "choice"), [(2, "required"), (3, "auto")])
def test_repeats_that_may_be_meant_all_run(ask, times, choice):
    round = ask(["Oslo"] * times, choice)
    assert [each.status for each in round.calls] == ["ok"] * times


def test_a_stream_is_not_read_past_the_third_of_a_call():
    draft = PROTOCOLS["chat"].draft({"weather"})
    ended = []
    for index, city in enumerate(["Oslo", "Lima", "Oslo", "Lima", "Oslo"]):
        function = {"name": "weather", "arguments": json.dumps({"city": city})}
        fragment = {"index": index, "id": f"call_{index}", "function": function}
        draft.feed(json.dumps({"choices": [{"delta": {"tool_calls": [fragment]}}]}))
        repeats.end_if_repeating(draft)
        ended.append(draft.over)
    assert ended == [False, False, False, False, True]
