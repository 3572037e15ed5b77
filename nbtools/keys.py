"""Know which strings are keys, and blank them wherever text leaves nbtools."""

import re
from collections.abc import Iterable

HIDDEN = "[key hidden]"
# A shorter key, such as "ollama", may well be an ordinary word in a tool's result.
LONG = 16
_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|credential|cookie|密码|密钥")
# What the docs of local servers tell people to send.
_PLACEHOLDERS = ("ollama", "lm-studio", "EMPTY")

_known: tuple[str, ...] = ()


def remember(key: str) -> None:
    """Blank this key from now on, if it is long enough to be told from ordinary text."""
    global _known
    if len(key) >= LONG and key not in _known:
        _known = tuple(sorted((*_known, key), key=len, reverse=True))


def suggests_secret(name: str) -> bool:
    """Whether a header, a parameter or a variable of this name is likely to hold one."""
    return bool(_SECRET_NAME.search(name.lower()))


def longest() -> int:
    return len(_known[0]) if _known else 0


def hide(text: str, sent: Iterable[str] = ()) -> str:
    """Hide every remembered key, and those just `sent` to a server however short they are."""
    for key in _known:
        text = text.replace(key, HIDDEN)
    for key in sent:
        if key and key in text and key not in _PLACEHOLDERS:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(key)}(?![A-Za-z0-9])", HIDDEN, text)
    return text


def hide_bytes(data: bytes) -> bytes:
    return hide(data.decode()).encode() if _known else data
