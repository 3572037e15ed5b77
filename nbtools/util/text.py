"""Small operations on text that may be huge, broken or typed with another keyboard."""

import re
import unicodedata
from collections.abc import Iterable

from nbtools import keys

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def valid_unicode(text: str) -> str:
    """Join surrogate pairs and replace lone ones, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, from both ends, with keys blanked. Never copies all of `text`."""
    if len(text) <= limit:
        return valid_unicode(keys.hide(text))
    tail = (limit - 50) // 4
    head = limit - 50 - tail
    # The margins let a key that straddles a cut be recognised.
    start = keys.hide(text[: head + keys.longest()])[:head]
    end = keys.hide(text[-tail - keys.longest() :])[-tail:]
    return valid_unicode(f"{start}\n[… {len(text) - head - tail:,} characters cut …]\n{end}")


def printable(text: str) -> str:
    """Drop the characters that would steer a terminal or reorder a line."""
    return _CONTROL.sub("", text)


def one_line(text: str, limit: int = 120) -> str:
    start = keys.hide(text[: limit * 4 + keys.longest()])
    line = " ".join(printable(valid_unicode(start)).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def normalize(word: str) -> str:
    """A name or URL as it was meant: full-width forms folded, as Python folds identifiers."""
    return unicodedata.normalize("NFKC", word).strip().strip("\u200b\ufeff")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]}?" if close else ""


def fingerprint(*parts: str) -> str:
    from hashlib import blake2b

    return blake2b("\0".join(parts).encode(errors="replace"), digest_size=12).hexdigest()
