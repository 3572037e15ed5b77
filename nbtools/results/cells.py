"""One value as it is written in a table or an array, so that values that differ read differently.

Text that begins with a letter and holds nothing surprising goes bare. Any other text goes in double
quotes, with JSON's escapes. So whatever is bare and begins otherwise is not text: `7` is a number
and `"7"` is not, `null` is missing and `"null"` is a word. A list or a dict is JSON, and any other
object is named by its type, as in `UUID("…")`.
"""

import datetime
import decimal
import json
import re
import sys
import unicodedata
from typing import Any

from nbtools.results import records
from nbtools.results.described import Described
from nbtools.results.encoder import Encoder, Manner, as_json
from nbtools.results.formatters import formatter_for
from nbtools.util.imports import is_instance
from nbtools.util.text import clip

LEAST_WIDTH = 70
"""In less room than this, the note that a cell was cut would leave little of the cell."""

_WORDS_FOR_VALUES = frozenset(("null", "none", "nan", "nat", "true", "false", "inf", "masked"))
_PUNCTUATION = re.compile(r'[,;"\\()\[\]]')
_WRITTEN_BY_STR = (datetime.date, datetime.time, decimal.Decimal, complex)


class Written(str):
    """Text that already stands for a value that is not text, and so takes no quotes."""


class Writer:
    """Writes cells of about `width` characters at most, and remembers whether it cut any."""

    def __init__(self, width: int, always_quote: bool = False) -> None:
        self.width = max(width, LEAST_WIDTH)
        self.cut = False
        self._always_quote = always_quote

    def write(self, value: Any) -> str:
        value = records.said(value)
        if isinstance(value, Written):
            return self._clipped(value)
        if formatter_for(value):
            return self._object(value)
        if type(value) is str or is_instance(value, "numpy", "str_"):
            return self._text(str(value))
        if isinstance(value, bytes):
            return self._bytes(value)
        return _scalar(value) or self._object(value)

    def _text(self, text: str) -> str:
        if len(text) > self.width:
            return _quoted(self._clipped(text))
        if self._always_quote or not _can_go_bare(text):
            return _quoted(text)
        return text

    def _bytes(self, data: bytes) -> str:
        if len(data) <= self.width:
            return f"bytes({repr(bytes(data))[1:]})"
        self.cut = True
        return f"bytes({repr(data[: self.width // 4])[1:]} [… cut from {len(data):,} bytes])"

    def _object(self, value: Any) -> str:
        described = Described()
        encoded = Encoder(described, self.width, Manner.IN_A_CELL).encode(value, depth=1)
        self.cut |= described.cut
        text = as_json(encoded)
        if len(text) > self.width:
            # A count of characters would be wrong, as the encoder may have left some out already.
            self.cut = True
            text = f"{text[: self.width]} [… cut]"
        if isinstance(value, list | dict | Items):
            return text
        if type(value) is tuple and len(text) <= self.width:
            return f"({text[1:-1]})"
        return f"{type(value).__name__}({text})"

    def _clipped(self, text: str) -> str:
        if len(text) <= self.width:
            return str(text)
        self.cut = True
        # `clip` puts its note on a line of its own, which would break the row.
        return clip(text, self.width).replace("\n[…", " […").replace("…]\n", "…] ")


class Items:
    """Marks a library's own sequence as one that is written like a list."""


def _scalar(value: Any) -> str | None:
    """A null, a number or a time. None for any other value."""
    if value is None:
        return "null"
    if type(value) is float or is_instance(value, "numpy", "floating"):
        # `str` gives the shortest exact form, so float32's 0.1 does not become 0.10000000149.
        return "NaN" if value != value else str(value)
    if type(value) in (int, bool):
        return str(value) if value.bit_length() < 1000 else None
    if isinstance(value, datetime.timedelta):
        return str(value).replace(",", "")
    if is_instance(value, "numpy", "datetime64"):
        return str(sys.modules["numpy"].datetime_as_string(value, unit="auto"))
    if isinstance(value, _WRITTEN_BY_STR) or _is_library_scalar(value):
        return str(value)
    return None


def _is_library_scalar(value: Any) -> bool:
    return (
        is_instance(value, "numpy", "number", "bool_")
        or is_instance(value, "pandas", "Period", "Interval")
        or is_instance(value, "pandas.api.typing", "NAType")
    )


def _can_go_bare(text: str) -> bool:
    if not text[:1].isalpha() or text.endswith(" ") or "  " in text:
        return False
    if text.lower() in _WORDS_FOR_VALUES or _PUNCTUATION.search(text):
        return False
    return text.isprintable() and unicodedata.is_normalized("NFC", text)


def _quoted(text: str) -> str:
    """Text in quotes, with an escape for each character that cannot be seen for what it is."""
    quoted = as_json(text)
    if quoted.isprintable() and unicodedata.is_normalized("NFC", quoted):
        return quoted
    return "".join(map(_visible, quoted))


def _visible(character: str) -> str:
    is_plain = character.isprintable() and not unicodedata.combining(character)
    if is_plain and unicodedata.is_normalized("NFC", character):
        return character
    return json.dumps(character)[1:-1]


def without_midnight(times: list[Any]) -> list[Any]:
    """A column of times as text, and as mere dates if none has a time of day."""
    texts = [None if time is None else str(time) for time in times]
    known = [text for text in texts if text and text != "NaT"]
    suffix = " 00:00:00" if all(text.endswith(" 00:00:00") for text in known) else ""
    return [text and Written(text.removesuffix(suffix)) for text in texts]
