"""Read a few rows of a pandas or polars frame or series, without copying the rest."""

import sys
from dataclasses import dataclass
from typing import Any

from nbtools.util.imports import is_instance

MOST_CELL_ITEMS = 50
"""How many items are shown of a list that sits in one cell."""


@dataclass
class Excerpt:
    """Some rows of a frame as Python values, with the name and the dtype of each column."""

    header: list[str]
    dtypes: list[str]
    rows: list[list[Any]]
    index_levels: int = 0
    """How many of the leading columns are really the frame's index."""


def is_pandas(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series")


def is_polars(value: object) -> bool:
    return is_instance(value, "polars", "DataFrame", "Series")


def column_count(frame: Any) -> int:
    """A series counts as one column."""
    if len(frame.shape) == 1:
        return 1
    return int(frame.shape[1])


def read(frame: Any, rows: slice, columns: int) -> Excerpt:
    """The given rows of the first `columns` columns."""
    if is_pandas(frame):
        return _read_pandas(frame, rows, columns)
    return _read_polars(frame, rows, columns)


def _read_pandas(frame: Any, rows: slice, columns: int) -> Excerpt:
    part = frame.iloc[rows]
    if part.ndim == 1:
        name = "value" if part.name is None else part.name
        part = part.to_frame(name)
    part = part.iloc[:, :columns]
    # Read from its column's own array, a float32 keeps its type and so its short form.
    arrays = [column.array for _, column in part.items()]
    excerpt = Excerpt(
        header=list(map(str, part.columns)),
        dtypes=list(map(str, part.dtypes)),
        rows=_transposed(arrays),
    )
    if _only_numbers_the_rows(frame.index):
        return excerpt
    return _with_index(excerpt, part.index)


def _only_numbers_the_rows(index: Any) -> bool:
    """Whether this is pandas' default index, which would tell the model nothing."""
    if not is_instance(index, "pandas", "RangeIndex"):
        return False
    return bool(index.start == 0 and index.step == 1 and index.name is None)


def _with_index(excerpt: Excerpt, index: Any) -> Excerpt:
    """The excerpt with a column in front for each level of the index."""
    names = ["index" if name is None else str(name) for name in index.names]
    # A frame with no columns has given no rows, though it has a label for each.
    values = excerpt.rows or [[]] * len(index)
    rows = []
    for label, row in zip(index, values, strict=True):
        labels = list(label) if index.nlevels > 1 else [label]
        rows.append(labels + row)
    return Excerpt(
        header=names + excerpt.header,
        dtypes=["index"] * len(names) + excerpt.dtypes,
        rows=rows,
        index_levels=len(names),
    )


def _read_polars(frame: Any, rows: slice, columns: int) -> Excerpt:
    part = frame[rows]
    is_series = len(part.shape) == 1
    part = part.to_frame() if is_series else part[:, :columns]
    values = [_polars_values(column) for column in part.get_columns()]
    return Excerpt(part.columns, list(map(str, part.dtypes)), _transposed(values))


def _polars_values(column: Any) -> Any:
    polars = sys.modules["polars"]
    if column.dtype == polars.List:
        # With one item more than is shown, a long list still ends in an ellipsis.
        column = column.list.head(MOST_CELL_ITEMS + 1)
    elif column.dtype == polars.Float32:
        # As a Python float, 0.1 would become 0.10000000149.
        column = column.cast(str)
    return column.to_list()


def _transposed(columns: list[Any]) -> list[list[Any]]:
    return [list(row) for row in zip(*columns, strict=True)]
