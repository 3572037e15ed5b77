"""A pandas frame or series as a table. Numbers, times and text are passed with no copy."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy
import pandas

from nbtools.builtin.queries import objects, zones
from nbtools.builtin.queries.columns import Carried, Column, InexactError, Table
from nbtools.builtin.queries.spelling import distinct, folded, label_text
from nbtools.results.pandas_frames import only_numbers_the_rows
from nbtools.util.text import valid_unicode


def table_of(frame: Any) -> Table:
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    labels = list(frame.columns)
    names = [label_text(label) for label in labels]
    readers = [functools.partial(_column_at, frame, place) for place in range(len(labels))]

    levels = [] if only_numbers_the_rows(frame.index) else frame.index.names
    level_labels = ["index" if label is None else label for label in levels]
    level_names = [_level_name(label, names) for label in level_labels]
    level_readers = [functools.partial(_level_at, frame, place) for place in range(len(levels))]

    columns = map(
        _column, distinct(level_names + names), level_labels + labels, level_readers + readers
    )
    return Table(list(columns), functools.partial(_assemble, len(frame)))


def _level_name(label: object, column_names: list[str]) -> str:
    """A column keeps its name if the index has the same, as after `set_index(drop=False)`."""
    name = label_text(label)
    if folded(name) in map(folded, column_names):
        return f"{name}_index"
    return name


def _column_at(frame: Any, place: int) -> Any:
    """Without its index, on which the columns would be aligned. `reset_index` may copy."""
    column = frame.iloc[:, place]
    return pandas.Series(column.array, dtype=column.dtype, copy=False)


def _level_at(frame: Any, place: int) -> Any:
    index = frame.index
    if not isinstance(index, pandas.MultiIndex):
        return pandas.Series(index, dtype=index.dtype, copy=False)
    # `get_level_values` would turn integers into floats if the level had a gap.
    return _decoded(index.levels[place], index.codes[place])


def _column(name: str, label: object, read: Callable[[], Any]) -> Column:
    return Column(name, label, lambda: _carry(read()), lambda: _as_text(read()))


def _assemble(rows: int, values: Mapping[str, Any]) -> object:
    # DuckDB wants a column even to count the rows.
    columns = dict(values) or {"nothing": numpy.zeros(rows, bool)}
    return pandas.DataFrame(columns, copy=False)


def _as_text(series: Any) -> Any:
    texts = _objects([valid_unicode(str(value)) for value in series])
    return texts.mask(series.isna(), None)


def _objects(values: list[Any]) -> Any:
    return pandas.Series(values, dtype=object)


def _carry(series: Any) -> Carried:
    dtype = series.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return _carry_categories(series)
    if isinstance(dtype, pandas.PeriodDtype | pandas.IntervalDtype):
        return _carry_categories(series.astype("category").cat.as_ordered())
    if isinstance(dtype, pandas.SparseDtype):
        return _carry(series.sparse.to_dense())
    if isinstance(dtype, pandas.ArrowDtype):
        return _carry(_without_arrow_dtype(series))
    if isinstance(dtype, pandas.StringDtype):
        return Carried(series, "VARCHAR")
    if dtype.kind in "mM":
        return _carry_times(series)
    if dtype.kind in "biuf":
        return _carry_numbers(series)
    return _carry_objects(series.astype(object))


def _carry_numbers(series: Any) -> Carried:
    dtype = series.dtype
    if dtype.itemsize > 8:
        raise InexactError("floats of more than 64 bits")
    if isinstance(dtype, numpy.dtype) and not dtype.isnative:
        series = series.astype(dtype.newbyteorder("="))
    if dtype.kind in "iu" and dtype.itemsize < 8:
        # In their own type, 100 * 100 and an unsigned 1 - 2 would overflow.
        return Carried(series, "BIGINT")
    if isinstance(dtype, pandas.Float32Dtype | pandas.Float64Dtype):
        nans = numpy.isnan(series.to_numpy(float, na_value=0.0))
        return Carried(series, nans=nans if nans.any() else None)
    return Carried(series)


def _carry_times(series: Any) -> Carried:
    zone = getattr(series.dtype, "tz", None)
    if series.dtype.kind == "M" and zone is None:
        return Carried(series)
    if series.dt.unit == "ns" and (series.array.asi8[series.notna()] % 1000).any():
        raise InexactError("nanoseconds, which SQL keeps only in times that have no zone")
    if series.dt.unit != "us":
        series = series.dt.as_unit("us")
    if zone is None:
        microseconds = pandas.arrays.IntegerArray(series.array.asi8, series.isna().to_numpy())
        return Carried(microseconds, is_duration=True)
    return Carried(series.dt.tz_convert("UTC"), zone=zones.name_of(zone))


def _carry_categories(series: Any) -> Carried:
    categories = series.cat.categories
    is_ranges = isinstance(categories, pandas.PeriodIndex | pandas.IntervalIndex)
    if categories.empty or not (is_ranges or categories.inferred_type == "string"):
        return _carry(_decoded(categories, series.cat.codes.to_numpy()))
    texts = [str(category) for category in categories]
    if len(set(texts)) < len(texts):
        raise InexactError("categories that are written alike")
    order = texts if series.cat.ordered else ()
    return Carried(series.cat.rename_categories(texts), order=order)


def _decoded(levels: Any, codes: Any) -> Any:
    """The values that codes stand for, in a type that can hold the gaps."""
    values = levels.array
    if isinstance(levels.dtype, numpy.dtype) and levels.dtype.kind in "biu":
        values = pandas.array(levels.to_numpy())
    taken = values.take(codes, allow_fill=True)
    return pandas.Series(taken, dtype=taken.dtype, copy=False)


def _without_arrow_dtype(series: Any) -> Any:
    """One such column would have DuckDB convert the whole frame, by other rules."""
    dtype = series.dtype
    if dtype.kind == "U":
        return series.astype(pandas.StringDtype("pyarrow"))
    if dtype.kind == "f":
        values = series.to_numpy(float, na_value=0.0)
        return pandas.Series(pandas.arrays.FloatingArray(values, series.isna().to_numpy()))
    if dtype.kind in "biu":
        return series.astype(pandas.array(numpy.empty(0, dtype.numpy_dtype)).dtype)
    arrow = series.array.__arrow_array__()
    if str(dtype).startswith(("timestamp", "duration", "dictionary")):
        return arrow.to_pandas()
    return _objects(arrow.to_pylist())


def _carry_objects(series: Any) -> Carried:
    if pandas.api.types.infer_dtype(series, skipna=True) == "string":
        return Carried(series, "VARCHAR")
    if objects.kinds_among(series.dropna()) in ({"datetime"}, {"timedelta"}):
        times = series.mask(series.isna(), pandas.NaT).infer_objects()
        if times.dtype.kind in "mM":
            return _carry_times(times)
    texts, cast = objects.carry(series.tolist())
    return Carried(_objects(texts), cast)
