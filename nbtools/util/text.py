"""Small operations on text that may be huge, broken or typed with another keyboard."""

import copy
import re
import unicodedata
from collections.abc import Iterable

from nbtools import keys

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

# This much of a clipped text's limit is set aside for the words that say what was cut.
_NOTICE_CHARACTERS = 50


def valid_unicode(text: str) -> str:
    """Join surrogate pairs and replace lone ones, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, from both ends, with keys hidden. Never copies all of `text`."""
    if len(text) <= limit:
        return valid_unicode(keys.hide(text))
    return _join_ends(text, text, len(text), limit)


class Clipped:
    """Takes a text in pieces, and keeps no more of it than `clip` would need."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._start = ""
        self._end = ""
        self._length = 0

    def write(self, text: str) -> None:
        if self._length < self._limit:
            self._start += text[: self._limit - self._length]
        self._end += text[-self._limit :]
        if len(self._end) > 2 * self._limit:
            self._end = self._end[-self._limit :]
        self._length += len(text)

    def copy(self) -> "Clipped":
        return copy.copy(self)

    def __str__(self) -> str:
        if self._length <= self._limit:
            return clip(self._start, self._limit)
        return _join_ends(self._start, self._end, self._length, self._limit)


def _join_ends(start: str, end: str, length: int, limit: int) -> str:
    """The head of `start` and the tail of `end`, around a notice of what lies between."""
    room = limit - _NOTICE_CHARACTERS
    tail_size = room // 4
    head = start[: _key_at(start, room - tail_size).start]
    tail = end[_key_at(end, len(end) - tail_size).stop :]
    cut = length - len(head) - len(tail)
    return valid_unicode(keys.hide(f"{head}\n[… {cut:,} characters cut …]\n{tail}"))


def _key_at(text: str, index: int) -> range:
    """The span of the key that a cut at `index` would split, or else an empty span there."""
    for key in keys.known():
        start = text.find(key, max(index - len(key) + 1, 0), index + len(key) - 1)
        if start >= 0:
            return range(start, start + len(key))
    return range(index, index)


def printable(text: str) -> str:
    """Drop the characters that would steer a terminal or reorder a line."""
    return _CONTROL.sub("", text)


def one_line(text: str, limit: int = 120) -> str:
    """The start of a text on one line of at most `limit` characters, with keys hidden."""
    # Runs of white space shrink, so more than `limit` is read.
    start = text[: _key_at(text, limit * 4).stop]
    line = " ".join(printable(valid_unicode(keys.hide(start))).split())
    if len(line) <= limit:
        return line
    return line[: limit - 1] + "…"


def normalize(word: str) -> str:
    """A name or URL as it was meant: full-width forms folded, as Python folds identifiers."""
    return unicodedata.normalize("NFKC", word).strip().strip("\u200b\ufeff")


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 call" or "1,200 calls"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    if not close:
        return ""
    return f" Did you mean {folded[close[0]]}?"


def fingerprint(*parts: str) -> str:
    """A short digest. Saved turns hold these, so the way it is computed must not change."""
    whole = Fingerprint()
    whole.add("\0".join(parts))
    return str(whole)


class Fingerprint:
    """The `fingerprint` of parts that are added one at a time."""

    def __init__(self) -> None:
        from hashlib import blake2b

        self._hash = blake2b(digest_size=12)
        self._separator = b""

    def add(self, part: str) -> None:
        self._hash.update(self._separator + part.encode(errors="replace"))
        self._separator = b"\0"

    def __str__(self) -> str:
        return self._hash.hexdigest()
