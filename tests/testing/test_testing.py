"""The scripted provider, driven by the official SDKs and by plain HTTP."""

import copy
import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import anthropic
import openai
import pydantic
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from nbtools.testing import Failure, Provider, Raw, Reply, call

PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
USER = {"role": "user", "content": "天气?"}
each_protocol = pytest.mark.parametrize("protocol", PATHS)
streamed_and_not = pytest.mark.parametrize("stream", [False, True])


def tool(protocol, name="weather", schema=SCHEMA):
    return {
        "chat": {"type": "function", "function": {"name": name, "parameters": schema}},
        "messages": {"name": name, "input_schema": schema},
        "responses": {"type": "function", "name": name, "parameters": schema, "strict": False},
    }[protocol]


def body(protocol, *history, **fields):
    history = list(history or [USER])
    base = {"input": history} if protocol == "responses" else {"messages": history}
    if protocol == "messages":
        base["max_tokens"] = 99
    return {"model": "m", **base, **fields}


def connect(provider):
    return closing(http.client.HTTPConnection(urlsplit(provider.url).netloc, timeout=30))


def send(connection, protocol, payload=None, headers=None):
    payload = body(protocol) if payload is None else payload
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    headers = {"anthropic-version": "2023-06-01"} if headers is None else headers
    connection.request("POST", PATHS.get(protocol, protocol), data, headers)


def post(provider, protocol, payload=None, headers=None):
    with connect(provider) as connection:
        send(connection, protocol, payload, headers)
        response = connection.getresponse()
        assert response.headers["x-nbtools-scripted"] == "1"
        return response.status, response.read()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def ask_chat(url, key, history, stream):
    request = body("chat", *history, tools=[tool("chat")])
    with openai.OpenAI(base_url=url, api_key=key, max_retries=0) as client:
        if stream:
            options = {"include_usage": True}
            with client.chat.completions.stream(**request, stream_options=options) as events:
                reply = events.until_done().current_completion_snapshot
        else:
            reply = client.chat.completions.create(**request)
    message, usage = reply.choices[0].message, reply.usage
    calls = message.tool_calls or []
    history.append(message.model_dump(exclude_none=True))
    history += [{"role": "tool", "tool_call_id": c.id, "content": c.function.name} for c in calls]
    return {
        "text": message.content,
        "reasoning": getattr(message, "reasoning_content", ""),
        "arguments": [json.loads(c.function.arguments) for c in calls],
        "usage": (
            usage.prompt_tokens,
            usage.completion_tokens,
            usage.prompt_tokens_details.cached_tokens,
        ),
    }


def ask_messages(url, key, history, stream):
    request = body("messages", *history, tools=[tool("messages")])
    root = url.removesuffix("/v1")
    with anthropic.Anthropic(base_url=root, api_key=key, max_retries=0) as client:
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": c.id, "content": c.name} for c in calls]
    history += [{"role": "assistant", "content": reply.content}, user(*results)]
    usage, cached = reply.usage, reply.usage.cache_read_input_tokens
    return {
        "text": "".join(block.text for block in reply.content if block.type == "text"),
        "reasoning": "".join(block.thinking for block in reply.content if block.type == "thinking"),
        "arguments": [c.input for c in calls],
        "usage": (usage.input_tokens + cached, usage.output_tokens, cached),
    }


def ask_responses(url, key, history, stream):
    request = body("responses", *history, tools=[tool("responses")], store=False)
    with openai.OpenAI(base_url=url, api_key=key, max_retries=0) as client:
        if stream:
            with client.responses.stream(**request) as events:
                texts = [e.snapshot for e in events if e.type == "response.output_text.delta"]
                reply = events.get_final_response()
            assert texts[-1] == reply.output_text
        else:
            reply = client.responses.create(**request)
    calls = [item for item in reply.output if item.type == "function_call"]
    history += [item.model_dump(exclude_none=True) for item in reply.output]
    history += [fn_output(c.call_id, c.name) for c in calls]
    usage = reply.usage
    return {
        "text": reply.output_text,
        "reasoning": "".join(i.summary[0].text for i in reply.output if i.type == "reasoning"),
        "arguments": [json.loads(c.arguments) for c in calls],
        "usage": (
            usage.input_tokens,
            usage.output_tokens,
            usage.input_tokens_details.cached_tokens,
        ),
    }


SDK = {"chat": ask_chat, "messages": ask_messages, "responses": ask_responses}
FULL = Reply(
    'Let me "look"\u2028看看 🌧',
    [call("weather", city="北京"), call("clock", {"city": "Oslo"})],
    reasoning="Two cities, so two calls.",
    usage=(100, 20, 60),
    chunk=3,
)


@each_protocol
@streamed_and_not
def test_sdk_runs_a_tool_loop(protocol, stream):
    with Provider(FULL, lambda r: "+".join(r.results), key="k", bind_thinking=True) as provider:
        history = [USER]
        assert SDK[protocol](provider.url, "k", history, stream) == {
            "text": FULL.text,
            "reasoning": FULL.reasoning,
            "arguments": [{"city": "北京"}, {"city": "Oslo"}],
            "usage": (100, 20, 60),
        }
        assert SDK[protocol](provider.url, "k", history, stream)["text"] == "weather+clock"
    seen = [(r.protocol, r.question, r.tools, r.choice) for r in provider.requests]
    assert seen == [(protocol, "天气?", ["weather"], "auto")] * 2
    assert (provider.refusals, provider.hangups) == ([], 0)


@each_protocol
def test_sdk_reads_errors(protocol):
    sdk = anthropic if protocol == "messages" else openai
    failure = Failure(429, "慢一点", code="slow_down", headers={"Retry-After": "7"})
    with Provider(failure, key="k") as provider:
        with pytest.raises(sdk.AuthenticationError):
            SDK[protocol](provider.url, "wrong", [USER], False)
        with pytest.raises(sdk.NotFoundError):
            SDK[protocol](provider.url + "/extra", "k", [USER], False)
        with pytest.raises(sdk.RateLimitError, match="慢一点") as caught:
            SDK[protocol](provider.url, "k", [USER], True)
        assert caught.value.response.headers["retry-after"] == "7"
        assert "slow_down" in str(caught.value.body)
        with pytest.raises(sdk.BadRequestError, match="script ran out"):
            SDK[protocol](provider.url, "k", [USER], False)
    assert (len(provider.requests), len(provider.refusals)) == (4, 3)


def events(data):
    return [line[6:] for line in data.split(b"\n") if line.startswith(b"data: {")]


@pytest.mark.parametrize(
    ("protocol", "whole", "event"),
    [
        ("chat", ChatCompletion, ChatCompletionChunk),
        ("messages", anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
        ("responses", Response, ResponseStreamEvent),
    ],
)
def test_replies_fit_the_sdk_types(protocol, whole, event):
    with Provider(default=FULL) as provider:
        data = post(provider, protocol)[1]
        assert "北京".encode() in data
        whole.model_validate_json(data)
        adapter = pydantic.TypeAdapter(event)
        for data in events(post(provider, protocol, body(protocol, stream=True))[1]):
            if data != b'{"type":"ping"}':
                adapter.validate_json(data)


@streamed_and_not
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("", ["stop", "end_turn", "completed"]),
        (call("f"), ["tool_calls", "tool_use", "completed"]),
        (Reply("a", [call("f")], stop="length"), ["length", "max_tokens", "max_output_tokens"]),
        (Reply("a", stop="refusal"), ["content_filter", "refusal", "content_filter"]),
        (Reply("a", stop="pause"), ["stop", "pause_turn", "completed"]),
    ],
)
def test_stop_reasons(step, expected, stream):
    with Provider(default=step) as provider:
        for protocol, reason in zip(PATHS, expected, strict=True):
            data = post(provider, protocol, body(protocol, stream=stream))[1].decode()
            assert f'reason":"{reason}"' in data or f'"status":"{reason}","error"' in data


def test_chat_streams_usage_only_when_asked():
    with Provider("a") as provider:
        assert b"usage" not in post(provider, "chat", body("chat", stream=True))[1]


@each_protocol
@streamed_and_not
def test_broken_arguments_go_out_as_given(protocol, stream):
    with Provider(Reply(calls=[call("f", "{oops")])) as provider:
        data = post(provider, protocol, body(protocol, stream=stream))[1]
    assert (b'"input":{}' if protocol == "messages" and not stream else b'"{oops"') in data


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def text(value):
    return {"type": "text", "text": value}


def chat_call(*ids, name="f", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def chat_result(id, content="ok"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def use(id, name="f", arguments=None):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments or {}}


def result(id, content="ok", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **fields}


def fn_call(id, name="f", arguments="{}"):
    return {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}


def fn_output(id, output="ok"):
    return {"type": "function_call_output", "call_id": id, "output": output}


def forcing(protocol, name):
    return {
        "chat": {"type": "function", "function": {"name": name}},
        "messages": {"type": "tool", "name": name},
        "responses": {"type": "function", "name": name},
    }[protocol]


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
USED = assistant(use("a"))
BAD_HISTORIES = {
    "chat": [
        ("messages.1.tool_calls.1: call 'b' has no result", chat_call("a", "b"), chat_result("a")),
        ("has no result", chat_call("a"), USER, chat_result("a")),
        ("no call with id", chat_result("a")),
        ("no call with id", chat_call("a"), chat_result("a"), chat_result("a")),
        ("unique", chat_call("a"), chat_result("a"), chat_call("a"), chat_result("a")),
        ("{1,40}", chat_call("a" * 41)),
        ("{1,40}", chat_call("")),
        ("tool_calls: must be a non-empty", chat_call()),
        ("null only beside", {"role": "assistant", "content": None}),
        ("JSON object", chat_call("a", arguments="{")),
        ("JSON object", chat_call("a", arguments="[]")),
        ("must be a string", chat_call("a", arguments={})),
        ("name: 'a.b'", chat_call("a", name="a.b")),
        ("not 'image_url'", chat_call("a"), chat_result("a", [{"type": "image_url"}])),
    ],
    "messages": [
        ("has no result", USED),
        ("has no result", USED, USER),
        ("has no result", USED, user(text("hi"), result("a"))),
        ("has no result", assistant(use("a"), use("b")), user(result("a")), user(result("b"))),
        ("no call with id", user(result("a"))),
        ("before any other", user(text("hi"), result("a"))),
        ("not 'tool_result'", USED, assistant(result("a"))),
        ("unique", assistant(use("a"), use("a"))),
        ("id 'f:0'", assistant(use("f:0"))),
        ("name: '天气'", assistant(use("a", name="天气"))),
        ("input: must be an object", assistant(use("a", arguments="{}"))),
        ("non-empty", user(text(""))),
        ("non-whitespace", assistant(text(" \n")), USER),
        ("non-empty", assistant(), USER),
        ("non-empty", {"role": "user", "content": ""}),
        ("non-empty", USED, user(result("a", []))),
        ("non-empty", USED, user(result("a", [text("")]))),
        ("is_error", USED, user(result("a", "", is_error=True))),
        ("is_error", USED, user(result("a", [IMAGE], is_error=True))),
        ("end with a user message", assistant(text("Well,"))),
    ],
    "responses": [
        ("has no result", fn_call("a")),
        ("has no result", fn_call("a"), USER, fn_output("a")),
        ("no call with id", fn_output("a"), fn_call("a")),
        ("unique", fn_call("a"), fn_call("a")),
        ("{1,64}", fn_call("a" * 65)),
        ("JSON object", fn_call("a", arguments="")),
        ("name: ''", fn_call("a", name="")),
        ("not 'text'", user(text("hi"))),
        ("not 'input_text'", assistant({"type": "input_text", "text": "hi"})),
    ],
}
REFUSED = [
    *[(p, why, body(p, USER, *rest)) for p in PATHS for why, *rest in BAD_HISTORIES[p]],
    *[
        (p, why, payload)
        for p in PATHS
        for why, payload in [
            ("not valid JSON", b"{"),
            ("utf-8", b'{"model": "\xff"}'),
            ("JSON object", b"[]"),
            ("NaN", body(p, temperature=float("nan"))),
            ("lone surrogate", body(p, {"role": "user", "content": "\ud83c"})),
            ("model: must be a string", body(p, model=None)),
            ("0: must be an object", body(p, "hi")),
            ("not 'robot'", body(p, {"role": "robot", "content": "hi"})),
            ("name: 'a b'", body(p, tools=[tool(p, "a b")])),
            ("does not match", body(p, tools=[tool(p, "a" * (65 if p == "chat" else 129))])),
            ("unique", body(p, tools=[tool(p), tool(p)])),
            ("when tools are specified", body(p, tool_choice=forcing(p, "f"))),
            ("no tool named 'f'", body(p, tools=[tool(p)], tool_choice=forcing(p, "f"))),
            ("tool_choice: must be", body(p, tools=[tool(p)], tool_choice="any")),
        ]
    ],
    ("chat", "at most 128", body("chat", tools=[tool("chat", f"f{n}") for n in range(129)])),
    ("chat", "stream_options", body("chat", stream_options={"include_usage": True})),
    ("messages", "max_tokens: Field required", {"model": "m", "messages": [USER]}),
    ("messages", "first message", body("messages", assistant(text("hi")), USER)),
    ("messages", "system.0", body("messages", system=[text("")])),
    *[
        ("messages", why, body("messages", tools=[tool("messages", schema=SCHEMA | change)]))
        for why, change in [("top level", {"anyOf": []}), ("'城市'", {"properties": {"城市": {}}})]
    ],
    ("responses", "at least 16", body("responses", max_output_tokens=15)),
    ("responses", "stores no", body("responses", previous_response_id="resp_1")),
]


@pytest.mark.parametrize(("protocol", "why", "payload"), REFUSED, ids=lambda v: str(v)[:24])
def test_refusals(protocol, why, payload):
    with Provider("unused") as provider:
        status, data = post(provider, protocol, payload)
        assert status == 400
        assert provider.refusals == [json.loads(data)["error"]["message"]]
        assert why in provider.refusals[0]
        assert b"unused" in post(provider, protocol, body(protocol, USER | {"content": "🌧"}))[1]
        assert len(provider.requests) == 2


def test_messages_needs_its_version_header():
    with Provider() as provider:
        assert b"anthropic-version" in post(provider, "messages", headers={})[1]


def test_checks_and_recording_can_be_turned_off():
    with Provider(default="ok", strict=False, record=False) as provider:
        for protocol, histories in BAD_HISTORIES.items():
            for _, *history in histories:
                assert post(provider, protocol, body(protocol, *history))[0] == 200
    assert provider.requests == []


def reply_to(provider, protocol, *history, **fields):
    status, data = post(provider, protocol, body(protocol, *history, **fields))
    assert status == 200, data
    return json.loads(data)["content" if protocol == "messages" else "output"]


def refusal(provider, protocol, *history, **fields):
    assert post(provider, protocol, body(protocol, *history, **fields))[0] == 400
    return provider.refusals[-1]


THOUGHTFUL = Reply("Yes.", reasoning="Hm.")


def test_only_a_paused_reply_may_end_the_history():
    with Provider(Reply("So far", stop="pause"), "done") as provider:
        paused = reply_to(provider, "messages")
        done = reply_to(provider, "messages", USER, assistant(*paused))
        assert "end with a user" in refusal(provider, "messages", USER, assistant(*done))


def test_thinking_must_come_back_as_issued():
    with Provider(default=THOUGHTFUL) as provider, Provider(THOUGHTFUL) as other:
        thinking, said = reply_to(provider, "messages")
        reply_to(provider, "messages", USER, assistant(thinking, said), USER, system="Changed.")
        for why, blocks in [
            ("modified", [thinking | {"thinking": "Ha."}, said]),
            ("Invalid `signature`", [thinking | {"signature": ""}, said]),
            ("Invalid `signature`", reply_to(other, "messages")),
            ("final block", [thinking]),
        ]:
            assert why in refusal(provider, "messages", USER, assistant(*blocks), USER)


def test_reasoning_must_come_back_as_issued():
    with Provider(default=THOUGHTFUL) as provider, Provider(THOUGHTFUL) as other:
        reasoning, said = reply_to(provider, "responses")
        reply_to(provider, "responses", USER, reasoning, said, USER)
        for why, items in [
            ("not be verified", [reasoning | {"summary": []}, said]),
            ("not be verified", reply_to(other, "responses")),
            ("not found", [reasoning | {"encrypted_content": None}, said]),
            ("status", [reasoning | {"status": "completed"}, said]),
            ("required following item", [reasoning]),
            ("required reasoning item", [said]),
        ]:
            assert why in refusal(provider, "responses", USER, *items, USER)


def test_thinking_is_bound_to_its_prefix():
    bound = "The block is bound to a different conversation"
    with Provider(default=THOUGHTFUL, bind_thinking=True) as provider:
        history = [USER]
        for _ in range(3):
            history += [assistant(*reply_to(provider, "messages", *history)), USER]

        def without_thinking(*indexes):
            edited = copy.deepcopy(history)
            for index in indexes:
                del edited[index]["content"][0]
            return edited

        marked = user(text(USER["content"]) | {"cache_control": {"type": "ephemeral"}})
        reply_to(provider, "messages", marked, *history[1:])
        reply_to(provider, "messages", *without_thinking(1))
        reply_to(provider, "messages", *without_thinking(1, 3, 5), system="New.")
        assert bound in refusal(provider, "messages", *without_thinking(3))
        assert bound in refusal(provider, "messages", *without_thinking(1), system="New.")
        assert bound in refusal(provider, "messages", *history, tools=[tool("messages")])
        assert bound in refusal(provider, "messages", user(text("Edited")), *history[1:])

        thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        beta = {"anthropic-version": "v", "anthropic-beta": "thinking-binding-controls-2026-08-01"}
        payload = body("messages", *history, system="New.", thinking=thinking)
        assert post(provider, "messages", payload, beta)[0] == 200


@each_protocol
def test_choice_reads_the_same_on_every_protocol(protocol):
    choices = (
        [{"type": "none"}, {"type": "any"}] if protocol == "messages" else ["none", "required"]
    )
    with Provider(default="ok") as provider:
        for choice in [*choices, forcing(protocol, "weather")]:
            post(provider, protocol, body(protocol, tools=[tool(protocol)], tool_choice=choice))
    assert [request.choice for request in provider.requests] == ["none", "required", "weather"]


def test_a_faulty_step_is_reported():
    with Provider(lambda request: 1 / 0, lambda request: None) as provider:
        assert "ZeroDivisionError" in refusal(provider, "chat")
        assert "None is not a step" in refusal(provider, "chat")


@pytest.mark.parametrize("chunk", [None, 1, 4])
def test_raw_is_served_exactly(chunk):
    with Provider() as provider:
        provider.add(Raw("<p>坏</p>", "text/html", 502, chunk=chunk), Raw(b"", chunk=chunk))
        assert post(provider, "chat") == (502, "<p>坏</p>".encode())
        assert post(provider, "chat") == (200, b"")


@each_protocol
@streamed_and_not
def test_cut_ends_before_any_stop_reason(protocol, stream):
    with Provider(Reply("partial", cut=True)) as provider:
        with pytest.raises(http.client.IncompleteRead) as caught:
            post(provider, protocol, body(protocol, stream=stream))
        assert provider.hangups == 0
    if stream:
        assert b"partial" in caught.value.partial
        assert b'reason":"' not in caught.value.partial
        assert b"response.completed" not in caught.value.partial


@pytest.mark.parametrize("manner", [{"delay": 600}, {"pace": 600}, {"stall": True}])
def test_hangups_are_counted(manner):
    with Provider(Reply("slow", **manner)) as provider:
        with connect(provider) as connection:
            send(connection, "chat", body("chat", stream=True))
            eventually(lambda: provider.requests)
        eventually(lambda: provider.hangups == 1)


def test_close_ends_a_stalled_reply():
    with Provider(Reply("slow", stall=True)) as provider, connect(provider) as connection:
        send(connection, "chat", body("chat", stream=True))
        response = connection.getresponse()
        provider.close()
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    assert provider.hangups == 0


def test_connections_are_kept_alive_until_dropped():
    with Provider(default="ok") as provider, connect(provider) as connection:
        for stream in (True, False, True):
            send(connection, "chat", body("chat", stream=stream))
            connection.getresponse().read()
        assert provider.connections == 1
        provider.drop_connections()
        assert connection.sock.recv(1) == b""


def test_many_clients_are_served_at_once():
    everyone = threading.Barrier(64, timeout=30)

    def step(request):
        everyone.wait()
        return call("f")

    with Provider(default=step) as provider, ThreadPoolExecutor(64) as pool:
        replies = list(pool.map(lambda _: reply_to(provider, "messages"), range(64)))
    assert len({block["id"] for [block] in replies}) == 64


def exchange(provider, data):
    """Send these bytes, and return all that the provider sends before it closes."""
    with socket.create_connection(("127.0.0.1", urlsplit(provider.url).port), 30) as client:
        client.sendall(data)
        with client.makefile("rb") as reader:
            return reader.read()


def request_bytes(version="1.1", extra="", **fields):
    data = json.dumps(body("chat", **fields))
    head = f"POST {PATHS['chat']} HTTP/{version}\r\nhost: h\r\ncontent-length: {len(data)}\r\n"
    return f"{head}{extra}\r\n{data}".encode()


def test_a_chunked_request_is_read_whole():
    data = json.dumps(body("chat")).encode()
    with Provider("ok") as provider, connect(provider) as connection:
        connection.request("POST", PATHS["chat"], iter([data[:9], data[9:]]))
        assert connection.getresponse().status == 200
    assert provider.requests[0].raw == data


def test_pipelined_requests_are_answered_in_order():
    both = request_bytes() + request_bytes(extra="connection: close\r\n")
    with Provider("first", "second") as provider:
        data = exchange(provider, both)
    assert data.index(b"first") < data.index(b"second")


def test_each_piece_is_a_chunk_of_its_own():
    """Joining them would spare a client the work that the benchmarks are there to measure."""
    with Provider(Raw("abc", chunk=2)) as provider:
        data = exchange(provider, request_bytes(extra="connection: close\r\n"))
    assert data.endswith(b"\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")


def test_an_http_1_0_client_gets_no_chunks():
    with Provider(Raw("abc", chunk=2)) as provider:
        assert exchange(provider, request_bytes("1.0")).endswith(b"\r\n\r\nabc")


@pytest.mark.parametrize("length", ["1", "99"])
def test_a_false_length_is_served_and_ends_the_connection(length):
    with Provider(Raw("abc", headers={"Content-Length": length})) as provider:
        data = exchange(provider, request_bytes())
    assert f"content-length: {length}\r\n".encode() in data
    assert data.endswith(b"\r\n\r\nabc")


def test_a_header_that_http_cannot_carry_is_reported():
    with Provider(Raw("", headers={"x-note": "two\nlines"})) as provider:
        assert "Illegal header value" in refusal(provider, "chat")


def test_what_is_not_http_is_dropped_and_uses_no_step():
    with Provider("unused") as provider:
        assert exchange(provider, b"hello\r\n\r\n") == b""
        assert b"unused" in post(provider, "chat")[1]
