"""OpenAI Responses, stateless, from the server's side."""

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
from .wire import PIECE, Json, deltas, event, usage

_ITEMS = ["message", "reasoning", "function_call", "function_call_output"]
_INPUT = ["input_text", "input_image", "input_file"]
_PARTS = {
    "system": _INPUT,
    "developer": _INPUT,
    "user": _INPUT,
    "assistant": ["output_text", "refusal"],
}
_STOPS: dict[str | None, str] = {"length": "max_output_tokens", "refusal": "content_filter"}


def check(request: Request, ledger: Ledger) -> None:
    body = request.body
    if body.get("previous_response_id"):
        refuse("previous_response_id", "not found; this provider stores no responses")
    if body.get("max_output_tokens") is not None and required(body, "max_output_tokens", int) < 16:
        refuse("max_output_tokens", "must be at least 16")
    _check_tools(body)
    if isinstance(body.get("input"), str):
        return
    items = list(objects(body.get("input"), "input"))
    pairs = Pairs(".{1,64}")
    for index, (where, item) in enumerate(items):
        match one_of(item.get("type", "message"), _ITEMS, f"{where}.type"):
            case "message":
                role = one_of(item.get("role"), _PARTS, f"{where}.role")
                _check_content(item.get("content"), _PARTS[role], f"{where}.content")
                if role != "assistant":
                    pairs.settle()
            case "reasoning":
                following = items[index + 1][1] if index + 1 < len(items) else {}
                _check_reasoning(item, following, where, ledger)
            case "function_call":
                pairs.call(item, "call_id", where)
                check_name(item, 128, where)
                check_arguments(item, where)
            case "function_call_output":
                pairs.result(item, "call_id", where)
                _check_content(item.get("output"), _INPUT, f"{where}.output")
        leader = ledger.leaders.get(item.get("id", ""))
        if leader and (index == 0 or items[index - 1][1].get("id") != leader):
            refuse(where, f"Item {item['id']!r} was provided without its required reasoning item.")
    pairs.settle()


def _check_content(content: Any, kinds: list[str], where: str) -> None:
    if not isinstance(content, str):
        for at, part in objects(content, where):
            if one_of(part.get("type"), kinds, f"{at}.type").endswith("_text"):
                required(part, "text", str, at)


def _check_reasoning(item: Json, following: Json, where: str, ledger: Ledger) -> None:
    id = required(item, "id", str, where)
    if "status" in item:
        refuse(f"{where}.status", "Unknown parameter.")
    if not item.get("encrypted_content"):
        refuse(where, f"Item with id {id!r} not found. Send its encrypted_content.")
    issued = ledger.reasoning.get(id)
    if issued is None or any(item.get(key) != value for key, value in issued.items()):
        refuse(where, f"The encrypted content for item {id!r} could not be verified.")
    if following.get("id"):
        followed = ledger.leaders.get(following["id"]) == id
    else:
        followed = following.get("type") == "function_call" or following.get("role") == "assistant"
    if not followed:
        refuse(where, f"Item {id!r} was provided without its required following item.")


def _check_tools(body: Json) -> None:
    names = []
    for where, tool in objects(body["tools"], "tools") if body.get("tools") else ():
        one_of(tool.get("type"), ["function"], f"{where}.type")
        names.append(check_name(tool, 128, where))
    choice, forced = body.get("tool_choice"), None
    if isinstance(choice, dict):
        one_of(choice.get("type"), ["function"], "tool_choice.type")
        forced = required(choice, "name", str, "tool_choice")
    elif choice is not None:
        one_of(choice, ["auto", "none", "required"], "tool_choice")
    check_offer(body, names, forced)


def answer(reply: Reply, request: Request, ledger: Ledger) -> Json:
    reason = _STOPS.get(reply.stop)
    status = "incomplete" if reason else "completed"
    read, written, cached = usage(reply, request)
    return {
        "id": ledger.new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.body.get("model"),
        "status": status,
        "error": None,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": _output(reply, status, ledger),
        "parallel_tool_calls": request.body.get("parallel_tool_calls", True),
        "tool_choice": request.body.get("tool_choice", "auto"),
        "tools": request.body.get("tools", []),
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": min(written, len(reply.reasoning) // 4)},
            "total_tokens": read + written,
        },
    }


def _output(reply: Reply, status: str, ledger: Ledger) -> list[Json]:
    output: list[Json] = []

    def add(kind: str, prefix: str, **fields: Any) -> None:
        output.append({"type": kind, "id": ledger.new_id(prefix), **fields})

    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        add("reasoning", "rs_", summary=summary, encrypted_content=ledger.new_id("gAAAAA"))
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        add("message", "msg_", role="assistant", content=[part], status="completed")
    for call in reply.calls:
        fields = {"call_id": ledger.new_id("call_"), "name": call.name, "arguments": call.arguments}
        add("function_call", "fc_", **fields, status="completed")
    if reply.text or reply.calls:
        output[-1]["status"] = status
    if reply.reasoning:
        ledger.reasoning[output[0]["id"]] = output[0]
        ledger.leaders.update({item["id"]: output[0]["id"] for item in output[1:2]})
    return output


def stream(whole: Json, reply: Reply, request: Request) -> Iterator[str]:
    for number, text in enumerate(_events(whole, reply)):
        yield text.removesuffix("}\n\n") + f',"sequence_number":{number}}}\n\n'


def _events(whole: Json, reply: Reply) -> Iterator[str]:
    blank: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield event("response.created", response=whole | blank)
    yield event("response.in_progress", response=whole | blank)
    for index, item in enumerate(whole["output"]):
        yield from _item_events(item, index, reply.chunk)
        yield event("response.output_item.done", output_index=index, item=item)
    if not (reply.cut or reply.stall):
        yield event(f"response.{whole['status']}", response=whole)


def _item_events(item: Json, index: int, size: int) -> Iterator[str]:
    at = {"item_id": item["id"], "output_index": index}

    def added(**blank: Any) -> str:
        return event("response.output_item.added", output_index=index, item=item | blank)

    def spell(name: str, key: str, text: str, **extra: Any) -> Iterator[str]:
        yield from deltas(event(f"response.{name}.delta", **at, **extra, delta=PIECE), text, size)
        yield event(f"response.{name}.done", **at, **extra, **{key: text})

    def spell_part(part: Json, name: str, text_name: str, **extra: Any) -> Iterator[str]:
        yield event(f"response.{name}.added", **at, part=part | {"text": ""})
        yield from spell(text_name, "text", part["text"], **extra)
        yield event(f"response.{name}.done", **at, part=part)

    match item["type"]:
        case "reasoning":
            at["summary_index"] = 0
            yield added(summary=[], encrypted_content=None)
            [part] = item["summary"]
            yield from spell_part(part, "reasoning_summary_part", "reasoning_summary_text")
        case "message":
            at["content_index"] = 0
            yield added(content=[], status="in_progress")
            yield from spell_part(item["content"][0], "content_part", "output_text", logprobs=[])
        case "function_call":
            yield added(arguments="", status="in_progress")
            yield from spell("function_call_arguments", "arguments", item["arguments"])
