"""Measure and pad text in terminal columns, of which a Chinese character takes two."""

import re

# Nearly every timeline has nbtools' own arrow, dot or ellipsis in it. Each takes one column, so
# they alone are no reason to import wcwidth and its tables.
_ONE_COLUMN_EACH = re.compile(r"[\x00-\x7f→·…]*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def width(words: str) -> int:
    """How many columns the text takes in a terminal."""
    if words.isascii() or _ONE_COLUMN_EACH.fullmatch(words):
        return len(words)
    from wcwidth import wcswidth

    # wcswidth gives up on a text with a control character. It counts as one column, as in ASCII.
    columns: int = wcswidth(_CONTROL.sub(" ", words))
    return columns


def fitted(words: str, columns: int) -> str:
    """The text in exactly so many columns: padded with spaces, or cut with an ellipsis."""
    if width(words) > columns:
        words = _longest_start(words, columns - 1) + "…"
    padding = " " * (columns - width(words))
    return words + padding


def _longest_start(words: str, columns: int) -> str:
    start = words[:columns]
    excess = width(start) - columns
    while excess > 0:
        # No character is wider than two columns, so at least half of the excess has to go.
        start = start[: -max(excess // 2, 1)]
        excess = width(start) - columns
    return start
