"""OpenAI Chat Completions, from the server's side."""

import time
from collections.abc import Iterator
from typing import Any

from . import media, searching
from .checks import (
    Pairs,
    check_arguments,
    check_name,
    check_offer,
    objects,
    one_of,
    refuse,
    required,
)
from .ledger import Ledger
from .request import Request
from .steps import Call, Failure, Reply
from .wire import PIECE, Json, count_tokens, deltas, dumps, openai_error

_MOST_TOOLS = 128
_NAME_LENGTH = 64
# The kinds of content that each role may send.
_PARTS = {
    "system": ["text"],
    "developer": ["text"],
    "user": ["text", "image_url", "input_audio", "file"],
    "assistant": ["text", "refusal", "thinking"],  # Mistral adds the last.
    "tool": ["text"],
}
_STOPS: dict[str | None, str] = {"length": "length", "refusal": "content_filter"}


def check(request: Request, ledger: Ledger) -> None:
    """Refuse a request that the real API would not take."""
    body = request.body
    if body.get("stream_options") is not None and not body.get("stream"):
        refuse("stream_options", "only allowed when stream is true")
    _check_tools(body)
    pairs = Pairs(".{1,40}")
    for where, message in objects(body.get("messages"), "messages"):
        _check_message(message, where, pairs)
    pairs.settle()
    media.check("chat", body["messages"])


def _check_message(message: Json, where: str, pairs: Pairs) -> None:
    role = one_of(message.get("role"), _PARTS, f"{where}.role")
    if role == "tool":
        pairs.result(message, "tool_call_id", where)
    else:
        # No other message may come between calls and their results.
        pairs.settle()

    content = message.get("content")
    calls = message.get("tool_calls")
    if calls is not None:
        one_of(role, ["assistant"], f"{where}.role")
        _check_calls(calls, f"{where}.tool_calls", pairs)
    elif content is None:
        refuse(f"{where}.content", "may be null only beside tool_calls")
    _check_content(content, _PARTS[role], f"{where}.content")


def _check_calls(calls: Any, where: str, pairs: Pairs) -> None:
    for at, call in objects(calls, where):
        pairs.call(call, "id", at)
        function = _function(call, at)
        check_name(function, _NAME_LENGTH, f"{at}.function")
        check_arguments(function, f"{at}.function")


def _check_content(content: Any, kinds: list[str], where: str) -> None:
    if content is None or isinstance(content, str):
        return
    for at, part in objects(content, where):
        kind = one_of(part.get("type"), kinds, f"{at}.type")
        if kind == "text":
            required(part, "text", str, at)


def _function(parent: Json, where: str) -> Json:
    """The `function` object that a tool, a call and a forced choice each wrap."""
    one_of(parent.get("type"), ["function"], f"{where}.type")
    function: Json = required(parent, "function", dict, where)
    return function


def _check_tools(body: Json) -> None:
    names = []
    # Unlike the other protocols, this one refuses an empty list of tools.
    if body.get("tools") is not None:
        for where, tool in objects(body["tools"], "tools"):
            if tool.get("type") == "openrouter:web_search":
                names.append(searching.NAME)
                continue
            function = _function(tool, where)
            names.append(check_name(function, _NAME_LENGTH, f"{where}.function"))
    if len(names) > _MOST_TOOLS:
        refuse("tools", f"at most {_MOST_TOOLS} are allowed, not {len(names)}")
    check_offer(body, names, _check_choice(body.get("tool_choice")))


def _check_choice(choice: Any) -> str | None:
    """Return the name of the tool that the choice forces, if it forces one."""
    if isinstance(choice, dict):
        function = _function(choice, "tool_choice")
        name: str = required(function, "name", str, "tool_choice.function")
        return name
    if choice is not None:
        one_of(choice, ["auto", "none", "required"], "tool_choice")
    return None


def answer(reply: Reply, request: Request, ledger: Ledger) -> Json:
    """The whole completion, as it goes out when it is not streamed."""
    message = _message(reply, ledger)
    natural_stop = "tool_calls" if reply.calls else "stop"
    stop = _STOPS.get(reply.stop, natural_stop)
    usage = count_tokens(reply, request)
    searches = {}
    if reply.searches:
        billed = searching.billed(list(reply.searches))
        searches["server_tool_use_details"] = {"web_search_requests": billed}
    return {
        "id": ledger.new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            **searches,
        },
    }


def _message(reply: Reply, ledger: Ledger) -> Json:
    message: Json = {"role": "assistant", "content": reply.text, "refusal": None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.searches:
        message["annotations"] = searching.chat_annotations(reply)
    if reply.calls:
        message["content"] = reply.text or None
        message["tool_calls"] = [_tool_call(call, ledger) for call in reply.calls]
    return message


def _tool_call(call: Call, ledger: Ledger) -> Json:
    return {
        "id": ledger.new_id("call_"),
        "type": "function",
        "function": {"name": call.name, "arguments": call.arguments},
    }


def stream(whole: Json, reply: Reply, request: Request) -> Iterator[str]:
    """The events that add up to `whole`, which `answer` made from `reply`."""
    [choice] = whole["choices"]
    message = choice["message"]
    opening = None if message["content"] is None else ""
    yield _delta(whole, role="assistant", content=opening)
    yield from deltas(_delta(whole, reasoning_content=PIECE), reply.reasoning, reply.chunk)
    for annotation in message.get("annotations", ()):
        yield _delta(whole, content="", annotations=[annotation])
    yield from deltas(_delta(whole, content=PIECE), reply.text, reply.chunk)
    for index, call in enumerate(message.get("tool_calls", ())):
        yield from _call_events(whole, call, index, reply.chunk)
    if reply.cut or reply.stall:
        return

    yield _delta(whole, stop=choice["finish_reason"])
    options = request.body.get("stream_options") or {}
    if options.get("include_usage"):
        yield _chunk(whole, choices=[], usage=whole["usage"])
    yield "data: [DONE]\n\n"


def _call_events(whole: Json, call: Json, index: int, size: int) -> Iterator[str]:
    """A call's id and name come first, and then its arguments in pieces."""
    function = call["function"]
    opening = {"index": index, **call, "function": function | {"arguments": ""}}
    yield _delta(whole, tool_calls=[opening])
    template = _delta(whole, tool_calls=[{"index": index, "function": {"arguments": PIECE}}])
    yield from deltas(template, function["arguments"], size)


def _delta(whole: Json, stop: str | None = None, **fields: Any) -> str:
    """An event that adds `fields` to the message."""
    return _chunk(whole, choices=[{"index": 0, "delta": fields, "finish_reason": stop}])


def _chunk(whole: Json, **fields: Any) -> str:
    """An event, with the fields that every event of a completion repeats."""
    chunk = {
        "id": whole["id"],
        "created": whole["created"],
        "model": whole["model"],
        "object": "chat.completion.chunk",
        **fields,
    }
    return f"data: {dumps(chunk)}\n\n"


def error(failure: Failure, ledger: Ledger) -> Json:
    """The body of an error response."""
    return openai_error(failure)
