"""Results that do their work only as they are read: generators, cursors and other iterators."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbtools.results.formatters import formatter_for

MOST_ITEMS = 1000
"""How far an iterator is read, since it may never end."""


@dataclass
class Unfinished:
    """An iterator's first items. `value` still yields every one of them."""

    items: list[Any]
    value: Any


def drained(value: Any) -> Any:
    """An iterator as a list, or as `Unfinished` if it is long. Any other value is unchanged.

    A generator does its work only when it is read, so reading it is part of the call.
    """
    if not isinstance(value, Iterator):
        return value
    # A file is an iterator too, but reading would use it up. A formatter gets the object itself.
    if isinstance(value, io.IOBase) or formatter_for(value):
        return value
    items = list(itertools.islice(value, MOST_ITEMS + 1))
    if len(items) > MOST_ITEMS:
        return Unfinished(items, itertools.chain(items, value))
    return items
