"""JSON as servers write it and read it."""

import json
from typing import Any

from pydantic_core import from_json, to_json

MAX_DEPTH = 200
"""The parser's own limit on nesting."""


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


def write(value: object) -> bytes:
    """Compact JSON in UTF-8. Infinity and NaN, which JSON lacks, become null."""
    return to_json(value, inf_nan_mode="null")
