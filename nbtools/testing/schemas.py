"""What providers refuse in a tool's schema, and in the schema of a structured answer.

A tool's schema is held to the rules of all the providers together, since any of them may stand
behind a protocol. An answer's schema is held to the strict mode of the protocol's own vendor.
"""

from collections.abc import Iterator
from typing import Any

from .checks import check_name, one_of, refuse, required
from .request import Request
from .wire import Json

_NOT_AT_THE_ROOT = ("oneOf", "anyOf", "allOf", "enum", "not")
_NEVER_STRICT = ("oneOf", "not", "uniqueItems", "patternProperties", "propertyNames", "contains")
_BOUNDS = (
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength",
    "maxLength", "maxItems",
)  # fmt: skip
_NAME_LENGTH = 64


def check(request: Request) -> None:
    """Refuse a request with a schema that a provider would not take."""
    for index, tool in enumerate(request.body.get("tools") or ()):
        fields = tool.get("function", tool)
        for key in ("parameters", "input_schema"):
            if isinstance(fields.get(key), dict):
                _check_parameters(fields[key], f"tools.{index}.{key}")
    where, format = answer_format(request)
    if not format:
        return
    one_of(format.get("type"), ["json_schema"], f"{where}.type")
    schema = required(format, "schema", dict, where)
    if request.protocol == "messages":
        _check_anthropic(schema, f"{where}.schema")
        return
    check_name(format, _NAME_LENGTH, where)
    if format.get("strict"):
        _check_openai(schema, f"{where}.schema")


def answer_format(request: Request) -> tuple[str, Json]:
    """Where the protocol asks for JSON schema mode, and the fields there if the request does."""
    if request.protocol == "chat":
        where, format = "response_format", request.body.get("response_format") or {}
        format = format | format.get("json_schema", {})
    else:
        parent = "output_config" if request.protocol == "messages" else "text"
        where, format = f"{parent}.format", (request.body.get(parent) or {}).get("format") or {}
    if format.get("type") in ("text", "json_object"):
        return where, {}
    return where, format


def _check_parameters(schema: Json, where: str) -> None:
    for keyword in _NOT_AT_THE_ROOT:
        if keyword in schema:
            refuse(where, f"does not support {keyword} at the top level")
    for at, node in _nodes(schema, where):
        kinds = node.get("type")
        if "array" in (kinds if isinstance(kinds, list) else [kinds]) and "items" not in node:
            refuse(at, "array schema missing items")
        if "enum" in node and kinds is None:
            refuse(at, "an enum must have a type")
        for keyword in ("exclusiveMinimum", "exclusiveMaximum", "required"):
            if isinstance(node.get(keyword), bool):
                refuse(f"{at}.{keyword}", "must match JSON Schema draft 2020-12")


def _check_openai(schema: Json, where: str) -> None:
    for at, node in _strict_nodes(schema, where, (*_NEVER_STRICT, "default", "allOf")):
        if node.get("properties", {}).keys() - node.get("required", ()):
            refuse(at, "`required` must include every key in properties")
        if "$ref" in node and len(node) > 1:
            refuse(at, "$ref cannot have other keywords")


def _check_anthropic(schema: Json, where: str) -> None:
    for at, node in _strict_nodes(schema, where, (*_NEVER_STRICT, *_BOUNDS)):
        if node.get("minItems", 0) > 1:
            refuse(at, "minItems must be 0 or 1")
    uses = {
        f"#/$defs/{name}": {node["$ref"] for _, node in _nodes(body, where) if "$ref" in node}
        for name, body in schema.get("$defs", {}).items()
    }
    # Definitions that use no other are taken away, until only those in a cycle are left.
    while ends := [name for name, used in uses.items() if used.isdisjoint(uses)]:
        uses = {name: used for name, used in uses.items() if name not in ends}
    if uses:
        refuse(where, "recursive schemas are not supported")


def _strict_nodes(schema: Json, where: str, banned: tuple[str, ...]) -> Iterator[tuple[str, Json]]:
    """Each schema, once it has passed the rules that both vendors have."""
    for at, node in _nodes(schema, where):
        for keyword in node.keys() & banned:
            refuse(at, f"{keyword} is not supported")
        if node.keys().isdisjoint(("type", "anyOf", "allOf", "$ref")):
            refuse(at, "must have a type")
        if node.get("type") == "object" and node.get("additionalProperties") is not False:
            refuse(at, "additionalProperties must be false")
        yield at, node


def _nodes(node: Any, where: str) -> Iterator[tuple[str, Json]]:
    """A schema and all those within it, each with its path."""
    if not isinstance(node, dict):
        refuse(where, "a schema must be an object")
    yield where, node
    if "items" in node:
        yield from _nodes(node["items"], f"{where}.items")
    if isinstance(node.get("additionalProperties"), dict):
        yield from _nodes(node["additionalProperties"], f"{where}.additionalProperties")
    for keyword in ("anyOf", "oneOf", "allOf"):
        for index, member in enumerate(node.get(keyword, ())):
            yield from _nodes(member, f"{where}.{keyword}.{index}")
    for keyword in ("properties", "$defs", "definitions"):
        for name, member in node.get(keyword, {}).items():
            yield from _nodes(member, f"{where}.{keyword}.{name}")
