"""HTML elements, styled by class while live and inline once saved, from the one style sheet.

Jupyter strips <style> from the output of a notebook that is not trusted, but keeps `style`
attributes. So timeline.css has four sections, which its comments mark:

1. Rules for one class each. A saved page carries them inline, on every element of that class.
2. Rules that cannot be inlined. A saved page has them in a <style>, and can do without them.
3. More of those, which only a page with folds needs.
4. Rules that only the widget needs. The widget loads the whole sheet.

Rows multiply, so two things keep them small. A row's five cells carry no class, since their order
tells them apart. And rows inside a fold carry no inline rules: a page with folds has the first
section in its <style> too, and without that they are plain lines that still open.
"""

import functools
import re
from html import escape
from pathlib import Path
from typing import NamedTuple

from nbtools.util.text import printable, valid_unicode
from nbtools.view.rows import Bar

_SOURCE = Path(__file__).with_name("timeline.css").read_text(encoding="utf-8")
_CELLS = ("mark", "name", "note", "track", "time")
_CELL_CLASS = re.compile(rf"\.nbt-({'|'.join(_CELLS)})(?![\w-])")


def _with_cells_by_order(rules: str) -> str:
    def selector(match: re.Match[str]) -> str:
        return f":where(.nbt-row>:nth-child({_CELLS.index(match[1]) + 1}))"

    return _CELL_CLASS.sub(selector, rules)


SHEET = _with_cells_by_order(_SOURCE)

_OPTIONAL_SECTION = "/* Where style sheets are allowed. */"
_LIVE_SECTION = "/* While live. */"
_CLASS_RULE = re.compile(r"^\.nbt-([\w-]+) \{(.*)\}", re.MULTILINE)
_FOLDED_SECTION = "/* Inside folds. */"
# An axis of no length would make every position on it a division by zero.
_SHORTEST_AXIS = 0.001


def _inline_rules() -> dict[str, str]:
    """The sheet's first section: each class's name, and its declarations without spare spaces."""
    section = _SOURCE.partition(_OPTIONAL_SECTION)[0]
    rules = {}
    for name, declarations in _CLASS_RULE.findall(section):
        rules[name] = declarations.replace(": ", ":").replace("; ", ";").strip()
    return rules


def _section(start: str, end: str) -> str:
    """The rules between two of the sheet's comments, without spare spaces."""
    section = SHEET.partition(start)[2].partition(end)[0]
    return re.sub(r" ?([{};,]) ?|(:) ", r"\1\2", " ".join(section.split()))


def _folded_rules() -> str:
    """The first section again, with selectors that outrank JupyterLab's own."""
    rules = [f".nbt .nbt-folded .nbt-{name}{{{rule}}}" for name, rule in _INLINE_RULES.items()]
    return _with_cells_by_order("".join(rules)) + _section(_FOLDED_SECTION, _LIVE_SECTION)


_INLINE_RULES = _inline_rules()
OPTIONAL_RULES = _section(_OPTIONAL_SECTION, _FOLDED_SECTION)
FOLDED_RULES = _folded_rules()


def text(words: str) -> str:
    """Any text, made safe to put between tags."""
    return escape(printable(valid_unicode(words)), quote=False)


def attribute(words: str) -> str:
    """Any text, made safe to put in a quoted attribute."""
    return escape(printable(words))


class Pen:
    """Writes elements for either the widget or a saved page, so that one renderer serves both."""

    def __init__(self, axis: float | None, inline: bool = True) -> None:
        """`axis` is the time axis's length in seconds, or None where the browser keeps the time."""
        self.live = axis is None
        self._inline = inline and not self.live
        self._axis = axis or _SHORTEST_AXIS

    def __call__(
        self, tag: str, classes: str, inner: str = "", extra: str = "", style: str = ""
    ) -> str:
        """An element around `inner`, with `extra` attributes. Both are HTML already."""
        names, rules = _styling(classes)
        if rules and self._inline:
            style = f"{rules};{style}" if style else rules
        attributes = f" class='{names}'" if names else ""
        if style:
            attributes += f" style='{style}'"
        if extra:
            attributes += f" {extra}"
        if tag == "img":
            return f"<img{attributes}>"
        return f"<{tag}{attributes}>{inner}</{tag}>"

    def bar(self, bar: Bar) -> str:
        """A bar on the time axis."""
        place = _live_place(bar) if self.live else self._fixed_place(bar)
        return self("span", f"bar {bar.tone}-bar", style=place)

    def pre(self, words: str, classes: str = "") -> str:
        """Plain text that keeps its spaces and line breaks."""
        inner = text(words)
        if words.startswith("\n"):
            # An HTML parser drops a newline right after <pre>, so it is given a spare one.
            inner = "\n" + inner
        return self("pre", f"pre {classes}", inner)

    def label(self, words: str) -> str:
        return self("div", "label", text(words))

    def labelled(self, label: str, inner: str) -> str:
        """HTML under a label, or nothing if there is no HTML."""
        if not inner:
            return ""
        return self.label(label) + inner

    def labelled_pre(self, label: str, words: str, classes: str = "") -> str:
        """Plain text under a label, or nothing if there is no text."""
        if not words:
            return ""
        return self.label(label) + self.pre(words, classes)

    def body(self, *columns: str) -> str:
        """What an opened row shows: the columns that are not empty, side by side."""
        drawn = [self("div", "column", column) for column in columns if column]
        return self("div", "body", "".join(drawn))

    def _fixed_place(self, bar: Bar) -> str:
        end = self._axis if bar.end is None else bar.end
        left = self._percent(bar.start)
        width = self._percent(end - bar.start)
        return f"left:{left:.1f}%;width:{width:.1f}%"

    def _percent(self, seconds: float) -> float:
        return min(max(100 * seconds / self._axis, 0), 100)


# A model's text is drawn once for both the widget and the saved page, so its styles are inline.
SAVED = Pen(0)


def _live_place(bar: Bar) -> str:
    """The style sheet scales these times by the browser's clock, so a bar grows by itself."""
    if bar.end is None:
        return f"--a:{bar.start:.3f}"
    return f"--a:{bar.start:.3f};--b:{bar.end:.3f}"


class _Styling(NamedTuple):
    """The values of an element's `class` attribute, and of its `style` once it is saved."""

    names: str
    rules: str


@functools.cache
def _styling(classes: str) -> _Styling:
    names = classes.split()
    prefixed = [f"nbt-{name}" for name in names if name not in _CELLS]
    rules = [_INLINE_RULES[name] for name in names if name in _INLINE_RULES]
    return _Styling(" ".join(prefixed), ";".join(rules))
