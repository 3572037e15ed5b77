"""Turns to messages, by example."""

import json

import pytest

from nbtools import keys
from nbtools.protocols import PROTOCOLS
from nbtools.protocols.history import Target, Transcript, export
from nbtools.record import Call, Definition, Image, Round, Text, Turn, Variable

TOOL = Definition("f", "", {"type": "object"})
IMAGE = Image("image/png", "AA")


def call(id="c", **fields):
    return Call("f", id, **{"written_name": "f", "status": "ok", "content": "R"} | fields)


def round(*parts, stop="end", origin="home", **fields):
    return Round(parts=parts, stop=stop, origin=origin, **fields)


def turn(*rounds, status="done"):
    return Turn([Text("Q")], rounds=rounds, status=status)


def followed(turns, protocol="chat", quirks=(), origin="home", spoiled=(), **target):
    target = Target(PROTOCOLS[protocol], origin, frozenset(quirks), **target)
    transcript = Transcript(target, spoiled)
    transcript.follow(turns)
    return transcript


def encoded(*args, **kwargs):
    return b",".join(followed(*args, **kwargs).parts).decode()


def messages(*args, **kwargs):
    return json.loads(f"[{encoded(*args, **kwargs)}]")


TURNS = [
    turn(
        round(Text("T"), call(written='{"a": 1}', images=[IMAGE]), call("d", status="error")),
        round(Text("A"), instruction="I"),
    )
]
BYTES = {
    "chat": '{"role":"system","content":"S"},{"role":"user","content":"Q"},{"role":"assistant","content":"T","tool_calls":[{"id":"c","type":"function","function":{"name":"f","arguments":"{\\"a\\": 1}"}},{"id":"d","type":"function","function":{"name":"f","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"R"},{"role":"tool","tool_call_id":"d","content":"R"},{"role":"user","content":[{"type":"text","text":"From the result of call c:"},{"type":"image_url","image_url":{"url":"data:image/png;base64,AA"}},{"type":"text","text":"I"}]},{"role":"assistant","content":"A"}',
    "messages": '{"role":"user","content":"Q"},{"role":"assistant","content":[{"type":"text","text":"T"},{"type":"tool_use","id":"c","name":"f","input":{"a":1}},{"type":"tool_use","id":"d","name":"f","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":[{"type":"text","text":"R"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA"}}]},{"type":"tool_result","tool_use_id":"d","content":"R","is_error":true},{"type":"text","text":"I"}]},{"role":"assistant","content":[{"type":"text","text":"A"}]}',
    "responses": '{"role":"developer","content":"S"},{"role":"user","content":"Q"},{"type":"message","role":"assistant","content":"T"},{"type":"function_call","call_id":"c","name":"f","arguments":"{\\"a\\": 1}"},{"type":"function_call","call_id":"d","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"c","output":[{"type":"input_text","text":"R"},{"type":"input_image","image_url":"data:image/png;base64,AA"}]},{"type":"function_call_output","call_id":"d","output":"R"},{"role":"user","content":"I"},{"type":"message","role":"assistant","content":"A"}',
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_bytes_of_a_history(protocol):
    assert encoded(TURNS, protocol, system="S") == BYTES[protocol]


def test_digests_and_derived_ids_are_those_that_saved_rounds_rely_on():
    assert (
        followed(TURNS, "messages", system="S", tools=(TOOL,)).prefix(b"tail")
        == "622bc98974a732e083f68eb5"
    )
    assert messages([turn(round(call("")))])[2]["tool_call_id"] == "27131ac33"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_export(protocol):
    chosen = PROTOCOLS[protocol]
    expected = {
        "tools": [chosen.tool(TOOL)],
        chosen.history_key: json.loads(f"[{BYTES[protocol]}]"),
    }
    if protocol == "messages":
        expected["system"] = "S"
    assert export(chosen, "home", "S", [TOOL], TURNS) == expected
    assert export(chosen, "home", "", [], []) == {chosen.history_key: []}


def test_variables_follow_the_question():
    asked = Turn([Text("Q"), Variable("x", "x = 1")], rounds=[round(Text("A"))])
    assert messages([asked])[0]["content"] == "Q\n\nx = 1"


@pytest.mark.parametrize(
    ("status", "last_word"),
    [("limit", "[Done.]"), ("interrupted", "[No answer: the turn was interrupted.]")],
)
def test_a_turn_that_ended_on_results_gets_a_last_word(status, last_word):
    assert messages([turn(round(call()), status=status)])[-1]["content"] == last_word


def test_refused_and_unfinished_rounds_leave_nothing():
    assert messages([turn(round(Text("No"), stop="refused")), turn(round(stop=None))]) == []


def test_a_cut_reply_loses_its_calls():
    sent = messages([turn(round(call(), stop="truncated"))])
    assert sent[1:] == [{"role": "assistant", "content": "[No reply.]"}]


def test_a_result_is_never_empty():
    assert messages([turn(round(call(content="")))])[2]["content"] == "[No result.]"


@pytest.mark.parametrize(
    ("protocol", "origin", "quirks", "kept"),
    [
        ("chat", "home", [], True),
        ("chat", "home", ["nine_character_ids"], False),
        ("chat", "away", [], False),
        ("messages", "home", [], False),
        ("responses", "home", [], False),
    ],
)
def test_odd_ids_stay_at_home(protocol, origin, quirks, kept):
    sent = encoded([turn(round(call("functions.f:0")))], protocol, quirks, origin)
    assert ("functions.f:0" in sent) == kept


def test_quirks_of_chat_completions():
    quirks = ["null_content", "needs_reasoning", "no_user_after_tool", "no_images"]
    rounds = round(call(images=[IMAGE])), round(Text("A"), instruction="I")
    sent = messages([turn(*rounds)], quirks=quirks)
    assert sent[1]["reasoning_content"] == " "
    blind = "R\n[The user can see the image; you cannot.]"
    assert [message["content"] for message in sent] == ["Q", None, blind, "OK.", "I", "A"]


def test_native_parts_go_back_only_where_they_are_welcome():
    signed = call(native={"extra_content": "plan"})
    replied = round(signed, native=[{"reasoning_content": "plan"}])
    turns = [turn(replied)]
    assert encoded(turns).count("plan") == 2
    assert followed(turns).has_native
    assert followed([turn(round(signed))]).has_native
    for change in ({"origin": "away"}, {"quirks": ["no_reasoning_back"]}, {"spoiled": [replied]}):
        assert "plan" not in encoded(turns, **change)
        assert not followed(turns, **change).has_native


def test_bound_reasoning_goes_back_only_after_the_prefix_that_it_saw():
    prefix = followed([], "messages").prefix(b'{"role":"user","content":"Q"}')
    turns = [turn(round(native=[{"type": "thinking", "thinking": "plan"}], prefix=prefix))]
    assert "plan" in encoded(turns, "messages")
    assert "plan" not in encoded(turns, "messages", system="S")
    assert "plan" not in encoded(turns, "messages", tools=(TOOL,))
    assert "plan" not in encoded(TURNS + turns, "messages")


def test_keys_are_hidden_in_every_fragment(monkeypatch):
    key = "sk-0123456789abcdef"
    monkeypatch.setattr(keys, "_known", ())
    keys.remember(key)
    turns = [turn(round(Text(key), call(content=key)))]
    assert encoded(turns, system=key).count(keys.HIDDEN) == 3
    assert key.encode() not in followed(turns).tail(key)


def test_a_transcript_leads_only_to_turns_that_extend_it():
    transcript = followed(TURNS)
    assert transcript.leads_to([*TURNS, turn()])
    assert not transcript.leads_to([])
    assert not transcript.leads_to([turn(), *TURNS])


def test_a_new_transcript_shares_the_fragments_of_an_old_one():
    old = followed(TURNS)
    new = Transcript(old.target, reuse=old.parts)
    new.follow(TURNS)
    assert list(map(id, new.parts)) == list(map(id, old.parts))
