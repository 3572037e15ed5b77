"""An annotation to a validator and a JSON Schema, both of which pydantic builds."""

import collections.abc
import functools
import sys
import types
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from nbtools.record import Json
from nbtools.tools import annotations, substitutes, typed_dicts

_LAZY_COLLECTIONS = (collections.abc.Iterable, collections.abc.Collection)
_COMMON_TYPES = (str, int, float, bool, list, dict, type(None), Any)
_COMMON_GENERICS = (*annotations.UNIONS, list, dict)


class Adapted(NamedTuple):
    """What pydantic made of an annotation. Tools may share one, so it must not be changed."""

    adapter: TypeAdapter[Any]
    schema: Json
    asks_for_a_name: bool = False
    """The schema's description tells the model to give an object's name, and must be kept."""


class _SchemaGenerator(GenerateJsonSchema):
    """pydantic's generator of schemas, adjusted for a model as the reader."""

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that is not JSON is simply left out."""

    def decimal_schema(self, schema: Any) -> Json:
        """Ask for a string, since a JSON number would be rounded to a float on its way."""
        return {"type": "string", "format": "decimal"}


def adapt(annotation: Any, namespace: dict[str, Any], by_name: bool = True) -> Adapted:
    """The validator and the schema of an annotation, whose strings are looked up in `namespace`.

    A part that has no JSON form gets a substitute or, without `by_name`, raises PydanticUserError.
    Raises NameError if the annotation mentions something undefined.
    """
    annotation = _eager(annotation)
    if _is_common(annotation):
        return _build_common(annotation, repr(annotation))
    if sys.version_info < (3, 12):
        typed_dicts.admit(annotation, namespace, seen=set())
    try:
        return _build(annotation, namespace)
    except PydanticUserError:
        if not by_name:
            raise
    has_json_form = functools.partial(_has_json_form, namespace=namespace)
    return _build(substitutes.substituted(annotation, has_json_form), namespace)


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
    """Whether it is made of built-in types alone, and so means the same in every tool."""
    origin = get_origin(annotation)
    if origin is Literal:
        return all(type(member) in (str, int) for member in get_args(annotation))
    if origin in _COMMON_GENERICS:
        return all(map(_is_common, get_args(annotation)))
    return any(annotation is common for common in _COMMON_TYPES)


@functools.lru_cache(maxsize=512)
def _build_common(annotation: Any, spelling: str) -> Adapted:
    """`spelling` is part of the cache's key, as unions and Literals are equal in any order."""
    return _build(annotation, {})


def _build(annotation: Any, namespace: dict[str, Any]) -> Adapted:
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    if not adapter.pydantic_complete:
        # Some field's annotation is a string that pydantic could not look up by itself.
        adapter.rebuild(_types_namespace=namespace)
    schema = adapter.json_schema(schema_generator=_SchemaGenerator)
    return Adapted(adapter, schema, substitutes.asks_for_a_name(annotation))


def _has_json_form(annotation: Any, namespace: dict[str, Any]) -> bool:
    try:
        _build(annotation, namespace)
    except PydanticUserError:
        return False
    return True
