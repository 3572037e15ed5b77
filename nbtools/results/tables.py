"""A frame or a series as a few rows of text: all of it if it fits, or else its two ends."""

import csv
import io
import math
import reprlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from nbtools.results import frames, records
from nbtools.util.imports import is_instance
from nbtools.util.text import clip, count, one_line

# A table within both of these bounds is tried whole.
WHOLE_ROWS = 100
WHOLE_CELLS = 3000
# Of any other table, no more columns than this are shown.
MOST_COLUMNS = 40

_HEADER_CHARACTERS = 80

# The grid that the user sees is smaller than the text that the model gets.
_GRID_WHOLE_ROWS = 10
_GRID_HEAD = 5
_GRID_TAIL = 3
_GRID_CELL_CHARACTERS = 60


class _Size(NamedTuple):
    """How much of a table to take: rows from each end, and characters from each cell."""

    head: int
    tail: int
    cell: int


# These are tried in order, until the text fits.
_SIZES = (
    _Size(head=10, tail=5, cell=200),
    _Size(head=5, tail=2, cell=80),
    _Size(head=2, tail=1, cell=60),
)


@dataclass
class Table:
    """The first and last rows of a frame, as text. `rows` and `columns` count the whole frame."""

    kind: str
    rows: int
    columns: int
    header: list[str]
    dtypes: list[str]
    index_levels: int
    """How many entries of `header` are the index, which `columns` does not count."""
    head: list[list[str]]
    tail: list[list[str]]

    @property
    def summary(self) -> str:
        return f"{self.kind}, {self.rows:,} × {self.columns:,}"

    def text(self) -> str:
        """The shape, the columns and then the rows as CSV, for the model."""
        out = io.StringIO()
        out.write(f"{self.kind}, {count(self.rows, 'row')}, {count(self.columns, 'column')}\n")
        out.write(f"{self._columns_line()}\n")
        writer = csv.writer(out, lineterminator="\n")
        writer.writerows(self.head)
        hidden = self.rows - len(self.head) - len(self.tail)
        if hidden:
            out.write(f"[… {count(hidden, 'row')} not shown …]\n")
        writer.writerows(self.tail)
        return out.getvalue().rstrip("\n")

    def _columns_line(self) -> str:
        pairs = zip(self.header, self.dtypes, strict=True)
        line = ", ".join(f"{name} ({dtype})" for name, dtype in pairs)
        shown = len(self.header) - self.index_levels
        hidden = self.columns - shown
        if hidden > 0:
            line += f" [… {count(hidden, 'column')} not shown]"
        return line

    def grid(self) -> list[list[str]]:
        """A header and rows for the user to look at."""
        rows = self.head + self.tail
        if self.rows > min(len(rows), _GRID_WHOLE_ROWS):
            gap = ["…"] * len(self.header)
            # A table that was taken whole has all of its rows in `head`.
            end = self.tail or self.head[_GRID_HEAD:]
            rows = [*self.head[:_GRID_HEAD], gap, *end[-_GRID_TAIL:]]
        return [_grid_row(row) for row in [self.header, *rows]]


def _grid_row(row: list[str]) -> list[str]:
    return [one_line(cell, _GRID_CELL_CHARACTERS) for cell in row]


def is_table(value: object) -> bool:
    return frames.is_pandas(value) or frames.is_polars(value)


def sample(frame: Any, limit: int) -> Table:
    """The whole table if its text fits `limit`, else as much of its ends as does."""
    rows = len(frame)
    columns = frames.column_count(frame)
    # The header of a frame with no rows is as wide as a row.
    cells = max(rows, 1) * columns
    if rows <= WHOLE_ROWS and cells <= WHOLE_CELLS:
        table = _take(frame, _Size(head=rows, tail=0, cell=limit), columns)
        if len(table.text()) <= limit:
            return table
    for size in _SIZES:
        table = _take(frame, size, min(columns, MOST_COLUMNS))
        if len(table.text()) <= limit:
            break
    return table


def _take(frame: Any, size: _Size, columns: int) -> Table:
    """The ends of a frame. Where they would overlap, the tail is shortened."""
    rows = len(frame)
    head_rows = min(size.head, rows)
    tail_rows = min(size.tail, rows - head_rows)
    head = frames.read(frame, slice(0, head_rows), columns)
    tail = []
    if tail_rows:
        tail = frames.read(frame, slice(rows - tail_rows, rows), columns).rows
    return Table(
        kind=type(frame).__name__,
        rows=rows,
        columns=frames.column_count(frame),
        header=[one_line(name, _HEADER_CHARACTERS) for name in head.header],
        dtypes=head.dtypes,
        index_levels=head.index_levels,
        head=_cells(head.rows, size.cell),
        tail=_cells(tail, size.cell),
    )


def _cells(rows: list[list[Any]], width: int) -> list[list[str]]:
    return [[_cell(value, width) for value in row] for row in rows]


def _cell(value: object, width: int) -> str:
    """One value as text of at most `width` characters."""
    value = records.said(value)
    if is_instance(value, "numpy", "floating"):
        # By way of its text, a float32 keeps its short form.
        value = float(str(value))
    if isinstance(value, list | tuple | dict | set | bytes):
        value = _CellRepr(width).repr(value)
    elif isinstance(value, float) and math.isnan(value):
        value = "NaN"
    # `clip` puts its note on a line of its own, which would break the row.
    return clip(str(value), width).replace("\n[…", " […").replace("…]\n", "…] ")


class _CellRepr(reprlib.Repr):
    """Writes a collection that sits in one cell, without reading all of it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxdict = self.maxset = frames.MOST_CELL_ITEMS
        self.maxstring = self.maxother = width

    def repr1(self, value: Any, level: int) -> str:
        """reprlib calls this for the collection and for each thing in it."""
        return super().repr1(records.said(value), level)
