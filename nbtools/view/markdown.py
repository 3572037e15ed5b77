"""A model's Markdown as HTML, in which nothing that it wrote is lost or becomes markup.

dialect.py says how the text is read. Parsing is slow, so the finished blocks of a streaming answer
are rendered ahead and remembered, and little is left to do after the last token.
"""

import re
from collections import deque
from html import escape
from typing import NamedTuple

from nbtools import keys
from nbtools.util.text import printable, valid_unicode

# A longer text is shown as it is.
MOST_CHARACTERS = 2_000_000
# One reading ahead takes this many characters, so that it is worth while but holds up no interrupt.
_LEAST_AHEAD = 4000
_MOST_AHEAD = 30_000

# A text with none of these has no Markdown in it, and needs no parser.
_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~#$]|^(?:[^\S\n]|[-+=]|\d+[.)])|[^\S\n]$", re.MULTILINE)


class _Beginning(NamedTuple):
    """The finished blocks that an answer begins with."""

    source: str = ""
    html: str = ""
    coloured: int = 0
    """How many characters of code in them are highlighted."""
    unfinished: int = 0
    """How long the next block is known to be."""


_beginnings: deque[_Beginning] = deque(maxlen=4)


def render(source: str, most: int = MOST_CHARACTERS) -> str:
    """Markdown as HTML. If more than `most` characters are left to parse, they stay plain."""
    source = cleaned(source).lstrip("\n")
    if not _SYNTAX.search(source.rstrip()):
        return _plain_paragraphs(source.rstrip())
    known = _beginning_of(source)
    rest = source[len(known.source) :]
    if len(rest) > most:
        return f"{known.html}<pre style='white-space:pre-wrap'>{escape(rest)}</pre>"
    return _extended(known, rest).html


def read_ahead(source: str) -> None:
    """Render more of a streaming text's finished blocks, for `render` to find."""
    if not _LEAST_AHEAD <= len(source) <= MOST_CHARACTERS:
        return
    source = cleaned(source).lstrip("\n")
    known = _beginning_of(source)
    # A long block is looked at again only when it has doubled, which keeps the work linear.
    needed = max(_LEAST_AHEAD, 2 * known.unfinished)
    start = len(known.source)
    ahead = source[start : start + max(_MOST_AHEAD, needed)]
    if len(ahead) < needed:
        return

    end = end_of_finished_blocks(ahead)
    longer = _extended(known, ahead[:end])._replace(unfinished=len(ahead) - end)
    if _beginnings and _beginnings[-1] is known:
        _beginnings.pop()
    _beginnings.append(longer)


def cleaned(source: str) -> str:
    # Keys are hidden first, since highlighting would cut one into pieces that are not recognised.
    return keys.hide(printable(valid_unicode(source)))


def end_of_finished_blocks(source: str) -> int:
    """Where the last block after a blank line begins. No later text can change those before it."""
    if not _SYNTAX.search(source):
        return source.rstrip("\n").rfind("\n\n") + 1

    from nbtools.view import dialect

    # The last line is left out, since "1" may yet become the next item of a list.
    whole_lines = source[: source.rfind("\n") + 1]
    lines = whole_lines.split("\n")
    for token in reversed(dialect.blocks(whole_lines)):
        if token.level == 0 and token.map and token.map[0] and not lines[token.map[0] - 1].strip():
            return len("\n".join(lines[: token.map[0]])) + 1
    return 0


def _beginning_of(source: str) -> _Beginning:
    # Another thread may be reading ahead, so this looks through a copy.
    found = [known for known in reversed(_beginnings.copy()) if source.startswith(known.source)]
    return max(found, key=lambda known: len(known.source), default=_Beginning())


def _extended(known: _Beginning, more: str) -> _Beginning:
    from nbtools.view import dialect

    counts = {"coloured": known.coloured}
    html = dialect.PARSER.render(more, counts)
    return _Beginning(known.source + more, known.html + html, counts["coloured"])


def _plain_paragraphs(source: str) -> str:
    """What the parser would make of a text with no Markdown in it, without importing the parser."""
    paragraphs = []
    for block in re.split(r"\n{2,}", source):
        inner = escape(block.strip("\n"), quote=False).replace("\n", "<br>\n")
        if inner:
            paragraphs.append(f"<p>{inner}</p>\n")
    return "".join(paragraphs)
