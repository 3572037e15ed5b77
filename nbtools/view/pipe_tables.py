"""Markdown's tables, with every cell kept and no number broken over two lines.

markdown-it's own rule drops the cells that the header has no column for, and cuts a formula at
its bars.
"""

import re
from collections.abc import Callable

from markdown_it.rules_block import StateBlock

from nbtools.view import formulas
from nbtools.view.pen import SAVED

_RULER_CELL = re.compile(r":?-+:?")
_RULER = re.compile(r"(?!- )[-:| \t]{3,}")
_MARK = re.compile(r"`[^`]{1,1000}+`|\\[^\\]|[|$]")
_NUMBER = re.compile(r"\W*+(?:\d[\d\W]*+\w{0,3}\W*+)?")
_UNBREAKABLE = re.compile(r"[A-Za-z0-9.,]*")
# Digits with hyphens or spaces between them, such as a date, which a browser would break.
_JOINED_DIGITS = re.compile(r"(<[^>]*>(?:\\[(\[][^<]*)?)|(?<!\d)\d++(?:[-–/ ]\d++)++")
# A longer cell is a sentence, and may wrap.
_SHORT_CELL = 30


def line(state: StateBlock, number: int) -> str:
    """A line without its indent, and without the marks of the quotes and lists around it."""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take a table as one token, which has its rows in `meta`."""
    if start + 1 >= end or state.sCount[start + 1] < state.blkIndent:
        return False
    ruler = line(state, start + 1)
    if "|" not in ruler or not _RULER.fullmatch(ruler) or "|" not in line(state, start):
        return False
    columns = _cells(ruler, 0)
    if not all(map(_RULER_CELL.fullmatch, columns)):
        return False
    if silent:
        return True

    after = start + 2
    while after < end and state.sCount[after] >= state.blkIndent and "|" in line(state, after):
        after += 1
    rows = [_cells(line(state, n), len(columns)) for n in [start, *range(start + 2, after)]]
    token = state.push("table", "table", 0)
    token.map = [start, after]
    token.meta = {"columns": columns, "rows": rows}
    state.line = after
    return True


def _cells(row: str, columns: int) -> list[str]:
    """Bars inside code and formulas divide cells only if the row would be short without them."""
    row = row.strip().removeprefix("|")
    cells = _split(row, keep_spans=True)
    if len(cells) < columns:
        return _split(row, keep_spans=False)
    return cells


def _split(row: str, keep_spans: bool) -> list[str]:
    cells: list[list[str]] = [[]]
    position = 0
    while mark := _MARK.search(row, position):
        cells[-1].append(row[position : mark.start()])
        formula = formulas.at(row, mark.start(), len(row))
        piece = formula.written if formula else mark[0]
        if not keep_spans and len(piece) > 2 and "|" in piece.replace(r"\|", ""):
            piece = piece[0]
        position = mark.start() + len(piece)
        if piece == "|":
            cells.append([])
        else:
            # In a formula, an escaped bar is TeX's double bar.
            cells[-1].append(piece if formula else piece.replace(r"\|", "|"))
    cells[-1].append(row[position:])
    if len(cells) > 1 and cells[-1] == [""]:
        cells.pop()
    return ["".join(pieces).strip() for pieces in cells]


def html(columns: list[str], rows: list[list[str]], inline: Callable[[str], str]) -> str:
    """A table in a box that scrolls sideways. `inline` makes HTML of a cell's Markdown."""
    header, *body = rows
    wordy = {n for row in body for n, cell in enumerate(row) if not _NUMBER.fullmatch(cell)}
    sides = [_side(ruler, n in wordy) for n, ruler in enumerate(columns)]

    def row_html(tag: str, row: list[str]) -> str:
        drawn = []
        for n, cell in enumerate(row):
            side = sides[n] if n < len(sides) else "left"
            drawn.append(_cell(tag, cell, inline(cell), side))
        return f"<tr>{''.join(drawn)}</tr>"

    head = f"<thead>{row_html('th', header)}</thead>"
    rest = "".join(row_html("td", row) for row in body)
    table = SAVED("table", "grid", f"{head}<tbody>{rest}</tbody>")
    return SAVED("div", "scroll", table) + "\n"


def _side(ruler: str, wordy: bool) -> str:
    if ruler.endswith(":"):
        return "center" if ruler.startswith(":") else "right"
    return "left" if wordy or ruler.startswith(":") else "right"


def _cell(tag: str, source: str, inner: str, side: str) -> str:
    """Jupyter aligns cells to the right, so a plain number needs no style, which saves room."""
    styles = []
    if side != "right":
        styles.append(f"text-align:{side}")
    if len(source) > _SHORT_CELL:
        styles.append("min-width:18em")
        inner = _JOINED_DIGITS.sub(_unbroken, inner)
    elif not _UNBREAKABLE.fullmatch(source):
        styles.append("white-space:nowrap")
    if not styles:
        return f"<{tag}>{inner}</{tag}>"
    return f"<{tag} style='{';'.join(styles)}'>{inner}</{tag}>"


def _unbroken(match: re.Match[str]) -> str:
    if match[1]:
        # This is a tag or a formula, which must stay as it is.
        return match[0]
    return f"<span style='white-space:nowrap'>{match[0]}</span>"
