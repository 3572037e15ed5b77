"""Searches and citations as servers write them: recorded, in the SDKs' types, and damaged."""

import json
import os
import random
from pathlib import Path

import anthropic
import openai
import pytest
from pydantic import TypeAdapter
from test_decoder_properties import QUESTION, damaged, mutated
from wires import MALFORMED, as_round, decoded, rows, server_sent_events, streamed, whole

from nbtools.builtin import web_search
from nbtools.errors import RequestError
from nbtools.protocols import PROTOCOLS, history
from nbtools.record import Text, Turn, saved
from nbtools.testing import Reply, Request, call, chat, messages, responses, search
from nbtools.testing.checks import Refusal
from nbtools.testing.ledger import Ledger
from nbtools.view import bundle

EXTRAS = Path(os.environ.get("NBTOOLS_RECORDED") or "absent/none").with_name("extras.jsonl")
RECORDED = [row for row in rows(EXTRAS) if row["host"] != "api.groq.com"] if EXTRAS.exists() else []
SIDES = {"chat": chat, "messages": messages, "responses": responses}
A, B = "https://a.test/", "https://b.test/"
SCRIPT = Reply(
    "北京 is cold, and Lima is warm.",
    [call("get_time")],
    "Hm.",
    searches=[search("北京", {A: "A", B: "B"}), search("x", error="unavailable")],
    cites={"北京 is cold": A, "Lima is warm": B},
)


def served(protocol, ledger=None):
    """The script as one body, and as events."""
    body = {"model": "m", "messages": [], "include": ["web_search_call.action.sources"]}
    request = Request(protocol, "", {}, b"", body | {"stream_options": {"include_usage": True}})
    answer = SIDES[protocol].answer(SCRIPT, request, ledger or Ledger(False))
    stream = "".join(SIDES[protocol].stream(answer, SCRIPT, request))
    return answer, [json.loads(data) for data, _ in server_sent_events(stream) if data != "[DONE]"]


def as_turn(protocol, reply):
    prefix = history.Transcript(history.Target(PROTOCOLS[protocol])).prefix(QUESTION)
    return Turn([Text("?")], rounds=[as_round(reply, prefix=prefix)], status="done", chat="c")


def sent_back(protocol, reply):
    wire = PROTOCOLS[protocol]
    return history.export(wire, "", "", [], [as_turn(protocol, reply)])[wire.history_key][1:]


def values_of(key, value):
    """Every value under this key, at any depth."""
    if isinstance(value, dict):
        if key in value:
            yield value[key]
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from values_of(key, inner)


@pytest.mark.skipif(not RECORDED, reason="NBTOOLS_RECORDED does not name the recorded replies")
@pytest.mark.parametrize("row", RECORDED, ids=lambda row: row["source"][-50:])
def test_recorded_searches(row):
    protocol = row["protocol"]
    texts = (
        [data for data, _ in server_sent_events(row["body"])] if row["stream"] else [row["body"]]
    )
    came = [json.loads(text) for text in texts if text != "[DONE]"]
    reply = decoded(protocol, row["body"])
    turn = as_turn(protocol, reply)
    assert (reply.stop, reply.notes, turn.rounds[0].own_calls) == ("end", [], [])
    assert {each.status for each in turn.calls} == {"ok"}

    counted = list(values_of("web_search_requests", came))
    ids = {id for id in values_of("id", came) if id.startswith(("ws_", "srvtoolu_"))}
    assert len(turn.calls) == reply.usage.searches == (counted[-1] if counted else len(ids))
    assert all(each.arguments for each in turn.calls if protocol != "chat")

    cited = [list(values_of(key, came)) for key in ("citation", "citations", "annotations")]
    assert {each.url for each in turn.citations} == set(values_of("url", cited))
    shown = bundle(saved.load(saved.dump(turn)))
    assert all(each.url in shown["text/plain"] for each in turn.citations)

    back = sent_back(protocol, reply)
    for key in ("encrypted_content", "encrypted_index"):
        assert set(values_of(key, back)) == set(values_of(key, came))
    assert ids <= set(values_of("id", back))
    if protocol == "messages" and not row["stream"]:
        blocks = [block for block in came[0]["content"] if block.get("text", "x").strip()]
        assert back == [{"role": "assistant", "content": blocks}]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_search_decodes_the_same_streamed_or_not(protocol):
    body, events = served(protocol)
    replies = [whole(protocol, body), streamed(protocol, *events)]
    at_once, in_pieces = (saved.dump(as_turn(protocol, reply))["json"] for reply in replies)
    assert json.loads(at_once)["rounds"] == json.loads(in_pieces)["rounds"]
    assert replies[0].usage == replies[1].usage and replies[0].usage.searches == 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_damaged_search_fails_in_a_known_way_or_can_be_sent_back_and_shown(protocol):
    body, events = served(protocol)
    rng = random.Random(17)
    for attempt in range(400):
        try:
            if attempt % 2:
                reply = whole(protocol, mutated(body, rng))
            else:
                reply = streamed(protocol, *damaged(events, rng))
        except (RequestError, *MALFORMED):
            continue
        turn = as_turn(protocol, reply)
        assert all(each.content for each in turn.calls if each.by_provider)
        assert bundle(turn)["text/html"].encode()
        for other in PROTOCOLS.values():
            origin = "" if other.name == protocol else "elsewhere"
            assert history.export(other, origin, "", [], [turn])


@pytest.mark.parametrize(
    ("protocol", "body_type", "event_type", "tool_type"),
    [
        (
            "messages",
            anthropic.types.Message,
            anthropic.types.RawMessageStreamEvent,
            anthropic.types.WebSearchTool20250305Param,
        ),
        (
            "responses",
            openai.types.responses.Response,
            openai.types.responses.ResponseStreamEvent,
            openai.types.responses.WebSearchToolParam,
        ),
    ],
)
def test_the_shapes_fit_the_sdk_types(protocol, body_type, event_type, tool_type):
    body, events = served(protocol)
    TypeAdapter(body_type).validate_python(body)
    adapter = TypeAdapter(event_type)
    for event in events:
        if event["type"] != "ping":
            adapter.validate_python(event)
    entry = PROTOCOLS[protocol].tool(web_search.definition)
    assert TypeAdapter(tool_type).validate_python(entry) == entry


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda blocks: blocks.pop(1), "must have a `server_tool_use`"),
        (lambda blocks: blocks.pop(2), "without a corresponding"),
        (lambda blocks: blocks[2]["content"][0].pop("encrypted_content"), "Field required"),
        (lambda blocks: blocks[5]["citations"][0].update(url=B), "Invalid `encrypted_index`"),
    ],
)
def test_the_strict_provider_refuses_a_search_that_was_changed(spoil, words):
    ledger = Ledger(False)
    blocks = json.loads(json.dumps(served("messages", ledger)[0]["content"][:-1]))
    question = {"role": "user", "content": "?"}
    body = {
        "max_tokens": 9,
        "messages": [question, {"role": "assistant", "content": blocks}, question],
    }
    request = Request("messages", "", {"anthropic-version": "1"}, b"", body)
    messages.check(request, ledger)
    spoil(blocks)
    with pytest.raises(Refusal, match=words):
        messages.check(request, ledger)
