"""The small tables with which the magics answer."""

from collections.abc import Sequence

from nbtools import keys
from nbtools.util.text import printable
from nbtools.view.pen import text
from nbtools.view.text import fitted, width

_CELL = "text-align:left;vertical-align:top;padding:2px 18px 2px 4px"


def table(
    rows: Sequence[Sequence[str]], notes: Sequence[str] = (), code: bool = False
) -> dict[str, str]:
    """A MIME bundle. With `code`, the first column is set as code."""
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    rows = list(zip(*columns, strict=True))
    widths = [max(map(width, column)) for column in columns]
    lines = ["  ".join(map(fitted, row, widths)).rstrip() for row in rows]
    first = "font-family:Menlo,Consolas,monospace" if code else "opacity:0.7"
    body = "".join(
        "<tr style='background:transparent'>"
        + "".join(
            f"<td style='{_CELL};{'' if i else first}'>{text(c)}</td>" for i, c in enumerate(row)
        )
        + "</tr>"
        for row in rows
    )
    markup = f"<table style='margin:0;font-size:13px'>{body}</table>" if rows else ""
    markup += "".join(
        f"<div style='padding:2px 4px;font-size:12px;opacity:0.7'>{text(n)}</div>" for n in notes
    )
    return {
        "text/html": keys.hide(f"<div class='tex2jax_ignore mathjax_ignore'>{markup}</div>"),
        "text/plain": keys.hide(printable("\n".join([*lines, *notes]))),
    }
