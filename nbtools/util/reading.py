"""Read an iterator that may never end.

Worker processes use this too and get it by value, so it imports nothing of nbtools.
"""

import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from typing import Any

MOST_ITEMS = 100_000
# Each item of a generator may cost a request, so past this many the reading is also timed.
UNTIMED_ITEMS = 1000
MOST_SECONDS = 2.0


class Reading:
    """The items of one iterator, as far as it was read."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.finished = True
        self._deadline = 0.0

    def add(self, item: object) -> bool:
        """Take an item if there is room for it. Returns whether there was."""
        count = len(self.items)
        if count == UNTIMED_ITEMS:
            self._deadline = time.monotonic() + MOST_SECONDS
        if count >= MOST_ITEMS or (count > UNTIMED_ITEMS and time.monotonic() > self._deadline):
            self.finished = False
            return False
        self.items.append(item)
        return True


def read(iterator: Iterator[Any]) -> Reading:
    """However the reading ends, the iterator is left holding no lock or file."""
    reading = Reading()
    exhausted = False
    try:
        exhausted = all(map(reading.add, iterator))
    finally:
        if not exhausted:
            _release(iterator)
    return reading


async def read_async(iterator: AsyncIterator[Any]) -> Reading:
    reading = Reading()
    async for item in iterator:
        if not reading.add(item):
            break
    if isinstance(iterator, AsyncGenerator):
        await iterator.aclose()
    return reading


def _release(iterator: Iterator[Any]) -> None:
    sqlite3 = sys.modules.get("sqlite3")
    if sqlite3 is not None and isinstance(iterator, sqlite3.Cursor):
        # The user may share this cursor, so it is not closed. An empty statement ends its query.
        iterator.execute("")
    elif isinstance(iterator, Generator):
        iterator.close()
