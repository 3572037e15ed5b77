"""Substitutes for the parts of an annotation that have no JSON form.

A model cannot write a DataFrame, but it can write the name of one that the user mentioned or a
tool returned. So `list[DataFrame]` is offered as a list of strings, and validation swaps each
name for its object. A type that only extends a plain one is built from the plain value instead.

Both substitutes are `Annotated` metadata with pydantic's hooks for custom types.
"""

import collections.abc
import datetime
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

from pydantic.json_schema import WithJsonSchema
from pydantic_core import core_schema

from nbtools.record import Json
from nbtools.tools import annotations

_CONTAINERS = (list, tuple, dict, collections.abc.Sequence, collections.abc.Mapping)
# pandas.Timestamp and numpy's scalars are built from the plain type that they extend.
_PLAIN_BASES: dict[type, type] = {
    datetime.datetime: datetime.datetime,
    datetime.timedelta: datetime.timedelta,
    str: str,
    numbers.Integral: int,
    numbers.Real: float,
}


@dataclass(frozen=True)
class _ByName:
    """Takes a name, and gives the object of that name if it is of one of `kinds`."""

    kinds: tuple[Any, ...]

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> Any:
        return core_schema.with_info_plain_validator_function(self._take)

    def __get_pydantic_json_schema__(self, schema: object, handler: object) -> Json:
        description = f"The name of a {self._label} that the user mentioned or a tool returned."
        return {"type": "string", "description": description}

    @property
    def _label(self) -> str:
        return " or ".join(getattr(kind, "__name__", "value") for kind in self.kinds)

    def _take(self, name: object, info: Any) -> object:
        # The validation's context is the call's `Names`.
        value = info.context.take(name)
        if not annotations.fits(value, self.kinds):
            raise ValueError(f"{name} is a {type(value).__name__}, not a {self._label}")
        return value


@dataclass(frozen=True)
class _FromPlain:
    """Validates a plain value, and then calls `kind` with it."""

    kind: type

    def __get_pydantic_core_schema__(self, source: object, handler: Any) -> Any:
        return core_schema.no_info_after_validator_function(self.kind, handler(source))


def substituted(annotation: Any, has_json_form: Callable[[Any], bool]) -> Any:
    """The annotation, with a substitute in the place of each part that has no JSON form."""
    # The ellipsis is that of `tuple[DataFrame, ...]`.
    if annotation is ... or has_json_form(annotation):
        return annotation
    origin = get_origin(annotation)
    members = get_args(annotation)
    if origin is Annotated:
        inner, *metadata = members
        return Annotated[(substituted(inner, has_json_form), *metadata)]
    if origin in annotations.UNIONS:
        return _union([substituted(member, has_json_form) for member in members])
    if origin in _CONTAINERS and members:
        return origin[tuple(substituted(member, has_json_form) for member in members)]
    return _substitute(annotation)


def _substitute(annotation: Any) -> Any:
    """The substitute for a type as a whole."""
    for base, plain in _PLAIN_BASES.items():
        if isinstance(annotation, type) and issubclass(annotation, base):
            return Annotated[plain, _FromPlain(annotation)]
    kind = get_origin(annotation) or annotation
    return Annotated[Any, _ByName((kind,))]


def _union(members: list[Any]) -> Any:
    """A union in which all the members that take a name have become one."""
    kinds: list[Any] = []
    others = []
    for member in members:
        by_name = _by_name(member)
        if by_name:
            kinds.extend(by_name.kinds)
        else:
            others.append(member)
    if not kinds:
        return annotations.union_of(others)
    # A name is also a string, so it must be tried before `str` is.
    return annotations.union_of([Annotated[Any, _ByName(tuple(kinds))], *others])


def _by_name(annotation: Any) -> _ByName | None:
    metadata = annotations.metadata(annotation)
    if metadata and isinstance(metadata[0], _ByName):
        return metadata[0]
    return None


def asks_for_a_name(annotation: Any) -> bool:
    """Whether the description in this annotation's schema is the one that asks for a name."""
    if not _by_name(annotation):
        return False
    # The user may have replaced the whole schema.
    return not any(isinstance(item, WithJsonSchema) for item in annotations.metadata(annotation))
