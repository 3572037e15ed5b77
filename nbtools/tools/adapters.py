"""An annotation to a shape, a validator and a JSON Schema."""

import collections.abc
import datetime
import functools
import types
from typing import Annotated, Any, Literal, get_args, get_origin

from nbtools.tools import annotations, scalars
from nbtools.tools.choices import Choice
from nbtools.tools.containers import ANYTHING
from nbtools.tools.validation import Adapted
from nbtools.util.imports import is_instance

_LAZY_COLLECTIONS = (collections.abc.Iterable, collections.abc.Collection)
_TIMES = (datetime.date, datetime.datetime, datetime.time, datetime.timedelta)
_COMMON_TYPES = (str, int, float, bool, list, dict, type(None), Any, *_TIMES)
_COMMON_GENERICS = (*annotations.UNIONS, list, dict)
_SCALARS: dict[Any, Adapted] = {
    str: Adapted(scalars.TEXT, {"type": "string"}),
    int: Adapted(scalars.INTEGER, {"type": "integer"}),
    float: Adapted(scalars.FLOAT, {"type": "number"}),
    bool: Adapted(scalars.BOOLEAN, {"type": "boolean"}),
    Any: Adapted(ANYTHING, {}),
}


def adapt(annotation: Any, namespace: dict[str, Any], by_name: bool = True) -> Adapted:
    """The validator and the schema of an annotation, whose strings are looked up in `namespace`.

    A part that has no JSON form gets a substitute or, without `by_name`, raises PydanticUserError.
    Raises NameError if the annotation mentions something undefined.
    """
    annotation = _eager(annotation)
    if _is_common(annotation):
        return _build_common(annotation, repr(annotation))
    if _is_finished_model(annotation):
        return _build_model(annotation, annotation.__pydantic_validator__, by_name)
    return _build(annotation, namespace, by_name)


def _eager(annotation: Any) -> Any:
    """Make a list of an Iterable, which pydantic would check only as the tool reads it."""
    origin = get_origin(annotation)
    members = get_args(annotation)
    if (origin or annotation) in _LAZY_COLLECTIONS:
        return types.GenericAlias(list, members or (Any,))
    if origin is Annotated:
        inner, *metadata = members
        return Annotated[(_eager(inner), *metadata)]
    if origin in annotations.UNIONS:
        eager_members = tuple(map(_eager, members))
        if eager_members != members:
            return annotations.union_of(eager_members)
    return annotation


def _is_common(annotation: Any) -> bool:
    """Whether it is made of Python's own types alone, and so means the same in every tool."""
    origin = get_origin(annotation)
    if origin is Literal:
        return all(type(member) in (str, int) for member in get_args(annotation))
    if origin in _COMMON_GENERICS:
        return all(map(_is_common, get_args(annotation)))
    return any(annotation is common for common in _COMMON_TYPES)


@functools.lru_cache(maxsize=512)
def _build_common(annotation: Any, spelling: str) -> Adapted:
    """`spelling` is part of the cache's key, as unions and Literals are equal in any order."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if get_origin(annotation) is Literal and _are_words(get_args(annotation)):
        words = list(get_args(annotation))
        return Adapted(Choice(words), {"enum": words, "type": "string"})
    return _build(annotation, {}, by_name=False)


def _are_words(options: tuple[object, ...]) -> bool:
    return all(type(option) is str for option in options)


def _is_finished_model(annotation: Any) -> bool:
    """Whether it is a pydantic model that needs no more names from any namespace."""
    is_model = is_instance(annotation, "pydantic._internal._model_construction", "ModelMetaclass")
    return is_model and bool(annotation.__pydantic_complete__)


@functools.lru_cache(maxsize=64)
def _build_model(model: type, validator: object, by_name: bool) -> Adapted:
    """`validator` is part of the cache's key, as a model gets a new one when it is rebuilt."""
    return _build(model, {}, by_name)


def _build(annotation: Any, namespace: dict[str, Any], by_name: bool) -> Adapted:
    # Importing pydantic takes longer than all of nbtools, and scalars do without it.
    from nbtools.tools import type_adapters

    return type_adapters.build(annotation, namespace, by_name)
