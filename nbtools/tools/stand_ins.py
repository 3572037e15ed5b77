"""Stand-ins for the names that providers refuse, such as Chinese ones.

A stand-in depends only on the real name and its place, so it is the same in every kernel. The real
name moves into the description, where the model can still read it.
"""

import re
from typing import NamedTuple

from nbtools.record import CHOICES, Json
from nbtools.util.text import fingerprint

_LEGAL_TOOL = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ILLEGAL_IN_TOOL = re.compile(r"[^A-Za-z0-9_-]+")
_LEGAL_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# This leaves room for the fingerprint within the 64 characters.
_READABLE_CHARACTERS = 56


class LegalSchema(NamedTuple):
    """A schema whose property names every provider accepts."""

    schema: Json
    real_names: dict[str, str]
    """The real name behind each stand-in."""


def legal_name(name: str) -> str:
    """A tool's own name where providers accept it, else a stand-in."""
    # A tool that is called "auto" could not be told apart from that tool choice.
    if _LEGAL_TOOL.fullmatch(name) and name not in CHOICES:
        return name
    readable = _ILLEGAL_IN_TOOL.sub("_", name).strip("_")[:_READABLE_CHARACTERS]
    return f"{readable or 'tool'}_{fingerprint(name)[:6]}"


def with_legal_properties(schema: Json) -> LegalSchema:
    """Rename the properties that Anthropic refuses."""
    properties = schema.get("properties", {})
    stand_ins = {}
    for position, name in enumerate(properties, 1):
        if not _LEGAL_PROPERTY.fullmatch(name):
            stand_ins[name] = f"arg_{fingerprint(name)[:4]}{position}"
    if not stand_ins:
        return LegalSchema(schema, {})

    legal = schema | {"properties": _renamed(properties, stand_ins)}
    if "required" in schema:
        legal["required"] = [stand_ins.get(name, name) for name in schema["required"]]
    real_names = {stand_in: name for name, stand_in in stand_ins.items()}
    return LegalSchema(legal, real_names)


def _renamed(properties: Json, stand_ins: dict[str, str]) -> Json:
    renamed = {}
    for name, member in properties.items():
        # A property's schema may also be just `true` or `false`.
        if name in stand_ins and isinstance(member, dict):
            member = member | {"description": labelled(name, member.get("description", ""))}
        renamed[stand_ins.get(name, name)] = member
    return renamed


def labelled(name: str, description: str) -> str:
    """A description that opens with the real name."""
    if not description:
        return name
    return f"{name}: {description}"
