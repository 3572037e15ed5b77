"""JSON as servers and models write it, including a call's arguments in their bent forms."""

import json
from itertools import pairwise
from typing import Any

from pydantic_core import from_json, to_json

from nbtools.util.text import valid_unicode

# The parser's own limit.
MAX_DEPTH = 200


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it nests deeper than the limit of {MAX_DEPTH} levels")


def parse(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise TooDeepError from None
        if "\\ud" not in text.lower():
            raise
    # Gateways written in JavaScript cut an emoji between two deltas, which only json accepts.
    try:
        return json.loads(text)
    except RecursionError:
        raise TooDeepError from None


def write(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def arguments(pieces: list[str]) -> list[tuple[str, dict[str, Any], str]]:
    """The calls in one slot's pieces, each as (text, object, why the text is no object)."""
    text = valid_unicode("".join(pieces)).strip()
    try:
        return [_object(text)]
    except ValueError as error:
        problem = str(error)
    # Some servers resend, in each piece, all that came before.
    growing = pieces[1:] if pieces[0] == "{}" else pieces
    if len(growing) > 1 and all(b.startswith(a) for a, b in pairwise(growing)):
        try:
            return [_object(valid_unicode(pieces[-1]))]
        except ValueError:
            pass
    try:
        return [_object(part) for part in _unglued(text)]
    except (ValueError, RecursionError):
        return [(text, {}, problem)]


def _object(text: str) -> tuple[str, dict[str, Any], str]:
    if text in ("", "null", '""', "[]"):
        return "{}", {}, ""
    value = from_json(text, allow_inf_nan=False)
    if isinstance(value, str) and value.lstrip().startswith("{"):
        return _object(value)  # encoded twice
    if not isinstance(value, dict):
        raise ValueError("expected an object")
    return text, value, ""


def _unglued(text: str) -> list[str]:
    """Whole objects written back to back, without placeholders and immediate repeats."""
    decoder = json.JSONDecoder()
    parts: list[str] = []
    start, previous = 0, None
    while start < len(text):
        if text[start].isspace():
            start += 1
            continue
        value, end = decoder.raw_decode(text, start)
        if not isinstance(value, dict | None):
            raise ValueError("expected an object")
        if value and value != previous:
            if parts and text.startswith(parts[-1].rstrip('"} '), start):
                raise ValueError("one call that grew, or two: only the model knows")
            parts.append(text[start:end])
            previous = value
        start = end
    return parts or ["{}"]
