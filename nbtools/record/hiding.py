"""Copies of what enters the record, with every known key hidden."""

import dataclasses
import json
from typing import Any, TypeVar

from pydantic_core import to_json

from nbtools import keys
from nbtools.record.parts import Citation, Document, Reasoning, Text, Variable
from nbtools.record.setup import Setup
from nbtools.record.turn import Call
from nbtools.util.text import valid_unicode

Part = TypeVar("Part")


def in_part(part: Part) -> Part:
    if isinstance(part, Call) and part.by_provider:
        return dataclasses.replace(
            part,
            content=keys.hide(part.content),
            summary=keys.hide(part.summary),
            sources=in_sources(part.sources),
        )
    if isinstance(part, Text) and part.citations:
        part = dataclasses.replace(part, citations=in_sources(part.citations))
    if not isinstance(part, Text | Reasoning | Variable | Document):
        return part
    text = keys.hide(valid_unicode(part.text))
    if text == part.text:
        return part
    return dataclasses.replace(part, text=text)


def in_sources(sources: tuple[Citation, ...]) -> tuple[Citation, ...]:
    hide = keys.hide
    return tuple(
        dataclasses.replace(
            each, url=hide(each.url), title=hide(each.title), quote=hide(each.quote)
        )
        for each in sources
    )


def in_json(value: Any) -> Any:
    if value is None or not keys.known() or not _holds_a_key(value):
        return value
    return json.loads(keys.hide_bytes(to_json(value)))


def _holds_a_key(value: object) -> bool:
    encoded = to_json(value)
    return keys.hide_bytes(encoded) != encoded


def in_setup(setup: Setup) -> Setup:
    if not keys.known() or not _holds_a_key(setup):
        return setup  # The rows of a map then share one copy.
    tools = [
        dataclasses.replace(
            tool,
            description=keys.hide(tool.description),
            parameters=in_json(tool.parameters),
        )
        for tool in setup.tools
    ]
    return dataclasses.replace(setup, system=keys.hide(setup.system), tools=tuple(tools))
