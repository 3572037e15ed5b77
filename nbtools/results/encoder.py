"""Turn any value into plain JSON data, within a budget of characters.

The encoder walks the value depth first and charges each piece roughly what it will take up as
JSON. Once the budget is spent, every open list and mapping ends with a count of what it left out.
So the work depends on the budget, and not on the size of the value. The charges are estimates;
`describe` clips the final text to the exact limit.

A long piece must leave room for those after it, and so might be cut although all would have fitted.
That is why `describe` first tries for the whole value, with nothing held back (`Manner`).

Whatever is not JSON becomes a string. A date or a decimal loses nothing that way. A table or an
unknown object does, and so marks the description as `partial`.
"""

import datetime
import decimal
import enum
import heapq
import json
import pathlib
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from nbtools.results import records, reprs, rich
from nbtools.results.described import Caption, Described, TooLong
from nbtools.results.fields import fields_of, unused
from nbtools.results.formatters import formatter_for
from nbtools.util.imports import is_instance
from nbtools.util.text import clip, count

# This also ends the walk of a value that contains itself.
_MOST_DEPTH = 30
_MOST_INTEGER_BITS = 10_000

# What a piece costs beyond its own characters: a comma and a space, and its brackets.
_SEPARATOR_COST = 2
_BRACKETS_COST = 2
_LEAST_ITEM_COST = 3
# Room for the notes that say what was cut.
_ROOM_FOR_NOTES = 100
_ROOM_FOR_A_KEY = 100
# A string or a table gets this much even when the budget has run out.
_LEAST_TEXT = 200
_LEAST_TABLE = 500

_WRITTEN_AS_TEXT = (decimal.Decimal, pathlib.PurePath, datetime.timedelta, complex)
_COLLECTIONS = (Sequence, set, frozenset, deque)
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


class Manner(enum.Enum):
    """What an encoder does about a value that may not fit."""

    WHOLE = enum.auto()
    """Hold no room back, and raise `TooLong` instead of cutting anything."""
    SHARING = enum.auto()
    """Cut long pieces, so that those after them get some room too."""
    IN_A_CELL = enum.auto()
    """The value is one of many in a table. A table or a picture inside it is only named."""


class Encoder:
    """Encodes one value, and notes in `described` what the JSON could not hold."""

    def __init__(self, described: Described, limit: int, manner: Manner) -> None:
        self._described = described
        self._manner = manner
        self._limit = limit
        self._budget = limit
        if manner is Manner.SHARING:
            self._budget -= _ROOM_FOR_NOTES

    def _cut(self) -> None:
        if self._manner is Manner.WHOLE:
            raise TooLong
        self._described.cut = True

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
            self._cut()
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
        caption = self._caption_of(value, depth)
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
        if _has_items(value):
            return self._sequence(value, depth)
        self._described.partial = True
        if isinstance(value, int):
            # Only a huge integer comes here, and Python may refuse to print one.
            self._cut()
            return self._text(f"an integer of {value.bit_length():,} bits, not shown")
        return self._text(reprs.text_of(value))

    def _text(self, text: str) -> str:
        limit = max(self._budget, _LEAST_TEXT)
        if len(text) > limit:
            self._cut()
        clipped = clip(text, limit)
        escaped = len(as_json(clipped))
        if escaped > limit + _BRACKETS_COST and self._manner is Manner.SHARING:
            # Line breaks and quotes take more room in JSON than in the text.
            self._cut()
            clipped = clip(text, max(len(clipped) * limit // escaped, _LEAST_TEXT // 2))
            escaped = len(as_json(clipped))
        self._budget -= escaped + _SEPARATOR_COST
        return clipped

    def _numpy_scalar(self, scalar: Any, depth: int) -> Any:
        # A time would lose its unit as a Python value, and a long double has no such value at all.
        is_time = scalar.dtype.kind in "mM"
        if is_time or type(scalar.item()) is type(scalar):
            return self._text(str(scalar))
        if scalar.dtype.kind == "f":
            # By way of its text, float32's 0.1 stays 0.1 and does not become 0.10000000149.
            return self.encode(float(str(scalar)), depth + 1)
        return self.encode(scalar.item(), depth + 1)

    def _caption_of(self, value: Any, depth: int) -> Caption | None:
        if self._manner is Manner.IN_A_CELL:
            return rich.brief_caption(value)
        if depth == 0:
            return rich.caption(value, self._described, rich.Room(self._limit))
        if self._manner is Manner.WHOLE:
            return rich.caption(value, self._described, rich.Room(self._budget, may_cut=False))
        # A table inside another value leaves half of the room to what follows it.
        room = rich.Room(max(self._budget // 2, _LEAST_TABLE))
        return rich.caption(value, self._described, room)

    def _caption(self, caption: Caption, depth: int) -> str:
        self._described.partial = True
        if depth == 0:
            self._described.summary = caption.summary
            self._described.cut |= caption.cut
            return caption.text
        if caption.cut:
            self._cut()
        # A caption was made to fit, and cutting it again would break its rows.
        self._budget -= len(as_json(caption.text)) + _SEPARATOR_COST
        return caption.text

    def _mapping(self, fields: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        encoded: dict[str, Any] = {}
        self._budget -= _BRACKETS_COST
        for index, (key, item) in enumerate(fields.items()):
            keys_left = len(fields) - index
            if self._budget <= 0:
                self._cut()
                encoded[unused("…", encoded)] = f"{count(keys_left, 'more key')} cut"
                break
            name = unused(self._text(_key_text(key, fields)), encoded)
            reserved = self._room_for_keys(keys_left - 1)
            self._budget -= reserved
            encoded[name] = self.encode(item, depth + 1)
            self._budget += reserved
        return encoded

    def _room_for_keys(self, keys: int) -> int:
        """One long value must leave room for the keys after it, such as a total or an error."""
        if self._manner is Manner.WHOLE:
            return 0
        return max(min(_ROOM_FOR_A_KEY * keys, self._budget // 4), 0)

    def _sequence(self, items: Any, depth: int) -> list[Any]:
        length = len(items)
        most = max(self._budget // _LEAST_ITEM_COST + 1, 0)
        if length > most:
            self._cut()
        if isinstance(items, set | frozenset):
            items = _first_in_order(items, most)
        encoded: list[Any] = []
        self._budget -= _BRACKETS_COST
        for item in items:
            if self._budget <= 0:
                break
            encoded.append(self.encode(item, depth + 1))
        if len(encoded) < length:
            self._cut()
            encoded.append(f"… {count(length - len(encoded), 'more item')} cut")
        return encoded


as_json = json.JSONEncoder(ensure_ascii=False).encode


def _key_text(key: Any, fields: Mapping[Any, Any]) -> str:
    """JSON's keys are text. Where 1 and "1" are both keys, the first is marked with its type."""
    if type(key) is str:
        return key
    text = _steady_text(key)
    if not isinstance(key, str) and isinstance(fields, dict) and text in fields:
        return f"{text} ({type(key).__name__})"
    return text


def _steady_text(value: Any) -> str:
    """A hashable value's text, the same in every kernel."""
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(_steady_text, value)))}}}"
    return reprs.without_addresses(str(records.said(value)))


def _first_in_order(items: set[Any] | frozenset[Any], most: int) -> list[Any]:
    """A set's own order differs from kernel to kernel, which would fail a replay."""
    if set(map(type, items)) in ({str}, {int}):
        return heapq.nsmallest(most, items)
    return heapq.nsmallest(most, items, key=lambda item: (_steady_text(item), str(type(item))))


def _enum_text(member: enum.Enum) -> str:
    """A member's value if that is text. A mere number says less than the member's name."""
    if isinstance(member.value, str):
        return member.value
    # A flag with no bits set has no name.
    return member.name or str(member.value)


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
        or (is_instance(value, "numpy", "ndarray") and getattr(value, "ndim", 0) > 0)
        or is_instance(value, "pandas", "Index")
        or is_instance(value, "pandas.api.extensions", "ExtensionArray")
    )
