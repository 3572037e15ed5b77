"""Which stars, underscores and tildes are emphasis.

CommonMark takes those of `2*3*4` and `__init__`, and so changes what they say. It also refuses bold
between punctuation and a letter, which is where Chinese, having no spaces, often puts it. Here a
mark opens emphasis only where arithmetic, a name or a pattern of file names would not have it.
"""

import re

from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Delimiter

_RUN = re.compile(r"\*+|_+|~+")
_WIDE = r"\u2e80-\ud7af\uff00-\uffef"
_WIDE_PUNCTUATION = r"\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f“‘—"

_OPENS_ITALIC = re.compile(rf"(?<![^\s(\[{_WIDE_PUNCTUATION}])\*(?=[^\W\d_]|[(\[“$`]|\"\w|\d+\s\w)")
_CLOSES_ITALIC = re.compile(r"(?<![\s(/])\*(?![\w(]|\.\w)")
_OPENS_BOLD = re.compile(
    rf"(?<![A-Za-z0-9)\]/\\.])[*~]++(?![\s/),])|(?<![/\\])[*~]++(?=[{_WIDE}“])"
)
_CLOSES_BOLD = re.compile(
    r"(?<![\s(/])(?!(?<=[A-Za-z0-9])[*~]++[A-Za-z0-9]|(?<=[)\]])[*~]++[\d(])[*~]"
)
# Underscores count only around a whole line of several words, which no name can be.
_OPENS_LINE = re.compile(r"(?<![^\n])_(?=[^\s_]++ [^_\n]++(?<=[.!?)。])_(?![^\n]))")
_CLOSES_LINE = re.compile(r"_(?![^\n])")

# The stars of `f(*values)` and `**kwargs`.
_UNPACKING = re.compile(r"(?<=[A-Za-z0-9]\()\*+\w+[,)]|\*{1,2}(?:args|kwargs)\b(?!\*)")

_PATTERNS = {
    "*": (_OPENS_ITALIC, _CLOSES_ITALIC),
    "**": (_OPENS_BOLD, _CLOSES_BOLD),
    "***": (_OPENS_BOLD, _CLOSES_BOLD),
    "~~": (_OPENS_BOLD, _CLOSES_BOLD),
    "_": (_OPENS_LINE, _CLOSES_LINE),
}


def rule(state: StateInline, silent: bool) -> bool:
    """Take a run of marks, and note what it may do. markdown-it pairs them up afterwards."""
    match = _RUN.match(state.src, state.pos, state.posMax)
    if silent or not match:
        return False
    run = match[0]
    state.pos = match.end()
    if run not in _PATTERNS or _UNPACKING.match(state.src, match.start()):
        state.pending += run
        return True

    opens, closes = (bool(pattern.match(state.src, match.start())) for pattern in _PATTERNS[run])
    # Two tildes make one mark, whereas each star is a mark of its own.
    marks = [run] if run == "~~" else list(run)
    for mark in marks:
        state.push("text", "", 0).content = mark
        token = len(state.tokens) - 1
        state.delimiters.append(Delimiter(ord(run[0]), 0, token, -1, opens, closes))
    return True
