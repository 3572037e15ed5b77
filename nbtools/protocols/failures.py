"""Read an error body, in whatever shape, and say what kind of failure it is.

Servers disagree on statuses: an empty account may be a 400, a 402, a 429 or a 500. So the words
of the error count as much as its status. The kind of failure decides which fix the user is
offered, and `transient` decides whether the request is tried again.
"""

import contextlib
import re
from typing import Any, NamedTuple

from nbtools.errors import AuthError, ContextError, NotFoundError, QuotaError, RequestError
from nbtools.protocols import jsontext, wordings
from nbtools.record import Json
from nbtools.util.text import one_line

_ERROR_STATUS = re.compile(r"\b[45]\d\d\b")
_TITLE = re.compile(r"<title[^>]{0,200}>([^<]{0,200})", re.IGNORECASE)

# A time-out, a conflict and a rate limit.
_TRANSIENT_STATUSES = (408, 409, 429)
# Every reply and every error of a model's API has at least one of these fields.
_API_FIELDS = ("error", "type", "choices", "id")
_MAX_MESSAGE = 600
# How much of an error is searched for its meaning, and how much of a rejected call is quoted.
_MAX_SEARCHED = 6000
_MAX_WRITTEN = 1000

_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}


class BadCallError(RequestError):
    """The server checked the model's reply and rejected it. Users never see this class."""

    written = ""
    """What the model wrote, if the server says."""


_KINDS: dict[wordings.Meaning, type[RequestError]] = {
    "bad_call": BadCallError,
    "quota": QuotaError,
    "context": ContextError,
}


class _Complaint(NamedTuple):
    """What an error body says."""

    message: str
    code: str = ""
    """The codes, types and parameter that came with the message, as one line."""
    details: str = ""
    """The rest of what it says, which is searched but not shown."""
    written: str = ""

    @property
    def words(self) -> str:
        said = f"{self.code} {self.message} {self.details}".lower().lstrip()
        return re.sub(r"(?<=\d),(?=\d{3}\b)", "", said)  # "8,192" is one number.


def from_status(status: int, body: str) -> RequestError:
    """The failure that an HTTP status and its body describe."""
    try:
        complaint = _complaint(jsontext.parse(body))
    except ValueError:
        complaint = _Complaint(excerpt(body))
    return _failure(complaint, status)


def inside_reply(data: Any) -> RequestError:
    """The failure that a server reported after it had sent status 200."""
    complaint = _complaint(data)
    status = _ERROR_STATUS.search(complaint.code)
    if status:
        return _failure(complaint, int(status[0]))

    error = _failure(complaint, None)
    # JSON that is neither a reply nor an error comes from some other service, and will again.
    if not isinstance(data, dict) or data.keys().isdisjoint(_API_FIELDS):
        error.transient = False
    return error


def is_oversized(error: Exception) -> bool:
    """Whether a request was refused for its size, and so would be again."""
    if not isinstance(error, RequestError):
        return False
    return isinstance(error, ContextError) or _meaning(error.message.lower()) == "oversized"


def excerpt(body: str) -> str:
    """The start of a body that is not what was expected."""
    start = body[:20_000].lstrip()
    if not start.startswith("<"):
        return one_line(start, 200) or "an empty body"
    title = _TITLE.search(start)
    gist = title[1] if title else start
    return f"an HTML page, not an API reply: {one_line(gist, 120)}"


def _complaint(data: Any) -> _Complaint:
    """Find the error in a body, which may wrap it in a list, in an `error` field or in both."""
    if isinstance(data, list) and data:
        data = data[0]
    if isinstance(data, dict) and data.get("error"):
        data = data["error"]
    if not isinstance(data, dict):
        return _Complaint(one_line(str(data), _MAX_MESSAGE))
    message = _message(data)
    unshown = {name: data[name] for name in ("details", "n_ctx", "n_prompt_tokens") if name in data}
    details = str(unshown or "")
    if len(message) > _MAX_MESSAGE:
        details += f" {message}"
    written = one_line(str(data.get("failed_generation") or ""), _MAX_WRITTEN)
    shown = one_line(message, _MAX_MESSAGE)
    return _Complaint(shown, one_line(_code(data)), details[:_MAX_SEARCHED], written)


def _message(error: Json) -> str:
    said: Any = error.get("message") or error.get("detail") or error.get("msg") or error
    if isinstance(said, dict) and said.get("detail"):
        said = said["detail"]
    if _is_validation_report(said):
        # Each entry also echoes the user's own text, which says nothing of the cause.
        said = "; ".join(f"{entry.get('loc', '')}: {entry['msg']}" for entry in said)

    # A gateway may keep the words of its upstream apart from its own.
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        return f"{said}: {metadata['raw']}"
    return str(said)


def _is_validation_report(said: object) -> bool:
    """Whether this is pydantic's list of errors, which servers built on FastAPI pass on."""
    if not isinstance(said, list):
        return False
    return all(isinstance(entry, dict) and "msg" in entry for entry in said)


def _code(error: Json) -> str:
    codes = [error.get("code"), error.get("type"), error.get("status"), error.get("param")]
    details = error.get("details")
    if isinstance(details, dict):
        codes.append(details.get("error_code"))
    return " ".join(str(code) for code in codes if code)


def _failure(complaint: _Complaint, status: int | None) -> RequestError:
    words = complaint.words
    meaning = _meaning(words)
    error = _kind(meaning, words, status)(complaint.message, status=status, code=complaint.code)
    if isinstance(error, BadCallError):
        error.written = complaint.written
    elif isinstance(error, ContextError):
        error.context_tokens = _stated_size(wordings.CONTEXT_SIZES, words)
        error.request_tokens = _stated_size(wordings.REQUEST_SIZES, words)
    elif type(error) is RequestError and meaning != "oversized":
        # Each specific kind needs the user to change something, so trying again cannot help.
        error.transient = meaning == "rate_limit" or _is_transient(complaint.code, status)
        error.wait = _stated_wait(words)
    return error


def _meaning(words: str) -> wordings.Meaning | None:
    for meaning, pattern in wordings.MEANINGS:
        if re.search(pattern, words):
            return meaning
    return None


def _kind(meaning: wordings.Meaning | None, words: str, status: int | None) -> type[RequestError]:
    if status == 402:
        return QuotaError
    if meaning:
        return _KINDS.get(meaning, RequestError)
    if status == 413:
        return ContextError
    if _is_server_fault(status):
        # Any key or model that a failing gateway mentions may be its upstream's, not the user's.
        return RequestError
    if status == 401 or re.search(wordings.BAD_KEY, words):
        return AuthError
    if status in (404, 405) or re.search(wordings.NO_MODEL, words):
        return NotFoundError
    return RequestError


def _is_transient(code: str, status: int | None) -> bool:
    if status is None:
        return not re.search(wordings.PERMANENT, code.lower())
    return _is_server_fault(status) or status in _TRANSIENT_STATUSES


def _stated(patterns: list[str], words: str) -> str:
    """What the first pattern that fits captures."""
    for pattern in patterns:
        found = re.search(pattern, words)
        if found:
            return found[1]
    return ""


def _stated_size(patterns: list[str], words: str) -> int | None:
    with contextlib.suppress(ValueError):
        return int(_stated(patterns, words))
    return None


def _stated_wait(words: str) -> float | None:
    amounts = re.findall(r"(\d*\.?\d+) ?(ms|mil|[hms])", _stated(wordings.WAITS, words))
    if not amounts:
        return None
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in amounts)


def _is_server_fault(status: int | None) -> bool:
    return status is not None and status >= 500
