"""One call on its own, and a call beside its rerun."""

import json
import re
from collections.abc import Sequence

from nbtools import keys
from nbtools.record import Call, Turn
from nbtools.util.text import one_line, printable
from nbtools.view import details, displays, inner, rows, shortening
from nbtools.view import text as plain
from nbtools.view.details import WholePen
from nbtools.view.pen import OPTIONAL_RULES, Pen, text


def whole(turn: Turn, number: int) -> dict[str, str]:
    """A turn's call with nothing left out, as a MIME bundle. `number` counts from 1."""
    call = turn.calls[number - 1]
    place = next(place for place, round in enumerate(turn.rounds) if call in round.calls)
    following = shortening.next_reply(turn.rounds, place + 1)
    pen = WholePen()
    where = f"call {number:,} of {len(turn.calls):,} · round {place + 1}"
    drawn = _head(pen, call, where, _status(pen, call))
    drawn += details.call(pen, call, turn.rounds[place], following) + _figures(pen, call)
    return _bundle(pen, drawn + _chats(pen, call), _as_text(f"{call.name} · {where}", call))


def compared(old: Call, new: Call, renewed: Sequence[str]) -> dict[str, str]:
    """`renewed` are the mentions that stood for other objects when the old call ran."""
    pen = WholePen()
    verdict = _verdict(old, new)
    notes = [
        f"{name} is the variable as it is now."
        for name in renewed
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", " ".join(map(str, new.arguments.values())))
    ]
    notes.append("The model has not seen this run, and the chat is unchanged.")
    drawn = _head(pen, new, "run again", pen("span", "dim", text(verdict)))
    drawn += pen.body(_side(pen, "Before", old), _side(pen, "Now", new))
    drawn += pen("div", "call-foot dim", text(" ".join(notes)))
    paragraphs = [f"{new.name} · run again · {verdict}", _as_text("Before", old)]
    paragraphs += [_as_text("Now", new), " ".join(notes)]
    return _bundle(pen, drawn, "\n\n".join(paragraphs))


def _verdict(old: Call, new: Call) -> str:
    before, now = _comparable(old), _comparable(new)
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    if not changed:
        return "same arguments"
    return one_line("changed " + ", ".join(changed), 100)


def _comparable(call: Call) -> dict[str, str]:
    """As text, since Python takes 1 and true for equal."""
    return {name: json.dumps(value, sort_keys=True) for name, value in call.arguments.items()}


def _head(pen: Pen, call: Call, about: str, right: str) -> str:
    title = f"<b>{text(one_line(call.name, 64))}</b>" + pen("span", "dim", text(f" · {about}"))
    return pen("div", "head", pen("span", "title", title) + f"<span>{right}</span>")


def _status(pen: Pen, call: Call) -> str:
    line = rows.call_line(call)
    status = pen("span", line.tone, f"{line.mark} {call.status}")
    took = _took(call)
    return status + pen("span", "dim", text(f" · {took}")) if took else status


def _took(call: Call) -> str:
    if call.started is None or call.ended is None:
        return ""
    return rows.seconds(call.ended - call.started)


def _side(pen: Pen, title: str, call: Call) -> str:
    heading = pen("div", "call-side", f"<b>{title}</b>&ensp;{_status(pen, call)}")
    result = pen.labelled_pre("Result", _result(call))
    if call.live.table:
        result = f"<details><summary>{pen('span', 'label', 'As text')}</summary>{result}</details>"
    pictures = details.pictures(pen, call)
    return heading + details.notebook_side(pen, call) + result + pictures + _chats(pen, call)


def _result(call: Call) -> str:
    """A traceback ends in the error, which need not be shown twice."""
    return "" if call.traceback.endswith(call.content) else call.content


def _figures(pen: Pen, call: Call) -> str:
    if not displays.has_pictures(call):
        return ""
    return pen("div", "call-foot", details.pictures(pen, call))


def _inner_turns(call: Call) -> dict[str, str]:
    """The timeline of each chat that the tool asked, under its label."""
    sections = {}
    if inner.has_more(call):
        sections["Chats"] = rows.dotted(inner.all_in_words(call), inner.failures(call))
    for index, turn in inner.drawn(call):
        ending = turn.error or turn.text
        lines = [turn.question, *plain.all_lines(turn), f"{turn.status}: {ending}"]
        sections[f"turns[{index}]"] = "\n".join(lines)
    return sections


def _chats(pen: Pen, call: Call) -> str:
    drawn = [pen.labelled_pre(label, words) for label, words in _inner_turns(call).items()]
    return pen("div", "call-foot", "".join(drawn)) if drawn else ""


def _as_text(title: str, call: Call) -> str:
    lines = [rows.dotted(title, call.status, _took(call))]
    sections = {
        "Arguments": details.arguments(call),
        "Printed": call.output.rstrip("\n"),
        "Traceback": call.traceback,
        "Result": _result(call),
        **_inner_turns(call),
    }
    for label, words in sections.items():
        if words:
            lines.append(f"  {label + ':':<11}" + words.replace("\n", "\n" + " " * 13))
    advice = details.how_to_debug(call)
    if advice:
        lines.append(f"  {advice.label}: {advice.command}")
    return "\n".join(lines)


def _bundle(pen: Pen, drawn: str, words: str) -> dict[str, str]:
    box = pen("div", "box call-page", drawn)
    # MathJax skips these classes, and would otherwise take "$5 and $6" for a formula.
    root = "<div class='nbt tex2jax_ignore mathjax_ignore'>"
    page = f"{root}<style>{OPTIONAL_RULES}</style>{box}</div>"
    return {"text/html": keys.hide(page), "text/plain": keys.hide(printable(words))}
