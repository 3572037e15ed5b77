"""JSON as a model wrote it, parsed so that nothing is lost before its type is known.

An ordinary parser rounds 12345678901234567.89, forgets the last zero of 1.50, and keeps only one
of two values under the same key.
"""

import json
import re
from typing import Any

from nbtools.record import Json
from nbtools.tools.binding import InvalidArgumentsError, Problem

# The closing quote is optional, so that a string without one is scanned only once.
_PYTHON_TOKEN = re.compile(
    r"""
    "(?:[^"\\]|\\.)*+"?
    | '(?P<quoted>(?:[^'\\]|\\.)*+)(?P<closed>')?
    | True | False | None | [()]
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_JSON_SPELLINGS = {
    "True": "true",
    "False": "false",
    "None": "null",
    "(": "[",
    ")": "]",
    "\\'": "'",
}


class Numeral:
    """A number with a point or an exponent, still in the model's own digits."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


class WrittenFloat(float):
    """A float for a validator of the user's. If that hands it on, 1.50 still has its zero."""

    text: str


def members(pairs: list[tuple[str, Any]]) -> Json:
    """The pairs as a dict. Raises InvalidArgumentsError if that would drop a value."""
    by_key = dict(pairs)
    if len(by_key) == len(pairs):
        return by_key
    for key, value in pairs:
        if value is not by_key[key] and repr(value) != repr(by_key[key]):
            problem = Problem((), f"the key {key} is given twice, with different values")
            raise InvalidArgumentsError([problem])
    return by_key


_DECODER = json.JSONDecoder(
    parse_float=Numeral, parse_constant=Numeral, object_pairs_hook=members, strict=False
)


def parse(text: str) -> Any:
    """Raises ValueError if this is not JSON, and InvalidArgumentsError if it has two readings."""
    return _DECODER.decode(text)


def embedded(text: str) -> object:
    """The list or the dict that a string spells in JSON or in Python, or else the string."""
    if not text.lstrip().startswith(("[", "{", "(")):
        return text
    try:
        value = parse(_PYTHON_TOKEN.sub(_as_json, text))
        # An escape may spell half of a surrogate pair, which nothing further on could encode.
        json.dumps(value, ensure_ascii=False, default=str).encode()
    except ValueError:
        return text
    return value


def _as_json(token: re.Match[str]) -> str:
    if token["closed"]:
        return '"' + _ESCAPE_OR_QUOTE.sub(_between_double_quotes, token["quoted"]) + '"'
    return _JSON_SPELLINGS.get(token[0], token[0])


def _between_double_quotes(piece: re.Match[str]) -> str:
    if piece[0] == '"':
        return '\\"'
    return _JSON_SPELLINGS.get(piece[0], piece[0])
