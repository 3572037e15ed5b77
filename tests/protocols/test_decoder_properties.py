"""Any reply decodes the same however it is split, and no damaged one raises a surprise."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wires import (
    MALFORMED,
    as_round,
    block_delta,
    block_start,
    completed,
    delta,
    fed,
    fragment,
    outline,
    stopped,
    streamed,
    whole,
)

from nbtools.errors import RequestError
from nbtools.protocols import PROTOCOLS, history
from nbtools.record import Text, Turn

QUICK = settings(max_examples=120, derandomize=True, database=None, deadline=None)

# These are the characters that framing, escaping or the repair of arguments could trip on.
words = st.text('a {}"\\\n北🌧\u2028', min_size=1, max_size=6)
arguments = st.dictionaries(words, words | st.integers(0, 9) | st.just({}), max_size=2)
parts = st.lists(
    st.tuples(st.sampled_from(["text", "reasoning"]), words)
    | st.tuples(st.just("call"), st.sampled_from(["get_weather", "get_time"]), arguments),
    max_size=5,
)


def splitter(random):
    """Cuts text at any UTF-16 code units, as a server written in JavaScript may."""

    def split(text):
        units = text.encode("utf-16-le")
        cuts = random.choices(range(0, len(units) + 1, 2), k=random.randrange(5))
        spans = itertools.pairwise([0, *sorted(cuts), len(units)])
        return [units[start:end].decode("utf-16-le", "surrogatepass") for start, end in spans]

    return split


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def joined(parts, kind):
    return "".join(part[1] for part in parts if part[0] == kind)


def in_chat(parts, split):
    """The reply as one body, and as events."""
    calls, events = [], []
    for kind, value, *rest in parts:
        if kind == "call":
            index, id, written = len(calls), f"c{len(calls)}", dumps(rest[0])
            calls.append({"id": id, "function": {"name": value, "arguments": written}})
            events.append(fragment("", value, index=index, id=id))
            events += [fragment(piece, index=index) for piece in split(written)]
        else:
            field = "content" if kind == "text" else "reasoning"
            events += [delta(**{field: piece}) for piece in split(value)]
    message = {
        "content": joined(parts, "text"),
        "reasoning": joined(parts, "reasoning"),
        "tool_calls": calls,
    }
    usage = {"usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    body = {"choices": [{"message": message, "finish_reason": "stop"}]} | usage
    return body, [*events, delta("stop") | usage]


def in_messages(parts, split):
    blocks, events = [], [{"type": "message_start", "message": {"usage": {"input_tokens": 3}}}]
    for index, (kind, value, *rest) in enumerate(parts):
        if kind == "call":
            start = {"type": "tool_use", "id": f"c{index}", "name": value, "input": {}}
            blocks.append(start | {"input": rest[0]})
            events.append(block_start(index, **start))
            events += [
                block_delta(index, "input_json_delta", partial_json=p)
                for p in split(dumps(rest[0]))
            ]
        else:
            field = "text" if kind == "text" else "thinking"
            blocks.append({"type": field, field: value})
            events.append(block_start(index, type=field, **{field: ""}))
            events += [block_delta(index, f"{field}_delta", **{field: p}) for p in split(value)]
        if kind == "reasoning":
            blocks[-1]["signature"] = "signed"
            events += [block_delta(index, "signature_delta", signature=p) for p in split("signed")]
        events.append({"type": "content_block_stop", "index": index})
    body = {"content": blocks, "stop_reason": "end_turn", "usage": {"input_tokens": 3}}
    return body, [*events, stopped("end_turn"), {"type": "message_stop"}]


def in_responses(parts, split):
    items, events = [], []
    for index, (kind, value, *rest) in enumerate(parts):
        if kind == "call":
            start = {
                "type": "function_call",
                "id": f"i{index}",
                "call_id": f"c{index}",
                "name": value,
            }
            name, value = "function_call_arguments", dumps(rest[0])
            # Some servers never restate the arguments, so the deltas must be enough.
            item, done = start | {"arguments": value}, start
        elif kind == "text":
            name, start = "output_text", {"type": "message", "id": f"i{index}"}
            item = done = start | {"content": [{"type": "output_text", "text": value}]}
        else:
            name, start = "reasoning_summary_text", {"type": "reasoning", "id": f"i{index}"}
            item = done = start | {"summary": [{"text": value}], "encrypted_content": "E"}
        items.append(item)
        at = {"output_index": index}
        events.append({"type": "response.output_item.added", "item": start} | at)
        events += [{"type": f"response.{name}.delta", "delta": p} | at for p in split(value)]
        events.append({"type": "response.output_item.done", "item": done} | at)
    usage = {"input_tokens": 3}
    return {"output": items, "usage": usage}, [*events, completed(usage=usage)]


WRITERS = {"chat": in_chat, "messages": in_messages, "responses": in_responses}


def expected_outline(protocol, parts):
    if protocol != "chat":
        return parts
    merged = [(kind, joined(parts, kind)) for kind in ("reasoning", "text") if joined(parts, kind)]
    return merged + [part for part in parts if part[0] == "call"]


def all_but_the_parts(reply):
    ids = [call.id for call in as_round(reply).calls]
    return ids, reply.stop, reply.usage, reply.native, reply.notes


@pytest.mark.parametrize("protocol", PROTOCOLS)
@QUICK
@given(parts, st.randoms(use_true_random=True))
def test_a_reply_decodes_the_same_however_it_is_split(protocol, parts, random):
    body, events = WRITERS[protocol](parts, splitter(random))
    at_once, in_pieces = whole(protocol, body), streamed(protocol, *events)
    assert outline(in_pieces) == outline(at_once) == expected_outline(protocol, parts)
    assert all_but_the_parts(in_pieces) == all_but_the_parts(at_once)

    draft = fed(protocol, events)
    assert draft.so_far() == (joined(parts, "text"), joined(parts, "reasoning"))
    assert draft.begun == bool(parts)


QUESTION = b'{"role":"user","content":"?"}'
JUNK = [None, True, 0, -1, 1e308, 10**30, "", " ", "\ud800", "x", [], [None], [[]], {}, {"type": 1}]


def mutated(value, random):
    """A copy in which one field, at any depth, is gone or is junk."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.1:
        return random.choice(JUNK)
    value = value.copy()
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.15:
        del value[key]
    else:
        value[key] = mutated(value[key], random)
    return value


def damaged(events, random):
    """A copy in which one event is mutated, cut, lost or out of place."""
    at = random.randrange(len(events))
    event = events[at]
    cut = json.dumps(event)[: random.randrange(80)]
    others = [[cut], [], [random.choice(events), event]]
    replacement = [mutated(event, random)] if random.random() < 0.7 else random.choice(others)
    return events[:at] + replacement + events[at + 1 :]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@QUICK
@given(parts, st.randoms(use_true_random=True))
def test_a_damaged_reply_fails_in_a_known_way_or_can_be_sent_back(protocol, parts, random):
    body, events = WRITERS[protocol](parts, splitter(random))
    for attempt in range(10):
        try:
            if attempt < 3:
                reply = whole(protocol, mutated(body, random))
            else:
                reply = streamed(protocol, *damaged(events, random))
        except (RequestError, *MALFORMED):
            continue
        assert all(part[0] == "call" or part[1] for part in outline(reply))
        prefix = history.Transcript(history.Target(PROTOCOLS[protocol])).prefix(QUESTION)
        turn = Turn([Text("?")], rounds=[as_round(reply, prefix=prefix)])
        for other in PROTOCOLS.values():
            origin = "" if other.name == protocol else "elsewhere"
            assert history.export(other, origin, "", [], [turn])
