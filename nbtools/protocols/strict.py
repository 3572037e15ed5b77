"""An answer's schema, for a server that holds the model to it token by token.

Such a server takes only part of JSON Schema. What lies outside that part is of two kinds:

- A rule on a value, such as a bound, moves into the description. The model can still give every
  valid answer, and an invalid one goes back for repair as usual.
- A shape, such as a map, could be sent only by ruling out valid answers. That is never done:
  `InexpressibleError` names the shape, and the answer is asked for in another way.
"""

import graphlib
import re
from dataclasses import dataclass

from nbtools.record import Json
from nbtools.util import schemas

_STRUCTURE = frozenset({
    "type", "description", "enum", "anyOf", "$ref", "items", "properties", "required",
    "additionalProperties",
})  # fmt: skip
_ANNOTATIONS = ("title", "default", "examples", "deprecated", "readOnly", "writeOnly")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# Lookaround, flags, word boundaries and backreferences.
_ADVANCED_PATTERN = re.compile(r"\(\?[^:]|\\[bB1-9]")


class InexpressibleError(Exception):
    """The schema has a shape that strict mode lacks. The message names it."""


@dataclass(frozen=True)
class Limits:
    """What one vendor's strict mode can say."""

    bounds: tuple[str, ...]
    optional_fields: bool
    recursion: bool


OPENAI = Limits(
    ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems",
     "maxItems"),
    optional_fields=False,
    recursion=True,
)  # fmt: skip
ANTHROPIC = Limits((), optional_fields=True, recursion=False)


def strict(schema: Json, limits: Limits) -> Json:
    """A copy that takes every valid answer. Raises InexpressibleError if there is none."""
    root = dict(schema)
    definitions = root.pop("$defs", {})
    if not limits.recursion and _is_recursive(definitions):
        raise InexpressibleError("a type that holds itself")
    copy = _visit(root, limits)
    if definitions:
        copy["$defs"] = {name: _visit(body, limits) for name, body in definitions.items()}
    return copy


def openai_format(name: str, schema: Json) -> Json:
    """The fields that both of OpenAI's protocols use. They also take a schema as mere guidance."""
    try:
        return {"name": name, "schema": strict(schema, OPENAI), "strict": True}
    except InexpressibleError:
        return {"name": name, "schema": schema, "strict": False}


def _is_recursive(definitions: Json) -> bool:
    graph = {name: set(schemas.references(body)) for name, body in definitions.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return True
    return False


def _visit(source: Json, limits: Limits) -> Json:
    node = {key: value for key, value in source.items() if key not in _ANNOTATIONS}
    if "oneOf" in node:
        node.setdefault("anyOf", node.pop("oneOf"))
    if node.keys().isdisjoint(("type", "anyOf", "$ref")):
        raise InexpressibleError("a value of any type")
    if "object" in schemas.types_of(node):
        node = _closed(node, limits)
    node = schemas.in_words(node, [key for key in node if not _is_taken(key, node[key], limits)])
    node = schemas.with_children(node, lambda child: _visit(child, limits))
    if "$ref" in node and len(node) > 1:
        # Nothing may stand beside a reference.
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _closed(node: Json, limits: Limits) -> Json:
    is_open = node.get("additionalProperties", "properties" not in node) is not False
    if is_open or "patternProperties" in node:
        raise InexpressibleError("an object with keys of the model's choosing")
    listed = node.get("properties", {})
    required = node.get("required", [])
    if not limits.optional_fields and listed.keys() - required:
        raise InexpressibleError("an optional field")
    return node | {"properties": listed, "required": required, "additionalProperties": False}


def _is_taken(keyword: str, value: object, limits: Limits) -> bool:
    if keyword == "format":
        return value in _FORMATS
    if keyword == "pattern":
        return not _ADVANCED_PATTERN.search(str(value))
    return keyword in _STRUCTURE or keyword in limits.bounds
