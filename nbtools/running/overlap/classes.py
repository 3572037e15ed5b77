"""The user's classes and the data that calls share, as they are in memory."""

import dataclasses
import enum
import functools
import gc
import itertools
import types
from collections.abc import Iterable, Iterator
from typing import Any

from nbtools.running.overlap import known
from nbtools.running.overlap.objects import (
    CONTAINERS,
    MAPPINGS,
    MISSING,
    SCALARS,
    SEQUENCES,
    is_installed,
    package_of,
)

MOST_VALUES = 2_000_000
"""How many values one level of a container may hold and still be checked."""

_PLAIN_BASES = (object, str, int, float, tuple)
_METHOD_WRITERS = known.FRAMEWORKS | {"collections", "dataclasses", "reprlib"}
_ALLOWED_SPECIAL = known.OBSERVERS | known.CONSTRUCTORS | {"__call__"}
_IS_HEAP_TYPE = 1 << 9


class TooFarError(Exception):
    """There is more to check than is worth the time."""


def is_value_class(kind: type) -> bool:
    return kind.__name__ in known.VALUE_CLASSES.get(package_of(kind), ())


def is_service_class(kind: type) -> bool:
    return kind.__name__ in known.SERVICE_CLASSES.get(package_of(kind), ())


def is_plain_class(kind: type) -> bool:
    """Whether this is a class of the user's whose instances do nothing that the code hides."""
    if is_installed(kind) or not kind.__flags__ & _IS_HEAP_TYPE:
        return False
    if package_of(type(kind)) not in known.FRAMEWORKS:
        return False
    if not all(map(_is_plain_base, kind.__mro__)):
        return False
    special = {name for name, _ in methods_of(kind) if name.startswith("__")}
    return special <= _ALLOWED_SPECIAL


def _is_plain_base(base: type) -> bool:
    if not is_installed(base) or issubclass(base, BaseException):
        return True
    if package_of(base) == "builtins":
        return base in _PLAIN_BASES
    return package_of(base) in known.FRAMEWORKS


def methods_of(kind: type) -> Iterator[tuple[str, object]]:
    """The methods and properties that the user wrote, those that are overridden included."""
    for base in kind.__mro__:
        if is_installed(base):
            continue
        for name, member in vars(base).items():
            if _is_method(member) and not is_generated(name, member):
                yield name, member


def _is_method(member: object) -> bool:
    if isinstance(member, property | classmethod | staticmethod | functools.cached_property):
        return True
    return callable(member) and hasattr(type(member), "__get__")


def is_generated(name: str, member: object) -> bool:
    """Whether Python or a framework wrote this method, in which case it touches only `self`."""
    # From Python 3.14, a class's annotations are a function.
    if name.startswith("__annotate"):
        return True
    member = getattr(member, "__func__", member)
    if isinstance(member, types.WrapperDescriptorType | types.MethodDescriptorType):
        return True
    if not isinstance(member, types.FunctionType):
        return name == "__new__" and isinstance(member, types.BuiltinFunctionType)
    # dataclasses and namedtuple compile their methods from text, under these names.
    inner = getattr(member, "__wrapped__", member)
    compiled_as = getattr(getattr(inner, "__code__", None), "co_qualname", "")
    if compiled_as.startswith("__create_fn__") or package_of(member).startswith("namedtuple_"):
        return True
    # A framework's wrapper may well have a method of the user's inside.
    return package_of(member) in _METHOD_WRITERS and is_installed(inner)


def member_of(kind: type, name: str) -> tuple[type, object]:
    """The class that defines a member, and the member, which is MISSING unless it is the user's."""
    for base in kind.__mro__:
        member = vars(base).get(name, MISSING)
        if member is MISSING:
            continue
        is_field = type(member).__name__ in ("member_descriptor", "_tuplegetter")
        if is_installed(base) or is_field or is_generated(name, member):
            break
        return base, member
    return kind, MISSING


def defaults_of(kind: type) -> list[object]:
    """The defaults of a dataclass or a named tuple, which its instances share."""
    if dataclasses.is_dataclass(kind):
        defaults = [field.default for field in dataclasses.fields(kind)]
        return [default for default in defaults if default is not dataclasses.MISSING]
    return list(getattr(kind, "_field_defaults", {}).values())


def run_when_built(kind: type) -> list[object]:
    """The factories, validators and nested classes that a framework calls to make an instance."""
    found: list[Any] = []
    if dataclasses.is_dataclass(kind):
        found += [field.default_factory for field in dataclasses.fields(kind)]
    for private in getattr(kind, "__private_attributes__", {}).values():
        found.append(private.default_factory)
    found += _leaves(vars(kind).get("__pydantic_core_schema__"))
    return [each for each in found if callable(each) and not _is_pydantics(each)]


def _leaves(schema: object) -> Iterator[object]:
    if isinstance(schema, dict):
        schema = [value for key, value in schema.items() if key != "metadata"]
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _leaves(part)
    else:
        yield schema


def _is_pydantics(function: object) -> bool:
    return package_of(getattr(function, "func", function)).startswith("pydantic")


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
    def below(self) -> "Layer":
        return Layer(itertools.chain.from_iterable(map(_parts, self.data.values())))

    def field(self, name: str) -> "Layer":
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
