"""Compile the shape of a tool's arguments from a JSON Schema.

jsonschema checks the result afterwards, so a keyword that is ignored here is still enforced.
"""

import contextlib
import re
from typing import Any

from nbtools.record import Json
from nbtools.tools import scalars
from nbtools.tools.choices import Choice, either
from nbtools.tools.containers import ANYTHING, Items, Member, Record, as_parameter
from nbtools.tools.reading import Shape
from nbtools.tools.shown_schema import required_keys
from nbtools.tools.wrappers import Wrapper
from nbtools.util.schemas import pointed_at

_SCALARS: dict[str, Shape] = {
    "string": scalars.TEXT,
    "integer": scalars.INTEGER,
    "number": scalars.JSON_NUMBER,
    "boolean": scalars.BOOLEAN,
    "null": scalars.NULL,
}
_UNIONS = ("anyOf", "oneOf")
_CONDITIONS = ("if", "then", "else")
_DEPENDENCIES = ("dependentSchemas", "dependencies")


def compile_arguments(schema: Json) -> Shape:
    return _Compiler(schema).shape(schema, is_root=True)


class _Compiler:
    """One walk over a schema, in which each reference is compiled once."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._references: dict[str, Shape] = {}

    def shape(self, source: Any, is_root: bool = False) -> Shape:
        if not isinstance(source, dict):
            return ANYTHING
        if is_root or source.keys().isdisjoint(("$ref", "allOf", *_UNIONS)):
            return self._whole(source, is_root)
        # Any of these keywords may lead back here.
        key = repr(source)
        if key not in self._references:
            pending = self._references[key] = Wrapper()
            pending.inner = self._references[key] = self._whole(source, is_root)
        return self._references[key]

    def _whole(self, source: Json, is_root: bool) -> Shape:
        node = self._flattened(source, set())
        for keyword in _UNIONS:
            if keyword in node:
                return self._union(node, keyword, is_root)
        options = [node["const"]] if "const" in node else node.get("enum")
        if options and not any(isinstance(option, list | dict) for option in options):
            return Choice(options)
        return either([self._of_type(kind, node, is_root) for kind in _types(node)])

    def _union(self, node: Json, keyword: str, is_root: bool) -> Shape:
        common = {key: value for key, value in node.items() if key != keyword}
        if is_root:
            # The model is shown the properties of all the members together.
            for member in node[keyword]:
                listed = self._flattened(member, set()).get("properties", {})
                common = _merged(common, {"properties": dict.fromkeys(listed, True)})
        if not common.keys() & {"type", "properties", "items"}:
            return either([self.shape(member) for member in node[keyword]])
        members = [_merged(common, self._flattened(member, set())) for member in node[keyword]]
        return either([self.shape(member, is_root) for member in members])

    def _flattened(self, source: Any, followed: set[str]) -> Json:
        """A schema, with its reference and its `allOf` merged into it."""
        if not isinstance(source, dict):
            return {}
        node = dict(source)
        parts = list(node.pop("allOf", ()))
        reference = node.pop("$ref", None)
        if isinstance(reference, str) and reference not in followed:
            followed.add(reference)
            parts.append(pointed_at(self._root, reference))
        for part in parts:
            node = _merged(node, self._flattened(part, followed))
        return node

    def _of_type(self, kind: str, node: Json, is_root: bool) -> Shape:
        if kind == "array":
            return self._array(node)
        if kind == "object":
            return self._object(node, is_root)
        return _SCALARS.get(kind, ANYTHING)

    def _array(self, node: Json) -> Shape:
        first = node.get("prefixItems", ())
        each = node.get("items")
        if isinstance(each, list):
            # This is how the older drafts write a tuple.
            first, each = each, node.get("additionalItems")
        return Items(self.shape(each), [self.shape(member) for member in first])

    def _object(self, node: Json, is_root: bool) -> Shape:
        required = required_keys(node)
        record = Record(required=[[key] for key in required], keys=scalars.TEXT)
        listed = node.get("properties", {})
        record.patterns = self._patterns(node)
        others = node.get("additionalProperties", node.get("unevaluatedProperties"))
        lists_none = not listed and not record.patterns
        if others not in (None, False) or (others is None and lists_none):
            record.others = self.shape(others)
        for key in [*listed, *required, *self._conditional_keys(node)]:
            shape = self.shape(listed.get(key, others))
            if is_root:
                shape = as_parameter(shape)
            record.members[key] = Member(shape, optional=key not in required)
        return record

    def _patterns(self, node: Json) -> list[tuple[re.Pattern[str], Shape]]:
        patterns = []
        for pattern, member in node.get("patternProperties", {}).items():
            with contextlib.suppress(re.error):
                patterns.append((re.compile(pattern), self.shape(member)))
        return patterns

    def _conditional_keys(self, node: Json) -> list[str]:
        """The keys that are listed only for some values of the others."""
        branches = [node.get(keyword) for keyword in _CONDITIONS]
        for keyword in _DEPENDENCIES:
            branches += node.get(keyword, {}).values()
        keys: list[str] = []
        for branch in branches:
            keys += self._flattened(branch, set()).get("properties", ())
        return keys


def _types(node: Json) -> list[str]:
    kinds = node.get("type", [])
    if isinstance(kinds, str):
        return [kinds]
    if not kinds and "properties" in node:
        return ["object"]
    if not kinds and "items" in node:
        return ["array"]
    return list(kinds)


def _merged(node: Json, other: Json) -> Json:
    """A schema for the values that fit both. Where they differ, the first one's word stands."""
    merged = other | node
    merged["required"] = list(dict.fromkeys(required_keys(node) + required_keys(other)))
    if "properties" in node and "properties" in other:
        properties = merged["properties"] = dict(node["properties"])
        for key, member in other["properties"].items():
            if properties.get(key, True) is True:
                properties[key] = member
            elif member is not True:
                properties[key] = {"allOf": [properties[key], member]}
    for keyword in _CONDITIONS:
        if keyword in node and keyword in other:
            merged[keyword] = {"allOf": [node[keyword], other[keyword]]}
    return merged
