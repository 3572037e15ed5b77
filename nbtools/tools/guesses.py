"""The type that a docstring or a default suggests for a parameter with no annotation."""

import re
import types
from typing import Any, get_args

from nbtools.tools import scalars
from nbtools.tools.containers import ANY_DICT, ANY_LIST, Items
from nbtools.tools.reading import Reading, Shape
from nbtools.util.imports import is_instance

_OPTIONAL = re.compile(r"^optional\[(.*)\]$|^(.*?)(?:, *optional|, *default.*| or none| \| none)$")
_LIST_OF = re.compile(r"list(?: of (\w+?)s?|\[(\w+)\])")
_SPELLINGS: dict[str, type] = {
    **dict.fromkeys(("str", "string"), str),
    **dict.fromkeys(("int", "integer"), int),
    **dict.fromkeys(("float", "number"), float),
    **dict.fromkeys(("bool", "boolean"), bool),
    "list": list,
    "dict": dict,
}


class _IntegerIfWhole(Shape):
    """A default of 1 suggests an integer, but "0.5" is still meant as a number."""

    def read(self, value: object, reading: Reading) -> object:
        attempt = reading.attempt(scalars.INTEGER, value)
        if attempt.problems:
            return scalars.JSON_NUMBER.read(value, reading)
        return reading.adopt(attempt)


_SHAPES: dict[object, Shape] = {
    str: scalars.TEXT,
    int: _IntegerIfWhole(),
    float: scalars.FLOAT,
    bool: scalars.BOOLEAN,
    list: ANY_LIST,
    dict: ANY_DICT,
}


def guessed_type(documented: str | None, default: object) -> Any:
    """The type that the docstring or else the default suggests, or None if it is no simple one."""
    if documented:
        return _spelled(_OPTIONAL.sub(r"\1\2", documented.strip().lower()))
    if type(default) in _SHAPES:
        return type(default)
    if is_instance(default, "numpy", "bool_"):
        return bool
    return None


def _spelled(words: str) -> Any:
    list_of = _LIST_OF.fullmatch(words)
    if not list_of:
        return _SPELLINGS.get(words)
    item = _SPELLINGS.get(list_of[1] or list_of[2])
    return types.GenericAlias(list, (item,)) if item else list


def shape_of(guess: Any) -> Shape:
    if guess in _SHAPES:
        return _SHAPES[guess]
    (item,) = get_args(guess)
    return Items(_SHAPES[item])
