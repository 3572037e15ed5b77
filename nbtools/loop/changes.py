"""A call's arguments with the user's changes, written as a model would have written them.

They then go through the usual validation. An object that JSON cannot hold goes by a name.
"""

import inspect
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from nbtools.record import Call, Json
from nbtools.tools import written
from nbtools.tools.binding import InvalidArgumentsError
from nbtools.tools.names import identifier
from nbtools.tools.tool import Tool
from nbtools.util.text import normalize, valid_unicode

# With a leading zero, a word is a code rather than a number, unless its parameter says otherwise.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')""")
_CHINESE_PUNCTUATION = str.maketrans("，、：【】［］｛｝（）“”‘’", ",,:[][]{}()\"\"''")
_MOST_ITEMS = 200
_MOST_LEVELS = 4


@dataclass(frozen=True)
class Typed:
    """A value that was typed without quotes, so that its parameter's type says what it is."""

    text: str


@dataclass(frozen=True)
class Mentioned:
    """An object, with the name by which the user knows it."""

    name: str
    value: object


class Changed:
    """The new arguments as `text`, and the `objects` that they name."""

    def __init__(
        self, call: Call, changes: Mapping[str, object], tool: Tool | None, taken: Json
    ) -> None:
        """`taken` has the names that mean an object already."""
        self.objects: dict[str, object] = {}
        self._taken = taken
        self._schema = tool.schema if tool else {}
        real_names = tool.real_names if tool else {}
        stand_ins = {real: stand_in for stand_in, real in real_names.items()}
        arguments = _as_written(call)
        for key, value in changes.items():
            name = real_names.get(key, key)
            if value is ...:
                arguments.pop(name, None)
            elif isinstance(value, Typed):
                types = self._types_of(stand_ins.get(name, name))
                if _defaults_to_none(tool, name):
                    types.add("null")
                arguments[name] = _read(value.text, types)
            else:
                arguments[name] = self._passed(name, value)
        self.text = valid_unicode(_dumped(arguments))

    def _passed(self, parameter: str, value: object) -> object:
        stem = f"given_{identifier(parameter)}"
        if isinstance(value, Mentioned):
            stem, value = value.name, value.value
        if _is_plain(value, _MOST_LEVELS):
            return value
        name, number = stem, 1
        # Another argument may use the name, and must go on meaning what it did.
        while (self._taken | self.objects).get(name, value) is not value:
            number += 1
            name = f"{stem}_{number}"
        self.objects[name] = value
        return "{{" + name + "}}"

    def _types_of(self, parameter: str) -> set[str]:
        """The JSON types that a parameter takes. "any" stands for all."""
        types: set[str] = set()
        followed: set[str] = set()
        waiting = [self._schema.get("properties", {}).get(parameter)]
        while waiting:
            match waiting.pop():
                case {"type": str(one)}:
                    types.add(one)
                case {"type": list(several)}:
                    types.update(several)
                case {"anyOf": list(members)} | {"oneOf": list(members)}:
                    waiting += members
                case {"$ref": str(target)} if target not in followed:
                    followed.add(target)
                    waiting.append(self._schema.get("$defs", {}).get(target.rpartition("/")[2]))
                case _:
                    types.add("any")
        return types


def _defaults_to_none(tool: Tool | None, name: str) -> bool:
    """The schema does not tell, as it leaves out both a null and an empty default."""
    if tool is None:
        return False
    try:
        return inspect.signature(tool.fn).parameters[name].default is None
    except (KeyError, NameError, TypeError, ValueError):
        return False


def _as_written(call: Call) -> Json:
    """The arguments under their real names, with each number in the model's own digits."""
    if call.problem:
        return {}
    try:
        arguments: Json = written.parse(call.written)
    except InvalidArgumentsError:
        return call.arguments
    real_names = call.real_names or {}
    return {real_names.get(name, name): value for name, value in arguments.items()}


def _read(text: str, types: set[str]) -> object:
    """Whatever has no plain reading stays text, for validation to convert or to refuse."""
    word = normalize(text)
    if types - {"null"} == {"string"}:
        return None if "null" in types and word in ("null", "None") else text
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    if _NUMBER.fullmatch(word):
        return written.Numeral(word)
    pieces = _QUOTED.split(text)
    pieces[::2] = [piece.translate(_CHINESE_PUNCTUATION) for piece in pieces[::2]]
    try:
        value = written.embedded("".join(pieces))
    except (InvalidArgumentsError, RecursionError):
        return text
    return text if isinstance(value, str) else value


def _is_plain(value: object, levels: int) -> bool:
    """Whether a value is small, and would come back from JSON just as it is."""
    if type(value) is float:
        return math.isfinite(value)
    if type(value) is int:
        return value.bit_length() <= 64
    if value is None or type(value) in (str, bool):
        return True
    if type(value) is dict and all(type(key) is str for key in value):
        value = list(value.values())
    if type(value) is not list or not levels or len(value) > _MOST_ITEMS:
        return False
    return all(_is_plain(item, levels - 1) for item in value)


def _dumped(value: object) -> str:
    if isinstance(value, written.Numeral):
        return value.text
    if isinstance(value, dict):
        members = [f"{_dumped(key)}: {_dumped(item)}" for key, item in value.items()]
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dumped, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
