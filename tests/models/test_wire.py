"""What servers really send: the quirks, the recordings, and seeded mutations of both."""

import itertools
import json
import os
import random
from pathlib import Path

import httpx
import pytest

import nbtools
from nbtools import Chat, Tool
from nbtools.models import connections, transport
from nbtools.testing import Provider, Raw, Reply, call


def rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


QUIRKS = rows(Path(__file__).parents[1] / "fixtures" / "quirks.jsonl")
RECORDED = rows(path) if (path := os.environ.get("NBTOOLS_RECORDED")) else []
SSE = "text/event-stream"


def get_weather(city: str):
    return "cold"


def get_time():
    return "12:00"


def ran(turn):
    return [[c.name, c.arguments] for c in turn.calls if c.status == "ok"]


def ask(*steps, protocol="chat", tools=(get_weather, get_time), **settings):
    with Provider(*steps, default="Fine.", strict=False) as provider:
        chat = Chat("m", tools, base_url=provider.url, protocol=protocol, retries=0, **settings)
        try:
            return chat.ask("?"), provider
        except nbtools.Error as error:
            return error.turn, provider


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("chunk", [None, 1])
@pytest.mark.parametrize("row", QUIRKS, ids=lambda row: row["id"])
def test_quirks(row, chunk, line_end):
    reply = Raw(row["body"].replace("\n", line_end), row["content_type"], chunk=chunk)
    turn, provider = ask(reply, protocol=row["protocol"])
    assert ran(turn) == row["calls"]
    assert (turn.status == "failed") == row.get("fails", False)
    if "text" in row:
        assert turn.text == row["text"]
    for text in row.get("sent_back", ()):
        assert text in provider.requests[1].raw.decode()


@pytest.mark.parametrize("row", [r for r in QUIRKS if "sent_back" not in r], ids=lambda r: r["id"])
def test_a_quirk_served_twice_leaves_a_strict_history(row, make, provider):
    reply = Raw(row["body"], row["content_type"])
    chat = make(reply, tools=[get_weather, get_time], protocol=row["protocol"], retries=0)
    provider.add(*[reply, "Done."] * bool(row["calls"]), "Next.")
    try:
        assert ran(chat.ask("?")) == row["calls"] * 2
    except nbtools.Error:
        assert row["fails"]
    assert chat.ask("And?").text == "Next."


@pytest.mark.skipif(not RECORDED, reason="NBTOOLS_RECORDED does not name the recorded replies")
@pytest.mark.parametrize("row", RECORDED, ids=lambda row: row["source"][-50:])
def test_recorded(row):
    names = {name for name, _ in row.get("calls") or ()} | {"make_file"}
    tools = [Tool.from_schema({"name": name}, lambda **_: "ok") for name in names]
    reply = Raw(row["body"], SSE if row["stream"] else "application/json", row["status"])
    # A rejected call goes back to the model twice before the turn fails.
    later = ["Fine."] if row["status"] == 200 else [reply, reply]
    turn, _ = ask(reply, *later, protocol=row["protocol"], tools=tools)
    if row["status"] == 200:
        assert ran(turn) == row["calls"]
        assert turn.status == ("done" if row["calls"] else "truncated")
    else:
        assert " ".join(json.loads(row["body"])["error"]["message"].split())[:500] in turn.error
        assert turn.error.count("\n") <= 1


def events(*items, done=True):
    return Raw(
        "".join(f"data: {json.dumps(i)}\n\n" for i in items) + "data: [DONE]\n\n" * done, SSE
    )


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(arguments=None, name=None, **fields):
    return delta(tool_calls=[fields | {"function": {"name": name, "arguments": arguments}}])


OSLO, LIMA = ["get_weather", {"city": "Oslo"}], ["get_weather", {"city": "Lima"}]
O, L, W = '{"city":"Oslo"}', '{"city":"Lima"}', "get_weather"  # noqa: E741
KINDS = {
    "two objects in a slot": ([piece(O, W, index=0, id="a"), piece(L, index=0)], [OSLO, LIMA]),
    "arguments sent again whole": (
        [piece(O[:5], W, index=0, id="a"), piece(O[5:], index=0), piece(O, index=0)], [OSLO]),
    "a trailing placeholder": ([piece(O, W, index=0, id="a"), piece("{}", index=0)], [OSLO]),
    "no index and no id": ([piece(O, W), piece(None, "get_time")], [OSLO, ["get_time", {}]]),
    "one index and no id": ([piece(O, W, index=0), piece(L, W, index=0)], [OSLO, LIMA]),
    "no arguments, then another tool": (
        [piece("", "get_time", index=0), piece(O, W, index=0)], [["get_time", {}], OSLO]),
    "a negative index": ([piece(O[:4], W, index=-1, id="a"), piece(O[4:], index=-1)], [OSLO]),
    "an index that counts fragments": (
        [piece(O[:4], W, index=0, id="a"), piece(O[4:], index=1)], [OSLO]),
    "a fresh id on each fragment": (
        [piece(O[:4], W, index=0, id="a"), piece(O[4:], index=0, id="b")], [OSLO]),
    "interleaved by id alone": (
        [piece(O[:4], W, id="a"), piece(L[:4], W, id="b"), piece(O[4:], id="a"), piece(L[4:], id="b")],
        [OSLO, LIMA]),
    "the name after the arguments": ([piece(O, index=0, id="a"), piece("", W, index=0)], [OSLO]),
    "the name in pieces": ([piece("", "get_", index=0, id="a"), piece(O, "weather", index=0)], [OSLO]),
    "null arguments": ([piece(None, "get_time", index=0, id="a")], [["get_time", {}]]),
    "a legacy function_call": (
        [delta(function_call={"name": W, "arguments": ""}), delta(function_call={"arguments": O})],
        [OSLO]),
    "a finish reason on every chunk": (
        [piece(O[:4], W, index=0, id="a"), delta("stop"), piece(O[4:], index=0)], [OSLO]),
    "an emoji cut in half": (
        [piece('{"city":"\ud83c', W, index=0, id="a"), piece('\udf27"}', index=0)],
        [[W, {"city": "🌧"}]]),
    "the whole message again at the end": (
        [piece(O, W, index=0, id="a"),
         {"choices": [{"delta": {}, "message": {"tool_calls": [{"id": "a", "function": {"name": W, "arguments": O}}]}}]}],
        [OSLO]),
    "a placeholder, then a fresh id": ([piece("{}", W, index=0, id="a"), piece(O, index=1, id="b")], [OSLO]),
    "a fresh id and the name on each fragment": (
        [piece("", W, index=0, id="a"), piece(O[:4], W, index=0, id="b"), piece(O[4:], W, index=0, id="c")], [OSLO]),
    "a brace inside the arguments": (
        [piece('{"city":"}', W, index=0, id="a"), piece('"}', index=1)], [[W, {"city": "}"}]]),
    "an object that grows": ([piece({"city": "Os"}, W, index=0, id="a"), piece({"city": "Oslo"}, index=0)], []),
    "an error in vLLM's shape": ([piece(O, W, index=0, id="a"), {"object": "error", "type": "Internal", "message": "died"}], []),
    "length, then stop": ([piece(O, W, index=0, id="a"), delta("length"), delta("stop")], []),
    "tool_calls, then length": ([piece(O, W, index=0, id="a"), delta("tool_calls"), delta("length")], []),
    "cut, yet called whole": ([piece(O[:9], W, index=0, id="a"), delta("tool_calls")], []),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_more_of_the_same_kinds(kind):
    chunks, expected = KINDS[kind]
    assert ran(ask(events(*chunks))[0]) == expected


@pytest.mark.parametrize(
    ("reply", "notice"),
    [
        (events(delta("tool_calls")), "announced a call"),
        (events(delta("stop", content='{"name":"get_time","arguments":{}}')), "call as text"),
        (events(delta("stop", content="<tool_call>\n<function=get_time>")), "call as text"),
        (events(delta("stop")), "empty"),
        (events(delta("abducted", content="Hal")), "abducted"),
    ],
)
def test_odd_endings_are_noticed_and_run_nothing(reply, notice):
    turn, _ = ask(reply)
    assert (turn.calls, len(turn.rounds)) == ([], 1)
    assert notice in turn._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize("label", [SSE, "application/json", "text/plain; charset=latin-1"])
def test_the_body_decides_its_kind_not_its_label(label, stream):
    whole = json.dumps({"choices": [{"message": {"content": "北京"}}]}, ensure_ascii=False)
    streamed = f"data: {json.dumps(delta('stop', content='北京'), ensure_ascii=False)}"
    for body in (whole, f"\ufeff\n {whole}\n\ndata: [DONE]\n", streamed, f"\ufeff{streamed}\n"):
        assert ask(Raw(body, label), stream=stream)[0].text == "北京"


def test_think_tags_are_reasoning():
    turn, _ = ask(events(delta(content="<think>hm</th"), delta("stop", content="ink>\nCold.")))
    assert (turn.text, turn.rounds[0].reasoning) == ("Cold.", "hm")


def test_reasoning_details_are_joined_with_their_signature():
    def detail(**fields):
        return delta(reasoning_details=[{"type": "reasoning.text", "index": 0} | fields])

    chunks = [detail(text="a"), detail(text="b"), detail(signature="S"), piece(O, W, id="c")]
    turn, provider = ask(events(*chunks))
    assert turn.rounds[0].reasoning == "ab"
    assert provider.requests[1].body["messages"][1]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "S"}
    ]


ITEM = {"type": "function_call", "id": "fc", "call_id": "c", "name": W, "arguments": O}


@pytest.mark.parametrize(
    "chunks",
    [
        [{"type": "response.completed", "response": {"output": [ITEM]}}],
        [{"type": "response.output_item.done", "item": ITEM},
         {"type": "response.completed", "response": {"output": []}}],
        [{"type": "response.output_item.added", "output_index": 3, "item": ITEM | {"arguments": ""}},
         {"type": "keepalive"},
         {"type": "response.function_call_arguments.delta", "item_id": "other", "delta": O},
         {"type": "response.completed"}],
        [*[{"type": f"response.output_item.{step}", "output_index": 0, "item": ITEM} for step in ("added", "added", "done", "done")],
         {"type": "response.completed", "response": {"output": [ITEM]}}],
        [{"type": "response.function_call_arguments.delta", "output_index": 0, "delta": O},
         {"type": "response.output_item.done", "output_index": 0, "item": ITEM | {"arguments": "{}"}},
         {"type": "response.completed"}],
    ],
)  # fmt: skip
def test_responses_streams_that_leave_things_out(chunks):
    assert ran(ask(events(*chunks, done=False), protocol="responses")[0]) == [OSLO]


def opened(index=0, **input):
    block = {"type": "tool_use", "id": "t", "name": W, "input": input}
    return {"type": "content_block_start", "index": index, "content_block": block}


def streamed(arguments, index=0):
    return {
        "type": "content_block_delta",
        "index": index,
        "delta": {"type": "input_json_delta", "partial_json": arguments},
    }


def stopped(reason):
    return {"type": "message_delta", "delta": {"stop_reason": reason}}


START = {"type": "message_start", "message": {}}


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([START, opened(), streamed(O), START, opened(), streamed(O)], [OSLO]),
        ([opened(), opened(), streamed(O)], [OSLO]),
        ([opened(city="Oslo"), streamed("{}")], [OSLO]),
        ([opened(), streamed({"city": "Oslo"}, index=5)], [OSLO]),
        ([opened(0), streamed(O, 0), opened(1), streamed(L, 1)], [OSLO, LIMA]),
        ([opened(), streamed(O), stopped("max_tokens")], []),
    ],
)
def test_messages_streams_that_repeat_or_misplace_things(chunks, expected):
    assert (
        ran(ask(events(*chunks, stopped("tool_use"), done=False), protocol="messages")[0])
        == expected
    )


@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_a_reply_in_another_protocol_says_so(protocol):
    assert "--protocol chat" in ask(events(delta("stop", content="Hi")), protocol=protocol)[0].error


def test_limits_on_size_and_nesting(monkeypatch):
    deep = "[" * 100_000
    assert "200 levels" in ask(Raw(f'{{"choices":{deep}'))[0].error
    assert "200 levels" in ask(Raw(f'data: {{"choices":{deep}\n\n', SSE))[0].error
    assert ask(events(piece(f'{{"city":{deep}', W, id="a")))[0].calls[0].status == "invalid"
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 1 << 20)
    assert "limit of 1 MB" in ask(Raw("data: " + "x" * (2 << 20), SSE))[0].error


@pytest.fixture(scope="module")
def bodies():
    """The quirks, and a rich reply on each protocol, streamed and not."""
    found = [(row["protocol"], row["body"].encode()) for row in QUIRKS]
    for protocol in ("chat", "messages", "responses"):
        for stream in (True, False):
            reply = Reply(
                "北京 🌧\u2028.", [call(W, city="奥斯陆"), call("get_time")], reasoning="想"
            )
            turn, _ = ask(reply, protocol=protocol, stream=stream)
            found += [(protocol, turn.rounds[0].reply.encode())] * 4
    return found


@pytest.fixture
def decode(monkeypatch):
    """Serve exactly these network chunks, then plain answers; returns the turn and the chat."""
    pending = []

    def answer(request):
        json.loads(request.content)
        if pending:
            return httpx.Response(200, content=iter(pending.pop()))
        return httpx.Response(400, json={"error": "the end"})

    monkeypatch.setattr(connections, "_pools", {})
    monkeypatch.setattr(
        connections, "new_client", lambda _: httpx.Client(transport=httpx.MockTransport(answer))
    )

    def run(protocol, chunks):
        pending[:] = [chunks]
        chat = Chat(
            "m",
            [get_weather, get_time],
            base_url="http://mock.invalid",
            protocol=protocol,
            retries=0,
        )
        try:
            return chat.ask("?"), chat
        except nbtools.Error as error:
            return error.turn, chat

    return run


def test_a_stream_split_at_any_bytes_decodes_the_same(bodies, decode):
    def seen(turn):
        first = turn.rounds[0]
        return first.text, first.reasoning, first.stop, first.usage, first.native, ran(turn)

    rng = random.Random(1)
    for protocol, body in bodies:
        expected = seen(decode(protocol, [body])[0])
        for size in (3, 20, len(body) - 1):
            cuts = [0, *sorted(rng.sample(range(1, len(body)), size)), len(body)]
            assert (
                seen(decode(protocol, [body[a:b] for a, b in itertools.pairwise(cuts)])[0])
                == expected
            )


JUNK = [
    None,
    True,
    0,
    -1,
    1e308,
    10**30,
    "",
    " ",
    "\ud800",
    "x",
    [],
    [None],
    [[]],
    {},
    {"type": 1},
    ["a"],
]


def mutated(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.12:
        return rng.choice(JUNK)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mutated(value[key], rng)
    return value


def test_no_mutated_reply_raises_anything_but_our_error(bodies, decode):
    from nbtools.record import saved

    rng = random.Random(int(os.environ.get("NBTOOLS_SEED", 2)))
    for _ in range(int(os.environ.get("NBTOOLS_CASES", 1500))):
        protocol, body = rng.choice(bodies)
        lines = body.split(b"\n")
        for _ in range(rng.randint(1, 3)):
            at = rng.choice([i for i, line in enumerate(lines) if b"{" in line] or [0])
            head, brace, rest = lines[at].partition(b"{")
            try:
                lines[at] = head + json.dumps(mutated(json.loads(brace + rest), rng)).encode()
            except ValueError:
                lines[at] = rng.randbytes(8)
            if rng.random() < 0.2:
                lines[at] = rng.choice([b"", rng.choice(lines), lines[at][: rng.randrange(99)]])
        turn, chat = decode(protocol, [b"\n".join(lines)])
        assert saved.load(saved.dump(turn)).digest == turn.digest
        assert turn._repr_mimebundle_()["text/html"].encode()
        for name, history in (
            ("chat", "messages"),
            ("messages", "messages"),
            ("responses", "input"),
        ):
            roles = [message.get("role") for message in chat.export(name)[history]]
            assert roles[:1] == (["user"] if turn.digest else [])
