"""The data that calls share, as it is in memory, looked at one level at a time."""

from __future__ import annotations

import enum
import functools
import gc
import itertools
import types
from collections.abc import Iterable
from typing import Any

from nbtools.running.overlap.classes import is_plain_class, is_value_class
from nbtools.running.overlap.objects import CONTAINERS, MAPPINGS, SCALARS, SEQUENCES

MOST_VALUES = 2_000_000
"""How many values one level of a container may hold and still be checked."""


class TooFarError(Exception):
    """There is more to check than is worth the time."""


def fields_of(instance: Any) -> dict[str, object]:
    """An instance's own attributes, read without running any of its code."""
    kind: Any = type(instance)
    fields = dict(getattr(instance, "__dict__", {}))
    if isinstance(instance, enum.Enum):
        public = {name: value for name, value in fields.items() if not name.startswith("_")}
        return {"value": instance._value_, **public}
    if isinstance(instance, tuple):
        names = itertools.chain(getattr(kind, "_fields", ()), map(str, itertools.count()))
        fields.update(zip(names, instance, strict=False))
    for name in _slots(kind):
        fields[name] = getattr(instance, name, None)
    for name in ("__pydantic_extra__", "__pydantic_private__"):
        extra: Any = fields.pop(name, None)
        fields.update(extra or {})
    return fields


@functools.lru_cache(maxsize=256)
def _slots(kind: Any) -> list[str]:
    members = [pair for base in kind.__mro__ for pair in vars(base).items()]
    slots = [name for name, member in members if type(member) is types.MemberDescriptorType]
    return [name for name in slots if name not in ("__dict__", "__pydantic_fields_set__")]


def _is_frozen(kind: type) -> bool:
    if issubclass(kind, tuple | frozenset | enum.Enum):
        return True
    return bool(getattr(vars(kind).get("__dataclass_params__"), "frozen", False))


class Layer:
    """The objects that are found at one place in shared data, such as all the rows of a list.

    They are sorted by type in bulk, because there may be a million of them.
    """

    def __init__(self, objects: Iterable[object]) -> None:
        values = list(itertools.islice(objects, MOST_VALUES + 1))
        if len(values) > MOST_VALUES:
            raise TooFarError
        kinds = set(map(type, values)) - SCALARS
        if types.MappingProxyType in kinds:
            values = list(map(_behind_proxy, values))
            kinds = set(map(type, values)) - SCALARS
        self.value_kinds = set(filter(is_value_class, kinds))
        kinds -= self.value_kinds
        self.classes = set(filter(is_plain_class, kinds))
        self.kinds = self.classes | (kinds & {*CONTAINERS, types.SimpleNamespace})
        self.data = _of_types(values, self.kinds)
        """The containers and instances, by id."""
        self.others = _of_types(values, kinds - self.kinds)
        """Code, and whatever else must be looked at one by one."""
        changeable = set(itertools.filterfalse(_is_frozen, self.kinds))
        self.changeable = frozenset(_of_types(self.data.values(), changeable))
        self._fields: dict[str, Layer] = {}

    @functools.cached_property
    def below(self) -> Layer:
        return Layer(itertools.chain.from_iterable(map(_parts, self.data.values())))

    def field(self, name: str) -> Layer:
        if name not in self._fields:
            instances = _of_types(self.data.values(), self.kinds - CONTAINERS).values()
            self._fields[name] = Layer(fields_of(each).get(name) for each in instances)
        return self._fields[name]


def _of_types(values: Iterable[object], kinds: set[type]) -> dict[int, object]:
    if not kinds:
        return {}
    return {id(value): value for value in values if type(value) in kinds}


def _behind_proxy(value: object) -> object:
    """A mapping proxy changes when its dict does, and only the collector can name that dict."""
    if type(value) is types.MappingProxyType:
        return gc.get_referents(value)[0]
    return value


def _parts(value: Any) -> Iterable[object]:
    if type(value) in MAPPINGS:
        return [*value, *value.values()]
    if type(value) in SEQUENCES:
        return tuple(value)
    return fields_of(value).values()
