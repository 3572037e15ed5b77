"""JSON as servers write it and read it."""

import json
import re
from typing import Any

from pydantic_core import from_json, to_json

MAX_DEPTH = 200
"""The parser's own limit on nesting."""


_ARGUMENTS_AS_OBJECT = re.compile(r'(?:input|arguments)"\s*:\s*\{\s*"')


class TooDeepError(ValueError):
    """The JSON may be valid, but it nests too deeply to be read."""

    def __init__(self) -> None:
        super().__init__(f"it nests deeper than the limit of {MAX_DEPTH} levels")


def parse(text: str) -> Any:
    """The value in `text`. Its strings may hold lone surrogates."""
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise TooDeepError from None
        if "\\ud" not in text.lower():
            raise
    # Gateways written in JavaScript may cut an emoji between two deltas. Each half is then a lone
    # surrogate, which only the slower standard parser accepts.
    try:
        return json.loads(text)
    except RecursionError:
        raise TooDeepError from None


class _Numeral(float):
    """A float that remembers how it was written."""

    text: str


def _numeral(text: str) -> _Numeral:
    number = _Numeral(text)
    number.text = text
    return number


_KEEPING_DIGITS = json.JSONDecoder(parse_float=_numeral)


def parse_reply(text: str) -> Any:
    """As `parse`. Where arguments come as an object, their numbers keep the model's own digits."""
    if not _ARGUMENTS_AS_OBJECT.search(text):
        return parse(text)
    if text.count("{") + text.count("[") > MAX_DEPTH:
        # Only the standard parser can keep digits, but it does not hold to the limit on nesting.
        parse(text)
    return _KEEPING_DIGITS.decode(text)


def write_arguments(value: object) -> str:
    """Compact JSON, in which each number from `parse_reply` is as it was written."""
    if isinstance(value, _Numeral):
        return value.text
    if isinstance(value, list):
        return "[" + ",".join(map(write_arguments, value)) + "]"
    if isinstance(value, dict):
        members = [f"{write(key).decode()}:{write_arguments(item)}" for key, item in value.items()]
        return "{" + ",".join(members) + "}"
    return write(value).decode()


def write(value: object) -> bytes:
    """Compact JSON in UTF-8. Infinity and NaN, which JSON lacks, become null."""
    return to_json(value, inf_nan_mode="null")
