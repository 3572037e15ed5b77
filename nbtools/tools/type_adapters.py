"""Have pydantic build the validator and the JSON Schema of an annotation."""

import functools
import sys
import types
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from nbtools.record import Json
from nbtools.tools import guards, substitutes, typed_dicts
from nbtools.tools.choices import shown
from nbtools.tools.core_shapes import Compiler, keeps_extra_keys
from nbtools.tools.schema import NOTE
from nbtools.tools.validation import Adapted

_DECIMAL_LIMITS = {
    "gt": "Above {}.",
    "ge": "At least {}.",
    "lt": "Below {}.",
    "le": "At most {}.",
    "multiple_of": "A multiple of {}.",
    "max_digits": "At most {} digits.",
    "decimal_places": "At most {} decimal places.",
}
_KINDS_OF_KEY = {"int": "an integer", "float": "a number", "bool": "true or false"}


class _SchemaGenerator(GenerateJsonSchema):
    """pydantic's generator of schemas, adjusted for a model as the reader."""

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that is not JSON is simply left out."""

    def decimal_schema(self, schema: Any) -> Json:
        """Ask for a string, since a JSON number would be rounded to a float on its way."""
        limits = [
            text.format(schema[key]) for key, text in _DECIMAL_LIMITS.items() if key in schema
        ]
        return _with_note({"type": "string", "format": "decimal"}, " ".join(limits))

    def dict_schema(self, schema: Any) -> Json:
        kind = _KINDS_OF_KEY.get(schema.get("keys_schema", {}).get("type"))
        return _with_note(super().dict_schema(schema), f"Each key is {kind}." if kind else "")

    def model_schema(self, schema: Any) -> Json:
        return _with_other_keys(super().model_schema(schema), schema)

    def dataclass_schema(self, schema: Any) -> Json:
        return _with_other_keys(super().dataclass_schema(schema), schema)

    def typed_dict_schema(self, schema: Any) -> Json:
        return _with_other_keys(super().typed_dict_schema(schema), schema)

    def enum_schema(self, schema: Any) -> Json:
        spellings = list(dict.fromkeys(map(shown, schema["members"])))
        # pydantic would fail on values that are not JSON, so it is given the spellings instead.
        members = [types.SimpleNamespace(value=spelling) for spelling in spellings]
        return super().enum_schema(schema | {"members": members})

    def literal_schema(self, schema: Any) -> Json:
        return super().literal_schema(schema | {"expected": list(map(shown, schema["expected"]))})

    def encode_default(self, dft: Any) -> Any:
        return super().encode_default(shown(dft))

    def field_is_present(self, field: Any) -> bool:
        """A dataclass takes no value for a field with `init=False`."""
        return bool(field.get("init", True)) and super().field_is_present(field)


def _with_other_keys(schema: Json, node: Json) -> Json:
    """Say whether a class takes keys that it does not list. Those it would drop are refused."""
    if "properties" in schema:
        schema.setdefault("additionalProperties", keeps_extra_keys(node, node.get("config", {})))
    return schema


def _with_note(schema: Json, note: str) -> Json:
    return schema | {NOTE: note} if note else schema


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
    compiler = Compiler()
    shape = compiler.shape(adapter.core_schema, {})
    # In a union, pydantic may settle on another class than the shape did, and drop keys for it.
    extra = None if compiler.allows_extra_keys else "forbid"
    validator = adapter.validator
    if compiler.guards:
        validator = guards.compile_guarded(adapter.core_schema, compiler.guards)
    return Adapted(shape, schema, validator, extra, compiler.needs_json)


def _has_json_form(annotation: Any, namespace: dict[str, Any]) -> bool:
    try:
        _build(annotation, namespace)
    except PydanticUserError:
        return False
    return True
