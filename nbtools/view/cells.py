"""The HTML of the part of a row that is always in sight: its mark, name, note, bars and time."""

from nbtools.view import rows
from nbtools.view.outline import Item
from nbtools.view.pen import Pen, attribute, text
from nbtools.view.rows import Line

_GUIDE = "<span style='margin:0 12px 0 4px;padding:6px 0;border-left:2px solid #7c6cf0'></span>"
# Rows that are nested deeper than this are not indented further, or no room would be left.
_DEEPEST_INDENT = 6


def summary(pen: Pen, tag: str, item: Item) -> str:
    line = rows.line(item)
    if item.kind in ("round", "call"):
        cells = _timed_cells(pen, item, line)
    else:
        label = _indent(item) + _label(pen, item, line)
        cells = [pen("span", "wide", f"{label}&ensp;{_note(pen, line)}")]
    # The spaces keep the cells apart where a row has no styles.
    return pen(tag, "row", " ".join([_mark(pen, line), *cells]))


def brief_summary(pen: Pen, item: Item) -> str:
    """The line of a row whose details are not saved. A call that went well gets no bar or class."""
    if item.status != "ok" or item.scope.depth:
        return summary(pen, "summary", item)
    line = rows.line(item)
    name = text(f"{line.number} {line.name}({line.arguments})")
    cells = f"<b>{line.mark}</b> <tt>{name}</tt> <span>{text(line.note)}</span> {_time(pen, line)}"
    return f"<summary>{cells}</summary>"


def _indent(item: Item) -> str:
    """A guide for each call that the row is inside. The cell holds it, so no bar is moved."""
    return _GUIDE * min(item.scope.depth, _DEEPEST_INDENT)


def _label(pen: Pen, item: Item, line: Line) -> str:
    if item.kind in ("fold", "chat", "answer"):
        return text(line.name)
    return pen("span", "in", text(line.name))


def _timed_cells(pen: Pen, item: Item, line: Line) -> list[str]:
    return [
        pen("span", "name code" if item.call else "name", _indent(item) + _name(pen, line)),
        pen("span", "note", _alone_hint(pen, item) + _note(pen, line)),
        pen("span", "track", "".join(map(pen.bar, line.bars))),
        _time(pen, line),
    ]


def _mark(pen: Pen, line: Line) -> str:
    classes = f"mark {line.tone}"
    if line.mark == rows.ARROW:
        classes += " arrow"
    # A tick needs no explaining, and most rows have one.
    tooltip = "" if line.status in ("", "ok") else _tooltip(line.status)
    return pen("span", classes, line.mark, tooltip)


def _name(pen: Pen, line: Line) -> str:
    if line.arguments is None:
        return text(line.name)
    return f"<small>{line.number}</small> <b>{text(line.name)}</b>({text(line.arguments)})"


def _note(pen: Pen, line: Line) -> str:
    tone = "bad" if line.tone == "bad" else "dim"
    note = pen("span", tone, text(line.note)) if line.note else ""
    if not line.warning:
        return note
    warning = text(line.warning)
    if line.note:
        warning += " · "
    return pen("span", "warn", warning) + note


def _alone_hint(pen: Pen, item: Item) -> str:
    """Mark a call that ran alone, but only where it had others to overlap with."""
    if item.call is None or len(item.round.calls) <= 1:
        return ""
    reason = rows.why_alone(item.call)
    if not reason:
        return ""
    tooltip = _tooltip(f"Ran alone: {reason}. Open the row for more.")
    return pen("span", "dim", "alone · ", tooltip)


def _tooltip(words: str) -> str:
    return f"title='{attribute(words)}'"


def _time(pen: Pen, line: Line) -> str:
    span = line.span
    if span is None:
        return pen("span", "time")
    if span.end is not None:
        return pen("span", "time", text(rows.seconds(span.end - span.start)))
    if pen.live:
        # The browser counts up from this time, so a running row needs no updates.
        return pen("span", "time", extra=f"data-since='{span.start}'")
    return pen("span", "time")
