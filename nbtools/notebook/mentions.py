"""The {{name}} with which a question mentions one of the notebook's variables."""

import re
from typing import Any, NamedTuple

from nbtools.errors import ConfigError
from nbtools.toolbox.variables import look_up
from nbtools.tools.names import SHORT_TEXT
from nbtools.util.text import normalize

_MENTION = re.compile(r"(?P<escape>\\?)\{\{\s*(?P<name>[^\W\d]\w*)\s*\}\}")
# An integer may have any number of digits, so a huge one goes by its name as a long text does.
_HUGE_INTEGER = 1e100


class Expanded(NamedTuple):
    """A question with no mentions left in it, and the variables that it now calls by name."""

    question: str
    variables: dict[str, object]


def expand(question: str, namespace: dict[str, Any]) -> Expanded:
    """Resolve each {{name}}. A short value takes its place; anything else goes by its name."""
    variables: dict[str, object] = {}

    def replace(mention: re.Match[str]) -> str:
        typed = mention[0]
        if mention["escape"]:
            return typed.removeprefix("\\")
        name = normalize(mention["name"])
        try:
            value = look_up(namespace, name)
        except ConfigError as error:
            raise ConfigError(f"{error} To send {typed} as text, write \\{typed}.") from None
        if _is_short(value):
            return str(value)
        variables[name] = value
        return name

    return Expanded(_MENTION.sub(replace, question), variables)


def _is_short(value: object) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= SHORT_TEXT
    if isinstance(value, int):
        return abs(value) < _HUGE_INTEGER
    return isinstance(value, float)
