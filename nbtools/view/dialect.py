"""The Markdown that models write, as a markdown-it parser. Importing this is slow.

It departs from CommonMark wherever that would drop characters that may have been meant:

- Backslashes, entities, HTML, link definitions and `=` under a line stay as they are written.
- A link that does not lead to the web or to mail stays text, so `handlers[0](event)` is whole.
- A list item keeps its own number. A plus sign is no bullet, and `>>>` or `>=` no quote.
- emphasis.py, formulas.py and pipe_tables.py have the rules for their parts.

A markdown-it rule returns whether it took any text. When it is `silent`, the parser is only looking
ahead, so the rule adds nothing.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from nbtools.view import emphasis, formulas, highlight, pipe_tables
from nbtools.view.pen import SAVED, attribute, text
from nbtools.view.pipe_tables import line

_BlockRule = Callable[[StateBlock, int, int, bool], bool]

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_INLINE_SYNTAX = re.compile(r"[\\`*_\[<~$\n]")
_ESCAPED_PRICE = re.compile(r"(?<![A-Za-z0-9:.])\\\$(?=\d)")
_ESCAPE = re.compile(r"\\[\\$*_~\[]?")
_CODE_SPAN = re.compile(r"`[^`]*+`")
_DISPLAY_MARK = re.compile(r"\$\$|(?<!\\)\\[][]|\\(?:begin|end)\{(?:align|equation|gather)\*?\}")
_MOST_FORMULA_LINES = 60
# markdown-it drops whatever is nested too deeply for it, so deeper marks are left as text.
_DEEPEST = 30
_LONGEST_PENDING = 1000
# Colours cost time and room, so an answer has them for this many characters of code.
_COLOURED_CHARACTERS = 40_000
# Some lexers take quadratic time over code that is not well formed.
_LONGEST_COLOURED_BLOCK = 12_000


def _literal(state: StateInline, silent: bool) -> bool:
    """Take a formula, or else a backslash together with the mark that it disarms."""
    if not silent and len(state.pending) > _LONGEST_PENDING:
        # markdown-it copies the pending text whenever it adds to it.
        state.pushPending()
    if state.src[state.pos] not in "$\\":
        return False

    formula = formulas.at(state.src, state.pos, state.posMax)
    if formula:
        if not silent:
            state.push("formula", "", 0).meta = {"formula": formula}
        state.pos += len(formula.written)
        return True

    escape = _ESCAPE.match(state.src, state.pos, state.posMax)
    if not escape:
        return False
    if not silent:
        state.pending += "$" if _ESCAPED_PRICE.match(state.src, state.pos) else escape[0]
    state.pos = escape.end()
    return True


def _formula_lines(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keep a formula's lines in one paragraph, or `- b` would begin a list."""
    after = _end_of_formula(state, start, min(end, start + _MOST_FORMULA_LINES))
    if after is None:
        return False
    if not silent:
        state.push("paragraph_open", "p", 1).map = [start, after]
        inline = state.push("inline", "", 0)
        inline.content = state.getLines(start, after, state.blkIndent, False).strip()
        inline.children = []
        state.push("paragraph_close", "p", -1)
        state.line = after
    return True


def _end_of_formula(state: StateBlock, start: int, end: int) -> int | None:
    """The line after the formula that the line `start` leaves open, if it does."""
    first = line(state, start)
    if not _count_display_marks(first) % 2:
        return None
    after = start + 1
    marks = 1
    while after < end and marks % 2:
        words = line(state, after)
        if not words or words.startswith(("```", "~~~")):
            break
        marks += _count_display_marks(words)
        after += 1
    # A mark on a line of its own begins a formula even if the answer broke off before its end.
    if marks % 2 and not _DISPLAY_MARK.fullmatch(first.strip()):
        return None
    return after


def _count_display_marks(words: str) -> int:
    marks = _DISPLAY_MARK.findall(_CODE_SPAN.sub("", words))
    return len(marks)


def _heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Hash signs at the end of a heading are dropped only if they mirror those at its start."""
    if not rules_block.heading(state, start, end, silent):
        return False
    if not silent:
        opening, inline, _ = state.tokens[-3:]
        words = line(state, start).removeprefix(opening.markup).strip()
        if opening.markup == "#" or not words.endswith(f" {opening.markup}"):
            inline.content = words
    return True


def _except_at(pattern: str, rule: _BlockRule) -> _BlockRule:
    """The rule, but not for a line that begins with the pattern or is nested too deeply."""
    exception = re.compile(pattern)

    def guarded(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        first = state.bMarks[start] + state.tShift[start]
        if state.level > _DEEPEST or exception.match(state.src, first, state.eMarks[start]):
            return False
        return rule(state, start, end, silent)

    return guarded


def _draw_formula(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return formulas.html(tokens[index].meta["formula"])


def _draw_break(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """A displayed formula has a line of its own already."""
    for neighbour in tokens[max(index - 1, 0) : index + 2]:
        if neighbour.type == "formula" and neighbour.meta["formula"].displayed:
            return "\n"
    return "<br>\n"


def _draw_link(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Open a link in a new tab, and show where it leads when it is pointed at."""
    link = tokens[index].attrs
    address = attribute(str(link["href"]))
    tooltip = f"{address} {attribute(str(link.get('title', '')))}".strip()
    opening = f'<a href="{address}" rel="noopener noreferrer" target="_blank" title="{tooltip}">'
    if tokens[index + 1].type == "link_close":
        return opening + address
    return opening


def _link(rule: Callable[[StateInline, bool], bool]) -> Callable[[StateInline, bool], bool]:
    """The rule for links, tried only where a safe address follows closely."""
    ahead = re.compile(r"\[(?:[^][]|\[[^][]{0,200}+\]){0,500}+\]\(<?(?i:https?://|mailto:)")

    def guarded(state: StateInline, silent: bool) -> bool:
        return bool(ahead.match(state.src, state.pos, state.posMax)) and rule(state, silent)

    return guarded


def _draw_code(_renderer: Any, tokens: Sequence[Token], index: int, _: Any, env: Any) -> str:
    code = tokens[index].content
    info = tokens[index].info.strip()
    coloured = env.get("coloured", 0) + len(code)
    if info and len(code) <= _LONGEST_COLOURED_BLOCK and coloured <= _COLOURED_CHARACTERS:
        env["coloured"] = coloured
        inner = highlight.html(SAVED, code, language=info.split()[0].lower())
    else:
        inner = text(code)
    label = SAVED("div", "language", text(info)) if info else ""
    listing = SAVED("pre", "listing", SAVED("code", "source", inner))
    return SAVED("div", "snippet", label + listing) + "\n"


def _draw_table(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return pipe_tables.html(**tokens[index].meta, inline=_inline)


def _inline(source: str) -> str:
    if not _INLINE_SYNTAX.search(source):
        return text(source)
    return str(PARSER.renderInline(source))


def _draw_numbered_list(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # Jupyter would count a nested list in letters.
    return "<ol style='list-style-type:decimal'>\n" if tokens[index].level else "<ol>\n"


def _draw_item(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    number = tokens[index].info
    return f"<li value={number}>" if number else "<li>"


class _Parser(MarkdownIt):
    """markdown-it with the rules above."""

    def __init__(self) -> None:
        super().__init__("js-default", {"breaks": True})
        self.disable(["image", "reference", "entity", "lheading", "html_inline", "html_block"])
        # These two join neighbouring texts, in quadratic time.
        self.disable(["fragments_join", "text_join"])
        self._change_inline_rules()
        self._change_block_rules()
        for kind, draw in _DRAWERS.items():
            self.add_render_rule(kind, draw)

    def _change_inline_rules(self) -> None:
        rules = self.inline.ruler
        rules.disable(["escape", "strikethrough"])
        rules.before("text", "literal", _literal)
        rules.at("emphasis", emphasis.rule)
        rules.at("link", _link(rules_inline.link))

    def _change_block_rules(self) -> None:
        rules = self.block.ruler
        # `alt` names the blocks that a rule's block may interrupt.
        rules.at("table", pipe_tables.rule, {"alt": ["paragraph"]})
        rules.before("paragraph", "formula", _formula_lines, {"alt": ["paragraph"]})
        rules.at("heading", _heading, {"alt": ["paragraph", "blockquote"]})
        bullets = _except_at(r"\+|0\d", rules_block.list_block)
        rules.at("list", bullets, {"alt": ["paragraph", "blockquote"]})
        quotes = _except_at(r">(?:>>|[=\d])", rules_block.blockquote)
        rules.at("blockquote", quotes, {"alt": ["paragraph", "blockquote", "list"]})

    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))

    def normalizeLinkText(self, link: str) -> str:
        return link


_DRAWERS: dict[str, Callable[..., str]] = {
    "formula": _draw_formula,
    "softbreak": _draw_break,
    "hardbreak": _draw_break,
    "link_open": _draw_link,
    "fence": _draw_code,
    "code_block": _draw_code,
    "table": _draw_table,
    "ordered_list_open": _draw_numbered_list,
    "list_item_open": _draw_item,
}
PARSER = _Parser()


def blocks(source: str) -> list[Token]:
    """The tokens of a text's blocks alone, which take far less time than their contents do."""
    tokens: list[Token] = []
    PARSER.block.parse(source, PARSER, {}, tokens)
    return tokens
