"""Read an error body, in whatever shape, and say what kind of failure it is.

Servers disagree on statuses: an empty account may be a 400, a 402, a 429 or a 500. So the words
of the error count as much as its status. The kind of failure decides which fix the user is
offered, and `transient` decides whether the request is tried again.
"""

import re
from typing import Any, NamedTuple

from nbtools.errors import AuthError, ContextError, NotFoundError, QuotaError, RequestError
from nbtools.protocols import jsontext
from nbtools.record import Json
from nbtools.util.text import one_line

_QUOTA = re.compile(
    r"insufficient[_ ](user_)?(quota|balance|credits)|credit.balance|billing_(hard|error)"
    r"|(spend|usage)_limit|api usage limits|exceeded_current_quota|余额不足|额度不足|额度已用尽"
)
_CONTEXT = re.compile(
    r"context_length_exceeded|(prompt|input) is too long|maximum context length|input length"
    r"|exceed.{0,30}(context|token limit|number of tokens)|request.too.large"
)
_KEY = re.compile(
    r"authentication_error|(invalid|incorrect).api.key|api.key.{0,12}(invalid|not valid|expired)"
)
_MODEL = re.compile(
    r"model_not_found|invalid.model|not a valid model|model.{0,80}not (exist|found)"
)
_PERMANENT = re.compile(r"invalid|permission|not_found|unsupported|content_(filter|policy)")
_ERROR_STATUS = re.compile(r"\b[45]\d\d\b")
_TITLE = re.compile(r"<title[^>]{0,200}>([^<]{0,200})", re.IGNORECASE)

# A time-out, a conflict and a rate limit.
_TRANSIENT_STATUSES = (408, 409, 429)
# Every reply and every error of a model's API has at least one of these fields.
_API_FIELDS = ("error", "type", "choices", "id")
_MAX_MESSAGE = 600


class _Complaint(NamedTuple):
    """What an error body says."""

    message: str
    code: str = ""
    """The codes, types and parameter that came with the message, as one line."""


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
    return _Complaint(one_line(_message(data), _MAX_MESSAGE), one_line(_code(data)))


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
    words = f"{complaint.code} {complaint.message}".lower()
    kind = _kind(words, status)
    # Each specific kind needs the user to change something, so trying again cannot help.
    transient = kind is RequestError and _is_transient(complaint.code, status)
    return kind(complaint.message, status=status, code=complaint.code, transient=transient)


def _kind(words: str, status: int | None) -> type[RequestError]:
    if status == 402 or _QUOTA.search(words):
        return QuotaError
    if status == 413 or _CONTEXT.search(words):
        return ContextError
    if _is_server_fault(status):
        # Any key or model that a failing gateway mentions may be its upstream's, not the user's.
        return RequestError
    if status == 401 or _KEY.search(words):
        return AuthError
    if status in (404, 405) or _MODEL.search(words):
        return NotFoundError
    return RequestError


def _is_transient(code: str, status: int | None) -> bool:
    if "tool_use_failed" in code:
        return True  # This is Groq's word for a malformed call. The next sample may be sound.
    if status is None:
        return not _PERMANENT.search(code.lower())
    return _is_server_fault(status) or status in _TRANSIENT_STATUSES


def _is_server_fault(status: int | None) -> bool:
    return status is not None and status >= 500
