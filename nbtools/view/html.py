"""The one HTML renderer: the widget's rows, and the page that is saved.

A row is a <details> element, so it opens and closes with no script. The pen that is passed around
says whom the HTML is for. A saved page has its rows' bodies and fixed times. The widget gets a
body only for a row that is opened, and leaves the running clocks to the browser.
"""

import json
from collections.abc import Collection, Sequence

from nbtools import keys
from nbtools.record import Call, Turn
from nbtools.util.text import clip
from nbtools.view import (
    approval,
    details,
    displays,
    folds,
    heading,
    markdown,
    pointers,
    rounds,
    rows,
    sources,
    streaming,
)
from nbtools.view.budget import Budget, is_kept_whole
from nbtools.view.cells import brief_summary, summary
from nbtools.view.outline import Item
from nbtools.view.pen import FOLDED_RULES, OPTIONAL_RULES, Pen, text

# MathJax 2 and MathJax 3 each skip one of these classes. Without them, "$5 and $6" is a formula.
_ROOT_CLASSES = "nbt tex2jax_ignore mathjax_ignore"
# These rows have no line that could stand for them in a glimpse.
_ASIDES = ("attached", "figure", "note")
# Parsing a longer answer would keep an interrupted cell from ending at once.
_INTERRUPTED_MARKDOWN_CHARACTERS = 20_000
# While a turn runs, an opened row is drawn again and again, so it shows only its latest part.
_LATEST_REASONING = slice(-2000, None)


def page(turn: Turn, opened: Collection[str] = (), notes: Sequence[str] = ()) -> str:
    """A whole turn as it is saved. The rows whose keys are in `opened` start out open."""
    pen = Pen(rows.elapsed(turn) or 0)
    folded_pen = Pen(rows.elapsed(turn) or 0, inline=False)
    shown = folds.tree(turn)
    budget = Budget(shown, opened, lambda item: _body(folded_pen, item))
    drawn = []
    sheet = OPTIONAL_RULES
    for item in shown:
        if item.kind == "fold":
            drawn.append(_saved_fold(pen, folded_pen, item, opened, budget))
            sheet = FOLDED_RULES + OPTIONAL_RULES
        else:
            drawn.append(row(pen, item, item.key in opened))
    notes = [*budget.notes(turn), *rows.footnotes(turn), *notes]
    footnotes = [pen("div", "foot dim", text(note)) for note in notes]
    return _root(
        f"<style>{sheet}</style>",
        _box(pen, turn, drawn),
        _answer_block(pen, _final_answer(pen, turn)),
        *footnotes,
    )


def _saved_fold(
    pen: Pen, folded_pen: Pen, fold: Item, opened: Collection[str], budget: Budget
) -> str:
    """A fold with all its rows. `folded_pen` writes those that need not stand out."""
    drawn = []
    for item in fold.hidden:
        if item.kind == "fold":
            drawn.append(_saved_fold(pen, folded_pen, item, opened, budget))
            continue
        if is_kept_whole(item, opened):
            drawn.append(row(pen, item, item.key in opened))
            continue
        body = budget.bodies.get(item.key)
        if body is None:
            inner = f"{brief_summary(folded_pen, item)}<p>See {text(pointers.to_row(item))}</p>"
        else:
            inner = summary(folded_pen, "summary", item) + body
        drawn.append(_details(inner, is_open=False))
    held = pen("div", "folded", "".join(drawn))
    is_open = fold.key in opened or folds.holds_opened(fold, opened)
    return _details(summary(pen, "summary", fold) + held, is_open)


def _details(inner: str, is_open: bool) -> str:
    opening = "<details open>" if is_open else "<details>"
    return f"{opening}{inner}</details>"


def glimpse(turn: Turn, answer: str) -> str:
    """A running turn with rows that do not open, small enough to send a few times a second."""
    pen = Pen(turn.clock())
    shown = folds.glimpsed(turn)
    drawn = [summary(pen, "div", item) for item in shown if item.kind not in _ASIDES]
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
    words = sources.marked(turn, rows.answer(turn))
    if structured:
        value = json.dumps(structured.arguments, ensure_ascii=False, indent=2)
        answer = pen.pre(clip(value, details.LIVE_CHARACTERS))
    elif turn.status == "interrupted":
        answer = markdown.render(words, most=_INTERRUPTED_MARKDOWN_CHARACTERS)
    else:
        answer = markdown.render(words)

    answer += sources.html(pen, turn.citations)
    warning = rows.incomplete(turn)
    if warning:
        answer += pen("div", "warn", warning)
    return answer


def head(pen: Pen, turn: Turn) -> str:
    """The line that sums up a turn."""
    header = heading.header(turn)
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
        return _figures(pen, item.call)

    inner = summary(pen, "summary", item)
    if opened or not pen.live:
        inner += _body(pen, item)
    drawn = _details(inner, opened)
    if pen.live and item.call and item.call.status == "waiting":
        drawn += approval.html(pen, item.call)
    return drawn


def _figures(pen: Pen, call: Call) -> str:
    drawn = details.figures(pen, call)
    left_out = displays.left_out(call)
    if left_out:
        drawn += pen("div", "aside warn", text(left_out))
    return drawn


def _about_inner_turns(pen: Pen, item: Item) -> str:
    if item.kind == "chats":
        where = f"turn.{item.scope.path}calls[{item.call_number - 1}].turns"
        return pen.label(f"The first few are drawn here. See {where}")
    header = heading.header(item.turn)
    facts = pen.label(rows.dotted(header.model, *header.facts, *header.totals))
    error = pen.labelled_pre("Error", item.turn.error, "bad")
    return facts + pen.labelled_pre("Question", item.turn.prompt) + error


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
        case "chat" | "chats":
            return pen.body(_about_inner_turns(pen, item))
        case "answer" if item.turn.status == "running":
            return pen.body(pen.pre(rows.answer_so_far(item.turn)[_LATEST_REASONING]))
        case "answer":
            return pen.body(_final_answer(pen, item.turn))
    # In the widget, the rows of an opened fold follow it as rows of their own.
    return ""
