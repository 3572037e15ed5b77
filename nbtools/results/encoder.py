"""Turn any value into plain JSON data, within a budget of characters.

The encoder walks the value depth first and charges each piece roughly what it will take up as
JSON. Once the budget is spent, every open list and mapping ends with a count of what it left out.
So the work depends on the budget, and not on the size of the value. The charges are estimates;
`describe` clips the final text to the exact limit.

Whatever is not JSON becomes a string. A date or a decimal loses nothing that way. A table or an
unknown object does, and so marks the description as `partial`.
"""

import datetime
import decimal
import enum
import pathlib
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from nbtools.results import records, reprs, rich
from nbtools.results.described import Described
from nbtools.results.fields import fields_of
from nbtools.results.formatters import formatter_for
from nbtools.results.iterators import MOST_ITEMS
from nbtools.util.imports import is_instance
from nbtools.util.text import clip, count

# This also ends the walk of a value that contains itself.
_MOST_DEPTH = 30
_MOST_INTEGER_BITS = 10_000

# What a piece costs beyond its own characters: a comma and a space, and quotes or brackets.
_SEPARATOR_COST = 2
_ENCLOSURE_COST = 4
# Room for the notes that say what was cut.
_ROOM_FOR_NOTES = 100
_ROOM_FOR_A_KEY = 100
# A string or a table gets this much even when the budget has run out.
_LEAST_TEXT = 200
_LEAST_TABLE = 500

_WRITTEN_AS_TEXT = (decimal.Decimal, pathlib.PurePath, datetime.timedelta, complex)
_COLLECTIONS = (Sequence, set, frozenset, deque)
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


class Encoder:
    """Encodes one value, and notes in `described` what the JSON could not hold."""

    def __init__(self, described: Described, limit: int) -> None:
        self._described = described
        self._budget = limit - _ROOM_FOR_NOTES

    def encode(self, value: Any, depth: int = 0) -> Any:
        """The value as JSON data. The caller has already formatted the value at depth 0."""
        format_value = formatter_for(value) if depth else None
        if format_value:
            self._described.partial = True
            formatted = format_value(value)
            # A result of another type may have its own formatter. One of the same type would loop.
            if type(formatted) is not type(value) and depth < _MOST_DEPTH:
                return self.encode(formatted, depth + 1)
            value = formatted

        if isinstance(value, enum.Enum):
            return self._text(_enum_text(value))
        if isinstance(value, str):
            return self._text(value)
        if _is_json_scalar(value):
            self._budget -= len(str(value)) + _SEPARATOR_COST
            return value
        if depth > _MOST_DEPTH:
            self._described.cut = True
            return self._text("[… nested too deeply]")
        return self._object(value, depth)

    def _object(self, value: Any, depth: int) -> Any:
        """Encode a value that is not one of JSON's scalars."""
        if type(value) is dict:
            # The commonest case is spared all the tests below.
            return self._mapping(value, depth)
        if isinstance(value, records.RECORDS):
            return self.encode(records.said(value), depth + 1)
        if isinstance(value, datetime.date | datetime.time):
            return self._text(value.isoformat())
        if isinstance(value, _WRITTEN_AS_TEXT) or is_instance(value, "uuid", "UUID"):
            return self._text(str(value))
        if is_instance(value, "numpy", "generic"):
            return self._numpy_scalar(value, depth)
        caption = rich.caption(value, self._described, self._table_limit(depth))
        if caption is not None:
            return self._caption(caption, depth)
        return self._container(value, depth)

    def _container(self, value: Any, depth: int) -> Any:
        """Encode a value by its fields or its items or, if it has neither, by its `str`."""
        fields = fields_of(value)
        if fields is not None:
            if not isinstance(value, dict):
                self._described.partial = True
            return self._mapping(fields, depth)
        if isinstance(value, set | frozenset) and len(value) <= MOST_ITEMS:
            # A set's own order differs from kernel to kernel, which would fail a replay.
            return self._sequence(sorted(value, key=repr), depth)
        if _has_items(value):
            return self._sequence(value, depth)
        self._described.partial = True
        return self._text(reprs.text_of(value))

    def _text(self, text: str) -> str:
        limit = max(self._budget, _LEAST_TEXT)
        if len(text) > limit:
            self._described.cut = True
        text = clip(text, limit)
        self._budget -= len(text) + _ENCLOSURE_COST
        return text

    def _numpy_scalar(self, scalar: Any, depth: int) -> Any:
        # A time would lose its unit as a Python value, and a long double has no such value at all.
        is_time = scalar.dtype.kind in "mM"
        if is_time or type(scalar.item()) is type(scalar):
            return self._text(str(scalar))
        if scalar.dtype.kind == "f":
            # By way of its text, float32's 0.1 stays 0.1 and does not become 0.10000000149.
            return self.encode(float(str(scalar)), depth + 1)
        return self.encode(scalar.item(), depth + 1)

    def _table_limit(self, depth: int) -> int:
        """A table inside another value leaves half of the room to what follows it."""
        room = self._budget // 2 if depth else self._budget
        return max(room, _LEAST_TABLE)

    def _caption(self, caption: rich.Caption, depth: int) -> str:
        self._described.partial = True
        if depth == 0:
            self._described.summary = caption.summary
        return self._text(caption.text)

    def _mapping(self, fields: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        encoded: dict[str, Any] = {}
        self._budget -= _ENCLOSURE_COST
        for index, (key, item) in enumerate(fields.items()):
            keys_left = len(fields) - index
            if self._budget <= 0:
                self._described.cut = True
                encoded["…"] = f"{count(keys_left, 'more key')} cut"
                break
            name = self._text(str(records.said(key)))
            if name in encoded:
                # Different keys, such as 1 and "1", can have the same text.
                name = f"{key!r} "
            # One long value must leave room for the keys after it, such as a total or an error.
            wanted = _ROOM_FOR_A_KEY * (keys_left - 1)
            reserved = max(min(wanted, self._budget // 4), 0)
            self._budget -= reserved
            encoded[name] = self.encode(item, depth + 1)
            self._budget += reserved
        return encoded

    def _sequence(self, items: Any, depth: int) -> list[Any]:
        encoded: list[Any] = []
        self._budget -= _ENCLOSURE_COST
        for item in items:
            if self._budget <= 0:
                self._described.cut = True
                items_left = len(items) - len(encoded)
                encoded.append(f"… {count(items_left, 'more item')} cut")
                break
            encoded.append(self.encode(item, depth + 1))
        return encoded


def _enum_text(member: enum.Enum) -> str:
    """A member's value if that is text. A mere number says less than the member's name."""
    if isinstance(member.value, str):
        return member.value
    return member.name


def _is_json_scalar(value: object) -> bool:
    """Whether this is a null, a boolean or a number that is short enough to write out."""
    if isinstance(value, int):
        return value.bit_length() < _MOST_INTEGER_BITS
    return value is None or isinstance(value, float)


def _has_items(value: object) -> bool:
    """Whether the value has a length, and can be iterated without being used up."""
    return (
        isinstance(value, _COLLECTIONS)
        or type(value) in _DICT_VIEWS
        or is_instance(value, "pandas", "Index")
        or is_instance(value, "pandas.api.extensions", "ExtensionArray")
    )
