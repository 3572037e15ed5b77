"""Which call a streamed fragment belongs to, however a server numbers and names them."""

import pytest
from wires import block_delta, block_start, completed, delta, fragment, runnable, stopped, streamed

W, T = "get_weather", "get_time"
A, B = '{"city":"Oslo"}', '{"city":"Lima"}'
OSLO, LIMA, TIME = [W, {"city": "Oslo"}], [W, {"city": "Lima"}], [T, {}]
AGAIN = {
    "choices": [{"message": {"tool_calls": [{"id": "a", "function": {"name": W, "arguments": A}}]}}]
}

KINDS = {
    "two objects in a slot": ([fragment(A, W, index=0, id="a"), fragment(B, index=0)], [OSLO, LIMA]),
    "arguments sent again whole": ([fragment(A[:5], W, index=0, id="a"), fragment(A[5:], index=0), fragment(A, index=0)], [OSLO]),
    "a trailing placeholder": ([fragment(A, W, index=0, id="a"), fragment("{}", index=0)], [OSLO]),
    "no index and no id": ([fragment(A, W), fragment(None, T)], [OSLO, TIME]),
    "no index and no id, and the same call twice": ([fragment(A, W), fragment(A, W)], [OSLO, OSLO]),
    "one index and no id": ([fragment(A, W, index=0), fragment(B, W, index=0)], [OSLO, LIMA]),
    "no arguments, then another tool": ([fragment("", T, index=0), fragment(A, W, index=0)], [TIME, OSLO]),
    "a negative index": ([fragment(A[:4], W, index=-1, id="a"), fragment(A[4:], index=-1)], [OSLO]),
    "an index as text and as a number": ([fragment(A[:4], W, index="0"), fragment("", T, index=1), fragment(A[4:], index=0)], [OSLO, TIME]),
    "an index that counts fragments": ([fragment(A[:4], W, index=0, id="a"), fragment(A[4:], index=1)], [OSLO]),
    "a fresh id on each fragment": ([fragment(A[:4], W, index=0, id="a"), fragment(A[4:], index=0, id="b")], [OSLO]),
    "interleaved by id alone": ([fragment(A[:4], W, id="a"), fragment(B[:4], W, id="b"), fragment(A[4:], id="a"), fragment(B[4:], id="b")], [OSLO, LIMA]),
    "interleaved by id under one index": ([fragment(A[:4], W, index=0, id="a"), fragment(B, W, index=0, id="b"), fragment(A[4:], index=0, id="a")], [OSLO, LIMA]),
    "the name after the arguments": ([fragment(A, index=0, id="a"), fragment("", W, index=0)], [OSLO]),
    "the name in pieces": ([fragment("", "get_", index=0, id="a"), fragment(A, "weather", index=0)], [OSLO]),
    "null arguments": ([fragment(None, T, index=0, id="a")], [TIME]),
    "a legacy function_call": ([delta(function_call={"name": W, "arguments": ""}), delta(function_call={"arguments": A})], [OSLO]),
    "a finish reason on every chunk": ([fragment(A[:4], W, index=0, id="a"), delta("stop"), fragment(A[4:], index=0)], [OSLO]),
    "an emoji cut in half": ([fragment('{"city":"\ud83c', W, index=0, id="a"), fragment('\udf27"}', index=0)], [[W, {"city": "🌧"}]]),
    "the whole message again at the end": ([fragment(A, W, index=0, id="a"), AGAIN], [OSLO]),
    "a placeholder, then a fresh id": ([fragment("{}", W, index=0, id="a"), fragment(A, index=1, id="b")], [OSLO]),
    "a fresh id and the name on each fragment": ([fragment("", W, index=0, id="a"), fragment(A[:4], W, index=0, id="b"), fragment(A[4:], W, index=0, id="c")], [OSLO]),
    "a brace inside the arguments": ([fragment('{"city":"}', W, index=0, id="a"), fragment('"}', index=1)], [[W, {"city": "}"}]]),
    "an object that grows": ([fragment({"city": "Os"}, W, index=0, id="a"), fragment({"city": "Oslo"}, index=0)], []),
    "cut, yet called whole": ([fragment(A[:9], W, index=0, id="a"), delta("tool_calls")], []),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_chat_fragments(kind):
    events, expected = KINDS[kind]
    assert runnable(streamed("chat", *events, "[DONE]")) == expected


def opened(index=0, name=W, **input):
    return block_start(index, type="tool_use", id="t", name=name, input=input)


def piece(arguments, index=0):
    return block_delta(index, "input_json_delta", partial_json=arguments)


START = {"type": "message_start", "message": {}}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([START, opened(), piece(B), START, opened(), piece(A)], [OSLO]),
        ([START, opened(name=T), opened(), piece(A)], [TIME, OSLO]),
        ([opened(), opened(), piece(A)], [OSLO]),
        ([opened(city="Oslo"), piece("{}")], [OSLO]),
        ([opened(), piece({"city": "Oslo"}, index=5)], [OSLO]),
        ([opened(0), piece(A, 0), opened(1), piece(B, 1)], [OSLO, LIMA]),
        ([opened(0), piece(A, 0), block_start(1, type="server_tool_use", input={}), piece(B, 1)], [OSLO]),
        ([opened(), piece(A), stopped("max_tokens")], []),
    ],
)  # fmt: skip
def test_messages_streams_that_repeat_or_misplace_things(events, expected):
    assert runnable(streamed("messages", *events, stopped("tool_use"))) == expected


ITEM = {"type": "function_call", "id": "fc", "call_id": "c", "name": W, "arguments": A}


def item(step, index=0, **changes):
    return {"type": f"response.output_item.{step}", "output_index": index, "item": ITEM | changes}


def arguments(**where):
    return {"type": "response.function_call_arguments.delta", "delta": A, **where}


@pytest.mark.parametrize(
    "events",
    [
        [completed(ITEM)],
        [item("done", None), completed()],
        [item("added", 3, arguments=""), {"type": "keepalive"}, arguments(item_id="other"), completed()],
        [item("added"), item("added"), item("done"), item("done"), completed(ITEM)],
        [item("added", 0), item("done", 1), completed()],
        [arguments(output_index=0), item("done", arguments="{}"), completed()],
        [arguments(output_index=0), completed(ITEM | {"arguments": ""})],
    ],
)  # fmt: skip
def test_responses_streams_that_leave_things_out(events):
    assert runnable(streamed("responses", *events)) == [OSLO]
