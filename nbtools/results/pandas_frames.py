"""Read and profile a pandas frame or series."""

import functools
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

from nbtools.results import cells, profiles
from nbtools.results.frames import Column, Frame
from nbtools.results.profiles import Profile
from nbtools.util.imports import is_instance

# numpy's letters for integers, floats, durations and times.
_NUMERIC_KINDS = ("i", "u", "f", "m", "M")
# Fewer texts than this are counted sooner than pandas can begin.
_FEW_TEXTS = 2000
# How many values, spread over a column, tell what kind of objects it holds.
_GLANCE_ROWS = 200


def frame_of(table: Any) -> Frame:
    kind = type(table).__name__
    index = _index_columns(table.index)
    if table.ndim == 1:
        name = "value" if table.name is None else table.name
        column = _Column(name, table.dtype, len(table), lambda: table.array)
        return Frame(kind, len(table), 1, lambda _: column, index)
    dtypes = table.dtypes.array

    @functools.cache
    def column_at(place: int) -> Column:
        name = table.columns[place]
        return _Column(name, dtypes[place], len(table), lambda: table.iloc[:, place].array)

    return Frame(kind, len(table), table.shape[1], column_at, index, _remark(table.columns))


def _remark(labels: Any) -> str:
    """A pivot table's columns are the values of something, which only this name tells."""
    if all(name is None for name in labels.names):
        return ""
    writer = cells.Writer(cells.LEAST_WIDTH)
    return f"(named for the values of {', '.join(map(writer.write, labels.names))})"


def _index_columns(index: Any) -> list[Column]:
    if only_numbers_the_rows(index):
        return []
    return [_Level(index, level) for level in range(index.nlevels)]


def only_numbers_the_rows(index: Any) -> bool:
    """Whether this is pandas' default index, which would tell the model nothing."""
    if not is_instance(index, "pandas", "RangeIndex"):
        return False
    return bool(index.start == 0 and index.step == 1 and index.name is None)


class _Column(Column):
    """A column, read through its own array, in which a float32 keeps its type."""

    def __init__(self, name: Any, dtype: Any, rows: int, fetch: Any) -> None:
        self.name = name
        self.dtype = _dtype_name(dtype)
        self.is_numeric = dtype.kind in _NUMERIC_KINDS
        self._has_times = dtype.kind == "M"
        self._rows = rows
        self._fetch = fetch

    @functools.cached_property
    def _array(self) -> Any:
        return self._fetch()

    def _take(self, rows: Any) -> Any:
        return self._array[rows]

    def holds_objects(self) -> bool:
        if self.dtype != "object":
            return False
        step = max(1, self._rows // _GLANCE_ROWS)
        return not _is_text(sys.modules["numpy"].asarray(self._take(slice(None, None, step))))

    def values(self, rows: slice) -> list[Any]:
        return self._plain(list(self._take(rows)))

    def _plain(self, values: list[Any]) -> list[Any]:
        return cells.without_midnight(values) if self._has_times else values

    def profile(self, sample: list[int] | None) -> Profile:
        profile = Profile(sampled=sample is not None)
        if sample is None:
            for rows in profiles.pieces(self._rows):
                _add(profile, self._take(rows))
        else:
            taken = self._take(sys.modules["numpy"].array(sample))
            for rows in profiles.pieces(len(sample)):
                _add(profile, taken[rows])
        profile.ends = self._plain(profile.ends)
        return profile


class _Level(_Column):
    """A level of an index. Its rows are chosen first, since a MultiIndex builds its values."""

    is_index = True

    def __init__(self, index: Any, level: int) -> None:
        name = index.names[level]
        dtype = index.levels[level].dtype if hasattr(index, "levels") else index.dtype
        super().__init__("index" if name is None else name, dtype, len(index), None)
        self._index = index
        self._level = level

    def _take(self, rows: Any) -> Any:
        part = self._index[rows]
        if hasattr(part, "levels"):
            # A level that is named with a number would be taken for the level at that place.
            part = part.set_names([None] * part.nlevels).get_level_values(self._level)
        return part.array


def _dtype_name(dtype: Any) -> str:
    # A very wide frame asks thousands of times, and numpy is slow to answer.
    if is_instance(dtype, "numpy", "dtype"):
        return _numpy_name(dtype)
    return str(dtype)


_numpy_name = functools.lru_cache(maxsize=64)(str)


def _add(profile: Profile, piece: Any) -> None:
    """Add one piece of a column, which is a pandas array, to its profile."""
    profile.rows += len(piece)
    if is_instance(piece, "pandas", "Categorical"):
        _add_categories(profile, piece)
    elif _is_kept_by_python(piece):
        _add_objects(profile, sys.modules["numpy"].asarray(piece), piece.dtype.name == "object")
    elif piece.dtype.kind in _NUMERIC_KINDS or _is_ordered(piece):
        _add_ordered(profile, piece)
    elif piece.dtype.kind in ("b", "U") or is_instance(piece.dtype, "pandas", "StringDtype"):
        _add_native_levels(profile, piece)
    else:
        profile.nulls += int(piece.isna().sum())


def _is_kept_by_python(piece: Any) -> bool:
    """Whether the values are Python objects, as text is unless Arrow stores it."""
    return piece.dtype.name == "object" or getattr(piece.dtype, "storage", None) == "python"


def _is_ordered(piece: Any) -> bool:
    is_period = is_instance(piece.dtype, "pandas", "PeriodDtype")
    return is_period or piece.dtype.name.startswith("decimal")


def _add_ordered(profile: Profile, piece: Any) -> None:
    if is_instance(piece, "pandas.arrays", "SparseArray"):
        piece = sys.modules["pandas"].array(piece.to_dense())
    missing = piece.isna()
    nulls = int(sys.modules["numpy"].count_nonzero(missing))
    profile.nulls += nulls
    if nulls < len(piece):
        profile.add_range(*_ends(piece))


def _ends(piece: Any) -> tuple[Any, Any]:
    if not is_instance(piece, "pandas.arrays", "NumpyExtensionArray"):
        return piece.min(), piece.max()
    # These skip NaN as pandas does, without the copy that it makes.
    numpy = sys.modules["numpy"]
    values = numpy.asarray(piece)
    return numpy.fmin.reduce(values), numpy.fmax.reduce(values)


def _add_categories(profile: Profile, piece: Any) -> None:
    """Count by code, since there may be far more categories than rows in the piece."""
    codes = piece.codes
    profile.nulls += int((codes < 0).sum())
    counts = sys.modules["pandas"].Series(codes[codes >= 0]).value_counts(sort=False)
    levels = piece.categories[counts.index]
    times = counts.to_numpy()
    if profile.many_levels:
        found = {level: int(times[levels.isin([level])].sum()) for level in profile.levels}
    else:
        found = dict(zip(levels, times.tolist(), strict=True))
    profile.add_levels(found)


def _add_native_levels(profile: Profile, piece: Any) -> None:
    profile.nulls += int(piece.isna().sum())
    if profile.many_levels:
        profile.add_levels({level: int((piece == level).sum()) for level in profile.levels})
        return
    counts = piece.value_counts(dropna=True)
    profile.add_levels(dict(zip(counts.index.tolist(), counts.tolist(), strict=True)))


def _is_text(values: Any) -> bool:
    return bool(sys.modules["pandas"].api.types.infer_dtype(values, skipna=True) == "string")


def _add_objects(profile: Profile, values: Any, any_type: bool) -> None:
    pandas = sys.modules["pandas"]
    # pandas would count 1 as True, and takes quadratic time to count lists or dicts.
    if any_type and not _is_text(values):
        present = values[~pandas.isna(values)].tolist()
        profile.nulls += len(values) - len(present)
        profile.add_objects(present)
        return
    if any_type:
        profile.types.add("str")
    if profile.many_levels:
        _add_known_texts(profile, values)
    else:
        _add_texts(profile, values)


def _add_texts(profile: Profile, values: Any) -> None:
    pairs: Iterable[tuple[Any, int]]
    if len(values) < _FEW_TEXTS:
        pairs = Counter(values.tolist()).items()
    else:
        series = sys.modules["pandas"].Series(values, dtype=object, copy=False)
        # Dropping the nulls would take longer than counting them with the rest.
        counts = series.value_counts(dropna=False, sort=False)
        pairs = zip(counts.index.tolist(), counts.tolist(), strict=True)
    texts = {level: times for level, times in pairs if isinstance(level, str)}
    profile.nulls += len(values) - sum(texts.values())
    profile.add_levels(texts)


def _add_known_texts(profile: Profile, values: Any) -> None:
    """Count the nulls, and the few levels that are still counted in a column of many."""
    try:
        # Only NaN differs from itself, and only None and "" are false. `isna` is much slower.
        nans = int((values != values).sum())
        blanks = values[~values.astype(bool)].tolist()
    except TypeError:
        # pandas' NA is neither true nor false.
        present = values[~sys.modules["pandas"].isna(values)]
        profile.nulls += len(values) - len(present)
        _add_known_texts(profile, present)
        return
    counts = {level: int((values == level).sum()) for level in profile.levels if level != ""}
    counts[""] = blanks.count("")
    profile.nulls += nans + len(blanks) - counts[""]
    profile.add_levels(counts)
