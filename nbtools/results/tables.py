"""pandas and polars frames and series as a few rows of text, read without copying the rest."""

import csv
import io
import reprlib
from dataclasses import dataclass
from typing import Any

from nbtools.util.imports import is_instance
from nbtools.util.text import clip, count, one_line

WHOLE_ROWS, WHOLE_CELLS = 100, 3000
HEAD, TAIL, COLUMNS = 10, 5, 40


@dataclass
class Table:
    kind: str
    rows: int
    columns: int
    header: list[str]
    dtypes: list[str]
    head: list[list[str]]
    tail: list[list[str]]

    @property
    def summary(self) -> str:
        return f"{self.kind}, {self.rows:,} × {self.columns:,}"

    def text(self) -> str:
        out = io.StringIO()
        out.write(f"{self.kind}, {count(self.rows, 'row')}, {count(self.columns, 'column')}\n")
        pairs = zip(self.header, self.dtypes, strict=True)
        out.write(", ".join(f"{name} ({dtype})" for name, dtype in pairs))
        if (hidden := self.columns - len([d for d in self.dtypes if d != "index"])) > 0:
            out.write(f" [… {count(hidden, 'column')} not shown]")
        out.write("\n")
        writer = csv.writer(out, lineterminator="\n")
        writer.writerows(self.head)
        if hidden := self.rows - len(self.head) - len(self.tail):
            out.write(f"[… {count(hidden, 'row')} not shown …]\n")
        writer.writerows(self.tail)
        return out.getvalue().rstrip("\n")

    def grid(self) -> list[list[str]]:
        """A header and rows for the user to look at."""
        rows = self.head + self.tail
        if self.rows > min(len(rows), 10):
            rows = [*self.head[:5], ["…"] * len(self.header), *(self.tail or self.head[5:])[-3:]]
        return [[one_line(cell, 60) for cell in row] for row in [self.header, *rows]]


def is_table(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series") or is_instance(
        value, "polars", "DataFrame", "Series"
    )


def sample(frame: Any, limit: int) -> Table:
    """The whole table if its text fits `limit`, else as much of its ends as does."""
    rows, columns = _shape(frame)
    if rows <= WHOLE_ROWS and max(rows, 1) * columns <= WHOLE_CELLS:
        table = _read(frame, rows, 0, columns, limit)
        if len(table.text()) <= limit:
            return table
    for head, tail, width in ((HEAD, TAIL, 200), (5, 2, 80), (2, 1, 60)):
        head = min(head, rows)
        table = _read(frame, head, min(tail, rows - head), min(columns, COLUMNS), width)
        if len(table.text()) <= limit:
            break
    return table


def _shape(frame: Any) -> tuple[int, int]:
    return len(frame), frame.shape[1] if len(frame.shape) > 1 else 1


def _read(frame: Any, head: int, tail: int, columns: int, width: int) -> Table:
    read = _pandas if is_instance(frame, "pandas", "DataFrame", "Series") else _polars
    rows, whole = _shape(frame)
    header, dtypes, first = read(frame, slice(0, head), columns)
    last = read(frame, slice(rows - tail, rows), columns)[2] if tail else []

    def cells(part: list[list[Any]]) -> list[list[str]]:
        return [[_cell(value, width) for value in row] for row in part]

    header = [one_line(name, 80) for name in header]
    return Table(type(frame).__name__, rows, whole, header, dtypes, cells(first), cells(last))


def _pandas(frame: Any, rows: slice, columns: int) -> tuple[list[str], list[str], list[list[Any]]]:
    part = frame.iloc[rows]
    if part.ndim == 1:
        part = part.to_frame("value" if part.name is None else part.name)
    part = part.iloc[:, :columns]
    header, dtypes = [str(name) for name in part.columns], [str(dtype) for dtype in part.dtypes]
    # Read from each column's array, a float32 keeps its own short form.
    values = [list(row) for row in zip(*(column.array for _, column in part.items()), strict=True)]
    index = frame.index
    if is_instance(index, "pandas", "RangeIndex") and (index.start, index.step, index.name) == (
        0,
        1,
        None,
    ):
        return header, dtypes, values
    labels = [list(label) if index.nlevels > 1 else [label] for label in part.index]
    names = ["index" if name is None else str(name) for name in index.names]
    joined = [label + row for label, row in zip(labels, values or [[]] * len(labels), strict=True)]
    return names + header, ["index"] * len(names) + dtypes, joined


def _polars(frame: Any, rows: slice, columns: int) -> tuple[list[str], list[str], list[list[Any]]]:
    part = frame[rows]
    part = part[:, :columns] if len(part.shape) > 1 else part.to_frame()
    dtypes = [str(dtype) for dtype in part.dtypes]
    cells = [
        column.list.head(51) if dtype.startswith("List") else
        column.cast(str) if dtype == "Float32" else column
        for column, dtype in zip(part.get_columns(), dtypes, strict=True)
    ]  # fmt: skip
    return (
        part.columns,
        dtypes,
        [list(row) for row in zip(*(c.to_list() for c in cells), strict=True)],
    )


def _cell(value: object, width: int) -> str:
    if is_instance(value, "numpy", "floating"):
        value = float(str(value))
    if isinstance(value, list | tuple | dict | set | bytes):
        short = reprlib.Repr()
        short.maxlist = short.maxtuple = short.maxdict = short.maxset = 50
        short.maxstring = short.maxother = width
        value = short.repr(value)
    elif isinstance(value, float) and value != value:
        value = "NaN"
    return clip(str(value), width).replace("\n[…", " […").replace("…]\n", "…] ")
