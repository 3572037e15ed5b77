"""Tell whether validating an argument may run code of the user's.

A dataclass's `__post_init__`, a default factory, a pydantic validator or an enum's `_missing_` all
run while arguments are bound, and may touch state that belongs to the caller's thread.

Only what is known to be harmless is listed here. Any other class counts as the user's code, with
no look inside it: a needless yes costs a little speed, and a wrong no breaks the user's program.
"""

import collections.abc
import datetime
import decimal
import pathlib
from typing import Annotated, Any, Literal, get_args, get_origin

from nbtools.tools import annotations
from nbtools.tools.names import VERBATIM
from nbtools.util.imports import is_instance

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_LIBRARY_VALUES = (
    datetime.date,
    datetime.datetime,
    datetime.time,
    datetime.timedelta,
    decimal.Decimal,
    pathlib.Path,
)
_CONTAINERS = (
    list,
    tuple,
    set,
    frozenset,
    dict,
    collections.abc.Collection,
    collections.abc.Iterable,
    collections.abc.Mapping,
    collections.abc.Sequence,
)
# `None` is how `list[None]` holds its member, and the ellipsis is that of `tuple[int, ...]`.
_HARMLESS_TYPES = (*_SCALARS, *_LIBRARY_VALUES, *_CONTAINERS, Any, object, None, ...)
_HARMLESS_GENERICS = (*_CONTAINERS, *annotations.UNIONS)
# These classes of annotated-types hold only a bound, unlike its `Predicate`.
_BOUNDS = ("Gt", "Ge", "Lt", "Le", "Interval", "MultipleOf", "MinLen", "MaxLen", "Len")


def in_annotation(annotation: Any) -> bool:
    """Whether validating a value of this type may run the user's code."""
    if _is_one_of(annotation, _HARMLESS_TYPES):
        return False
    origin = get_origin(annotation)
    if origin is Literal:
        return False
    if origin is Annotated:
        inner, *metadata = get_args(annotation)
        return in_annotation(inner) or any(map(_in_metadata, metadata))
    if origin in _HARMLESS_GENERICS:
        return any(map(in_annotation, get_args(annotation)))
    return True


def in_field(field: Any) -> bool:
    """Whether a pydantic Field's checks, or the making of its default, may run the user's code."""
    if any(map(_in_metadata, field.metadata)):
        return True
    if field.default_factory is not None:
        return not _is_one_of(field.default_factory, _HARMLESS_TYPES)
    # pydantic deep-copies a default for each call, and a class has a say in how it is copied.
    return not field.is_required() and not _is_plain_data(field.default)


def _in_metadata(item: object) -> bool:
    """Judge one of the items that follow the type in `Annotated`."""
    if isinstance(item, str) or item is VERBATIM:
        return False
    if is_instance(item, "pydantic.fields", "FieldInfo"):
        return in_field(item)
    is_bound = is_instance(item, "annotated_types", *_BOUNDS)
    # This is the base of what a Field makes of its other options, such as `pattern` and `strict`.
    is_option = is_instance(item, "pydantic._internal._fields", "PydanticMetadata")
    return not (is_bound or is_option)


def _is_plain_data(value: Any) -> bool:
    """Whether a value is a scalar, or a flat built-in collection of them."""
    if type(value) is dict:
        items = [*value, *value.values()]
    elif type(value) in _CONTAINERS:
        items = value
    else:
        items = [value]
    return all(type(item) in _SCALARS or type(item) in _LIBRARY_VALUES for item in items)


def _is_one_of(value: object, choices: tuple[object, ...]) -> bool:
    """Like `in`, but by identity, since an annotation may be any object with any `__eq__`."""
    return id(value) in map(id, choices)
