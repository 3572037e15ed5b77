"""The one HTML renderer: the widget's rows, and the page that is saved."""

import json
from collections.abc import Collection

from nbtools import frontend, keys
from nbtools.record import Turn
from nbtools.util.text import clip
from nbtools.view import details, markdown, rows
from nbtools.view import text as plain
from nbtools.view.pen import OPTIONAL_RULES, Pen, attribute, text
from nbtools.view.rows import Item, Line

# The two generations of MathJax each skip a class; without them "$5 and $6" is a formula.
ROOT = "nbt tex2jax_ignore mathjax_ignore"


def page(turn: Turn, opened: Collection[str] = ()) -> str:
    pen = Pen(turn.duration or turn.clock())
    shown = rows.final(turn, opened)
    drawn = "".join(row(pen, item, item.key in opened) for item in shown)
    if turn.answer:
        value = json.dumps(turn.answer.arguments, ensure_ascii=False, indent=2)
        answer = pen.pre(clip(value, details.LIVE_CHARACTERS))
    elif turn.status == "interrupted":
        # Parsing a long answer would keep the cell from ending at once.
        answer = markdown.render(rows.answer(turn), most=20_000)
    else:
        answer = markdown.render(rows.answer(turn))
    if unfinished := rows.incomplete(turn):
        answer += pen("div", "warn", unfinished)
    notes = "".join(pen("div", "foot dim", text(note)) for note in turn.notes)
    return _whole(pen, f"<style>{OPTIONAL_RULES}</style>", head(pen, turn) + drawn, answer, notes)


def glimpse(turn: Turn, answer: str) -> str:
    """A running turn, small enough to send whole a few times a second."""
    pen = Pen(turn.clock())
    shown = rows.window(list(rows.items(turn)), 0, 12, (), most=14)
    drawn = "".join(_summary(pen, "div", i) for i in shown if i.kind not in ("figure", "note"))
    return _whole(pen, "", head(pen, turn) + drawn, markdown.render(answer), "")


def _whole(pen: Pen, style: str, box: str, answer: str, notes: str) -> str:
    inner = pen("div", "box", box) + (answer and pen("div", "answer", answer)) + notes
    return keys.hide(f"<div class='{ROOT}' data-lm-suppress-shortcuts='true'>{style}{inner}</div>")


def head(pen: Pen, turn: Turn) -> str:
    header = rows.header(turn)
    title = f"<b>{text(header.model)}</b>"
    title += pen("span", "dim", text("".join(f" · {fact}" for fact in header.facts)))
    if header.alert:
        tone = "bad" if turn.status == "failed" else "warn"
        title += pen("span", "dim", " · ") + pen("span", tone, header.alert)
    clock = (
        "<span data-since='0'></span>"
        if pen.live
        else text(rows.seconds(turn.duration or turn.clock()))
    )
    inner = pen("span", "title", title) + pen("span", "dim", " · ".join([clock, *header.totals]))
    return inner if pen.live else pen("div", "head", inner)


def row(pen: Pen, item: Item, opened: bool) -> str:
    """A live row gets its body only once it is opened."""
    if item.kind == "note":
        return pen("div", "aside warn", text("\n".join(item.round.notes)))
    if item.kind == "figure" and item.call:
        return details.figures(pen, item.call)
    body = _body(pen, item) if opened or not pen.live else ""
    drawn = f"<details{' open' * opened}>{_summary(pen, 'summary', item)}{body}</details>"
    if pen.live and item.call and item.call.status == "waiting":
        drawn += pen.body(pen.pre(frontend.spelled_out(item.call)) + _CHOICES)
    return drawn


_CHOICES = (
    "<div class='nbt-choices'><button data-do='allow'>Allow</button>"
    "<button data-do='deny'>Deny</button>"
    "<input placeholder='Reason to deny (optional)' aria-label='Reason to deny'></div>"
)


def _body(pen: Pen, item: Item) -> str:
    match item.kind:
        case "call" if item.call:
            return details.call(pen, item.call)
        case "round":
            return details.round(pen, item.round, item.number)
        case "reasoning":
            draft = item.round.draft
            words = item.round.reasoning or "".join(draft.reasoning[-2000:] if draft else ())
            return pen.body(pen.pre(words))
        case "said":
            return pen.body(markdown.render(item.round.text))
    hidden = item.hidden[-200:] if pen.live else item.hidden
    return pen.body(
        pen.pre("\n".join(line for i in hidden for line in plain.lines(i, narrow=True)))
    )


def _summary(pen: Pen, tag: str, item: Item) -> str:
    line = rows.line(item)
    title = f"title='{attribute(line.status)}'" if line.status else ""
    cells = pen("span", f"mark {line.tone}{' arrow' * (line.mark == '▸')}", line.mark, title)
    note = pen("span", "bad" if line.tone == "bad" else "dim", text(line.note))
    if line.warning:
        note = pen("span", "warn", text(line.warning) + " · " * bool(line.note)) + note
    if item.kind not in ("round", "call"):
        label = pen("span", "in", text(line.name) + "&ensp;")
        return pen(tag, "row", cells + pen("span", "wide", label + note))
    if line.arguments is None:
        name = text(line.name)
    else:
        name = pen("span", "in code", f"<b>{text(line.name)}</b>({text(line.arguments)})")
    if item.call and item.call.alone and len(item.round.calls) > 1:
        hint = attribute(f"Ran alone: {item.call.alone}. Open the row for more.")
        note = pen("span", "dim", "alone · ", f"title='{hint}'") + note
    cells += pen("span", "name", name) + pen("span", "note", note)
    cells += pen("span", "track", "".join(pen.bar(*bar) for bar in line.bars))
    return pen(tag, "row", cells + _time(pen, line))


def _time(pen: Pen, line: Line) -> str:
    match line.span:
        case (start, None) if pen.live:
            return pen("span", "time", extra=f"data-since='{start}'")
        case (start, end) if end is not None:
            return pen("span", "time", text(rows.seconds(end - start)))
    return pen("span", "time")
