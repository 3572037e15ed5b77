"""Small operations on a JSON Schema, for those who read one and those who rewrite one."""

import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from nbtools.util.text import one_line

Schema = dict[str, Any]

_HOLD_ONE = ("items", "additionalProperties", "propertyNames")
_HOLD_A_LIST = ("anyOf", "oneOf", "allOf")
_HOLD_A_MAP = ("properties", "patternProperties")
_RULE_CHARACTERS = 400


def pointed_at(root: Schema, reference: str) -> object:
    """What a JSON pointer leads to. Any other kind of reference gives None."""
    start, *steps = unquote(reference).split("/")
    if start != "#":
        return None
    node: Any = root
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return node


def with_children(node: Schema, change: Callable[[Any], Schema]) -> Schema:
    """A copy in which each schema directly below has been changed. Definitions are not below."""
    copy = dict(node)
    for key, value in node.items():
        if key == "additionalProperties" and isinstance(value, bool):
            continue
        if key in _HOLD_ONE:
            copy[key] = change(value)
        elif key in _HOLD_A_LIST and isinstance(value, list):
            copy[key] = [change(member) for member in value]
        elif key in _HOLD_A_MAP and isinstance(value, dict):
            copy[key] = {name: change(member) for name, member in value.items()}
    return copy


def references(node: object) -> Iterator[str]:
    """The name at the end of each `$ref` within a schema."""
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for member in node:
            yield from references(member)


def types_of(node: Schema) -> list[str]:
    """The types that a schema names."""
    kinds = node.get("type", [])
    return kinds if isinstance(kinds, list) else [kinds]


def noted(node: Schema, note: str) -> Schema:
    """A copy whose description ends with a note."""
    return node | {"description": f"{node.get('description', '')} {note}".lstrip()}


def in_words(node: Schema, keywords: list[str]) -> Schema:
    """A copy that has these keywords in its description, where no server can object to them."""
    if not keywords:
        return node
    rules = json.dumps({key: node[key] for key in keywords}, ensure_ascii=False, default=str)
    rest = {key: value for key, value in node.items() if key not in keywords}
    return noted(rest, f"Must also fit {one_line(rules, _RULE_CHARACTERS)}")
