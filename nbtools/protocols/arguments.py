"""A call's arguments, in the bent forms in which servers and models write them.

They should be one JSON object. These are also understood, since their meaning is certain:

    null, "", [] or nothing       no arguments
    "{\\"a\\": 1}"                  an object that was encoded twice
    {"a    {"a": 1}               pieces that each repeat all that came before
    {}{"a": 1}{"a": 1}            placeholders and repeats around one object
    {"a": 1}{"a": 2}              two calls to the same tool
    {"a": "x⏎y"}                  a raw newline or tab inside a string

Nothing else is repaired. A guess could run a tool with arguments that the model never meant.
"""

import json
import re
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic_core import from_json

from nbtools.util.text import valid_unicode

_NO_ARGUMENTS = ("", "null", '""', "[]")
# The closing quote is optional, so that a string without one is scanned only once.
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t"})
# After a backslash, a raw newline might continue a line, and its escape would read as an "n".
_DANGLING_BACKSLASH = re.compile(r"(?<!\\)(?:\\\\)*+\\[\n\r\t]")


class Arguments(NamedTuple):
    """The arguments of one call."""

    text: str
    problem: str = ""
    """Why `text` is not a JSON object, if it is not."""


def read_arguments(pieces: list[str]) -> list[Arguments]:
    """The arguments of each call that one slot's pieces hold. There is at least one."""
    text = valid_unicode("".join(pieces)).strip()
    try:
        return [_one_object(text)]
    except ValueError as error:
        problem = str(error)

    if _is_cumulative(pieces):
        with suppress(ValueError):
            return [_one_object(valid_unicode(pieces[-1]))]
    with suppress(ValueError, RecursionError):
        return [_one_object(part) for part in _split_objects(text)]
    return [Arguments(text, problem)]


def _one_object(text: str) -> Arguments:
    """Raises ValueError unless `text` stands for exactly one object."""
    if text in _NO_ARGUMENTS:
        return Arguments("{}")
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        if "control character" not in str(error) or _DANGLING_BACKSLASH.search(text):
            raise
        # The text goes back to servers in later requests, so it must become valid JSON itself.
        text = _STRING.sub(lambda string: string[0].translate(_ESCAPES), text)
        value = from_json(text, allow_inf_nan=False)
    if isinstance(value, dict):
        return Arguments(text)
    if isinstance(value, str) and value.lstrip().startswith("{"):
        return _one_object(value)  # It was encoded twice.
    raise ValueError("expected an object")


def _is_cumulative(pieces: list[str]) -> bool:
    """Whether each piece repeats all that came before it."""
    if pieces[0] == "{}":
        pieces = pieces[1:]
    if len(pieces) < 2:
        return False
    return all(later.startswith(earlier) for earlier, later in pairwise(pieces))


def _split_objects(text: str) -> list[str]:
    """Whole objects written back to back, without placeholders and immediate repeats."""
    decoder = json.JSONDecoder(strict=False)
    parts: list[str] = []
    previous: Any = None
    start = 0
    while start < len(text):
        if text[start].isspace():
            start += 1
            continue
        value, end = decoder.raw_decode(text, start)
        if not isinstance(value, dict | None):
            raise ValueError("expected an object")
        if value and value != previous:
            # {"city": "Os"}{"city": "Oslo"} may be two calls, or one that was sent as it grew.
            if parts and text.startswith(parts[-1].rstrip('"} '), start):
                raise ValueError("one call that grew, or two: only the model knows")
            parts.append(text[start:end])
            previous = value
        start = end
    return parts or ["{}"]
