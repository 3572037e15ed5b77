"""Copies of frames, arrays and built-in containers, at every depth. Other objects are shared.

`copy.deepcopy` will not do. It would duplicate a fitted model or fail on a connection, it copies a
frame's data at once, and it leaves the lists in a frame's cells shared.
"""

import collections
import copy
import datetime
import decimal
import enum
import fractions
import pathlib
import re
import sys
import uuid
from collections.abc import Collection, Iterator
from typing import Any

from nbtools.util.imports import is_instance

_MAPPINGS = (dict, collections.defaultdict, collections.OrderedDict, collections.Counter)
_SEQUENCES = (list, collections.deque)
_COMMONEST = frozenset((str, int, float, bool, type(None)))
_UNCHANGING = (
    *(str, bytes, int, float, complex, type(None), range, enum.Enum, re.Pattern, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
    *(decimal.Decimal, fractions.Fraction, pathlib.PurePath),
)
_UNCHANGING_IN_LIBRARIES = {
    "numpy": ("number", "bool_", "datetime64", "dtype"),
    "pandas": ("Period", "Interval"),
    "pandas.api.typing": ("NAType",),
    "polars": ("LazyFrame", "Expr"),
    "pyarrow": ("Table", "Array", "ChunkedArray"),
}


class Copier:
    """Copies values. An object that several of them hold is copied once, and they share that."""

    def __init__(self, eager: bool = False) -> None:
        """`eager` copies a pandas object's data at once, and not when it is first written to."""
        self._eager = eager
        # Each original is kept beside its copy, so that its id is not used again.
        self._copies: dict[int, tuple[object, object]] = {}
        self._unfilled: list[Any] = []

    def copy(self, value: object) -> Any:
        copied = self._shell(value)
        # A list of work, and not recursion, lets containers nest deeply or hold themselves.
        while self._unfilled:
            self._fill(self._unfilled.pop())
        return copied

    def copy_made_of(self, value: object) -> object:
        """The copy that was made of a value, alone or inside another, or else the value."""
        return self._copies.get(id(value), (value, value))[1]

    def _shell(self, value: Any) -> Any:
        """A copy whose items may still be those of the original."""
        if not _is_copied(value):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = (value, self._new_shell(value))
        return self.copy_made_of(value)

    def _new_shell(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self._shell, value))
        shell = _shallow(value, self._eager)
        self._unfilled.append(shell)
        return shell

    def _fill(self, shell: Any) -> None:
        if isinstance(shell, _MAPPINGS):
            self._replace(shell, shell.values(), list(shell))
        elif isinstance(shell, _SEQUENCES):
            self._replace(shell, shell, range(len(shell)))
        elif is_instance(shell, "numpy", "ndarray") and shell.dtype == object:
            self._replace(shell, shell.ravel(), sys.modules["numpy"].ndindex(shell.shape))
        elif is_instance(shell, "pandas", "DataFrame", "Series"):
            self._fill_cells(shell)

    def _replace(self, shell: Any, items: Collection[object], places: Any) -> None:
        if _may_change(items):
            for place, item in zip(places, list(items), strict=True):
                shell[place] = self._shell(item)

    def _fill_cells(self, table: Any) -> None:
        for position, cells in _object_columns(table):
            if not _may_change(cells):
                continue
            copied = cells.copy()
            self._fill(copied)
            if table.ndim == 1:
                table.iloc[:] = copied
            else:
                column = sys.modules["pandas"].Series(copied, table.index, dtype=object)
                table.isetitem(position, column)


def shared_in(value: object) -> list[str]:
    """The types of the objects that a copy of `value` would share with it, and that can change."""
    kinds: dict[str, None] = {}
    seen: dict[int, object] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or _never_changes(item):
            continue
        seen[id(item)] = item
        if not _is_copied(item):
            kinds[type(item).__name__] = None
            continue
        for items in _items_of(item):
            if _may_change(items):
                waiting.extend(items)
    return sorted(kinds)


def _items_of(container: Any) -> list[Collection[object]]:
    if isinstance(container, _MAPPINGS):
        return [container.keys(), container.values()]
    if isinstance(container, (*_SEQUENCES, tuple, set)):
        return [container]
    if is_instance(container, "numpy", "ndarray") and container.dtype == object:
        return [container.ravel()]
    if is_instance(container, "pandas", "DataFrame", "Series"):
        return [cells for _, cells in _object_columns(container)]
    return []


def _object_columns(table: Any) -> Iterator[tuple[int, Any]]:
    """The position and the cells of each column that holds Python objects."""
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes
    for position, dtype in enumerate(dtypes):
        if dtype == "object":
            column = table if table.ndim == 1 else table.iloc[:, position]
            yield position, column.to_numpy()


def _may_change(items: Collection[object]) -> bool:
    """One item of each type is looked at, so a million numbers or words take no Python loop."""
    if _COMMONEST.issuperset(map(type, items)):
        return False
    one_of_each = dict(zip(map(type, items), items, strict=True))
    return not all(map(_never_changes, one_of_each.values()))


def _never_changes(value: object) -> bool:
    if isinstance(value, (*_UNCHANGING, frozenset)):
        return True
    if type(value) in (dict, list, tuple):
        return False
    libraries = _UNCHANGING_IN_LIBRARIES.items()
    return any(is_instance(value, module, *names) for module, names in libraries)


def _is_copied(value: object) -> bool:
    if type(value) in (*_MAPPINGS, *_SEQUENCES, tuple, set, bytearray):
        return True
    if isinstance(value, _UNCHANGING):
        return False
    if isinstance(value, tuple):
        return hasattr(value, "_fields") and hasattr(value, "_make")
    return (
        is_instance(value, "pandas", "DataFrame", "Series", "Index", "Categorical")
        or is_instance(value, "numpy", "ndarray")
        or is_instance(value, "polars", "DataFrame", "Series")
    )


def _shallow(value: Any, eager: bool) -> Any:
    if is_instance(value, "pandas", "DataFrame", "Series"):
        return value.copy(deep=eager or not _pandas_copies_on_write())
    if is_instance(value, "polars", "DataFrame", "Series"):
        return value.clone()
    if is_instance(value, "pandas", "Categorical"):
        return value.copy()
    return copy.copy(value)


def _pandas_copies_on_write() -> bool:
    pandas = sys.modules["pandas"]
    return int(pandas.__version__.split(".")[0]) >= 3 or pandas.options.mode.copy_on_write is True
