"""A digest of all of a value, which is the same for an equal value in another kernel."""

import collections
import contextlib
import datetime
import decimal
import enum
import fractions
import hashlib
import pathlib
import pickle
import re
import sys
import types
import uuid
from collections.abc import Callable
from typing import Any

from nbtools.running.overlap.objects import SCALARS, is_installed
from nbtools.util.imports import is_instance

_TOLD_BY_REPR = (
    *SCALARS,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    enum.Enum,
    fractions.Fraction,
    pathlib.PurePath,
    uuid.UUID,
)
_CODE_FIELDS = ("co_code", "co_consts", "co_names", "co_varnames", "co_exceptiontable")
_MOST_LEVELS = 100

Opaque = Callable[[Any], object]
"""Gives plain data that stands for a function, a class or an object of some library's."""


def type_name(value: object) -> str:
    return type(value).__qualname__


def pickled(value: object) -> object:
    """An `Opaque` for values that are data, whichever library they are from."""
    if isinstance(value, type):
        return value.__qualname__
    with contextlib.suppress(Exception):
        return pickle.dumps(value)
    return type_name(value)


def digest(value: object, opaque: Opaque = type_name) -> str:
    return _Digester(opaque).of(value, _MOST_LEVELS)


def attributes(value: object) -> dict[str, object]:
    """What an instance holds, in its dict or in slots."""
    state: Any = object.__getstate__(value)
    found: dict[str, object] = {}
    for part in state if isinstance(state, tuple) else [state]:
        found.update(part or {})
    return found


class _Digester:
    """Digests one value, and each object within it once."""

    def __init__(self, opaque: Opaque) -> None:
        self._opaque = opaque
        # Each object is held beside its digest, so that no other can get its id.
        self._known: dict[int, tuple[object, str]] = {}

    def of(self, value: Any, levels: int) -> str:
        if type(value) is int:
            return hex(value)  # Python refuses to write a very long number in decimal.
        if type(value) in SCALARS:
            return _hashed(ascii(value).encode())
        if id(value) not in self._known:
            # This is what a value that holds itself finds.
            self._known[id(value)] = (value, type_name(value))
            # An object may refuse to be read, and is then known by its type alone.
            with contextlib.suppress(Exception):
                if levels:
                    content = self._content(value, levels - 1)
                    self._known[id(value)] = (value, _hashed(type_name(value).encode(), content))
        return self._known[id(value)][1]

    def _content(self, value: Any, levels: int) -> bytes:
        if isinstance(value, _TOLD_BY_REPR):
            return ascii(value).encode()
        if isinstance(value, bytearray):
            return bytes(value)
        if is_instance(value, "numpy", "ndarray", "generic") and not value.dtype.hasobject:
            return _hashed(f"{value.dtype}{value.shape}".encode(), value.tobytes()).encode()
        if isinstance(value, set | frozenset):
            return " ".join(sorted(self.of(item, levels) for item in value)).encode()
        items = self._items(value)
        if set(map(type, items)) <= {str, float, bool, type(None)}:
            return ascii(items).encode()
        return " ".join([self.of(item, levels) for item in items]).encode()

    def _items(self, value: Any) -> list[Any]:
        if isinstance(value, dict | types.MappingProxyType):
            return [*value, *value.values()]
        if isinstance(value, list | tuple | collections.deque):
            return list(value)
        if isinstance(value, types.CodeType):
            # Where the code stands in its cell, and its comments, make no difference.
            return [getattr(value, name) for name in _CODE_FIELDS]
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        table = _table_items(value)
        if table is not None:
            return table
        if isinstance(value, type) or is_installed(type(value)):
            return [self._opaque(value)]
        return [self._opaque(type(value)), attributes(value)]


def _table_items(value: Any) -> list[Any] | None:
    """What an array, a column or a frame consists of. Anything else gives None."""
    if is_instance(value, "numpy", "ndarray"):
        return [value.shape, value.ravel().tolist()]
    if is_instance(value, "pandas", "DataFrame"):
        return [value.columns, value.index, *(column.array for _, column in value.items())]
    if is_instance(value, "pandas", "Series"):
        return [value.name, value.index, value.array]
    if _is_pandas_column(value):
        return [str(value.dtype), value.to_numpy()]
    if is_instance(value, "polars", "DataFrame"):
        return list(value.get_columns())
    if is_instance(value, "polars", "Series"):
        return [value.name, str(value.dtype), _polars_values(value)]
    return None


def _is_pandas_column(value: object) -> bool:
    if "pandas" not in sys.modules:
        return False
    is_array = is_instance(value, "pandas.api.extensions", "ExtensionArray")
    return is_array or is_instance(value, "pandas", "Index")


def _polars_values(column: Any) -> object:
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return column.hash().to_list()
    return column.to_list()


def _hashed(*pieces: bytes) -> str:
    whole = hashlib.sha256()
    for piece in pieces:
        whole.update(piece)
    return whole.hexdigest()[:16]
