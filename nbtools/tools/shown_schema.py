"""Say in a tool's own schema that its objects take no other keys.

An object that lists its keys is shown as closed, since calls are held to that. An object that is
put together from several schemas cannot say so, because `additionalProperties` knows only the keys
that are listed beside it.
"""

import copy
from collections.abc import Iterator
from typing import Any

from nbtools.record import Json

_UNIONS = ("oneOf", "anyOf")
_COMBINATORS = (*_UNIONS, "allOf")
_ADD_KEYS = (*_COMBINATORS, "$ref", "if", "dependentSchemas", "dependencies")
_DESCRIBE_KEYS = ("properties", "patternProperties", "required", "unevaluatedProperties")
_DEFINITIONS = ("$defs", "definitions")


def shown_schema(given: Json) -> Json:
    schema = copy.deepcopy(given)
    objects = list(_whole_values(schema))
    definitions = [each for key in _DEFINITIONS for each in schema.get(key, {}).values()]
    defined = [node for definition in definitions for node in _whole_values(definition)]
    # A definition may be just one part of an object that is put together.
    if not any(map(_is_put_together, objects + defined)):
        objects += defined
    for node in objects:
        if _lists_all_keys(node):
            node.setdefault("additionalProperties", False)
    return schema


def _whole_values(node: Any) -> Iterator[Json]:
    """This schema, and those below it that each describe a value by themselves."""
    if not isinstance(node, dict):
        return
    yield node
    if _is_put_together(node):
        return
    members = [node.get("items"), node.get("additionalProperties")]
    members += node.get("properties", {}).values()
    for keyword in (*_UNIONS, "prefixItems"):
        members += node.get(keyword, ())
    for member in members:
        yield from _whole_values(member)


def _is_put_together(node: Json) -> bool:
    sources = node.keys() & _ADD_KEYS
    if len(sources) > 1 or "allOf" in sources:
        return True
    return bool(sources and node.keys() & _DESCRIBE_KEYS)


def _lists_all_keys(node: Json) -> bool:
    listed = node.get("properties")
    if not listed or _is_put_together(node) or "unevaluatedProperties" in node:
        return False
    return all(key in listed for key in required_keys(node))


def required_keys(node: Json) -> list[str]:
    # In the oldest draft this is a flag on the property itself.
    required = node.get("required")
    return required if isinstance(required, list) else []
