"""HTML elements, styled by class while live and inline once saved, from the one style sheet."""

import functools
import re
from html import escape
from pathlib import Path

from nbtools.util.text import printable, valid_unicode

SHEET = Path(__file__).with_name("timeline.css").read_text(encoding="utf-8")
_INLINED, _, _rest = SHEET.partition("/* Where style sheets are allowed. */")
OPTIONAL_RULES = " ".join(_rest.partition("/* While live. */")[0].split())
_RULES = {
    name: rules.replace(": ", ":").replace("; ", ";").strip()
    for name, rules in re.findall(r"^\.nbt-([\w-]+) \{(.*)\}", _INLINED, re.MULTILINE)
}


def text(words: str) -> str:
    return escape(printable(valid_unicode(words)), quote=False)


def attribute(words: str) -> str:
    return escape(printable(words))


class Pen:
    def __init__(self, span: float | None) -> None:
        """`span` is the length of the time axis, or None where the browser keeps the time."""
        self.live = span is None
        self._span = span or 1e-3

    def __call__(
        self, tag: str, classes: str, inner: str = "", extra: str = "", style: str = ""
    ) -> str:
        """An element around `inner`, which is HTML already."""
        names, rules = _styles(classes)
        style = ";".join(filter(None, ["" if self.live else rules, style]))
        opening = f"<{tag} class='{names}'" + (f" style='{style}'" if style else "")
        opening += f" {extra}>" if extra else ">"
        return opening if tag == "img" else f"{opening}{inner}</{tag}>"

    def bar(self, tone: str, start: float, end: float | None) -> str:
        if self.live:
            place = f"--a:{start:.3f}" + ("" if end is None else f";--b:{end:.3f}")
        else:
            length = (self._span if end is None else end) - start
            left, width = (min(max(100 * x / self._span, 0), 100) for x in (start, length))
            place = f"left:{left:.1f}%;width:{width:.1f}%"
        return self("span", f"bar {tone}-bar", style=place)

    def pre(self, words: str, classes: str = "") -> str:
        # A newline right after <pre> is dropped by the parser, so one of ours goes first.
        return self("pre", f"pre {classes}", "\n" * words.startswith("\n") + text(words))

    def labelled(self, label: str, inner: str) -> str:
        return self("div", "label", text(label)) + inner if inner else ""

    def body(self, *columns: str) -> str:
        return self("div", "body", "".join(self("div", "column", c) for c in columns if c))


@functools.cache
def _styles(classes: str) -> tuple[str, str]:
    names = classes.split()
    return " ".join(f"nbt-{n}" for n in names), ";".join(_RULES[n] for n in names if n in _RULES)
