"""What an opened round says, beside what the provider received."""

import html
import re

import pytest
from PIL import Image
from pydantic import BaseModel

import nbtools
from nbtools import Chat
from nbtools.record import saved
from nbtools.testing import Failure, Reply, call
from nbtools.view import rounds
from nbtools.view.pen import Pen


def weather(city: str):
    """The weather in a city."""
    return f"Sunny in {city}"


def clock():
    return "noon"


def said(turn, number, live=False):
    markup = rounds.body(Pen(None if live else 1), turn, number)
    spaced = re.sub(r"</?(div|summary|pre)[^>]*>", " ", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())


def test_a_round_reads_alike_on_every_protocol_and_once_restored(make, protocol, stream):
    first = Reply("Looking.", [call("weather", city="北京")], "I need data.", usage=(90, 7, 40))
    chat = make(first, "Sunny.", tools=[weather], system="Be brief.", protocol=protocol)
    chat.stream = stream
    turn = chat.ask("Warm?", variables={"limit": 20})
    for each in (turn, saved.load(saved.dump(turn))):
        one, two = said(each, 1), said(each, 2)
        assert "no history System Be brief. Tools weather(city) The weather in a city." in one
        assert "Variables {{limit}}: 20 User Warm?" in one
        assert "stopped for 1 call · 90 in (40 cached) · 7 out" in one
        assert "Reasoning I need data. Model Looking. Calls 1. weather {" in one
        assert "after 1 round of this turn Results 1. weather → Sunny in 北京 Reply" in two
        assert "Model Sunny." in two
    assert "this turn’s rounds[1].curl" in said(turn, 2) and "%chat" not in said(turn, 2)
    assert "No curl" in two and ".curl" not in two


def test_the_system_prompt_and_tools_show_only_when_they_change(make, tmp_path):
    chat = make("A", "B", "C", tools=[weather], system="Be brief.")
    chat.ask("one")
    chat.ask("two")
    chat.system = "Be kind."
    chat.tools.remove("weather")
    chat.tools.add(clock)
    chat.ask("three")
    chat.save(tmp_path / "chat.json")
    for turns in (chat.turns, Chat.load(tmp_path / "chat.json").turns):
        assert "after 1 earlier turn User two" in said(turns[1], 1)
        assert (
            "after 2 earlier turns System · changed Be kind. "
            "Tools · 1 on offer · 1 new or changed · no longer weather clock() User three"
        ) in said(turns[2], 1)
    alone = saved.load(saved.dump(chat.turns[1]))
    assert "after earlier turns System Be brief." in said(alone, 1)


def test_what_closes_the_turn_before_is_new_too(make, provider):
    class Answer(BaseModel):
        n: int

    chat = make(lambda request: call(request.body["tools"][0]["function"]["name"], n=1), "Hi.")
    chat.ask("?", schema=Answer)
    shown = said(chat.ask("And?"), 1)
    result, closing, _ = (
        message["content"] for message in provider.requests[1].body["messages"][2:]
    )
    assert f"→ {result} nbtools · closing the turn before {closing} User And?" in shown


def test_a_refused_image_is_not_said_to_be_sent(make, tmp_path):
    Image.new("RGB", (40, 40)).save(tmp_path / "a.png")
    (tmp_path / "b.txt").write_text("notes")
    chat = make(Failure(400, "This model does not support image input."), "Hi.")
    shown = said(chat.ask("?", attach=[tmp_path / "b.txt", tmp_path / "a.png"]), 1)
    assert "a.png · left out, with words in its place" in shown and shown.count("left out") == 1
    assert "Retried 400" in shown


def test_a_choice_shows_as_it_was_sent(make, provider):
    refusal = Failure(400, "tool_choice is not supported", param="tool_choice")
    turn = make(refusal, call("clock"), "Noon.", tools=[clock]).ask("?", choice="clock")
    assert "tool_choice" not in provider.requests[1].body
    shown = said(saved.load(saved.dump(turn)), 1)
    assert "choice: clock" not in shown and "nbtools You must call the tool clock" in shown

    chat = make(call("clock"), "Noon.", tools=[clock, weather])
    chat.route.model().quirks |= {"no_named_choice"}
    turn = saved.load(saved.dump(chat.ask("?", choice="clock")))
    assert len(provider.requests[3].body["tools"]) == 1
    assert "weather" not in said(turn, 1) and "weather(city)" in said(turn, 2)


def test_an_error_and_a_request_that_never_left(make):
    with pytest.raises(nbtools.RequestError) as failure:
        make(Failure(404, "No <such> model.")).ask("?")
    assert re.search("Reply · none Error .*No <such> model", said(failure.value.turn, 1))
    assert "Raw reply · 404" in said(failure.value.turn, 1, live=True)

    with pytest.raises(nbtools.AuthError) as failure:
        make(key_env="NOT_SET_ANYWHERE").ask("?")
    shown = said(failure.value.turn, 1)
    assert shown.startswith("Not sent") and "curl" not in shown


def test_a_saved_round_stays_small_and_its_text_stays_text(make):
    def dump(n: int):
        return "<script>" * 500

    turn = make([call("dump", n=n) for n in range(60)], "字" * 9000, tools=[dump]).ask("?" * 9000)
    for number in (1, 2):
        markup = rounds.body(Pen(1), turn, number)
        assert len(markup) < 4000 and "<script" not in markup
        assert "and 52 more" in markup and "more characters not shown" in markup
    assert "60. dump" in said(turn, 2, live=True)


def test_a_saved_message_of_many_short_lines_is_cut(make):
    turn = make("Yes.").ask("\n".join(["ab"] * 100))
    assert "ab… 264 more characters not shown" in said(turn, 1)
    assert "not shown" not in said(turn, 1, live=True)
