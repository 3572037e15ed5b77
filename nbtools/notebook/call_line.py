"""Read the line of %call: a call's number, flags, and key=value pairs as people type them."""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from nbtools.errors import ConfigError
from nbtools.notebook import addresses, lines
from nbtools.util.words import split_names

_KEY = r"(?P<key>[^\W\d][\w.-]*+|\$\w++)\s*+[=＝](?![=＝])"
_FLAG = r"(?:[-－]{2}|[—–]{1,2})[A-Za-zＡ-ｚ]"
_PAIR = re.compile(_KEY + r"\s*+")
_FIRST_PAIR = re.compile(rf"(?<![^\s,，]){_KEY}|(?<!\S)#")
_STRING = r""""(?:[^"\\]|\\.)*+"|'[^']*+'|[“”][^”]*+”|‘[^’]*+’|「[^」]*+」"""
_QUOTED = re.compile(rf"(?:{_STRING})(?=[\s,，]|$)")
# A value without quotes runs up to the next pair, flag or comment that is outside any brackets.
_IN_A_VALUE = re.compile(
    rf"(?P<end>(?:[,，]\s*+|(?<!\s)\s++)(?={_KEY})|(?<!\s)\s++(?={_FLAG}|#))"
    rf"|(?<!\w)(?:{_STRING})|(?P<opening>[\[({{【｛（])|(?P<closing>[\])}}】｝）])"
)
_BETWEEN = re.compile(r"[\s,，]*+")


class Value(NamedTuple):
    """What follows a key, without any quotes around it."""

    text: str
    is_quoted: bool


@dataclass
class CallLine:
    """What a %call line says."""

    address: str = addresses.LAST
    values: dict[str, Value] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    rerun: bool = False
    debug: bool = False


def parser() -> lines.Parser:
    made = lines.Parser("%call", "It takes a call's number, and then key=value pairs.")
    made.add_argument("address", nargs="?", default=addresses.LAST)
    made.flag("--rerun", action="store_true")
    made.flag("--debug", action="store_true")
    made.flag("--drop", nargs="+", action="extend", default=[])
    return made


def read(line: str) -> CallLine:
    values: dict[str, Value] = {}
    others = []
    position = 0
    while position < len(line):
        pair = _PAIR.match(line, position)
        if pair:
            if pair["key"] in values:
                raise ConfigError(f"{pair['key']} is given twice.")
            values[pair["key"]], position = _value(line, pair)
        elif line[position] == "#":
            break
        else:
            following = _FIRST_PAIR.search(line, position + 1)
            end = following.start() if following else len(line)
            others.append(line[position:end].rstrip(" ,，"))
            position = end
        between = _BETWEEN.match(line, position)
        position = between.end() if between else position
    # argparse takes a word such as -2.1 for a number, and so not for a flag.
    options = parser().read(lines.split(" ".join(others)))
    dropped = split_names(options.drop)
    rerun = options.rerun or bool(values or dropped)
    return CallLine(options.address, values, dropped, rerun, options.debug)


def _value(line: str, pair: re.Match[str]) -> tuple[Value, int]:
    """The value that follows a key, and where it ends."""
    key, start = pair["key"], pair.end()
    quoted = _QUOTED.match(line, start)
    if quoted:
        return Value(_unquoted(quoted[0]), is_quoted=True), quoted.end()
    after_space = line[start - 1].isspace()
    if start == len(line) or (after_space and re.match(f"{_KEY}|{_FLAG}|#", line[start:])):
        raise ConfigError(f'{key} has no value. Write {key}="" for empty text, or --drop {key}.')
    if line[start] in "\"'“‘「":
        raise ConfigError(f"The quotes around the value of {key} do not close at its end.")
    end = _end_of_bare_value(line, start)
    return Value(line[start:end].strip(), is_quoted=False), end


def _end_of_bare_value(line: str, start: int) -> int:
    depth = 0
    for token in _IN_A_VALUE.finditer(line, start):
        if token["opening"]:
            depth += 1
        elif token["closing"]:
            depth -= 1
        elif token["end"] and depth <= 0:
            return token.start()
    return len(line)


def _unquoted(quoted: str) -> str:
    """Double quotes take JSON's escapes, so an argument can be pasted from where it is shown."""
    if quoted.startswith('"'):
        try:
            return str(json.loads(quoted, strict=False))
        except ValueError:
            return quoted[1:-1].replace('\\"', '"')
    return quoted[1:-1]
