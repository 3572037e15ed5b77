"""Formulas in a model's text: telling them from prices, and getting them typeset.

A saved page holds TeX, in an element that asks the page's own MathJax to typeset it. MathML would
not do there, since an untrusted notebook strips its tags and a half then reads "12". The widget is
the other way round: it cannot reach MathJax, but nothing strips it, so it is sent MathML.
"""

import functools
import re
from html import unescape
from typing import NamedTuple

from nbtools.view import tex
from nbtools.view.pen import SAVED, text

_LONGEST = tex.MOST_CHARACTERS
# No pattern reads past the next opening mark of its kind, so unmatched marks take linear time.
_FORMULA = re.compile(
    rf"(?<!\$)\$\$(?P<dollars>(?:[^$\\`]|\\.){{1,{_LONGEST}}}+)\$\$(?!\$)"
    r"|(?<![A-Za-z0-9$}])(?!(?<=\))\$\()\$(?P<dollar>(?:[^$\\`\n]|\\.){1,1000}+)"
    r"\$(?=th\b|[^A-Za-z0-9${_(]|(?<!\)\$)\(|\Z)"
    rf"|\\\((?P<round>(?:[^\\`]|\\[^()]){{1,{_LONGEST}}}+)\\\)"
    rf"|\\\[(?P<square>(?:[^\\`]|\\[^][]){{1,{_LONGEST}}}+)\\\]"
    r"|(?P<environment>\\begin\{(?P<name>(?:align|equation|gather)\*?)\}"
    rf"(?:(?!\\begin\{{(?P=name)\}}).){{1,{_LONGEST}}}?\\end\{{(?P=name)\}})",
    re.DOTALL,
)
_TEX_SIGN = re.compile(r"[\\^_=]")
_COMMAND = re.compile(r"\\[A-Za-z]{2}")
_FUNCTION = re.compile(r"\b(?:log|exp|sin|cos|tan|mod)\b")
_PROSE = re.compile(r"\b[A-Za-z]{3,}\s|\s[A-Za-z]{3,}\b(?!\()|[\u3000-\u9fff\uff00-\uffef]")
# The text from the sign of "$5" to that of "6$".
_BETWEEN_PRICES = re.compile(r"\d[\d.,]*+(?:\s++\w|，).*(?<=\d)")
# No formula ends like this, but the text before a price or a shell variable may.
_BEFORE_A_DOLLAR = re.compile(
    r"(?:(?<!\\)[:/,;=(\"]|\s'|\W(?:US|HK|NT|AU|CA|NZ|SG|MX)|[\w\]'.)] \d[\d.,]*+)\Z"
)
_CITATION = re.compile(r"[\d,\s–-]+|[A-Za-z ]{2,}")

# MathJax 2 and its successors each look for one of these classes.
_OPENING = "<span class='tex2jax_process mathjax_process'>"
_FOR_MATHJAX = re.compile(rf"{_OPENING}\\([(\[])([^<]*)\\[)\]]</span>")


class Formula(NamedTuple):
    """A formula as it was written, and the TeX between its marks."""

    written: str
    tex: str
    displayed: bool


def at(source: str, start: int, end: int) -> Formula | None:
    """The formula that begins at `start`, if one does."""
    match = _FORMULA.match(source, start, end)
    if not match:
        return None
    kind = match.lastgroup or ""
    inner = match[kind]
    if not inner.strip() or not _reads_as_formula(kind, inner):
        return None
    return Formula(match[0], inner, displayed=kind not in ("dollar", "round"))


def _reads_as_formula(kind: str, inner: str) -> bool:
    """Dollars also mark prices and shell variables, and brackets are escaped in plain prose."""
    if kind == "square":
        return not _CITATION.fullmatch(inner)
    if kind == "dollars":
        return bool(_TEX_SIGN.search(inner) or "\n" in inner or not _PROSE.search(inner))
    if kind == "dollar":
        return _reads_as_inline_formula(inner)
    return True


def _reads_as_inline_formula(inner: str) -> bool:
    padded = inner[0].isspace()
    if padded != inner[-1].isspace() or _BETWEEN_PRICES.fullmatch(inner):
        return False
    if _COMMAND.search(inner):
        return True
    inner = inner.strip()
    if _BEFORE_A_DOLLAR.search(inner):
        return False
    if _PROSE.search(_FUNCTION.sub("", inner)):
        return not (padded or inner[0].isdigit()) and bool(_TEX_SIGN.search(inner))
    return not (padded and inner[0].isdigit() and not _TEX_SIGN.search(inner))


def html(formula: Formula) -> str:
    """The formula for MathJax, or its source if it is not safe or not well formed."""
    vetted = tex.vetted(formula.tex)
    if vetted is None or _mathml(vetted, formula.displayed) is None:
        return SAVED("span", "tex", text(formula.written))
    if formula.displayed:
        return SAVED("span", "formula", rf"{_OPENING}\[{text(vetted)}\]</span>")
    return rf"{_OPENING}\({text(vetted)}\)</span>"


def for_widget(markup: str) -> str:
    """The same HTML, with MathML in place of each formula."""
    return _FOR_MATHJAX.sub(_replacement, markup)


def _replacement(match: re.Match[str]) -> str:
    # A tool's own HTML can hold such an element too, so it is vetted here again.
    vetted = tex.vetted(unescape(match[2]))
    mathml = vetted and _mathml(vetted, match[1] == "[")
    return mathml or match[0]


@functools.lru_cache(maxsize=256)
def _mathml(source: str, displayed: bool) -> str | None:
    from math_core import LatexError, LatexToMathML

    converter = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False)
    try:
        return converter.convert_with_local_state(source, displaystyle=displayed)
    except LatexError:
        return None
