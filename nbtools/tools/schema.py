"""Make a JSON Schema from pydantic tight, and acceptable to every provider.

A schema is sent with every request, and providers understand different parts of the standard. So
titles go, rarer keywords become commoner ones, and definitions are written out where they are
used. A definition stays a reference only if it is large or refers to itself.

The result may allow more than pydantic's schema did. That is safe, since the arguments are never
checked by this schema. What the keywords can no longer say is said in the description.
"""

import json
import math
from typing import Any

from nbtools import keys
from nbtools.record import Json

NOTE = "nbtools-note"
"""Holds words on what a type takes, which are added to whatever description it is given."""

# A larger definition stays a reference, or shared ones could multiply without bound.
INLINED_CHARACTERS = 2000
# A default beyond these is not shown. Longer text might be a key, or a URL with a password.
_LONGEST_DEFAULT_TEXT = 15
_DEFAULT_NUMBER_BOUND = 1e15

_DROPPED = ("title", "$defs", "discriminator")
_HOLD_A_SCHEMA = ("items", "additionalProperties", "propertyNames", "not")
_HOLD_SCHEMAS = ("anyOf", "oneOf", "allOf")
_NULL = {"type": "null"}
_NO_DEFAULT = object()


def tighten(schema: Json, shared: Json) -> Json:
    """Drop titles and inline definitions. Those that cannot be inlined are added to `shared`."""
    tightener = _Tightener(schema.get("$defs", {}), shared)
    return dict(tightener.visit(schema, is_root=True))


def object_schema(properties: Json, required: list[str]) -> Json:
    """The schema of an object that takes no other keys."""
    schema: Json = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    return schema | {"additionalProperties": False}


class _Tightener:
    """One walk over a schema, which tightens each of its definitions at most once."""

    def __init__(self, definitions: Json, shared: Json) -> None:
        self._definitions = definitions
        self._shared = shared
        self._tightened: dict[str, Json] = {}
        self._in_progress: set[str] = set()

    def visit(self, source: Any, is_root: bool = False) -> Any:
        """A tight copy of one schema, which may also be just `true` or `false`."""
        if not isinstance(source, dict):
            return source
        node = {key: value for key, value in source.items() if key not in _DROPPED}
        self._visit_children(node)
        node = _with_common_keywords(node)
        if "$ref" in node:
            return self._resolved(node, is_root)
        return node

    def _visit_children(self, node: Json) -> None:
        for key, value in node.items():
            if key in _HOLD_A_SCHEMA:
                node[key] = self.visit(value)
            elif key == "prefixItems":
                node[key] = list(map(self.visit, value))
            elif key in _HOLD_SCHEMAS:
                node[key] = distinct([self.visit(member) for member in value])
            elif key == "properties":
                node[key] = {name: self._property(name, member) for name, member in value.items()}

    def _property(self, name: str, source: Json) -> Json:
        return with_default(name, self.visit(source), source.get("default", _NO_DEFAULT))

    def _resolved(self, node: Json, is_root: bool) -> Json:
        """Replace a reference by its definition, unless that is shared. A root is never one."""
        name = node.pop("$ref").rpartition("/")[2]
        if name in self._in_progress:
            # The definition refers to itself. `_tighten_definition` fills this entry in.
            self._shared.setdefault(name, {})
        elif name not in self._tightened:
            self._tighten_definition(name, is_root)
        if name in self._shared and not is_root:
            return node | {"$ref": f"#/$defs/{name}"}
        return self._tightened[name] | node

    def _tighten_definition(self, name: str, is_root: bool) -> None:
        self._in_progress.add(name)
        body = self.visit(self._definitions[name])
        self._in_progress.remove(name)
        self._tightened[name] = body
        too_large = not is_root and len(str(body)) > INLINED_CHARACTERS
        if too_large or name in self._shared:
            self._shared[name] = body


def _with_common_keywords(node: Json) -> Json:
    """Say the same without `const`, `prefixItems` or a choice of one."""
    if "const" in node:
        node["enum"] = [node.pop("const")]
    tuple_members = node.pop("prefixItems", None)
    if tuple_members:
        choices = distinct(tuple_members)
        node["items"] = any_of(choices)
        if len(choices) > 1:
            node[NOTE] = order_in_words(tuple_members, choices)
    if NOTE in node:
        node["description"] = f"{node.get('description', '')} {node.pop(NOTE)}".lstrip()
    if len(node.get("anyOf", ())) == 1:
        (only,) = node.pop("anyOf")
        node = only | node
    return node


def order_in_words(members: list[Json], choices: list[Json]) -> str:
    """Which member of a tuple goes where, by its kind if that is enough to tell them apart."""
    kinds = list(map(_kind, members))
    if len(set(kinds)) < len(choices):
        kinds = [f"choice {choices.index(member) + 1}" for member in members]
    return f"In order: {', '.join(kinds)}."


def _kind(schema: Json) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_kind, schema["anyOf"]))
    return str(schema.get("format") or schema.get("type", "any"))


def any_of(members: list[Json]) -> Json:
    if len(members) == 1:
        return members[0]
    return {"anyOf": members}


def distinct(members: list[Any]) -> list[Any]:
    """The members without repeats. Schemas are dicts, so a set cannot do this."""
    distinct = []
    for member in members:
        if member not in distinct:
            distinct.append(member)
    return distinct


def with_default(name: str, schema: Json, default: object) -> Json:
    """A copy of a property's schema, which shows its default only if that is fit to show."""
    schema = dict(schema)
    schema.pop("default", None)
    if default is None and _NULL in schema.get("anyOf", ()):
        # Leaving the property out says the same as null, and some servers refuse anyOf.
        others = [member for member in schema.pop("anyOf") if member != _NULL]
        return any_of(others) | schema
    if _is_fit_to_show(name, schema, default):
        # The round trip turns a subclass, such as numpy's float64, into the plain type.
        schema["default"] = json.loads(json.dumps(default))
    return schema


def _is_fit_to_show(name: str, schema: Json, default: object) -> bool:
    """Whether a default is plain JSON, and could not be a secret."""
    if isinstance(default, str | int) and default in schema.get("enum", ()):
        return True
    if isinstance(default, str):
        return 0 < len(default) <= _LONGEST_DEFAULT_TEXT and not keys.suggests_secret(name)
    if isinstance(default, int | float):
        return abs(default) < _DEFAULT_NUMBER_BOUND and math.isfinite(default)
    return False
