"""Read an error body, in whatever shape, and say what kind of failure it is."""

import contextlib
import re
from typing import Any

from nbtools.errors import AuthError, ContextError, NotFoundError, QuotaError, RequestError
from nbtools.protocols import jsontext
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
_TITLE = re.compile(r"<title[^>]{0,200}>([^<]{0,200})", re.IGNORECASE)


def from_status(status: int, body: str) -> RequestError:
    """The failure that an HTTP status and its body describe."""
    with contextlib.suppress(ValueError):
        return _classified(*_read(jsontext.parse(body)), status)
    return _classified(excerpt(body), "", status)


def inside_reply(data: Any) -> RequestError:
    """The failure that a server reported after it had sent status 200."""
    message, code = _read(data)
    status = re.search(r"\b[45]\d\d\b", code)
    error = _classified(message, code, int(status[0]) if status else None)
    # JSON that is neither a reply nor an error comes from some other service, and will again.
    ours = isinstance(data, dict) and not data.keys().isdisjoint(("error", "type", "choices", "id"))
    error.transient &= bool(status) or ours
    return error


def excerpt(body: str) -> str:
    """The start of a body that is not what was expected."""
    start = body[:20_000].lstrip()
    if start.startswith("<"):
        title = _TITLE.search(start)
        return f"an HTML page, not an API reply: {one_line(title[1] if title else start, 120)}"
    return one_line(start, 200) or "an empty body"


def _read(data: Any) -> tuple[str, str]:
    """The message, and the codes, types and parameter that came with it."""
    if isinstance(data, list) and data:
        data = data[0]
    if isinstance(data, dict):
        data = data.get("error") or data
    if not isinstance(data, dict):
        return one_line(str(data), 600), ""
    said = data.get("message") or data.get("detail") or data.get("msg") or data
    if isinstance(said, dict):
        said = said.get("detail") or said
    if isinstance(said, list) and all(isinstance(item, dict) and "msg" in item for item in said):
        # A validation error also echoes the user's own text, which says nothing of the cause.
        said = "; ".join(f"{item.get('loc', '')}: {item['msg']}" for item in said)
    codes = [data.get(name) for name in ("code", "type", "status", "param")]
    if isinstance(details := data.get("details"), dict):
        codes.append(details.get("error_code"))
    if isinstance(upstream := data.get("metadata"), dict) and upstream.get("raw"):
        said = f"{said}: {upstream['raw']}"
    return one_line(str(said), 600), one_line(" ".join(str(code) for code in codes if code))


def _classified(message: str, code: str, status: int | None) -> RequestError:
    words = f"{code} {message}".lower()
    kind, transient = RequestError, False
    if status and status >= 500 and not (_QUOTA.search(words) or _CONTEXT.search(words)):
        transient = True
    elif status == 402 or _QUOTA.search(words):
        kind = QuotaError
    elif status == 413 or _CONTEXT.search(words):
        kind = ContextError
    elif status == 401 or _KEY.search(words):
        kind = AuthError
    elif status in (404, 405) or _MODEL.search(words):
        kind = NotFoundError
    elif "tool_use_failed" in code:
        transient = True  # Groq's word for a malformed call, which the next sample may not repeat
    elif status is None:
        transient = not _PERMANENT.search(code.lower())
    else:
        transient = status in (408, 409, 429)
    return kind(message, status=status, code=code, transient=transient)
