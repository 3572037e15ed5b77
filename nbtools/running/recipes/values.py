"""A validated argument as an expression, taken before the function can change it.

Each value is walked beside what the model wrote for it, which tells an object that was passed by
name from a value that merely equals it.
"""

import collections
import dataclasses
import datetime
import enum
import math
import pathlib
from typing import Any

from nbtools import keys
from nbtools.record.recipe import Expression
from nbtools.running.recipes import constructors, symbols
from nbtools.running.recipes.symbols import Namespace, symbol
from nbtools.tools.names import Names, is_like_text
from nbtools.util.imports import is_instance

UNKNOWN = object()
"""Stands for what the model wrote, where that cannot be told."""

_DEEPEST = 25
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_PLAIN_FACTORIES = (None, list, dict, set)
# Each of these is made again, exactly, by calling its class with its text.
_MADE_FROM_TEXT = {
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "uuid": ("UUID",),
    "ipaddress": ("IPv4Address", "IPv6Address", "IPv4Network", "IPv6Network"),
    "pathlib": ("PurePath",),
    "zoneinfo": ("ZoneInfo",),
}


class NoExpressionError(Exception):
    """No expression is sure to give this value again."""


def _call(function: Expression, /, *args: Expression, **kwargs: Expression) -> Expression:
    return {"call": function, "args": list(args), "kwargs": kwargs}


class Values:
    """Makes the expressions of one call's arguments."""

    def __init__(self, names: Names, namespace: Namespace) -> None:
        self._names = names
        self._namespace = namespace
        self._depth = 0

    def expression(self, value: Any, written: object = UNKNOWN) -> Expression:
        """Raises NoExpressionError."""
        if self._names.taken:
            name = self._name_of(value, written)
            if name:
                return {"name": name}
        kind = type(value)
        if kind in _AS_THEY_ARE or (kind is float and math.isfinite(value)):
            return value
        if self._depth == _DEEPEST:
            raise NoExpressionError
        self._depth += 1
        try:
            return self._of_container(value, written)
        finally:
            self._depth -= 1

    def _name_of(self, value: object, written: object) -> str | None:
        """The name of the object that this is. One that was converted on its way has none."""
        name = None
        if written is UNKNOWN:
            name = self._names.taken.get(id(value))
        elif isinstance(written, str) and not (type(value) is str and value == written):
            name = self._names.find(written)
        if name is None or name not in self._names.taken.values():
            return None
        original = self._names.peek(name)
        if value is original:
            return name
        if is_like_text(value) and type(value) is type(original) and value == original:
            return name
        raise NoExpressionError

    def _of_container(self, value: Any, written: object) -> Expression:
        kind = type(value)
        if kind is list:
            return self._items(value, written)
        if kind is tuple:
            return {"tuple": self._items(value, written)}
        if kind is dict:
            return self._entries(value, written)
        if kind is set:
            # Sorting makes the cell the same in every process.
            return {"set": sorted(self._items(value, UNKNOWN), key=repr)}
        if kind is frozenset:
            return _call(self._class(kind), self._of_container(set(value), UNKNOWN))
        if kind is collections.OrderedDict or kind is collections.Counter:
            return _call(self._class(kind), self._entries(value, written))
        return self._of_object(value, written)

    def _items(self, items: Any, written: object) -> list[Expression]:
        if not self._names.taken and _AS_THEY_ARE.issuperset(map(type, items)):
            return list(items)
        if not isinstance(written, list) or len(written) != len(items):
            written = [UNKNOWN] * len(items)
        return list(map(self.expression, items, written))

    def _entries(self, entries: dict[Any, Any], written: object) -> Expression:
        pairs = [
            [self.expression(key, None), self.expression(item, _member(written, key))]
            for key, item in entries.items()
        ]
        return {"dict": pairs}

    def fields(self, fields: dict[str, Any], written: object) -> dict[str, Expression]:
        """The expressions of named values. Raises NoExpressionError."""
        expressions = {}
        for name, item in fields.items():
            given = _member(written, name)
            # A default may be a secret of the user's, which no record and no cell may hold.
            if given is UNKNOWN and isinstance(item, str) and keys.is_secret(name, item):
                raise NoExpressionError
            expressions[name] = self.expression(item, given)
        return expressions

    def _of_object(self, value: Any, written: object) -> Expression:
        if isinstance(value, enum.Enum):
            return self._of_enum(value)
        if is_instance(value, "pydantic.main", "BaseModel"):
            return self._of_model(value, written)
        if dataclasses.is_dataclass(type(value)):
            return self._of_dataclass(value, written)
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return _call(self._class(type(value)), **self.fields(value._asdict(), written))
        if isinstance(value, datetime.tzinfo) and not is_instance(value, "zoneinfo", "ZoneInfo"):
            return self._of_offset(value)
        if type(value).__module__ == "datetime":
            return self._of_time(value)
        return self._of_scalar(value)

    def _of_scalar(self, value: Any) -> Expression:
        kind = type(value)
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind is pathlib.PosixPath or kind is pathlib.WindowsPath:
            return _call(symbol("pathlib", "Path"), str(value))
        if kind is float or kind is complex:
            return _call(self._class(kind), repr(value))
        if _is_made_from_text(value):
            return _call(self._class(kind), str(value))
        raise NoExpressionError

    def _of_time(self, value: Any) -> Expression:
        kind = self._class(type(value))
        if isinstance(value, datetime.timedelta):
            parts = {unit: getattr(value, unit) for unit in ("days", "seconds", "microseconds")}
            return _call(kind, **{unit: number for unit, number in parts.items() if number})
        numbers = []
        options = {}
        if isinstance(value, datetime.date):
            numbers += [value.year, value.month, value.day]
        if isinstance(value, datetime.datetime | datetime.time):
            numbers += _clock(value)
            if value.tzinfo is not None:
                options["tzinfo"] = self.expression(value.tzinfo)
            if value.fold:
                options["fold"] = 1
        return _call(kind, *numbers, **options)

    def _of_offset(self, zone: datetime.tzinfo) -> Expression:
        offset = zone.utcoffset(None)
        if offset is None:
            raise NoExpressionError
        if not offset:
            return symbol("datetime", "timezone.utc")
        hours = offset / datetime.timedelta(hours=1)
        length = _call(
            symbol("datetime", "timedelta"), hours=int(hours) if hours % 1 == 0 else hours
        )
        return _call(symbol("datetime", "timezone"), length)

    def _of_enum(self, value: enum.Enum) -> Expression:
        kind = self._class(type(value))
        if value.name and value.name.isascii() and value.name.isidentifier():
            module, name = kind["symbol"]
            return symbol(module, f"{name}.{value.name}")
        return _call(kind, self.expression(value.value))

    def _of_dataclass(self, value: Any, written: object) -> Expression:
        kind: Any = type(value)
        if not constructors.keeps_its_input(kind):
            raise NoExpressionError
        fields = {}
        for field in dataclasses.fields(kind):
            item = getattr(value, field.name)
            if field.init and item is not field.default:
                fields[field.name] = item
        return _call(self._class(kind), **self.fields(fields, written))

    def _of_model(self, value: Any, written: object) -> Expression:
        kind: Any = type(value)
        if kind.__pydantic_post_init__ or kind.__pydantic_root_model__:
            raise NoExpressionError
        fields = {}
        for name, item in value:
            # A factory may give another value each time, such as a new id.
            is_set = name in value.model_fields_set
            if is_set or kind.model_fields[name].default_factory not in _PLAIN_FACTORIES:
                fields[name] = item
        module, name = self._class(kind)["symbol"]
        if not constructors.keeps_its_input(kind):
            # The values have been through its validators, which must not work on them again.
            name += ".model_construct"
        return _call(symbol(module, name), **self.fields(fields, written))

    def _class(self, kind: type) -> Expression:
        found = symbols.of_definition(kind, self._namespace)
        if found is None:
            raise NoExpressionError
        return found


def _member(written: object, key: object) -> object:
    """What the model wrote under a key."""
    return written.get(key, UNKNOWN) if isinstance(written, dict) else UNKNOWN


def _is_made_from_text(value: object) -> bool:
    return any(is_instance(value, module, *names) for module, names in _MADE_FROM_TEXT.items())


def _clock(value: datetime.datetime | datetime.time) -> list[int]:
    numbers = [value.hour, value.minute]
    if value.second or value.microsecond:
        numbers.append(value.second)
    if value.microsecond:
        numbers.append(value.microsecond)
    return numbers
