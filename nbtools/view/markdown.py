"""A model's Markdown as HTML in which markup, images and dollar signs stay text.

What a model writes is not trusted. Raw HTML is escaped, an image is never fetched, and a link
leads only to the web or to mail. The patterns for formulas and bold text bound their repeats, so
that a text full of unmatched marks cannot make them slow.
"""

import functools
import re
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from nbtools.util.text import printable, valid_unicode

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# A longer text is shown as it is.
MOST_CHARACTERS = 2_000_000

_FORMULA = re.compile(
    # $$x$$
    r"\$\$[^$]{1,1000}+\$\$"
    # $x$, but not the dollar signs of two prices.
    r"|\$[^\s$\d][^$`\n]{0,200}+(?<!\s)\$(?!\d)"
    # \(x\)
    r"|\\\(.{1,200}?\\\)"
    # \[x^2\], but not escaped brackets around ordinary words.
    r"|\\\[(?=[^][]{0,200}?[\\^_=][^][])[^][]{1,1000}+(?<=\\)\]"
)
# CommonMark does not open or close bold between punctuation and a letter. Chinese has no spaces,
# so that is where its bold text often ends.
_CHINESE_BOLD = re.compile(
    r"\*\*(?=[^*\n]{0,200}[\u3000-\u9fff\uff00-\uffef])([^\s*][^*`\[\n]{0,200}+)(?<!\s)\*\*(?!\*)"
)
_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})", re.MULTILINE)
# A text with none of these has no Markdown in it, and needs no parser.
_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~#$]|^(?:[^\S\n]|[-+=]|\d+[.)])|[^\S\n]$", re.MULTILINE)
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


def render(source: str, most: int = MOST_CHARACTERS) -> str:
    """Markdown as HTML. A text of more than `most` characters is not parsed."""
    source = printable(valid_unicode(source)).strip("\n").rstrip()
    if not _SYNTAX.search(source):
        return _plain_paragraphs(source)
    if len(source) > most:
        return f"<pre style='white-space:pre-wrap'>{escape(source)}</pre>"
    return str(_parser().render(source))


def _plain_paragraphs(source: str) -> str:
    """What the parser would make of a text with no Markdown in it, without importing the parser."""
    paragraphs = []
    for block in re.split(r"\n{2,}", source):
        inner = escape(block.strip("\n"), quote=False).replace("\n", "<br>\n")
        if inner:
            paragraphs.append(f"<p>{inner}</p>\n")
    return "".join(paragraphs)


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"breaks": True}).disable("image")
    parser.inline.ruler.before("escape", "literal", _inline_rule)
    parser.add_render_rule("link_open", _render_link)
    return parser


def _inline_rule(state: Any, silent: bool) -> bool:
    """A markdown-it rule for formulas and for Chinese bold text.

    A rule returns whether it took any text at `state.pos`. When it is `silent`, the parser is only
    looking ahead, so the rule moves on without adding anything.
    """
    first = state.src[state.pos]
    if first == "*":
        return _take_chinese_bold(state, silent)
    if first in "$\\":
        return _take_formula(state, silent)
    return False


def _take_chinese_bold(state: Any, silent: bool) -> bool:
    match = _CHINESE_BOLD.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        state.push("strong_open", "strong", 1)
        state.push("text", "", 0).content = match[1]
        state.push("strong_close", "strong", -1)
    state.pos = match.end()
    return True


def _take_formula(state: Any, silent: bool) -> bool:
    """Keep a formula as text, or its stars and backslashes would be read as Markdown."""
    match = _FORMULA.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _render_link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    """Open a link in a new tab, and show where it leads when it is pointed at."""
    link = tokens[index]
    if not _SAFE_LINK.match(link.attrs["href"]):
        del link.attrs["href"]
    link.attrs |= {
        "rel": "noopener noreferrer",
        "target": "_blank",
        "title": link.attrs.get("href", ""),
    }
    return str(renderer.renderToken(tokens, index, options, env))


class Rendered(NamedTuple):
    """The HTML of a streaming text since it was last rendered."""

    settled: str
    """The blocks that have been finished since then."""
    tail: str
    """The rest, which may still change."""


class Growing:
    """Renders a streaming text in pieces, so that finished blocks are parsed and sent once."""

    MOST_UNSETTLED = 1500
    """The tail is rendered again on every update, so a block longer than this is cut in two."""
    MOST_PARSED = 6000
    """A larger burst is too fast to read and goes as plain text. The final page parses it."""

    def __init__(self) -> None:
        self._unsettled = ""

    def add(self, more: str) -> Rendered:
        source = self._unsettled + more
        cut = _end_of_finished_blocks(source)
        if len(source) - cut > self.MOST_UNSETTLED:
            cut = _break_near_end(source)
        settled = source[:cut]
        self._unsettled = source[cut:]

        fence = _open_fence(settled)
        if fence:
            # The cut fell inside a code block, so the rest has to open that block again.
            self._unsettled = f"{fence}\n{self._unsettled}"
        return Rendered(render(settled, most=self.MOST_PARSED), render(self._unsettled))


def _end_of_finished_blocks(source: str) -> int:
    """Where the last blank line is, or 0 if there is none or it is inside a code block."""
    end = source.rfind("\n\n") + 1
    if _open_fence(source[:end]):
        return 0
    return end


def _break_near_end(source: str) -> int:
    """A place to cut a long block, 200 to 800 characters before its end.

    Spaces are looked for only in the earlier half of that range, so a late line break wins.
    """
    earliest = len(source) - 800
    halfway = len(source) - 500
    latest = len(source) - 200
    line_break = source.rfind("\n", earliest, latest)
    space = source.rfind(" ", earliest, halfway)
    found = max(line_break, space)
    if found < 0:
        return latest
    return found + 1


def _open_fence(source: str) -> str:
    """The fence of the code block that is still open at the end of `source`, or nothing."""
    fence = ""
    for mark in _FENCE.findall(source):
        if not fence:
            fence = mark
        elif mark.startswith(fence):
            fence = ""
    return fence
