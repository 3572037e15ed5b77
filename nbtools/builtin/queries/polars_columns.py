"""A polars frame, lazy frame or series as a table, passed as an Arrow stream with no pyarrow."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

from nbtools.builtin.queries import objects
from nbtools.builtin.queries.columns import Carried, Column, InexactError, Table, enum_of
from nbtools.builtin.queries.spelling import distinct, folded, label_text


class _Stream:
    """Hides a frame's type, for which DuckDB would ask for pyarrow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def table_of(frame: Any) -> Table:
    polars = sys.modules["polars"]
    if isinstance(frame, polars.Series):
        frame = frame.to_frame(frame.name or "value")
    labels = frame.collect_schema().names()

    # A lazy frame is run once, since two runs may give their rows in different orders.
    @functools.cache
    def collected() -> Any:
        return frame.collect() if isinstance(frame, polars.LazyFrame) else frame

    def column(name: str, label: str) -> Column:
        return Column(
            name,
            label,
            lambda: _carry(collected().get_column(label)),
            lambda: _as_text(collected().get_column(label)),
        )

    def assemble(values: Mapping[str, Any]) -> object:
        # DuckDB wants a column even to count the rows.
        columns = dict(values) or {"nothing": polars.repeat(False, len(collected()), eager=True)}
        return _Stream(polars.DataFrame(columns))

    names = distinct([label_text(label) for label in labels])
    return Table(list(map(column, names, labels)), assemble)


def _texts(values: list[str | None]) -> Any:
    polars = sys.modules["polars"]
    return polars.Series(values, dtype=polars.String)


def _as_text(series: Any) -> Any:
    if series.dtype.is_temporal():
        return series.dt.to_string("iso")
    return _texts([None if value is None else str(value) for value in series.to_list()])


def _carry(series: Any) -> Carried:
    polars = sys.modules["polars"]
    dtype = series.dtype
    kind = dtype.base_type().__name__
    if dtype.is_temporal():
        return _carry_times(series, kind)
    if dtype.is_integer():
        return _carry_integers(series, kind)
    if kind == "Enum" and len(dtype.categories):
        order = dtype.categories.to_list()
        return Carried(series, enum_of(order), order=order)
    if kind == "Null":
        return Carried(series.cast(polars.String))
    if kind == "Float16":
        return Carried(series.cast(polars.Float32))
    if _is_misread(dtype):
        if "time_unit='ns'" in str(dtype):
            raise InexactError("nested times in nanoseconds")
        texts, cast = objects.carry(series.to_list())
        return Carried(_texts(texts), cast)
    return Carried(series)


def _is_misread(dtype: Any) -> bool:
    """Inside a list or a struct, no cast can reach a type that DuckDB reads wrongly."""
    kind = dtype.base_type().__name__
    if kind in ("List", "Array"):
        return _is_misread(dtype.inner)
    if kind == "Struct":
        names = {folded(field.name) for field in dtype.fields}
        inner = (field.dtype for field in dtype.fields)
        return len(names) < len(dtype.fields) or any(map(_is_misread, inner))
    if kind == "Datetime":
        return dtype.time_zone is not None
    return kind in ("Object", "Null", "Int128", "UInt128", "Float16", "Duration")


def _carry_integers(series: Any, kind: str) -> Carried:
    if kind.endswith("128"):
        cast = "HUGEINT" if kind == "Int128" else "UHUGEINT"
        return Carried(series.cast(sys.modules["polars"].String), cast)
    if kind == "UInt64":
        return Carried(series)
    # In a narrower type, 100 * 100 and an unsigned 1 - 2 would overflow.
    return Carried(series, "BIGINT")


def _carry_times(series: Any, kind: str) -> Carried:
    zone = getattr(series.dtype, "time_zone", None)
    if kind in ("Date", "Datetime") and zone is None:
        return Carried(series)
    # A time of day has no unit, and is always in nanoseconds.
    if getattr(series.dtype, "time_unit", "ns") == "ns" and (series.to_physical() % 1000).sum():
        raise InexactError("nanoseconds, which SQL keeps only in times that have no zone")
    if kind == "Time":
        return Carried(series, "TIME")
    if kind == "Duration":
        return Carried(series.dt.total_microseconds(), is_duration=True)
    return Carried(series.dt.cast_time_unit("us"), zone=zone or "")
