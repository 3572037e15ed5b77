"""Anthropic Messages, from the server's side."""

import re
from collections.abc import Iterator
from typing import Any

from . import media, searching, thinking
from .checks import Pairs, check_name, check_offer, objects, one_of, refuse, required
from .ledger import Ledger
from .request import Request
from .steps import Call, Failure, Reply
from .wire import PIECE, Json, as_object, count_tokens, deltas, dumps, event

_NAME_LENGTH = 128
# The kinds of block that each role may send.
_BLOCKS = {
    "user": ["text", "image", "document", "tool_result"],
    "assistant": ["text", "thinking", "tool_use", searching.USE, searching.RESULT],
}
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_STOPS: dict[str | None, str] = {
    "length": "max_tokens",
    "refusal": "refusal",
    "pause": "pause_turn",
}
# For each kind of block in a stream, the fields that start empty and the delta that fills them.
_EMPTY: dict[str, Json] = {
    "thinking": {"thinking": "", "signature": ""},
    "text": {"text": ""},
    "tool_use": {"input": {}},
    searching.USE: {"input": {}},
}
_DELTAS = {
    "thinking": {"type": "thinking_delta", "thinking": PIECE},
    "text": {"type": "text_delta", "text": PIECE},
    "tool_use": {"type": "input_json_delta", "partial_json": PIECE},
    searching.USE: {"type": "input_json_delta", "partial_json": PIECE},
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
    """Refuse a request that the real API would not take."""
    body = request.body
    if not request.headers.get("anthropic-version"):
        refuse("anthropic-version", "header is required")
    if required(body, "max_tokens", int) < 1:
        refuse("max_tokens", "must be at least 1")
    if body.get("system"):
        _blocks(body["system"], ["text"], "system")
    _check_tools(body)
    _check_history(body.get("messages"), ledger)
    searching.check_blocks(body["messages"], ledger)
    media.check("messages", body["messages"])
    if ledger.bind_thinking:
        thinking.check_binding(request, ledger)


def _check_history(messages: Any, ledger: Ledger) -> None:
    pairs = Pairs("[a-zA-Z0-9_-]+")
    for where, message in objects(messages, "messages"):
        role = one_of(message.get("role"), _BLOCKS, f"{where}.role")
        if message is messages[0] and role != "user":
            refuse(where, 'the first message must use the "user" role')
        blocks = _blocks(message.get("content"), _BLOCKS[role], f"{where}.content")
        _check_blocks(blocks, pairs, ledger)
        if role != "assistant":
            continue

        _, last_block = blocks[-1]
        # A paused reply comes back as it was, for the model to carry on from.
        if _mark(last_block) in ledger.pauses:
            continue
        if last_block["type"] == "thinking":
            refuse(where, "The final block in an assistant message cannot be `thinking`.")
        if message is messages[-1]:
            # An unanswered call is the more useful thing to report, so it goes first.
            pairs.settle()
            refuse(where, "The conversation must end with a user message.")
    pairs.settle()


def _check_blocks(blocks: list[tuple[str, Json]], pairs: Pairs, ledger: Ledger) -> None:
    """Check one message, which must open with the results of all the calls in the one before."""
    results = 0
    for where, block in blocks:
        if block["type"] != "tool_result":
            break
        _check_result(block, where, pairs)
        results += 1
    pairs.settle()

    for where, block in blocks[results:]:
        match block["type"]:
            case "tool_result":
                refuse(where, "`tool_result` blocks must come before any other content")
            case "tool_use":
                pairs.call(block, "id", where)
                check_name(block, _NAME_LENGTH, where)
                required(block, "input", dict, where)
            case "thinking":
                thinking.check_signature(block, where, ledger)


def _mark(block: Json) -> str:
    """What identifies an assistant's block when it comes back."""
    id = block.get("id") or block.get("tool_use_id")
    return str(block.get("text") or block.get("signature") or id)


def _blocks(content: Any, kinds: list[str], where: str) -> list[tuple[str, Json]]:
    """Check the kinds and texts of some content, and return each block with its path."""
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    blocks = list(objects(content, where))
    for at, block in blocks:
        kind = one_of(block.get("type"), kinds, f"{at}.type")
        if kind == "text" and not required(block, "text", str, at).strip():
            refuse(at, "text content blocks must be non-empty and contain non-whitespace text")
    return blocks


def _check_result(block: Json, where: str, pairs: Pairs) -> None:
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
    if body.get("tools"):
        for where, tool in objects(body["tools"], "tools"):
            names.append(check_name(tool, _NAME_LENGTH, where))
            if tool.get("type") == "web_search_20250305":
                one_of(tool["name"], [searching.NAME], f"{where}.name")
                continue
            schema = required(tool, "input_schema", dict, where)
            _check_schema(schema, f"{where}.input_schema")
    check_offer(body, names, _check_choice(body))


def _check_schema(schema: Json, where: str) -> None:
    if schema.keys() & {"oneOf", "allOf", "anyOf"}:
        refuse(where, "does not support oneOf, allOf, or anyOf at the top level")
    one_of(schema.get("type"), ["object"], f"{where}.type")
    for key in schema.get("properties", ()):
        if not _PROPERTY.fullmatch(key):
            refuse(f"{where}.properties", f"key {key!r} does not match ^{_PROPERTY.pattern}$")


def _check_choice(body: Json) -> str | None:
    """Return the name of the tool that the choice forces, if it forces one."""
    if body.get("tool_choice") is None:
        return None
    choice = required(body, "tool_choice", dict)
    kind = one_of(choice.get("type"), ["auto", "none", "any", "tool"], "tool_choice")
    if kind != "tool":
        return None
    name: str = required(choice, "name", str, "tool_choice")
    return name


def answer(reply: Reply, request: Request, ledger: Ledger) -> Json:
    """The whole message, as it goes out when it is not streamed."""
    content = _content(reply, request, ledger)
    # Blank text cannot be sent back, so the block before it ends a paused reply.
    returnable = [block for block in content if block["type"] != "text" or block["text"].strip()]
    if reply.stop == "pause" and returnable:
        ledger.pauses.add(_mark(returnable[-1]))
    natural_stop = "tool_use" if reply.calls else "end_turn"
    usage = count_tokens(reply, request)
    results = [block["content"] for block in content if block["type"] == searching.RESULT]
    searches = sum(isinstance(result, list) for result in results)
    server_tool_use = {"web_search_requests": searches, "web_fetch_requests": 0}
    return {
        "id": ledger.new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": content,
        "stop_reason": _STOPS.get(reply.stop, natural_stop),
        "stop_sequence": None,
        "usage": {
            # This protocol alone leaves cached tokens out of the input.
            "input_tokens": usage.input - usage.cached,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": usage.cached,
            "output_tokens": usage.output,
            "server_tool_use": server_tool_use if results else None,
        },
    }


def _content(reply: Reply, request: Request, ledger: Ledger) -> list[Json]:
    content = searching.late_results(request, ledger)
    if reply.reasoning:
        content.append(thinking.sign(reply.reasoning, request, ledger))
    content += searching.blocks(reply, ledger)
    content += searching.text_blocks(reply, ledger)
    for call in reply.calls:
        content.append(_tool_use(call, ledger))
    return content


def _tool_use(call: Call, ledger: Ledger) -> Json:
    # A block holds its arguments as an object, so broken ones can be sent only in a stream.
    arguments = as_object(call.arguments) or {}
    id = ledger.new_id("toolu_")
    return {"type": "tool_use", "id": id, "name": call.name, "input": arguments}


def stream(whole: Json, reply: Reply, request: Request) -> Iterator[str]:
    """The events that add up to `whole`, which `answer` made from `reply`."""
    output_tokens = whole["usage"]["output_tokens"]
    usage_so_far = whole["usage"] | {"output_tokens": min(output_tokens, 1)}
    opening: Json = whole | {"content": [], "stop_reason": None, "usage": usage_so_far}
    yield event("message_start", message=opening)
    yield event("ping")

    calls = iter(reply.calls)
    for index, block in enumerate(whole["content"]):
        if block["type"] == "tool_use":
            text = next(calls).arguments
        elif block["type"] == searching.USE:
            text = dumps(block["input"])
        else:
            text = block.get("thinking") or block.get("text", "")
        yield from _block_events(block, index, text, reply.chunk)
    if reply.cut or reply.stall:
        return

    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=stop, usage={"output_tokens": output_tokens})
    yield event("message_stop")


def _block_events(block: Json, index: int, text: str, size: int) -> Iterator[str]:
    """A block starts empty, gets `text` in pieces and then any signature, and stops."""
    kind = block["type"]
    start = block | _EMPTY.get(kind, {})
    if "citations" in block:
        start["citations"] = []
    yield event("content_block_start", index=index, content_block=start)
    for citation in block.get("citations", ()):
        cited = {"type": "citations_delta", "citation": citation}
        yield event("content_block_delta", index=index, delta=cited)
    # A search's result comes whole.
    if kind in _DELTAS:
        template = event("content_block_delta", index=index, delta=_DELTAS[kind])
        yield from deltas(template, text, size)
    if "signature" in block:
        delta = {"type": "signature_delta", "signature": block["signature"]}
        yield event("content_block_delta", index=index, delta=delta)
    yield event("content_block_stop", index=index)


def error(failure: Failure, ledger: Ledger) -> Json:
    """The body of an error response."""
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    fields: Json = {"type": _ERRORS.get(failure.status, usual), "message": failure.message}
    if failure.code:
        fields["details"] = {"error_code": failure.code}
    return {"type": "error", "error": fields, "request_id": ledger.new_id("req_")}
