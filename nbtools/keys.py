"""Know which strings are keys, and hide them.

A key lives in `models.credentials` and in the request that carries it, and nowhere else. But a
variable, a tool's output or a server's error can repeat one, so `hide` stands at these exits:

- into the record (`record.recorder`, `models.redaction`), from which all else is derived;
- into an exception (`errors.Error`);
- a cut in a long text (`util.text`), which could leave half a key that no longer looks like one;
- out to a model, a file or the screen, for text that was recorded before its key was known, or
  that is still streaming.
"""

import functools
import json
import re
import threading
from collections.abc import Sequence
from urllib.parse import quote

HIDDEN = "[key hidden]"
HIDDEN_VALUE = "[hidden]"
"""Stands for a header's value that is not known to be harmless."""

# A shorter key, such as "ollama", may well be an ordinary word in a tool's result.
LONG = 16

_SECRET_HINT = re.compile(r"key|token|secret|pass|pwd|auth|credential|cookie|密码|密钥")
_SECRET_WORD = re.compile(
    r"key|pass|pwd|pat|auth|authorization|credentials?|cookie|sig|signature"
    r"|.*(apikey|accesskey|secretkey|token|secret|password|passwd|passphrase)|.*(密码|密钥).*"
)
# Beside one of these, a secret word names a setting, as in NO_AUTH or prompt_cache_key.
_SETTING_WORD = re.compile(
    r"no|max|min|skip|disabled?|enabled?|limit|count|ttl|type|mode|method|name|header"
    r"|file|path|dir|url|cache|idempotency|public|primary|partition|sort|stop|eos|bos"
)
_SWITCH = re.compile(r".{0,3}|\d{1,5}|true|false|none|null", re.IGNORECASE)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{10,}")
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{16,}")

# The docs of local servers tell people to send these.
_PLACEHOLDERS = ("ollama", "lm-studio", "EMPTY")

_known: tuple[str, ...] = ()
_learning = threading.Lock()


def remember(key: str) -> None:
    """Hide this key from now on, if it is long enough to be told from ordinary text."""
    global _known
    if len(key) >= LONG and key not in _known:
        with _learning:
            _known = tuple(sorted({*_known, *_spellings(key)}, key=len, reverse=True))


def known() -> tuple[str, ...]:
    """The remembered keys, the longest first, since one key may hold another."""
    return _known


def hide(text: str, secrets: Sequence[str] = ()) -> str:
    """Hide every remembered key in `text`.

    `secrets` are hidden too, however short, wherever they stand as a word. They are for text
    from the very server that was given them.
    """
    for key in _known:
        text = text.replace(key, HIDDEN)
    if not secrets:
        return text
    for secret in _all_spellings(secrets):
        if secret in text:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", HIDDEN, text)
    return text


def hide_bytes(data: bytes, secrets: Sequence[str] = ()) -> bytes:
    """As `hide`, for UTF-8. Bytes that are not valid in it are kept as they are."""
    candidates = [*_known, *_all_spellings(secrets)]
    present = [key for key in candidates if key.encode(errors="replace") in data]
    if not present:
        return data
    text = data.decode(errors="surrogateescape")
    return hide(text, present).encode(errors="surrogateescape")


def _all_spellings(secrets: Sequence[str]) -> list[str]:
    real = [secret for secret in secrets if secret and secret not in _PLACEHOLDERS]
    return [spelling for secret in real for spelling in _spellings(secret)]


@functools.lru_cache(maxsize=256)
def _spellings(key: str) -> frozenset[str]:
    """A key as it is, as it is in a URL, and as it is in JSON."""
    in_json = json.dumps(key, ensure_ascii=False)[1:-1]
    return frozenset([key, quote(key, safe="", errors="replace"), in_json])


def suggests_secret(name: str) -> bool:
    """Whether a name might hold a secret. This errs towards yes, for where that costs nothing."""
    return bool(_SECRET_HINT.search(name.lower()))


def is_secret(name: str, value: str) -> bool:
    """Whether a header, a parameter or a variable is a secret, judged by its name.

    This must not err either way: what it picks is hidden in questions and results too.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = re.findall(r"[^\W\d_]+", spaced.lower())
    if _SWITCH.fullmatch(value) or not any(map(_SECRET_WORD.fullmatch, words)):
        return False
    return looks_random(value) or not any(map(_SETTING_WORD.fullmatch, words))


def may_be_key(value: str) -> bool:
    """A wider test than `looks_random`, which also passes a UUID but no address, name or date."""
    runs = _LONG_RUN.findall(value)
    return "@" not in value and any(not run.isalpha() for run in runs)


def looks_random(value: str) -> bool:
    """Whether a value has a long run of mixed letters and digits, as keys do and words do not."""
    runs = _RANDOM_RUN.findall(value)
    return any(not run.isalpha() and not run.isdigit() for run in runs)
