"""The copy of a schema that is sent, in the part of JSON Schema that every provider takes.

One tool that a provider refuses fails every request, so the copy is plain draft 2020-12:

- the root is an object with properties, and has no combinator, `not` or `enum`;
- an array has one schema for its `items`, an `enum` has a type, and no schema is a boolean;
- a reference is written out, unless its definition is large or recursive, and then it points into
  `$defs`. Ollama drops a parameter that is only a reference, so those are written out even then.

Calls are checked against the original, so the copy may allow more, but it must never allow less.
What its keywords can no longer say goes into the description. A schema that needs none of this is
returned as it is.
"""

import re
from typing import Any

from nbtools.record import Json
from nbtools.tools.schema import INLINED_CHARACTERS, any_of, distinct, order_in_words
from nbtools.tools.shown_schema import required_keys
from nbtools.util import schemas

# Past this depth a definition is copied later, so that a chain of them cannot exhaust the stack.
_DEEPEST_REFERENCE = 30
_DEEPEST = 100
# How much may be spent on writing out large definitions that several parameters share.
_PARAMETER_CHARACTERS = 50_000

_DROPPED = frozenset({
    "$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions", "$dynamicRef",
    "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor", "discriminator",
})  # fmt: skip
# A looser schema inside one of these could make the whole stricter, and few servers read them.
_CONDITIONS = frozenset({
    "not", "if", "then", "else", "dependencies", "dependentSchemas", "contains", "minContains",
    "maxContains", "unevaluatedProperties", "unevaluatedItems",
})  # fmt: skip
_PLAIN = frozenset({
    "type", "title", "description", "default", "enum", "format", "minimum", "maximum", "items",
    "properties", "required", "additionalProperties",
})  # fmt: skip
_SCALARS = ("string", "integer", "number", "boolean", "null")
_ANNOTATIONS = ("$ref", "title", "description", "default")
_UNIONS = ("anyOf", "oneOf")
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
# A bool is an int too, so it comes first.
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", dict: "object"}
_ILLEGAL_IN_NAME = re.compile(r"[^\w.-]")


def portable(schema: Json) -> Json:
    """A schema for an object that every provider takes. The argument is not changed."""
    if _is_plain(schema) and "enum" not in schema:
        return schema
    copier = _Copier(schema, keep_one_of=True)
    copy = copier.copy()
    if copy == schema:
        return schema
    if not copier.kept_one_of:
        return copy
    # Members that have become looser may overlap, and `oneOf` refuses what fits two of them.
    return _Copier(schema, keep_one_of=False).copy()


def _is_plain(node: object) -> bool:
    """A quick test that most functions' schemas pass, so that they cost no copy."""
    if not isinstance(node, dict) or "type" not in node or not _PLAIN.issuperset(node):
        return False
    if node["type"] in _SCALARS:
        return "items" not in node and "properties" not in node
    if node["type"] == "array":
        return "properties" not in node and _is_plain(node.get("items"))
    if node["type"] != "object" or "items" in node or node.get("required") in (True, False):
        return False
    is_closed = node.get("additionalProperties") is False
    return is_closed and "properties" in node and all(map(_is_plain, node["properties"].values()))


class _Copier:
    """One walk over a schema, which copies each definition once."""

    def __init__(self, root: Json, keep_one_of: bool) -> None:
        self._root = root
        self._keep_one_of = keep_one_of
        self.kept_one_of = False
        # Until draft 2019, whatever stood beside a reference was ignored.
        self._references_stand_alone = "draft-0" in str(root.get("$schema", ""))
        self._names: dict[str, str] = {}
        """The name in `$defs` for each pointer."""
        self._definitions: dict[str, Json] = {}
        self._small: set[str] = set()
        self._postponed: list[tuple[str, object]] = []
        self._flattened: dict[str, Json] = {}

    def copy(self) -> Json:
        root = self._visit(self._root, 0)
        while self._postponed:
            self._define(*self._postponed.pop(), depth=0)
        root = self._as_one_object(root, 0)
        root = schemas.in_words(root, [key for key in ("enum",) if key in root])
        root["type"] = "object"
        root.setdefault("properties", {})
        if self._definitions:
            root["properties"] = self._written_out(root["properties"])
            root |= self._used_definitions(root)
        return root

    def _visit(self, source: Any, depth: int) -> Json:
        if not isinstance(source, dict) or depth > _DEEPEST:
            return {}
        node = {key: value for key, value in source.items() if key not in _DROPPED}
        if "$ref" in node and self._references_stand_alone:
            node = {key: value for key, value in node.items() if key in _ANNOTATIONS}
        if not _CONDITIONS.isdisjoint(node):
            node = schemas.in_words(node, [key for key in node if key in _CONDITIONS])
        node = _without_forbidden_properties(_in_newest_draft(node))
        if "prefixItems" in node:
            node = self._without_tuple(node, depth)
        else:
            node = schemas.with_children(node, lambda child: self._visit(child, depth + 1))
        if "oneOf" in node:
            self._respell_one_of(node)
        if "$ref" in node:
            node = self._resolved(node, depth)
        if len(node.get("allOf", ())) == 1:
            (only,) = node.pop("allOf")
            node = _both(node, only)
        return _with_types(node)

    def _respell_one_of(self, node: Json) -> None:
        if self._keep_one_of:
            self.kept_one_of = True
        else:
            node.setdefault("anyOf", node.pop("oneOf"))

    def _without_tuple(self, node: Json, depth: int) -> Json:
        """Each item may be any of the tuple's members, and the description gives their order."""
        members = [self._visit(member, depth + 1) for member in node.pop("prefixItems") or ()]
        if node.get("items") is False:
            node["maxItems"] = min(node.get("maxItems", len(members)), len(members))
        node = schemas.with_children(node, lambda child: self._visit(child, depth + 1))
        choices = distinct(members)
        if len(choices) > 1:
            node = schemas.noted(node, order_in_words(members, choices))
        if not members or node.get("maxItems", len(members) + 1) > len(members):
            choices = distinct([*choices, node.get("items", {})])
        return node | {"items": any_of(choices)}

    # References

    def _resolved(self, node: Json, depth: int) -> Json:
        pointer = str(node.pop("$ref"))
        if pointer not in self._names:
            target = schemas.pointed_at(self._root, pointer)
            if target is None:
                return node
            name = self._names[pointer] = self._free_name(pointer)
            self._definitions[name] = {}
            if depth > _DEEPEST_REFERENCE:
                self._postponed.append((name, target))
            else:
                self._define(name, target, depth + 1)
        name = self._names[pointer]
        if name in self._small:
            return _both(node, self._definitions[name])
        return node | {"$ref": f"#/$defs/{name}"}

    def _free_name(self, pointer: str) -> str:
        name = _ILLEGAL_IN_NAME.sub("_", pointer.rpartition("/")[2])
        while name in self._definitions:
            name += f"_{len(self._definitions)}"
        return name

    def _define(self, name: str, target: object, depth: int) -> None:
        body = self._definitions[name] = self._visit(target, depth)
        if len(str(body)) <= INLINED_CHARACTERS and not any(schemas.references(body)):
            self._small.add(name)

    def _written_out(self, properties: Json) -> Json:
        """The parameters, with their references followed for one step."""
        room = _PARAMETER_CHARACTERS
        written = dict(properties)
        for key, member in properties.items():
            if "$ref" in member and room > 0:
                beside, name = _split_reference(member)
                written[key] = _both(beside, self._definitions[name])
                room -= len(str(written[key]))
        return written

    def _used_definitions(self, root: Json) -> Json:
        used = {}
        waiting = list(schemas.references(root))
        while waiting:
            name = waiting.pop()
            if name in self._definitions and name not in used:
                used[name] = self._definitions[name]
                waiting += schemas.references(used[name])
        return {"$defs": used} if used else {}

    # The root

    def _as_one_object(self, node: Json, depth: int) -> Json:
        """The schema with the properties of its reference and its combinators as its own."""
        if depth > _DEEPEST_REFERENCE:
            return {}
        node = dict(node)
        parts = []
        if "$ref" in node:
            node, name = _split_reference(node)
            if name not in self._flattened:
                self._flattened[name] = {}  # This is what a definition that holds itself finds.
                self._flattened[name] = self._as_one_object(self._definitions[name], depth + 1)
            parts.append(self._flattened[name])
        parts += [self._as_one_object(member, depth + 1) for member in node.pop("allOf", ())]
        for keyword in _UNIONS:
            members = [self._as_one_object(member, depth + 1) for member in node.pop(keyword, ())]
            if members:
                parts.append(_either(members))
        for part in parts:
            node = _both(node, part)
        return node


def _split_reference(node: Json) -> tuple[Json, str]:
    beside = dict(node)
    return beside, beside.pop("$ref").rpartition("/")[2]


def _in_newest_draft(node: Json) -> Json:
    """Respell in place what older drafts wrote otherwise, and `const`, which some servers lack."""
    for exclusive, inclusive in _BOUNDS.items():
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and inclusive in node:
            node[exclusive] = node.pop(inclusive)
    others = node.pop("additionalItems", True)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node["items"]
        node["items"] = others
    if isinstance(node.get("required"), bool):
        del node["required"]
    if "const" in node:
        node["enum"] = [node.pop("const")]
    return node


def _without_forbidden_properties(node: Json) -> Json:
    """A property whose schema is `false` may not be given, so it is not shown."""
    listed = node.get("properties")
    if not isinstance(listed, dict) or False not in listed.values():
        return node
    return node | {"properties": {key: each for key, each in listed.items() if each is not False}}


def _with_types(node: Json) -> Json:
    if node.get("enum") and "type" not in node:
        node = _typed_enum(node)
    if "items" not in node and "array" in schemas.types_of(node):
        return node | {"items": {}}
    return node


def _typed_enum(node: Json) -> Json:
    by_type: dict[str, list[object]] = {}
    for value in node["enum"]:
        by_type.setdefault(_type_of(value), []).append(value)
    if len(by_type) == 1:
        return node | {"type": next(iter(by_type))}
    members = [_with_types({"type": kind, "enum": values}) for kind, values in by_type.items()]
    return {key: value for key, value in node.items() if key != "enum"} | {"anyOf": members}


def _type_of(value: object) -> str:
    if value is None:
        return "null"
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "array")


def _both(first: Json, second: Json) -> Json:
    """A schema that takes whatever fits both. Where they differ, the first one's word stands."""
    merged = second | first
    for keyword in ("properties", "patternProperties"):
        if keyword in first and keyword in second:
            # A property that is only named says nothing, so the other's schema for it is better.
            said = {key: member for key, member in first[keyword].items() if member}
            merged[keyword] = first[keyword] | second[keyword] | said
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys(required_keys(first) + required_keys(second)))
    return merged


def _either(members: list[Json]) -> Json:
    """One object for several alternatives. Each key is shown as those that list it have it."""
    choices: dict[str, list[Json]] = {}
    for member in members:
        for key, schema in member.get("properties", {}).items():
            choices.setdefault(key, []).extend(_alternatives(schema))
    for member in filter(_takes_other_keys, members):
        for key in choices.keys() - member.get("properties", {}).keys():
            choices[key].append({})
    merged: Json = {"properties": {key: any_of(distinct(each)) for key, each in choices.items()}}

    needs = distinct([required_keys(member) for member in members])
    always = [key for key in needs[0] if all(key in keys for keys in needs)]
    if always:
        merged["required"] = always
    if all(len(keys) > len(always) for keys in needs):
        merged["description"] = f"Give {', or '.join(' and '.join(keys) for keys in needs)}."
    return merged


def _alternatives(schema: Json) -> list[Json]:
    """A union of unions is kept flat, or shared definitions could double it at every level."""
    return list(schema["anyOf"]) if schema.keys() == {"anyOf"} else [schema]


def _takes_other_keys(member: Json) -> bool:
    """As with calls, an object takes other keys only if it says so or lists none."""
    if "patternProperties" in member:
        return True
    return member.get("additionalProperties", not member.get("properties")) is not False
