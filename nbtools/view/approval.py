"""The words with which a call is put to the user for approval."""

import datetime
import decimal
import enum
import json
import pathlib

from nbtools import keys
from nbtools.record import Call
from nbtools.util.text import printable

_TRANSPARENT = (
    *(str, bytes, int, float, type(None), enum.Enum),
    *(decimal.Decimal, datetime.date, datetime.time, datetime.timedelta, pathlib.PurePath),
)


def full_call(call: Call) -> str:
    """The whole of a call that awaits approval, with its defaults and nothing cut.

    Values are written with repr, which shows characters that would otherwise be invisible.
    """
    written = call.arguments
    shown = []
    for name, value in (call.validated or {}).items():
        words = f"{name}={value!r}"
        if name in written and not _is_transparent(value):
            words += f" [from {_as_json(written[name])}]"
        shown.append(words)
    return printable(keys.hide(f"{call.name}({', '.join(shown)})"))


def _is_transparent(value: object) -> bool:
    """Whether its repr is sure to hold all that it was made from. A class's may leave any out."""
    if type(value) is dict:
        return all(map(_is_transparent, [*value, *value.values()]))
    if type(value) in (list, tuple, set, frozenset):
        return all(map(_is_transparent, value))  # type: ignore[call-overload]
    return isinstance(value, _TRANSPARENT)


def _as_json(value: object) -> str:
    """JSON in which other scripts are readable, and invisible characters are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)
