"""A call as it is put to the user for approval: whole, with nothing cut and nothing unseen.

Values are written with repr, which escapes invisible characters. Code, and any text of several
lines, is set below the call as lines instead, so there this module does the escaping.
"""

import datetime
import decimal
import enum
import json
import pathlib
import re
from collections.abc import Callable
from html import escape
from typing import Any, NamedTuple

from nbtools import keys
from nbtools.record import Call
from nbtools.running.approval import may_allow_the_rest
from nbtools.util.text import printable
from nbtools.view import highlight
from nbtools.view.pen import Pen, text

_TRANSPARENT = (
    *(str, bytes, int, float, type(None), enum.Enum),
    *(decimal.Decimal, datetime.date, datetime.time, datetime.timedelta, pathlib.PurePath),
)
_NOT_PLAIN_ASCII = re.compile(r"[^\n\t -~]")
# Python counts these as printable, though they draw nothing. Some are even legal in a name.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
# Every line of a value has this before it, so that none can pass for a part of the prompt.
_GUTTER = "  │ "


class _Block(NamedTuple):
    """A text that is shown as lines, below the call."""

    label: str
    text: str
    is_code: bool = False

    def __repr__(self) -> str:
        return "<below>"


def full_call(call: Call, coloured: bool = False) -> str:
    """The whole of a call that awaits approval, with its defaults. `coloured` is for a terminal."""
    signature, blocks = _parts(call)
    lines = [signature]
    for block in blocks:
        shown = _visible(block.text)
        if coloured and block.is_code:
            shown = highlight.ansi(block.text, _visible)
        lines.append(f"{block.label}:")
        lines += [_GUTTER + line for line in shown.split("\n")]
    return "\n".join([*lines, *map(printable, call.live.review.remarks)])


def html(pen: Pen, call: Call) -> str:
    """The same for the widget, with the buttons."""
    signature, blocks = _parts(call)
    drawn = [pen.pre(signature, "whole")]
    if len(call.validated or ()) == 1 and call.live.review.code:
        # The row names the tool, and the code is all that there is to the call.
        drawn = [_lines(pen, blocks[0])]
    else:
        drawn += [pen.label(block.label) + _lines(pen, block) for block in blocks]
    drawn += [pen("div", "warn", text(remark)) for remark in call.live.review.remarks]
    return pen.body("".join(drawn) + _controls(call))


def _lines(pen: Pen, block: _Block) -> str:
    def marked(piece: str) -> str:
        return _visible(escape(piece, quote=False), lambda code: pen("span", "unseen", code))

    inner = highlight.html(pen, block.text, marked) if block.is_code else marked(block.text)
    # An HTML parser drops a newline right after <pre>, so it is given a spare one.
    return pen("pre", "pre whole lines", f"\n{inner}")


def _controls(call: Call) -> str:
    rest = ""
    if may_allow_the_rest(call):
        words = f"Allow {text(call.name)} for the rest of this turn"
        rest = f"<button data-do='allow-rest'>{words}</button>"
    return (
        f"<div class='nbt-choices'><button data-do='allow'>Allow</button>{rest}"
        "<button data-do='deny'>Deny</button>"
        "<input placeholder='Reason to deny (optional)' aria-label='Reason to deny'></div>"
    )


def _parts(call: Call) -> tuple[str, list[_Block]]:
    """The call on one line, and the texts that were lifted out of it."""
    written = call.arguments
    blocks: list[_Block] = []
    shown = []
    for name, value in (call.validated or {}).items():
        if name == call.live.review.code:
            blocks.append(_Block(name, _with_pythons_lines(keys.hide(value)), is_code=True))
            shown.append(f"{name}={blocks[-1]!r}")
            continue
        words = f"{name}={_lifted(value, name, blocks)!r}"
        if name in written and not _is_transparent(value):
            words += f" [from {_as_json(written[name])}]"
        shown.append(words)
    return _on_one_line(f"{call.name}({', '.join(shown)})"), blocks


def _on_one_line(words: str) -> str:
    return _visible(printable(keys.hide(words)))


def _lifted(value: Any, path: str, blocks: list[_Block]) -> Any:
    """The value, with each text of several lines moved to `blocks`."""
    if type(value) is str and "\n" in value.rstrip("\n"):
        blocks.append(_Block(_on_one_line(path), keys.hide(value)))
        return blocks[-1]
    if type(value) is dict:
        return {key: _lifted(item, f"{path}[{key!r}]", blocks) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_lifted(item, f"{path}[{at}]", blocks) for at, item in enumerate(value))
    return value


def _with_pythons_lines(code: str) -> str:
    """To Python a lone carriage return ends a line, and so a comment, as any line end does."""
    return re.sub(r"\r\n?", "\n", code)


def _visible(words: str, mark: Callable[[str], str] = str) -> str:
    """Each character that draws nothing, or steers what is drawn, is written as its escape."""

    def shown(match: re.Match[str]) -> str:
        char = match[0]
        if char.isprintable() and not _BLANK.match(char):
            return char
        return mark(char.encode("unicode_escape").decode())

    return _NOT_PLAIN_ASCII.sub(shown, words)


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
