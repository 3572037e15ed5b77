"""JSON and server-sent events, as all three protocols write them."""

import json
from collections.abc import Iterator
from typing import Any, NoReturn

from .request import Request
from .steps import Failure, Reply

Json = dict[str, Any]

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _reject(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


loads = json.JSONDecoder(parse_constant=_reject).decode

# Stands for the piece of text in the event given to `deltas`.
PIECE = "\0piece\0"


def as_object(text: str) -> Json | None:
    """The JSON object that `text` holds, if it holds one."""
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def event(kind: str, /, **fields: Any) -> str:
    return f"event: {kind}\ndata: {dumps({'type': kind, **fields})}\n\n"


def deltas(template: str, text: str, size: int) -> Iterator[str]:
    """One event for each piece of `text`. Splicing is far cheaper than encoding each event."""
    before, _, after = template.rpartition(dumps(PIECE))
    return (before + dumps(text[at : at + size]) + after for at in range(0, len(text), size))


def usage(reply: Reply, request: Request) -> tuple[int, int, int]:
    """Input, output and cached tokens: as scripted, or one for every four characters."""
    size = len(reply.text) + len(reply.reasoning) + sum(len(c.arguments) for c in reply.calls)
    return reply.usage or (len(request.raw) // 4 + 1, size // 4 + 1, 0)


def openai_error(failure: Failure) -> Json:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    if failure.status == 429:
        kind = failure.code or "rate_limit_error"
    error = {"message": failure.message, "type": kind, "param": failure.param, "code": failure.code}
    return {"error": error}
