"""A table of any library, as columns that are made ready only when a query needs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nbtools.builtin.queries.spelling import literal


class InexactError(Exception):
    """SQL has no type for a column's values. The message completes "The column holds …"."""


@dataclass(frozen=True)
class Carried:
    """A column's values in a form that DuckDB reads exactly, and what SQL is to make of them."""

    values: Any
    cast: str = ""
    """The SQL type, if it is not the one that DuckDB would give `values`."""
    is_duration: bool = False
    """The values are microseconds. DuckDB would read 30 days of a duration as a month."""
    zone: str = ""
    """The time zone of times that have one."""
    order: Sequence[str] = ()
    """The categories, if they have an order."""
    nans: Any = None
    """Marks each NaN that is not a gap, where DuckDB would take it for one."""


@dataclass(frozen=True)
class Column:
    """One column, or one level of an index."""

    name: str
    label: object
    """What the model was shown as its name."""
    carry: Callable[[], Carried]
    """It may raise InexactError."""
    as_text: Callable[[], Any]


@dataclass(frozen=True)
class Table:
    """Columns, and the way to put their carried values together for DuckDB to scan."""

    columns: list[Column]
    assemble: Callable[[Mapping[str, Any]], object]


def enum_of(categories: Sequence[str]) -> str:
    return f"ENUM({', '.join(map(literal, categories))})"
