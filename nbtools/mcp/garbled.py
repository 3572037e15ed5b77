"""Make sure that a call gets an answer when its server's line cannot be read.

Over stdio each message is one line. The `mcp` package passes over a line that is no message, which
is right for a banner, but leaves a call waiting for ever if that line was its answer.
"""

import json
import re
from typing import Any

from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from nbtools.mcp import warden
from nbtools.util.text import one_line

_INTERNAL_ERROR = -32603
_ID = r'"id"\s*:\s*(\d{1,18}|"[^"\\]{0,200}")'
_VERSION = r'"jsonrpc"\s*:\s*"2\.0"'
_MESSAGE_START = re.compile(r'\{\s*"(?:jsonrpc|id|result|error)"\s*:')
# Deeper in the line, an "id" may be part of the result. Servers write theirs first or last.
_ID_AT_START = re.compile(rf"\{{\s*(?:{_VERSION}\s*,\s*)?{_ID}")
_ID_AT_END = re.compile(rf"{_ID}\s*(?:,\s*{_VERSION}\s*)?\}}\s*$")
_END_CHARACTERS = 300


def recovered(failure: Exception) -> SessionMessage | Exception:
    """The answer in an unreadable line, or an error in its place, or else the failure itself."""
    if not isinstance(failure, ValidationError):
        return failure
    details = failure.errors(include_url=False)
    if details[0]["type"] == "json_invalid":
        message = _from_line(str(details[0]["input"]))
    else:
        # Each complaint has its own part of the message, and one of them has the whole.
        wholes = [each["input"] for each in details if _is_answer(each["input"])]
        message = _malformed(wholes[0]) if wholes else None
    if message is None:
        return failure
    return SessionMessage(message)


def _from_line(line: str) -> types.JSONRPCMessage | None:
    """A server that prints without a line break puts its own words before the answer."""
    start = _MESSAGE_START.search(line)
    if start is None or '"jsonrpc"' not in line:
        return None
    line = line[start.start() :]
    try:
        fields = json.JSONDecoder().raw_decode(line)[0]
    except (ValueError, RecursionError):
        return _unreadable(line)
    if not _is_answer(fields):
        return None
    try:
        return types.jsonrpc_message_adapter.validate_python(fields, by_name=False)
    except ValidationError:
        return _malformed(fields)


def _is_answer(fields: Any) -> bool:
    if not isinstance(fields, dict) or "method" in fields:
        return False
    return isinstance(fields.get("id"), int | str) and bool({"jsonrpc", "result"} & set(fields))


def _malformed(fields: dict[str, Any]) -> types.JSONRPCError:
    shown = one_line(json.dumps(fields, ensure_ascii=False), 200)
    return _error(fields["id"], f"The MCP server's answer is malformed: {shown}")


def _unreadable(line: str) -> types.JSONRPCError | None:
    found = _ID_AT_START.match(line) or _ID_AT_END.search(line[-_END_CHARACTERS:])
    if found is None or '"method"' in line[:_END_CHARACTERS]:
        return None
    if warden.CUT.decode() in line:
        words = f"is larger than the limit of {warden.LINE_BYTES // 1_000_000} MB"
    else:
        words = f"is not valid JSON: {one_line(line, 200)}"
    return _error(json.loads(found[1]), f"The MCP server's answer {words}")


def _error(id: int | str, words: str) -> types.JSONRPCError:
    error = types.ErrorData(code=_INTERNAL_ERROR, message=f"{words}. It may have had effects")
    return types.JSONRPCError(jsonrpc="2.0", id=id, error=error)
