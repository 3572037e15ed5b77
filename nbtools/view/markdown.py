"""A model's Markdown as HTML in which markup, images and dollar signs stay text."""

import functools
import re
from html import escape
from typing import TYPE_CHECKING, Any

from nbtools.util.text import printable, valid_unicode

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# A longer text is shown as it is.
MOST_CHARACTERS = 2_000_000
_FORMULA = re.compile(
    r"\$\$[^$]{1,1000}+\$\$|\$[^\s$\d][^$`\n]{0,200}+(?<!\s)\$(?!\d)|\\\(.{1,200}?\\\)"
    r"|\\\[(?=[^][]{0,200}?[\\^_=][^][])[^][]{1,1000}+(?<=\\)\]"
)
# CommonMark will not open or close bold between punctuation and a letter, as Chinese has it.
_CHINESE_BOLD = re.compile(
    r"\*\*(?=[^*\n]{0,200}[\u3000-\u9fff\uff00-\uffef])([^\s*][^*`\[\n]{0,200}+)(?<!\s)\*\*(?!\*)"
)
_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})", re.MULTILINE)
# A paragraph with none of these has no Markdown in it, and needs no parser.
_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~#$]|^(?:[^\S\n]|[-+=]|\d+[.)])|[^\S\n]$", re.MULTILINE)


def render(source: str, most: int = MOST_CHARACTERS) -> str:
    source = printable(valid_unicode(source)).strip("\n").rstrip()
    if not _SYNTAX.search(source):
        paragraphs = (escape(p.strip("\n"), quote=False) for p in re.split(r"\n{2,}", source))
        return "".join("<p>" + p.replace("\n", "<br>\n") + "</p>\n" for p in paragraphs if p)
    if len(source) > most:
        return f"<pre style='white-space:pre-wrap'>{escape(source)}</pre>"
    return str(_parser().render(source))


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"breaks": True}).disable("image")
    parser.inline.ruler.before("escape", "literal", _literal)
    parser.add_render_rule("link_open", _link)
    return parser


def _literal(state: Any, silent: bool) -> bool:
    """Keep a formula's characters, and close bold text that ends in Chinese punctuation."""
    first = state.src[state.pos]
    pattern = _CHINESE_BOLD if first == "*" else _FORMULA if first in "$\\" else None
    if not pattern or not (match := pattern.match(state.src, state.pos, state.posMax)):
        return False
    if not silent and first == "*":
        state.push("strong_open", "strong", 1)
        state.push("text", "", 0).content = match[1]
        state.push("strong_close", "strong", -1)
    elif not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    link = tokens[index]
    if not re.match(r"https?://|mailto:", link.attrs["href"], re.IGNORECASE):
        del link.attrs["href"]
    link.attrs |= {
        "rel": "noopener noreferrer",
        "target": "_blank",
        "title": link.attrs.get("href", ""),
    }
    return str(renderer.renderToken(tokens, index, options, env))


class Growing:
    """Renders a streaming text in pieces, so that finished blocks are parsed and sent once."""

    MOST_UNSETTLED = 1500

    def __init__(self) -> None:
        self._unsettled = ""

    def add(self, more: str) -> tuple[str, str]:
        """The HTML of newly finished blocks, and of the rest."""
        source = self._unsettled + more
        cut = source.rfind("\n\n") + 1
        if _open_fence(source[:cut]):
            cut = 0
        if len(source) - cut > self.MOST_UNSETTLED:
            end = len(source) - 200
            cut = (
                max(source.rfind("\n", end - 600, end), source.rfind(" ", end - 600, end - 300)) + 1
                or end
            )
        fence = _open_fence(source[:cut])
        self._unsettled = (f"{fence}\n" if fence else "") + source[cut:]
        # A burst too large to read goes as plain text: the final page parses it anyway.
        return render(source[:cut], most=6000), render(self._unsettled)


def _open_fence(source: str) -> str:
    fence = ""
    for mark in _FENCE.findall(source):
        fence = mark if not fence else "" if mark.startswith(fence) else fence
    return fence
