"""Anthropic Messages, from the server's side."""

import re
from collections.abc import Iterator
from typing import Any

from . import thinking
from .checks import Pairs, check_name, check_offer, objects, one_of, refuse, required
from .ledger import Ledger
from .request import Request
from .steps import Failure, Reply
from .wire import PIECE, Json, as_object, deltas, event, usage

_BLOCKS = {
    "user": ["text", "image", "document", "tool_result"],
    "assistant": ["text", "thinking", "tool_use"],
}
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_STOPS: dict[str | None, str] = {
    "length": "max_tokens",
    "refusal": "refusal",
    "pause": "pause_turn",
}
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def check(request: Request, ledger: Ledger) -> None:
    body = request.body
    if not request.headers.get("anthropic-version"):
        refuse("anthropic-version", "header is required")
    if required(body, "max_tokens", int) < 1:
        refuse("max_tokens", "must be at least 1")
    if body.get("system"):
        _blocks(body["system"], ["text"], "system")
    _check_tools(body)
    _check_history(body.get("messages"), ledger)
    if ledger.bind_thinking:
        thinking.check_binding(request, ledger)


def _check_history(messages: Any, ledger: Ledger) -> None:
    pairs = Pairs("[a-zA-Z0-9_-]+")
    for where, message in objects(messages, "messages"):
        role = one_of(message.get("role"), _BLOCKS, f"{where}.role")
        if message is messages[0] and role != "user":
            refuse(where, 'the first message must use the "user" role')
        blocks = _blocks(message.get("content"), _BLOCKS[role], f"{where}.content")
        results = 0
        while results < len(blocks) and blocks[results][1]["type"] == "tool_result":
            _check_result(*blocks[results], pairs)
            results += 1
        pairs.settle()
        for at, block in blocks[results:]:
            match block["type"]:
                case "tool_result":
                    refuse(at, "`tool_result` blocks must come before any other content")
                case "tool_use":
                    pairs.call(block, "id", at)
                    check_name(block, 128, at)
                    required(block, "input", dict, at)
                case "thinking":
                    thinking.check_signature(block, at, ledger)
        last = blocks[-1][1]
        if role == "assistant" and _mark(last) not in ledger.pauses:
            if last["type"] == "thinking":
                refuse(where, "The final block in an assistant message cannot be `thinking`.")
            if message is messages[-1]:
                pairs.settle()
                refuse(where, "The conversation must end with a user message.")
    pairs.settle()


def _mark(block: Json) -> str:
    """What identifies an assistant's block when it comes back."""
    return str(block.get("text") or block.get("signature") or block.get("id"))


def _blocks(content: Any, kinds: list[str], where: str) -> list[tuple[str, Json]]:
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    blocks = list(objects(content, where))
    for at, block in blocks:
        kind = one_of(block.get("type"), kinds, f"{at}.type")
        if kind == "text" and not required(block, "text", str, at).strip():
            refuse(at, "text content blocks must be non-empty and contain non-whitespace text")
    return blocks


def _check_result(where: str, block: Json, pairs: Pairs) -> None:
    pairs.result(block, "tool_use_id", where)
    content = block.get("content", "")
    if isinstance(content, str):
        textual = bool(content.strip())
    else:
        parts = _blocks(content, ["text", "image", "document"], f"{where}.content")
        textual = all(part["type"] == "text" for _, part in parts)
    if block.get("is_error") and not textual:
        refuse(f"{where}.content", "must be non-empty and text only if `is_error` is true")


def _check_tools(body: Json) -> None:
    names = []
    for where, tool in objects(body["tools"], "tools") if body.get("tools") else ():
        names.append(check_name(tool, 128, where))
        schema, at = required(tool, "input_schema", dict, where), f"{where}.input_schema"
        if schema.keys() & {"oneOf", "allOf", "anyOf"}:
            refuse(at, "does not support oneOf, allOf, or anyOf at the top level")
        one_of(schema.get("type"), ["object"], f"{at}.type")
        for key in schema.get("properties", ()):
            if not _PROPERTY.fullmatch(key):
                refuse(f"{at}.properties", f"key {key!r} does not match ^{_PROPERTY.pattern}$")
    forced = None
    if body.get("tool_choice") is not None:
        choice = required(body, "tool_choice", dict)
        if one_of(choice.get("type"), ["auto", "none", "any", "tool"], "tool_choice") == "tool":
            forced = required(choice, "name", str, "tool_choice")
    check_offer(body, names, forced)


def answer(reply: Reply, request: Request, ledger: Ledger) -> Json:
    content = [thinking.sign(reply.reasoning, request, ledger)] if reply.reasoning else []
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        id, arguments = ledger.new_id("toolu_"), as_object(call.arguments) or {}
        content.append({"type": "tool_use", "id": id, "name": call.name, "input": arguments})
    if reply.stop == "pause" and content:
        ledger.pauses.add(_mark(content[-1]))
    read, written, cached = usage(reply, request)
    return {
        "id": ledger.new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": content,
        "stop_reason": _STOPS.get(reply.stop, "tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": read - cached,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": cached,
            "output_tokens": written,
        },
    }


def stream(whole: Json, reply: Reply, request: Request) -> Iterator[str]:
    written = whole["usage"]["output_tokens"]
    so_far = whole["usage"] | {"output_tokens": min(written, 1)}
    opening: Json = whole | {"content": [], "stop_reason": None, "usage": so_far}
    yield event("message_start", message=opening)
    yield event("ping")
    calls = iter(reply.calls)
    for index, block in enumerate(whole["content"]):
        empty: Json
        match block["type"]:
            case "thinking":
                empty, text = {"thinking": "", "signature": ""}, reply.reasoning
                delta = {"type": "thinking_delta", "thinking": PIECE}
            case "text":
                empty, text = {"text": ""}, reply.text
                delta = {"type": "text_delta", "text": PIECE}
            case _:
                empty, text = {"input": {}}, next(calls).arguments
                delta = {"type": "input_json_delta", "partial_json": PIECE}
        yield event("content_block_start", index=index, content_block=block | empty)
        yield from deltas(event("content_block_delta", index=index, delta=delta), text, reply.chunk)
        if "signature" in block:
            delta = {"type": "signature_delta", "signature": block["signature"]}
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    if reply.cut or reply.stall:
        return
    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=stop, usage={"output_tokens": written})
    yield event("message_stop")


def error(failure: Failure, ledger: Ledger) -> Json:
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    fields: Json = {"type": _ERRORS.get(failure.status, usual), "message": failure.message}
    if failure.code:
        fields["details"] = {"error_code": failure.code}
    return {"type": "error", "error": fields, "request_id": ledger.new_id("req_")}
