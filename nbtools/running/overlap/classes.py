"""The user's own classes: which are plain, and what they define."""

import dataclasses
import functools
import types
from collections.abc import Iterator
from typing import Any

from nbtools.running.overlap import known
from nbtools.running.overlap.objects import (
    MISSING,
    is_installed,
    package_of,
)

_PLAIN_BASES = (object, str, int, float, tuple)
_METHOD_WRITERS = known.FRAMEWORKS | {"collections", "dataclasses", "reprlib"}
_ALLOWED_SPECIAL = known.OBSERVERS | known.CONSTRUCTORS | {"__call__"}
_IS_HEAP_TYPE = 1 << 9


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
