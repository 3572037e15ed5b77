"""Make a JSON Schema tight, and acceptable to every provider."""

import json
import math
import re
from typing import Any

from nbtools import keys
from nbtools.record import CHOICES, Json
from nbtools.util.text import fingerprint

_LEGAL_TOOL = re.compile(r"[A-Za-z0-9_-]{1,64}")
_LEGAL_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# A larger definition stays a reference, or shared ones could multiply without bound.
_INLINED_CHARACTERS = 2000


def tighten(schema: Json, shared: Json) -> Json:
    """Drop titles and inline definitions. Those that cannot be inlined are added to `shared`."""
    definitions = schema.get("$defs", {})
    done: dict[str, Json | None] = {}

    def follow(node: Json, root: bool) -> Json:
        name = node.pop("$ref").rpartition("/")[2]
        if name not in done:
            done[name] = None
            done[name] = body = visit(definitions[name])
            if name in shared or (not root and len(str(body)) > _INLINED_CHARACTERS):
                shared[name] = body
        if done[name] is None:
            shared.setdefault(name, {})  # It refers to itself.
        if name in shared and not root:
            return node | {"$ref": f"#/$defs/{name}"}
        return (done[name] or {}) | node

    def visit(source: Any, root: bool = False) -> Any:
        if not isinstance(source, dict):
            return source
        node = {k: v for k, v in source.items() if k not in ("title", "$defs", "discriminator")}
        for key in ("items", "additionalProperties", "propertyNames", "not"):
            if key in node:
                node[key] = visit(node[key])
        for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            if key in node:
                node[key] = _distinct([visit(member) for member in node[key]])
        if "properties" in node:
            node["properties"] = {
                name: with_default(name, visit(member), member.get("default", ...))
                for name, member in node["properties"].items()
            }
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if members := node.pop("prefixItems", None):
            node["items"] = members[0] if len(members) == 1 else {"anyOf": members}
        if len(node.get("anyOf", ())) == 1:
            node = node.pop("anyOf")[0] | node
        return follow(node, root) if "$ref" in node else node

    return dict(visit(schema, root=True))


def with_default(name: str, schema: Json, default: object) -> Json:
    """Show a default only if it is plain and could not be a secret."""
    schema = {key: value for key, value in schema.items() if key != "default"}
    match default:
        case None if {"type": "null"} in schema.get("anyOf", ()):
            # Leaving it out says the same as null, and some servers refuse anyOf.
            rest = [member for member in schema.pop("anyOf") if member != {"type": "null"}]
            return (rest[0] if len(rest) == 1 else {"anyOf": rest}) | schema
        case str() | int() if default in schema.get("enum", ()):
            shown = True
        case str():
            shown = 0 < len(default) < 16 and not keys.suggests_secret(name)
        case int() | float():
            shown = abs(default) < 1e15 and math.isfinite(default)
        case _:
            shown = False
    return schema | {"default": json.loads(json.dumps(default))} if shown else schema


def legal_name(name: str) -> str:
    """The name itself where providers accept it, else a stable stand-in."""
    if _LEGAL_TOOL.fullmatch(name) and name not in CHOICES:
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:56] or "tool"
    return f"{readable}_{fingerprint(name)[:6]}"


def with_legal_properties(schema: Json) -> tuple[Json, dict[str, str]]:
    """Rename the properties that Anthropic refuses. Also returns each stand-in's real name."""
    properties = schema.get("properties", {})
    stand_ins = {
        name: f"arg_{fingerprint(name)[:4]}{index}"
        for index, name in enumerate(properties, 1)
        if not _LEGAL_PROPERTY.fullmatch(name)
    }
    if not stand_ins:
        return schema, {}
    renamed = {}
    for name, member in properties.items():
        if name in stand_ins and isinstance(member, dict):
            member = member | {"description": labelled(name, member.get("description", ""))}
        renamed[stand_ins.get(name, name)] = member
    schema = schema | {"properties": renamed}
    if "required" in schema:
        schema["required"] = [stand_ins.get(name, name) for name in schema["required"]]
    return schema, {stand_in: name for name, stand_in in stand_ins.items()}


def labelled(name: str, description: str) -> str:
    return f"{name}: {description}" if description else name


def _distinct(members: list[Any]) -> list[Any]:
    return [member for index, member in enumerate(members) if member not in members[:index]]
