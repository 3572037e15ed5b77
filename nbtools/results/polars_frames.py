"""Read and profile a polars frame or series.

Python's own types cannot hold all of polars' values: they have no nanoseconds, and no year past
9999. So times are turned into text before they leave polars.
"""

import datetime
import functools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from nbtools.results import cells, profiles
from nbtools.results.cells import Written
from nbtools.results.frames import Column, Frame
from nbtools.results.profiles import Profile

_LEVEL_TYPES = ("String", "Categorical", "Enum", "Boolean")
_NANOSECONDS = {"ns": 1, "us": 1000, "ms": 1_000_000}
_ITEMS_AT_ONCE = 100
# Fewer texts than this are counted sooner than polars can begin.
_FEW_TEXTS = 2000


def frame_of(table: Any) -> Frame:
    kind = type(table).__name__
    if len(table.shape) == 1:
        column = _Column(table, table.name or "value")
        return Frame(kind, len(table), 1, lambda _: column)

    @functools.cache
    def column_at(place: int) -> Column:
        series = table.to_series(place)
        return _Column(series, series.name)

    return Frame(kind, table.height, table.width, column_at)


class _Column(Column):
    """A polars series. Its slices share its memory."""

    def __init__(self, series: Any, name: str) -> None:
        dtype = series.dtype
        self.name = name
        self.dtype = _dtype_name(dtype)
        self.is_numeric = dtype.is_numeric() or dtype.is_temporal()
        self._series = series

    def values(self, rows: slice) -> list[Any]:
        return _values(self._series[rows])

    def profile(self, sample: list[int] | None) -> Profile:
        series = self._series if sample is None else self._series.gather(sample)
        profile = Profile(len(series), sampled=sample is not None, nulls=series.null_count())
        if series.dtype.is_float():
            profile.nans = series.is_nan().sum()
        if profile.nulls + profile.nans == len(series):
            return profile
        if self.is_numeric:
            profile.ends = _ends(series)
        elif _type_of(series.dtype) in _LEVEL_TYPES:
            _add_levels(profile, series)
        return profile


def _type_of(dtype: Any) -> str:
    return str(dtype.base_type().__name__)


def _dtype_name(dtype: Any) -> str:
    kind = _type_of(dtype)
    if kind in _LEVEL_TYPES:
        # An Enum's own text lists every category.
        return kind
    if kind in ("Datetime", "Duration"):
        details = filter(None, (dtype.time_unit, getattr(dtype, "time_zone", None)))
        return f"{kind}[{', '.join(details)}]"
    return str(dtype)


def _ends(series: Any) -> list[Any]:
    if series.dtype.is_temporal():
        series_of_numbers = series.to_physical()
        numbers = [series_of_numbers.min(), series_of_numbers.max()]
        ends = sys.modules["polars"].Series(numbers, dtype=series_of_numbers.dtype)
        return _values(ends.cast(series.dtype))
    return _values(sys.modules["polars"].Series([series.min(), series.max()], dtype=series.dtype))


def _add_levels(profile: Profile, series: Any) -> None:
    for rows in profiles.pieces(len(series)):
        piece = series[rows]
        if profile.many_levels:
            texts = piece.cast(str)
            profile.add_levels({level: (texts == level).sum() for level in profile.levels})
            continue
        profile.add_levels(_counts(piece.drop_nulls()))


def _counts(piece: Any) -> dict[Any, int]:
    if len(piece) < _FEW_TEXTS:
        return Counter(piece.to_list())
    # The counts are a column named "count", which the series' own name must not clash with.
    return dict(piece.alias("level").value_counts().iter_rows())


def _values(series: Any) -> list[Any]:
    """The values of a short series, with nothing lost."""
    kind = _type_of(series.dtype)
    if kind in ("List", "Array"):
        return [None if items is None else _Items(items) for items in series]
    if kind == "Struct":
        return _structs(series)
    if kind == "Float32":
        # As a Python float, 0.1 would become 0.10000000149.
        return [text and float(text) for text in series.cast(str).to_list()]
    if series.dtype.is_temporal():
        return _times(series, kind)
    return list(series.to_list())


def _structs(series: Any) -> list[Any]:
    fields = {name: _values(series.struct.field(name)) for name in series.struct.fields}
    structs: list[Any] = []
    for row, is_null in enumerate(series.is_null()):
        structs.append(None if is_null else {name: fields[name][row] for name in fields})
    return structs


def _times(series: Any, kind: str) -> list[Any]:
    if kind == "Duration":
        unit = _NANOSECONDS[series.dtype.time_unit]
        return [_duration(number, unit) for number in series.to_physical().to_list()]
    pattern = {"Date": "%F", "Time": "%T%.f", "Datetime": "%F %T%.f"}[kind]
    if getattr(series.dtype, "time_zone", None):
        pattern += "%:z"
    return cells.without_midnight(series.dt.to_string(pattern).to_list())


def _duration(number: int | None, unit: int) -> Written | None:
    if number is None:
        return None
    seconds, nanoseconds = divmod(abs(number) * unit, 10**9)
    days, seconds = divmod(seconds, 24 * 60 * 60)
    sign = "-" if number < 0 else ""
    fraction = f".{nanoseconds:09}".rstrip("0").rstrip(".")
    return Written(f"{sign}{days} days {datetime.timedelta(seconds=seconds)}{fraction}")


class _Items(cells.Items, Sequence[Any]):
    """The list in one cell, which is converted only as far as it is read."""

    def __init__(self, series: Any) -> None:
        self._series = series

    def __len__(self) -> int:
        return len(self._series)

    def __getitem__(self, place: Any) -> Any:
        return _values(self._series[place : place + 1])[0]

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _ITEMS_AT_ONCE):
            yield from _values(self._series.slice(start, _ITEMS_AT_ONCE))
