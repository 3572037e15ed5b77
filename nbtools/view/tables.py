"""The small tables with which the magics answer."""

from collections.abc import Sequence

from nbtools import keys
from nbtools.util.text import printable
from nbtools.view.columns import fitted, width
from nbtools.view.pen import text

Rows = Sequence[Sequence[str]]

# The styles are inline because Jupyter strips style sheets from a notebook that is not trusted.
_CELL_STYLE = "text-align:left;vertical-align:top;padding:2px 18px 2px 4px"
_CODE_STYLE = "font-family:Menlo,Consolas,monospace"
_LABEL_STYLE = "opacity:0.7"
_NOTE_STYLE = "padding:2px 4px;font-size:12px;opacity:0.7"


def table(rows: Rows, notes: Sequence[str] = (), code: bool = False) -> dict[str, str]:
    """A MIME bundle of rows with notes below them. With `code`, the first column is set as code."""
    rows = _without_empty_columns(rows)
    first_style = _CODE_STYLE if code else _LABEL_STYLE
    return {
        "text/html": keys.hide(_as_html(rows, notes, first_style)),
        "text/plain": keys.hide(_as_text(rows, notes)),
    }


def _without_empty_columns(rows: Rows) -> Rows:
    columns = [column for column in _transposed(rows) if any(column)]
    return _transposed(columns)


def _transposed(rows: Rows) -> Rows:
    return list(zip(*rows, strict=True))


def _as_text(rows: Rows, notes: Sequence[str]) -> str:
    widths = [max(map(width, column)) for column in _transposed(rows)]
    lines = []
    for row in rows:
        cells = map(fitted, row, widths)
        lines.append("  ".join(cells).rstrip())
    lines += notes
    return printable("\n".join(lines))


def _as_html(rows: Rows, notes: Sequence[str], first_style: str) -> str:
    markup = ""
    if rows:
        body = "".join(_html_row(row, first_style) for row in rows)
        markup = f"<table style='margin:0;font-size:13px'>{body}</table>"
    for note in notes:
        markup += f"<div style='{_NOTE_STYLE}'>{text(note)}</div>"
    # These classes keep MathJax from reading dollar signs as formulas.
    return f"<div class='tex2jax_ignore mathjax_ignore'>{markup}</div>"


def _html_row(row: Sequence[str], first_style: str) -> str:
    first, *others = row
    cells = _html_cell(first, first_style) + "".join(map(_html_cell, others))
    return f"<tr style='background:transparent'>{cells}</tr>"


def _html_cell(words: str, style: str = "") -> str:
    return f"<td style='{_CELL_STYLE};{style}'>{text(words)}</td>"
