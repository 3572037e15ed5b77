"""OpenAI Responses, stateless, from the server's side.

A history here is a flat list of items: messages, reasoning, calls and their outputs. A reasoning
item and the item that it led must come back together and in order, so the ledger remembers each
such pair.
"""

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
from .wire import PIECE, Json, count_tokens, deltas, event, openai_error

_NAME_LENGTH = 128
_FEWEST_OUTPUT_TOKENS = 16
_ITEMS = ["message", "reasoning", "function_call", "function_call_output", "web_search_call"]
_INPUT = ["input_text", "input_image", "input_file"]
# The kinds of content that each role may send.
_PARTS = {
    "system": _INPUT,
    "developer": _INPUT,
    "user": _INPUT,
    "assistant": ["output_text", "refusal"],
}
_STOPS: dict[str | None, str] = {"length": "max_output_tokens", "refusal": "content_filter"}


def check(request: Request, ledger: Ledger) -> None:
    """Refuse a request that the real API would not take."""
    body = request.body
    if body.get("previous_response_id"):
        refuse("previous_response_id", "not found; this provider stores no responses")
    if body.get("max_output_tokens") is not None:
        limit = required(body, "max_output_tokens", int)
        if limit < _FEWEST_OUTPUT_TOKENS:
            refuse("max_output_tokens", f"must be at least {_FEWEST_OUTPUT_TOKENS}")
    _check_tools(body)
    if not isinstance(body.get("input"), str):
        _check_history(body.get("input"), ledger)
        media.check("responses", body["input"])


def _check_history(history: Any, ledger: Ledger) -> None:
    items = list(objects(history, "input"))
    pairs = Pairs(".{1,64}")
    # An empty item at each end gives every real one two neighbours.
    padded: list[Json] = [{}, *history, {}]
    for index, (where, item) in enumerate(items, start=1):
        match one_of(item.get("type", "message"), _ITEMS, f"{where}.type"):
            case "message":
                _check_message(item, where, pairs)
            case "reasoning":
                _check_reasoning(item, where, ledger)
                _check_follower(item, padded[index + 1], where, ledger)
            case "function_call":
                pairs.call(item, "call_id", where)
                check_name(item, _NAME_LENGTH, where)
                check_arguments(item, where)
            case "web_search_call":
                searching.check_item(item, where, ledger)
            case "function_call_output":
                pairs.result(item, "call_id", where)
                _check_content(item.get("output"), _INPUT, f"{where}.output")
        _check_leader(item, padded[index - 1], where, ledger)
    pairs.settle()


def _check_message(item: Json, where: str, pairs: Pairs) -> None:
    role = one_of(item.get("role"), _PARTS, f"{where}.role")
    _check_content(item.get("content"), _PARTS[role], f"{where}.content")
    # The model's own text may stand between a call and its result, but no one else's.
    if role != "assistant":
        pairs.settle()


def _check_content(content: Any, kinds: list[str], where: str) -> None:
    if isinstance(content, str):
        return
    for at, part in objects(content, where):
        kind = one_of(part.get("type"), kinds, f"{at}.type")
        if kind.endswith("_text"):
            required(part, "text", str, at)


def _check_reasoning(item: Json, where: str, ledger: Ledger) -> None:
    """Refuse reasoning that this provider did not issue, or that has been edited."""
    id = required(item, "id", str, where)
    if "status" in item:
        refuse(f"{where}.status", "Unknown parameter.")
    if not item.get("encrypted_content"):
        refuse(where, f"Item with id {id!r} not found. Send its encrypted_content.")
    issued = ledger.reasoning.get(id)
    if issued is None or any(item.get(key) != value for key, value in issued.items()):
        refuse(where, f"The encrypted content for item {id!r} could not be verified.")


def _check_follower(reasoning: Json, following: Json, where: str, ledger: Ledger) -> None:
    """Refuse reasoning that came back without the item that it led."""
    id = reasoning["id"]
    if following.get("id"):
        followed = ledger.leaders.get(following["id"]) == id
    else:
        # With no id to go by, anything that the model could have written will do.
        followed = following.get("type") == "function_call" or following.get("role") == "assistant"
    if not followed:
        refuse(where, f"Item {id!r} was provided without its required following item.")


def _check_leader(item: Json, previous: Json, where: str, ledger: Ledger) -> None:
    """Refuse an item that came back with its id but without the reasoning that led it."""
    leader = ledger.leaders.get(item.get("id", ""))
    if leader and previous.get("id") != leader:
        refuse(where, f"Item {item['id']!r} was provided without its required reasoning item.")


def _check_tools(body: Json) -> None:
    names = []
    if body.get("tools"):
        for where, tool in objects(body["tools"], "tools"):
            kind = one_of(tool.get("type"), ["function", searching.NAME], f"{where}.type")
            names.append(check_name(tool, _NAME_LENGTH, where) if kind == "function" else kind)
    check_offer(body, names, _check_choice(body.get("tool_choice")))


def _check_choice(choice: Any) -> str | None:
    """Return the name of the tool that the choice forces, if it forces one."""
    if isinstance(choice, dict):
        one_of(choice.get("type"), ["function"], "tool_choice.type")
        name: str = required(choice, "name", str, "tool_choice")
        return name
    if choice is not None:
        one_of(choice, ["auto", "none", "required"], "tool_choice")
    return None


def answer(reply: Reply, request: Request, ledger: Ledger) -> Json:
    """The whole response, as it goes out when it is not streamed."""
    status = "completed"
    incomplete_details = None
    if reply.stop in _STOPS:
        status = "incomplete"
        incomplete_details = {"reason": _STOPS[reply.stop]}
    usage = count_tokens(reply, request)
    reasoning_tokens = min(usage.output, len(reply.reasoning) // 4)
    return {
        "id": ledger.new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.body.get("model"),
        "status": status,
        "error": None,
        "incomplete_details": incomplete_details,
        "output": _output(reply, request, status, ledger),
        "parallel_tool_calls": request.body.get("parallel_tool_calls", True),
        "tool_choice": request.body.get("tool_choice", "auto"),
        "tools": request.body.get("tools", []),
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
            "total_tokens": usage.input + usage.output,
        },
    }


def _output(reply: Reply, request: Request, status: str, ledger: Ledger) -> list[Json]:
    """The response's items: any reasoning, then any searches and text, then the calls."""
    items = []
    if reply.text:
        items.append(_message_item(reply, ledger))
    for call in reply.calls:
        items.append(_call_item(call, ledger))
    if items:
        # If the model was stopped early, it was stopped in its last item.
        items[-1]["status"] = status
    items[:0] = searching.items(reply, request, ledger)
    if not reply.reasoning:
        return items

    reasoning = _reasoning_item(reply.reasoning, ledger)
    ledger.reasoning[reasoning["id"]] = reasoning
    if items:
        ledger.leaders[items[0]["id"]] = reasoning["id"]
    return [reasoning, *items]


def _reasoning_item(text: str, ledger: Ledger) -> Json:
    return {
        "type": "reasoning",
        "id": ledger.new_id("rs_"),
        "summary": [{"type": "summary_text", "text": text}],
        "encrypted_content": ledger.new_id("gAAAAA"),
    }


def _message_item(reply: Reply, ledger: Ledger) -> Json:
    annotations = searching.annotations(reply)
    return {
        "type": "message",
        "id": ledger.new_id("msg_"),
        "role": "assistant",
        "content": [{"type": "output_text", "text": reply.text, "annotations": annotations}],
        "status": "completed",
    }


def _call_item(call: Call, ledger: Ledger) -> Json:
    return {
        "type": "function_call",
        "id": ledger.new_id("fc_"),
        "call_id": ledger.new_id("call_"),
        "name": call.name,
        "arguments": call.arguments,
        "status": "completed",
    }


def stream(whole: Json, reply: Reply, request: Request) -> Iterator[str]:
    """The events that add up to `whole`, which `answer` made from `reply`."""
    for number, text in enumerate(_events(whole, reply)):
        # The number is spliced in as the last field, since `deltas` has already encoded the rest.
        yield text.removesuffix("}\n\n") + f',"sequence_number":{number}}}\n\n'


def _events(whole: Json, reply: Reply) -> Iterator[str]:
    blank: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield event("response.created", response=whole | blank)
    yield event("response.in_progress", response=whole | blank)
    for index, item in enumerate(whole["output"]):
        kind = item["type"]
        yield event("response.output_item.added", output_index=index, item=item | _EMPTY[kind])
        place = {"item_id": item["id"], "output_index": index}
        yield from _ITEM_EVENTS[kind](item, place, reply.chunk)
        if item.get("status") != "searching":
            yield event("response.output_item.done", output_index=index, item=item)
    if reply.cut or reply.stall:
        return
    yield event(f"response.{whole['status']}", response=whole)


def _reasoning_events(item: Json, place: Json, size: int) -> Iterator[str]:
    [part] = item["summary"]
    place = place | {"summary_index": 0}
    yield event("response.reasoning_summary_part.added", **place, part=part | {"text": ""})
    template = event("response.reasoning_summary_text.delta", **place, delta=PIECE)
    yield from deltas(template, part["text"], size)
    yield event("response.reasoning_summary_text.done", **place, text=part["text"])
    yield event("response.reasoning_summary_part.done", **place, part=part)


def _message_events(item: Json, place: Json, size: int) -> Iterator[str]:
    [part] = item["content"]
    place = place | {"content_index": 0}
    yield event("response.content_part.added", **place, part=part | {"text": ""})
    template = event("response.output_text.delta", **place, logprobs=[], delta=PIECE)
    yield from deltas(template, part["text"], size)
    yield event("response.output_text.done", **place, logprobs=[], text=part["text"])
    yield event("response.content_part.done", **place, part=part)


def _search_events(item: Json, place: Json, size: int) -> Iterator[str]:
    yield event("response.web_search_call.in_progress", **place)
    yield event("response.web_search_call.searching", **place)
    if item["status"] == "completed":
        yield event("response.web_search_call.completed", **place)


def _call_events(item: Json, place: Json, size: int) -> Iterator[str]:
    template = event("response.function_call_arguments.delta", **place, delta=PIECE)
    yield from deltas(template, item["arguments"], size)
    yield event("response.function_call_arguments.done", **place, arguments=item["arguments"])


# For each kind of item in a stream, the fields that start empty and the events that fill them.
# Those events all carry `place`, the fields that say which item they belong to.
_EMPTY: dict[str, Json] = {
    "reasoning": {"summary": [], "encrypted_content": None},
    "message": {"content": [], "status": "in_progress"},
    "function_call": {"arguments": "", "status": "in_progress"},
    "web_search_call": {"action": {"type": "search"}, "status": "in_progress"},
}
_ITEM_EVENTS = {
    "reasoning": _reasoning_events,
    "message": _message_events,
    "function_call": _call_events,
    "web_search_call": _search_events,
}


def error(failure: Failure, ledger: Ledger) -> Json:
    """The body of an error response."""
    return openai_error(failure)
