"""What servers really send, decoded with no transport."""

import json
import os

import pytest
from wires import (
    QUIRKS,
    as_round,
    block_delta,
    block_start,
    completed,
    decoded,
    delta,
    fed,
    fragment,
    outline,
    rows,
    runnable,
    stopped,
    streamed,
    whole,
)

from nbtools import keys
from nbtools.errors import RequestError
from nbtools.protocols import PROTOCOLS, failures, history, jsontext
from nbtools.record import Text, Turn, Usage

RECORDED = rows(os.environ["NBTOOLS_RECORDED"]) if os.environ.get("NBTOOLS_RECORDED") else []
W, ARGUMENTS = "get_weather", '{"city":"Oslo"}'
OSLO = [W, {"city": "Oslo"}]
CALL = ("call", *OSLO)
USE = {"type": "tool_use", "id": "t", "name": W, "input": {"city": "Oslo"}}
ITEM = {"type": "function_call", "id": "fc", "call_id": "c", "name": W, "arguments": ARGUMENTS}


def text(words):
    return {"type": "text", "text": words}


def message(words, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": words}], **fields}


def reasoning(*paragraphs, **fields):
    return {"type": "reasoning", "summary": [{"text": p} for p in paragraphs], **fields}


@pytest.mark.parametrize("row", QUIRKS, ids=lambda row: row["id"])
def test_quirks(row):
    if row.get("fails"):
        with pytest.raises(RequestError):
            decoded(row["protocol"], row["body"])
        return
    reply = decoded(row["protocol"], row["body"])
    assert runnable(reply) == row["calls"]
    if "text" in row:
        assert as_round(reply).text == row["text"]

    transcript = history.Transcript(history.Target(PROTOCOLS[row["protocol"]]))
    prefix = transcript.prefix(b'{"role":"user","content":"?"}')
    transcript.follow([Turn([Text("?")], rounds=[as_round(reply, prefix=prefix)])])
    for words in row.get("sent_back", ()):
        assert words in b"".join(transcript.parts).decode()


@pytest.mark.skipif(not RECORDED, reason="NBTOOLS_RECORDED does not name the recorded replies")
@pytest.mark.parametrize("row", RECORDED, ids=lambda row: row["source"][-50:])
def test_recorded(row):
    if row["status"] == 200:
        assert runnable(decoded(row["protocol"], row["body"])) == row["calls"]
    else:
        said = " ".join(json.loads(row["body"])["error"]["message"].split())
        assert said[:500] in failures.from_status(row["status"], row["body"]).message


def test_chat_parts_are_reasoning_then_text_then_calls():
    events = [fragment(ARGUMENTS, W, id="a"), delta(content="Hi"), delta("stop", reasoning="hm")]
    assert outline(streamed("chat", *events)) == [("reasoning", "hm"), ("text", "Hi"), CALL]


def test_messages_parts_keep_the_order_of_the_blocks():
    thinking = {"type": "thinking", "thinking": "hm", "signature": "S"}
    reply = whole("messages", {"content": [text("A"), USE, text(""), thinking, text("B")]})
    assert outline(reply) == [("text", "A"), CALL, ("reasoning", "hm"), ("text", "B")]
    assert reply.native == [text("A"), {"type": "tool_use"}, text(""), thinking, text("B")]


def test_text_stays_as_it_was_shown_when_a_delta_names_an_earlier_block():
    events = [
        block_delta(index, "text_delta", text=t) for index, t in [(0, "a"), (1, "b"), (0, "c")]
    ]
    assert as_round(streamed("messages", *events, stopped("end_turn"))).text == "abc"


def test_responses_parts_keep_the_order_of_the_items():
    reply = whole("responses", {"output": [message("A"), ITEM, reasoning("x", "y"), message("B")]})
    assert outline(reply) == [("text", "A"), CALL, ("reasoning", "x\n\ny"), ("text", "B")]


def test_responses_words_that_have_no_item_come_before_the_calls():
    words = {"type": "response.output_text.delta", "delta": "A"}
    thought = {"type": "response.reasoning_text.delta", "delta": "hm"}
    reply = streamed("responses", words, thought, completed(ITEM))
    assert outline(reply) == [("reasoning", "hm"), ("text", "A"), CALL]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a\ud83c", "\udf27b", [("text", "a"), CALL, ("text", "🌧b")]),
        ("\ud83c", "\udf27", [CALL, ("text", "🌧")]),
        ("a\ud83c", "b", [("text", "a\ufffd"), CALL, ("text", "b")]),
    ],
)
def test_an_emoji_cut_between_parts_is_repaired(first, second, expected):
    assert outline(whole("messages", {"content": [text(first), USE, text(second)]})) == expected
    output = [message(first), ITEM, message(second)]
    assert outline(whole("responses", {"output": output})) == expected


def test_a_call_has_all_that_the_server_wrote():
    event = fragment('{"city":', "天气", id="a", extra_content={"signature": "S"})
    [call] = streamed("chat", event, "[DONE]").parts
    assert (call.name, call.written_name, call.id, call.written) == (
        "天气",
        "天气",
        "a",
        '{"city":',
    )
    assert call.native == {"extra_content": {"signature": "S"}}
    assert "EOF" in call.problem


def test_keys_are_left_for_the_recorder_to_hide(monkeypatch):
    key = "sk-0123456789abcdef"
    monkeypatch.setattr(keys, "_known", (key,))
    draft = fed("chat", [delta("stop", content=key)])
    assert draft.so_far() == (key, "")
    assert outline(draft.finish()) == [("text", key)]


@pytest.mark.parametrize(
    "first", [delta(content="a"), delta(reasoning="a"), fragment(name=W, index=0)]
)
def test_a_reply_has_begun_at_its_first_token_and_stays_so(first):
    draft = fed("chat", [delta(role="assistant"), delta(content=""), "ping"])
    assert not draft.begun
    draft.feed(json.dumps(first))
    draft.feed(json.dumps(delta(content="")))
    assert draft.begun
    assert draft.begun


@pytest.mark.parametrize(
    ("events", "stop", "note"),
    [
        ([delta("tool_calls")], "end", "announced a call"),
        ([delta("stop", content='{"name":"get_time","arguments":{}}')], "end", "call as text"),
        ([delta("stop", content="<tool_call>\n<function=get_time>")], "end", "call as text"),
        ([delta("stop")], "end", "empty"),
        ([delta("pause_turn")], "end", "empty"),
        ([delta("abducted", content="Hal")], "truncated", "abducted"),
        ([delta("LENGTH"), delta("stop")], "truncated", "Raise max_tokens"),
        ([delta("tool_calls"), delta("length")], "truncated", "Raise max_tokens"),
        ([delta("content_filter")], "refused", "refused (content_filter)"),
        ([delta(refusal="No."), delta("stop")], "refused", "refused (refusal)"),
    ],
)
def test_odd_endings_are_noted(events, stop, note):
    reply = streamed("chat", *events)
    assert reply.stop == stop
    assert note in reply.notes[0]


def test_a_refusal_has_the_servers_explanation():
    reply = streamed("messages", stopped("refusal", stop_details={"category": "cyber"}))
    assert reply.notes == ["The model refused (refusal). cyber"]


@pytest.mark.parametrize(
    ("block", "stop"),
    [(text("So far"), "pause"), ({"type": "server_tool_use", "id": "s"}, "pause"), (USE, "end")],
)
def test_a_pause_needs_something_to_resume(block, stop):
    reply = whole("messages", {"content": [block], "stop_reason": "pause_turn"})
    assert (reply.stop, reply.notes) == (stop, [])


@pytest.mark.parametrize(
    ("protocol", "events", "words"),
    [
        ("chat", [delta(content="Hal")], "cut off before its end"),
        ("chat", ["[DONE]"], "cut off before its end"),
        ("chat", [delta("network_error")], "gave up"),
        ("chat", ['{"choices":[{"del'], "cut or garbled"),
        ("chat", [{"object": "error", "type": "Internal", "message": "died"}], "died"),
        ("chat", [{"choices": [{"error": {"message": "died"}}]}], "died"),
        ("chat", ["[ERROR] died"], "died"),
        ("messages", [block_start(0, **USE), "[DONE]"], "cut off before its end"),
        ("responses", [completed(status="in_progress")], "cut off before its end"),
        ("responses", [{"type": "response.failed"}], "gave up"),
    ],
)
def test_a_reply_that_fails_may_be_retried(protocol, events, words):
    with pytest.raises(RequestError, match=words) as caught:
        streamed(protocol, *events)
    assert caught.value.transient


@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_a_reply_in_another_protocol_says_so(protocol):
    for decode in (streamed, whole):
        with pytest.raises(RequestError, match="--protocol chat"):
            decode(protocol, delta("stop", content="Hi"))


def test_a_reply_that_could_not_be_sent_back_is_malformed():
    with pytest.raises(ValueError, match="surrogate"):
        streamed("chat", fragment("{}", W, id="\ud800"), "[DONE]")


def test_nesting_has_a_limit():
    with pytest.raises(jsontext.TooDeepError):
        fed("chat", ['{"choices":' + "[" * 100_000])


def test_events_with_no_blank_line_between_them():
    glued = "\n".join([json.dumps(delta(content="a")), json.dumps(delta(content="b")), "[DONE]"])
    assert outline(streamed("chat", glued)) == [("text", "ab")]


def test_think_tags_are_reasoning_and_go_back_as_they_came():
    reply = streamed("chat", delta(content="<think>hm</th"), delta("stop", content="ink>\nCold."))
    assert outline(reply) == [("reasoning", "hm"), ("text", "Cold.")]
    assert reply.native == [{"content": "<think>hm</think>\nCold."}]


def test_reasoning_details_are_joined_up_to_their_signature():
    entry = {"type": "reasoning.text", "index": 0}
    pieces = [{"text": "a"}, {"text": "b"}, {"signature": "S"}, {"text": "c"}]
    reply = streamed("chat", *[delta(reasoning_details=[entry | p]) for p in pieces], "[DONE]")
    assert outline(reply) == [("reasoning", "abc")]
    joined = [entry | {"text": "ab", "signature": "S"}, entry | {"text": "c"}]
    assert reply.native == [{"reasoning_details": joined}]


def test_responses_reasoning_goes_back_only_if_it_is_self_contained():
    sealed = reasoning(id="r", encrypted_content="E")
    reply = whole("responses", {"output": [sealed | {"status": "completed"}, ITEM]})
    assert reply.native == [sealed, {"type": "function_call", "id": "fc"}]
    assert whole("responses", {"output": [reasoning(id="r"), ITEM]}).native is None
    output = [reasoning(id="r"), message("A", id="m", phase="final")]
    assert whole("responses", {"output": output}).native == [message("A", phase="final")]


def test_usage():
    counts = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 15, "cached_tokens": 4}
    events = [{"x_groq": {"usage": counts}}, delta("stop") | {"usage": {"prompt_tokens": 0}}]
    assert streamed("chat", *events).usage == Usage(10, 5, cached=4, reasoning=3)

    counts = {"input_tokens": 1, "cache_read_input_tokens": 2, "cache_creation_input_tokens": 4}
    assert whole("messages", {"content": [], "usage": counts}).usage == Usage(7, 0, 2, 4)

    counts = {
        "input_tokens": 1e300,
        "output_tokens": 3,
        "output_tokens_details": {"reasoning_tokens": 2},
    }
    assert whole("responses", {"output": [], "usage": counts}).usage == Usage(0, 3, reasoning=2)
