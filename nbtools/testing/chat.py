"""OpenAI Chat Completions, from the server's side."""

import time
from collections.abc import Iterator
from typing import Any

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
from .steps import Reply
from .wire import PIECE, Json, deltas, dumps, usage

_PARTS = {
    "system": ["text"],
    "developer": ["text"],
    "user": ["text", "image_url", "input_audio", "file"],
    "assistant": ["text", "refusal"],
    "tool": ["text"],
}
_STOPS: dict[str | None, str] = {"length": "length", "refusal": "content_filter"}


def check(request: Request, ledger: Ledger) -> None:
    body = request.body
    if body.get("stream_options") is not None and not body.get("stream"):
        refuse("stream_options", "only allowed when stream is true")
    _check_tools(body)
    pairs = Pairs(".{1,40}")
    for where, message in objects(body.get("messages"), "messages"):
        role = one_of(message.get("role"), _PARTS, f"{where}.role")
        if role == "tool":
            pairs.result(message, "tool_call_id", where)
        else:
            pairs.settle()
        content, calls = message.get("content"), message.get("tool_calls")
        if calls is not None:
            one_of(role, ["assistant"], f"{where}.role")
            for at, call in objects(calls, f"{where}.tool_calls"):
                pairs.call(call, "id", at)
                check_name(_function(call, at), 64, f"{at}.function")
                check_arguments(call["function"], f"{at}.function")
        elif content is None:
            refuse(f"{where}.content", "may be null only beside tool_calls")
        if content is not None and not isinstance(content, str):
            for at, part in objects(content, f"{where}.content"):
                if one_of(part.get("type"), _PARTS[role], f"{at}.type") == "text":
                    required(part, "text", str, at)
    pairs.settle()


def _function(parent: Json, where: str) -> Json:
    one_of(parent.get("type"), ["function"], f"{where}.type")
    function: Json = required(parent, "function", dict, where)
    return function


def _check_tools(body: Json) -> None:
    tools = objects(body["tools"], "tools") if body.get("tools") is not None else ()
    names = [check_name(_function(tool, at), 64, f"{at}.function") for at, tool in tools]
    if len(names) > 128:
        refuse("tools", f"at most 128 are allowed, not {len(names)}")
    choice, forced = body.get("tool_choice"), None
    if isinstance(choice, dict):
        forced = required(_function(choice, "tool_choice"), "name", str, "tool_choice.function")
    elif choice is not None:
        one_of(choice, ["auto", "none", "required"], "tool_choice")
    check_offer(body, names, forced)


def answer(reply: Reply, request: Request, ledger: Ledger) -> Json:
    message: Json = {"role": "assistant", "content": reply.text, "refusal": None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["content"] = reply.text or None
        message["tool_calls"] = [
            {
                "id": ledger.new_id("call_"),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in reply.calls
        ]
    stop = _STOPS.get(reply.stop, "tool_calls" if reply.calls else "stop")
    read, written, cached = usage(reply, request)
    return {
        "id": ledger.new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def stream(whole: Json, reply: Reply, request: Request) -> Iterator[str]:
    head = {key: whole[key] for key in ("id", "created", "model")}

    def chunk(**fields: Any) -> str:
        return f"data: {dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    def delta(stop: str | None = None, **fields: Any) -> str:
        return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": stop}])

    [choice] = whole["choices"]
    yield delta(role="assistant", content=None if choice["message"]["content"] is None else "")
    yield from deltas(delta(reasoning_content=PIECE), reply.reasoning, reply.chunk)
    yield from deltas(delta(content=PIECE), reply.text, reply.chunk)
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        function = call["function"]
        yield delta(tool_calls=[{"index": index, **call, "function": function | {"arguments": ""}}])
        template = delta(tool_calls=[{"index": index, "function": {"arguments": PIECE}}])
        yield from deltas(template, function["arguments"], reply.chunk)
    if reply.cut or reply.stall:
        return
    yield delta(choice["finish_reason"])
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield chunk(choices=[], usage=whole["usage"])
    yield "data: [DONE]\n\n"
