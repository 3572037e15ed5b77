"""The one HTML renderer: the widget's rows, and the page that is saved.

A row is a <details> element, so it opens and closes with no script. The pen that is passed around
says whom the HTML is for. A saved page has every row's body and fixed times. The widget gets a
body only for a row that is opened, and leaves the running clocks to the browser.
"""

import json
from collections.abc import Collection, Sequence

from nbtools import keys
from nbtools.record import Turn
from nbtools.util.text import clip
from nbtools.view import approval, details, markdown, outline, rounds, rows, streaming
from nbtools.view import text as plain
from nbtools.view.outline import Item
from nbtools.view.pen import OPTIONAL_RULES, Pen, attribute, text
from nbtools.view.rows import Line

# MathJax 2 and MathJax 3 each skip one of these classes. Without them, "$5 and $6" is a formula.
_ROOT_CLASSES = "nbt tex2jax_ignore mathjax_ignore"
# These rows have no line that could stand for them in a glimpse.
_ASIDES = ("attached", "figure", "note")
# Parsing a longer answer would keep an interrupted cell from ending at once.
_INTERRUPTED_MARKDOWN_CHARACTERS = 20_000
# While a turn runs, an opened row is drawn again and again, so it shows only its latest part.
_LATEST_REASONING = slice(-2000, None)
_LATEST_HIDDEN_ROWS = slice(-200, None)


def page(turn: Turn, opened: Collection[str] = (), notes: Sequence[str] = ()) -> str:
    """A whole turn as it is saved. The rows whose keys are in `opened` start out open."""
    pen = Pen(rows.elapsed(turn) or 0)
    shown = outline.FINAL.shown(turn, opened)
    drawn = [row(pen, item, item.key in opened) for item in shown]
    footnotes = [pen("div", "foot dim", text(note)) for note in [*rows.footnotes(turn), *notes]]
    return _root(
        f"<style>{OPTIONAL_RULES}</style>",
        _box(pen, turn, drawn),
        _answer_block(pen, _final_answer(pen, turn)),
        *footnotes,
    )


def glimpse(turn: Turn, answer: str) -> str:
    """A running turn with rows that do not open, small enough to send a few times a second."""
    pen = Pen(turn.clock())
    shown = outline.GLIMPSE.shown(turn)
    drawn = [_summary(pen, "div", item) for item in shown if item.kind not in _ASIDES]
    return _root(_box(pen, turn, drawn), _answer_block(pen, markdown.render(answer)))


def _root(*parts: str) -> str:
    # The data attribute keeps JupyterLab from taking the keys that are pressed on a row.
    opening = f"<div class='{_ROOT_CLASSES}' data-lm-suppress-shortcuts='true'>"
    return keys.hide(f"{opening}{''.join(parts)}</div>")


def _box(pen: Pen, turn: Turn, drawn_rows: list[str]) -> str:
    return pen("div", "box", head(pen, turn) + "".join(drawn_rows))


def _answer_block(pen: Pen, answer: str) -> str:
    if not answer:
        return ""
    return pen("div", "answer", answer)


def _final_answer(pen: Pen, turn: Turn) -> str:
    structured = turn.answer
    if structured:
        value = json.dumps(structured.arguments, ensure_ascii=False, indent=2)
        answer = pen.pre(clip(value, details.LIVE_CHARACTERS))
    elif turn.status == "interrupted":
        answer = markdown.render(rows.answer(turn), most=_INTERRUPTED_MARKDOWN_CHARACTERS)
    else:
        answer = markdown.render(rows.answer(turn))

    warning = rows.incomplete(turn)
    if warning:
        answer += pen("div", "warn", warning)
    return answer


def head(pen: Pen, turn: Turn) -> str:
    """The line that sums up a turn."""
    header = rows.header(turn)
    facts = "".join(f" · {fact}" for fact in header.facts)
    title = f"<b>{text(header.model)}</b>" + pen("span", "dim", text(facts))
    if header.alert:
        tone = "bad" if turn.status == "failed" else "warn"
        title += pen("span", "dim", " · ") + pen("span", tone, header.alert)

    totals = rows.dotted(_turn_clock(pen, turn), *header.totals)
    inner = pen("span", "title", title) + pen("span", "dim", totals)
    if pen.live:
        # The widget has an element of its own for this line, which also holds the Stop button.
        return inner
    return pen("div", "head", inner)


def _turn_clock(pen: Pen, turn: Turn) -> str:
    if pen.live:
        return "<span data-since='0'></span>"
    return text(rows.seconds(rows.elapsed(turn)))


def row(pen: Pen, item: Item, opened: bool) -> str:
    """One row, with the buttons for approval if the widget is to ask for it."""
    if item.kind == "note":
        return pen("div", "aside warn", text("\n".join(item.round.notes)))
    if item.kind == "attached":
        return details.attached(pen, item.attachments)
    if item.kind == "figure" and item.call:
        return details.figures(pen, item.call)

    inner = _summary(pen, "summary", item)
    if opened or not pen.live:
        inner += _body(pen, item)
    opening = "<details open>" if opened else "<details>"
    drawn = f"{opening}{inner}</details>"
    if pen.live and item.call and item.call.status == "waiting":
        drawn += approval.html(pen, item.call)
    return drawn


def _body(pen: Pen, item: Item) -> str:
    """What a row shows when it is opened."""
    match item.kind:
        case "call" if item.call:
            return details.call(pen, item.call, item.round, item.following)
        case "round" if item.turn:
            return rounds.body(pen, item.turn, item.number)
        case "reasoning":
            return pen.body(pen.pre(streaming.reasoning(item.round, _LATEST_REASONING)))
        case "said":
            return pen.body(markdown.render(item.round.text))
    return _gap_body(pen, item.hidden)


def _gap_body(pen: Pen, hidden: tuple[Item, ...]) -> str:
    """The rows that a gap hides, as text, which takes a fraction of the room of their HTML."""
    if pen.live:
        hidden = hidden[_LATEST_HIDDEN_ROWS]
    lines = []
    for item in hidden:
        lines += plain.lines(item, narrow=True)
    return pen.body(pen.pre("\n".join(lines)))


def _summary(pen: Pen, tag: str, item: Item) -> str:
    """The part of a row that is always in sight."""
    line = rows.line(item)
    if item.kind in ("round", "call"):
        cells = _timed_cells(pen, item, line)
    else:
        label = pen("span", "in", text(line.name) + "&ensp;")
        cells = pen("span", "wide", label + _note(pen, line))
    return pen(tag, "row", _mark(pen, line) + cells)


def _timed_cells(pen: Pen, item: Item, line: Line) -> str:
    bars = "".join(map(pen.bar, line.bars))
    cells = [
        pen("span", "name", _name(pen, line)),
        pen("span", "note", _alone_hint(pen, item) + _note(pen, line)),
        pen("span", "track", bars),
        _time(pen, line),
    ]
    return "".join(cells)


def _mark(pen: Pen, line: Line) -> str:
    classes = f"mark {line.tone}"
    if line.mark == rows.ARROW:
        classes += " arrow"
    tooltip = _tooltip(line.status) if line.status else ""
    return pen("span", classes, line.mark, tooltip)


def _name(pen: Pen, line: Line) -> str:
    if line.arguments is None:
        return text(line.name)
    return pen("span", "in code", f"<b>{text(line.name)}</b>({text(line.arguments)})")


def _note(pen: Pen, line: Line) -> str:
    tone = "bad" if line.tone == "bad" else "dim"
    note = pen("span", tone, text(line.note))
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
