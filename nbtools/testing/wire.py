"""JSON and server-sent events, as all three protocols write them."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from .request import Request
from .steps import Failure, Reply

Json = dict[str, Any]

# Real providers send compact JSON, with text in UTF-8 and not in escapes.
dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _reject(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


# Python's own `loads` accepts NaN and Infinity, which the real APIs refuse.
loads = json.JSONDecoder(parse_constant=_reject).decode

# This stands for the piece of text in the event given to `deltas`.
PIECE = "\0piece\0"


def as_object(text: str) -> Json | None:
    """The JSON object that `text` holds, if it holds one."""
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        return value
    return None


def event(kind: str, /, **fields: Any) -> str:
    """A named event. Messages and Responses both repeat the name as the data's `type`."""
    return f"event: {kind}\ndata: {dumps({'type': kind, **fields})}\n\n"


def deltas(template: str, text: str, size: int) -> Iterator[str]:
    """One event for each piece of `text`, made by putting the piece in the place of `PIECE`.

    Splicing is far cheaper than encoding each event, which matters in a benchmark.
    """
    before, _, after = template.rpartition(dumps(PIECE))
    for start in range(0, len(text), size):
        yield before + dumps(text[start : start + size]) + after


class Usage(NamedTuple):
    """Counts of tokens. `input` includes `cached`."""

    input: int
    output: int
    cached: int


def count_tokens(reply: Reply, request: Request) -> Usage:
    """The usage that the script gives, or else one token for every four characters."""
    if reply.usage:
        return Usage(*reply.usage)
    written = len(reply.text) + len(reply.reasoning)
    written += sum(len(call.arguments) for call in reply.calls)
    return Usage(input=len(request.raw) // 4 + 1, output=written // 4 + 1, cached=0)


def openai_error(failure: Failure) -> Json:
    """The body of an error, which Chat Completions and Responses share."""
    if failure.status == 429:
        kind = failure.code or "rate_limit_error"
    elif failure.status >= 500:
        kind = "server_error"
    else:
        kind = "invalid_request_error"
    error = {"message": failure.message, "type": kind, "param": failure.param, "code": failure.code}
    return {"error": error}
