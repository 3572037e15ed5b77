"""Any value as numbered lines of text, from which `read` takes a page."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from nbtools import keys
from nbtools.results import describe, functions, rich
from nbtools.results.cells import Writer
from nbtools.results.formatters import formatter_for
from nbtools.results.frames import Frame
from nbtools.util.text import valid_unicode

MOST_CHARACTERS = 20_000_000
"""Of a value that is neither text nor a table, and of one cell."""

_CELLS_AT_ONCE = 2000
_CELLS_IN_A_SEARCH = 250_000


class Lines(Protocol):
    """A text whose lines count from 1."""

    count: int
    searched_at_once: int
    """How many lines one search may go through."""
    heading: str
    """What a page needs above it to be understood, if it does not start at the first line."""

    def starting_at(self, number: int) -> Iterator[str]: ...


def lines_of(value: object) -> Lines:
    if rich.is_table(value) and not formatter_for(value):
        return _Table(rich.frame_of(value))
    return _Text(_text_of(value))


def lines_of_all(values: Sequence[object]) -> Lines:
    if len(values) == 1:
        return lines_of(values[0])
    return _Text("\n".join(map(_text_of, values)))


def _text_of(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, bytes | bytearray):
        # A description would give only the start of bytes that are not text.
        return value.decode(errors="backslashreplace")
    return describe.describe(functions.as_source(value), MOST_CHARACTERS).text


def _safe(text: str) -> str:
    """Keys are hidden before the text is divided, or the halves of one would get through."""
    return valid_unicode(keys.hide(text))


class _Text:
    """The lines of a string."""

    heading = ""

    def __init__(self, text: str) -> None:
        self._lines = _safe(text).removesuffix("\n").split("\n")
        self.count = self.searched_at_once = len(self._lines)

    def starting_at(self, number: int) -> Iterator[str]:
        return iter(self._lines[number - 1 :])


class _Table:
    """A line of column names, and a line for each row. Only the rows that are read are written."""

    def __init__(self, frame: Frame) -> None:
        self._columns = list(frame.columns())
        self._writer = Writer(MOST_CHARACTERS)
        self.count = frame.rows + 1
        self.searched_at_once = self._rows_with(_CELLS_IN_A_SEARCH)
        self.heading = self._line([column.name for column in self._columns])

    def starting_at(self, number: int) -> Iterator[str]:
        if number == 1:
            yield self.heading
        step = self._rows_with(_CELLS_AT_ONCE)
        for first in range(max(number - 2, 0), self.count - 1, step):
            rows = slice(first, min(first + step, self.count - 1))
            cells = [column.values(rows) for column in self._columns]
            yield from map(self._line, zip(*cells, strict=True))

    def _rows_with(self, cells: int) -> int:
        return max(cells // max(len(self._columns), 1), 1)

    def _line(self, cells: Sequence[object]) -> str:
        return _safe(",".join(map(self._writer.write, cells)))
