"""Results that do their work only as they are read: generators, cursors and other iterators.

An iterator can be read only once, and a cursor holds a lock until it has been. So each is read
within its call, and the call's value is a list that any number of later calls can take.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbtools.results.formatters import formatter_for
from nbtools.util import reading


@dataclass
class Unfinished:
    """The first items of an iterator that was too long or too slow to read to its end."""

    items: list[Any]

    @property
    def value(self) -> list[Any]:
        return self.items


def drained(value: Any) -> Any:
    """An iterator as a list, or as `Unfinished`. Any other value is unchanged."""
    if not isinstance(value, Iterator):
        return value
    # A file is an iterator too, but reading would use it up. A formatter gets the object itself.
    if isinstance(value, io.IOBase) or formatter_for(value):
        return value
    return as_value(reading.read(value))


def as_value(read: reading.Reading) -> list[Any] | Unfinished:
    if read.finished:
        return read.items
    return Unfinished(read.items)
