"""Have pydantic build the validator and the JSON Schema of an annotation."""

import functools
import sys
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from nbtools.record import Json
from nbtools.tools import substitutes, typed_dicts
from nbtools.tools.validation import Adapted


class _SchemaGenerator(GenerateJsonSchema):
    """pydantic's generator of schemas, adjusted for a model as the reader."""

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that is not JSON is simply left out."""

    def decimal_schema(self, schema: Any) -> Json:
        """Ask for a string, since a JSON number would be rounded to a float on its way."""
        return {"type": "string", "format": "decimal"}


def build(annotation: Any, namespace: dict[str, Any], by_name: bool) -> Adapted:
    if sys.version_info < (3, 12):
        typed_dicts.admit(annotation, namespace, seen=set())
    try:
        return _build(annotation, namespace)
    except PydanticUserError:
        if not by_name:
            raise
    has_json_form = functools.partial(_has_json_form, namespace=namespace)
    return _build(substitutes.substituted(annotation, has_json_form), namespace)


def _build(annotation: Any, namespace: dict[str, Any]) -> Adapted:
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    if not adapter.pydantic_complete:
        # Some field's annotation is a string that pydantic could not look up by itself.
        adapter.rebuild(_types_namespace=namespace)
    schema = adapter.json_schema(schema_generator=_SchemaGenerator)
    return Adapted(adapter.validator, schema, substitutes.asks_for_a_name(annotation))


def _has_json_form(annotation: Any, namespace: dict[str, Any]) -> bool:
    try:
        _build(annotation, namespace)
    except PydanticUserError:
        return False
    return True
