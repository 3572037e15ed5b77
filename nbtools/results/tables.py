"""A table as text: all of it if it fits, and otherwise an outline.

An outline has three parts, which claim the room in this order:

1. Every column's name and type.
2. Each column's profile (`surveys`). If there is no room for all, those with gaps come first.
3. The first and last rows, in fewer rows, narrower cells and then fewer columns until they fit.

Each part is tried in a few forms, from the fullest down, and says what it left out. A try stops as
soon as it has run out of room, so the work depends on the limit and not on the table.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from nbtools.results import surveys
from nbtools.results.cells import LEAST_WIDTH, Writer
from nbtools.results.frames import Column, Frame
from nbtools.util.text import count, one_line

# The first and last rows of an outline, as they are tried.
_ENDS = ((10, 5), (5, 2), (2, 1))
_USUAL_CELL_WIDTH = 200
_ROOM_FOR_A_NOTE = 50

# The grid that the user sees is smaller than the text that the model gets.
_GRID_WHOLE_ROWS = 10
_GRID_ENDS = (5, 3)
_GRID_COLUMNS = 40
_GRID_CELL_CHARACTERS = 60


class _Excerpt(NamedTuple):
    """How much of a table to take: rows from each end, and characters from each cell."""

    head: int
    tail: int
    cell: int


def summary(frame: Frame) -> str:
    return f"{frame.kind}, {frame.rows:,} × {frame.width:,}"


def _heading(frame: Frame) -> str:
    shape = f"{frame.kind}, {count(frame.rows, 'row')}, {count(frame.width, 'column')}"
    return f"{shape} {frame.remark}".rstrip()


def whole(frame: Frame, limit: int) -> str | None:
    """The shape, the columns and every row. None if that does not fit."""
    # Each cell takes a character and a comma at least, and each column's heading much more.
    if (2 * frame.rows + 8) * (frame.width + len(frame.index)) > limit:
        return None
    writer = Writer(limit)
    room = limit - len(_heading(frame))
    written = []
    for column in frame.columns():
        label = surveys.label(column, writer)
        values = column.values(slice(0, frame.rows))
        texts = _within(map(writer.write, values), room - len(label) - 1)
        if texts is None or writer.cut:
            return None
        room -= len(label) + 1 + _length(texts)
        written.append([label, *texts])
    header, *rows = list(zip(*written, strict=True)) or [()]
    text = "\n".join([_heading(frame), ", ".join(header), *map(",".join, rows)]).rstrip("\n")
    return text if len(text) <= limit else None


def outline(frame: Frame, limit: int) -> str:
    """What can be said within `limit` of a table that does not fit."""
    heading = _heading(frame)
    room = limit - len(heading) - 1
    columns = surveys.text(frame, room - _ROOM_FOR_A_NOTE)
    rows = _rows(frame, room - len(columns) - 1)
    return "\n".join(filter(None, (heading, columns, rows)))


def _rows(frame: Frame, room: int) -> str:
    if not frame.rows:
        return ""
    room_for_cells = room - 2 * _ROOM_FOR_A_NOTE
    for excerpt in _excerpts(frame.rows, room):
        written = _leading_columns(frame, excerpt, room_for_cells)
        if len(written) == len(frame.index) + frame.width:
            break
    if len(written) <= len(frame.index) and (frame.width or not written):
        return _rows_not_shown(frame.rows)
    lines = [",".join(row) for row in zip(*written, strict=True)]
    hidden_rows = frame.rows - excerpt.head - excerpt.tail
    if hidden_rows:
        lines.insert(1 + excerpt.head, _rows_not_shown(hidden_rows))
    shown = len(written) - len(frame.index)
    if shown < frame.width:
        return "\n".join([f"Rows, in only the first {count(shown, 'column')}:", *lines])
    return "\n".join(["Rows:", *lines])


def _rows_not_shown(rows: int) -> str:
    return f"[… {count(rows, 'row')} not shown …]"


def _excerpts(rows: int, room: int) -> Iterator[_Excerpt]:
    """From the most to the least. A table of a few long texts begins with very wide cells."""
    width = room // rows
    while width > _USUAL_CELL_WIDTH:
        yield _excerpt(rows, _ENDS[0], width)
        width = width * 2 // 3
    for ends in _ENDS:
        yield _excerpt(rows, ends, _USUAL_CELL_WIDTH)
    yield _excerpt(rows, _ENDS[-1], LEAST_WIDTH)


def _excerpt(rows: int, ends: tuple[int, int], cell: int) -> _Excerpt:
    """Where the two ends would overlap, the tail is shortened."""
    head = min(ends[0], rows)
    return _Excerpt(head, min(ends[1], rows - head), cell)


def _leading_columns(frame: Frame, excerpt: _Excerpt, room: int) -> list[list[str]]:
    """The name and the cells of as many columns as fit."""
    written = []
    for column in frame.columns():
        texts = _within(_cells(column, frame.rows, excerpt), room)
        if texts is None:
            break
        room -= _length(texts)
        written.append(texts)
    return written


def _cells(column: Column, rows: int, excerpt: _Excerpt) -> Iterator[str]:
    writer = Writer(excerpt.cell)
    yield writer.write(column.name)
    yield from map(writer.write, column.values(slice(0, excerpt.head)))
    if excerpt.tail:
        yield from map(writer.write, column.values(slice(rows - excerpt.tail, rows)))


def _within(texts: Iterator[str], room: int) -> list[str] | None:
    """All the texts if they fit, with a separator for each. Otherwise None, without the rest."""
    taken = []
    for text in texts:
        room -= len(text) + 1
        if room < 0:
            return None
        taken.append(text)
    return taken if room >= 0 else None


def _length(texts: list[str]) -> int:
    return sum(map(len, texts)) + len(texts)


def grid(frame: Frame) -> list[list[str]]:
    """A header and a few rows for the user to look at."""
    ends = _GRID_ENDS if frame.rows > _GRID_WHOLE_ROWS else (_GRID_WHOLE_ROWS, 0)
    excerpt = _excerpt(frame.rows, ends, _USUAL_CELL_WIDTH)
    written = []
    for column in itertools.islice(frame.columns(), len(frame.index) + _GRID_COLUMNS):
        texts = _cells(column, frame.rows, excerpt)
        written.append([one_line(text, _GRID_CELL_CHARACTERS) for text in texts])
    if frame.width > _GRID_COLUMNS:
        written.append(["…"] * len(written[0]))
    rows = [list(row) for row in zip(*written, strict=True)] or [[]]
    if excerpt.tail:
        rows.insert(1 + excerpt.head, ["…"] * len(written))
    return rows
