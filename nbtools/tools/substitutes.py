"""Substitutes for the parts of an annotation that have no JSON form.

A model cannot write a DataFrame, but it can write the name of one that the user mentioned or a
tool returned. So `list[DataFrame]` is offered as a list of strings, and reading swaps each
name for its object. A type that only extends a plain one is built from the plain value instead.

Both substitutes are `Annotated` metadata with pydantic's hooks for custom types.
"""

import collections.abc
import datetime
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

from pydantic_core import core_schema

from nbtools.record import Json
from nbtools.tools import annotations
from nbtools.tools.core_shapes import SHAPE_KEY
from nbtools.tools.schema import NOTE
from nbtools.tools.wrappers import Instance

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
        metadata = {SHAPE_KEY: Instance(self.kinds)}
        return core_schema.no_info_plain_validator_function(self._checked, metadata=metadata)

    def __get_pydantic_json_schema__(self, schema: object, handler: object) -> Json:
        label = Instance(self.kinds).label
        note = f"The name of a {label} that the user mentioned or a tool returned."
        return {"type": "string", NOTE: note}

    def _checked(self, value: object) -> object:
        """In a union, this keeps pydantic from giving this member the values of the others."""
        if not annotations.fits(value, self.kinds):
            raise ValueError(f"should be {Instance(self.kinds).expected}")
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
    return annotations.union_of([Annotated[Any, _ByName(tuple(kinds))], *others])


def _by_name(annotation: Any) -> _ByName | None:
    metadata = annotations.metadata(annotation)
    if metadata and isinstance(metadata[0], _ByName):
        return metadata[0]
    return None
