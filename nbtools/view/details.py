"""What an opened row shows: a call's two sides. `rounds.py` draws a round's."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from nbtools.record import UNFINISHED, Attachment, Call, Image, Json, Round
from nbtools.running import post_mortem
from nbtools.util.text import clip, count
from nbtools.view import attachments, displays, highlight, markdown, shortening, sources, streaming
from nbtools.view.pen import Pen, attribute, text

# A saved page holds the details of every row, so each is cut short. The widget asks for the
# details of one row at a time, and can afford far more.
SAVED_CHARACTERS = 1500
LIVE_CHARACTERS = 100_000
# Arguments shorter than this stay on one line.
_SHORT_JSON = 70
_SAVED_SOURCES = 10


class WholePen(Pen):
    """Writes a saved page that holds one call, and so has room for all of it."""

    def __init__(self) -> None:
        super().__init__(0)


def call(pen: Pen, call: Call, round: Round, following: Round | None) -> str:
    """Two columns: what happened in the notebook, and what the model was told of it."""
    if call.by_provider:
        return _search(pen, call)
    files = attachments.received(call, round, following)
    return pen.body(notebook_side(pen, call), _model_side(pen, call, files, following))


def _search(pen: Pen, call: Call) -> str:
    """What the provider searched for, and what it found."""
    asked = pen.label("The provider has not told its query.")
    if call.written != "{}":
        asked = pen.labelled("Run by the provider", _clipped(pen, arguments(call)))
    if call.status in UNFINISHED:
        return pen.body(asked, pen.label("No result yet."))
    if not call.sources:
        return pen.body(asked, pen.labelled_pre("Result", call.content))
    shown = call.sources[:_SAVED_SOURCES] if _limit(pen) == SAVED_CHARACTERS else call.sources
    found = pen.labelled(call.summary, sources.html(pen, shown, numbered=False))
    if len(shown) < len(call.sources):
        found += pen.label(f"call.sources has the other {len(call.sources) - len(shown):,}.")
    return pen.body(asked, found)


def notebook_side(pen: Pen, call: Call) -> str:
    displayed = [_display(pen, display) for display in displays.other_displays(call)]
    parts = [
        pen.labelled("Arguments", _code(pen, call) or _clipped(pen, arguments(call))),
        _returned_table(pen, call),
        pen.labelled("Displayed", "".join(displayed)),
        _printed(pen, streaming.printed(call)),
        pen.labelled_pre("Traceback", call.traceback, "bad"),
    ]
    advice = how_to_debug(call)
    if advice:
        parts.append(pen.labelled_pre(advice.label, advice.command))
    return "".join(parts)


class Advice(NamedTuple):
    """A command, and words that say how long it works, since an output outlasts the frames."""

    label: str
    command: str


def how_to_debug(call: Call) -> Advice | None:
    holder = post_mortem.holder_of(call)
    if holder is None:
        return None
    if call.live.is_rerun:
        return Advice("To debug it, right after this run", "%debug")
    turn = holder.turn()
    if turn is None:
        return None
    index = turn.calls.index(call)
    label = "To debug it, until the next question or a restart"
    if turn.live.in_magics:
        return Advice(label, f"%call {turn.tag}.{index + 1} --debug")
    return Advice(f"{label}, with this Turn as turn", f"turn.calls[{index}].debug()")


def _model_side(pen: Pen, call: Call, files: str, following: Round | None) -> str:
    if call.status in UNFINISHED:
        return pen.label("The model has no result yet.") + _ran_alone(pen, call)
    content = shortening.as_carried(call, following).content(call)
    amount = count(len(content), "character") + files
    if content != call.content:
        amount += f", cut from {len(call.content):,} to fit the context"
    label = "The model received" if attachments.reached_model(following) else "For the model"
    received = pen.labelled_pre(f"{label} · {amount}", content)
    return received + _cut(pen, call) + _ran_alone(pen, call)


def _cut(pen: Pen, call: Call) -> str:
    if not call.cut:
        return ""
    if not call.ref:
        return pen.label("This was too long to read to its end. Have the tool return less.")
    return pen.label(
        f"The model got only part of this. A tool can take the whole as {call.ref}, "
        "call.value holds it, and %%tools --max-result N sets how much is sent."
    )


def _ran_alone(pen: Pen, call: Call) -> str:
    if call.alone is None or call.started is None:
        return ""
    words = f"Ran alone: {call.alone.reason}."
    if call.alone.is_inferred:
        words += " If that is safe to share, use --parallel."
    return pen.label(words)


def _code(pen: Pen, call: Call) -> str:
    """The source that `python` was given, as it would look in a cell."""
    arguments = call.arguments if call.name == "python" else {}
    if list(arguments) != ["code"] or not isinstance(arguments["code"], str):
        return ""
    return pen("pre", "pre", highlight.html(pen, clip(arguments["code"], _limit(pen))))


def arguments(call: Call) -> str:
    if call.problem:
        return call.written
    arguments = call.arguments
    one_line = json.dumps(arguments, ensure_ascii=False)
    # Indenting is slow, so it is not spent on a text that will be cut anyway.
    if len(one_line) < _SHORT_JSON or len(one_line) > LIVE_CHARACTERS:
        return one_line
    return json.dumps(arguments, ensure_ascii=False, indent=1)


def _returned_table(pen: Pen, call: Call) -> str:
    grid = call.live.table
    if not grid:
        return ""
    label = f"Returned · {call.summary}"
    if call.ref:
        label += f" · as {call.ref}"
    head = _table_row(pen, "th", grid[0])
    body = "".join(_table_row(pen, "td", cells) for cells in grid[1:])
    table = pen("table", "table", f"<thead>{head}</thead><tbody>{body}</tbody>")
    return pen.labelled(label, table)


def _table_row(pen: Pen, tag: str, cells: list[str]) -> str:
    drawn = "".join(pen(tag, "cell", text(cell)) for cell in cells)
    return f"<tr>{drawn}</tr>"


def _display(pen: Pen, display: Json) -> str:
    """The richest form in a MIME bundle."""
    markup = display.get("text/html")
    if isinstance(markup, str):
        # This is not escaped: the user's own tool displayed it, as any cell of theirs could.
        return f"<div>{markup}</div>"
    source = display.get("text/markdown")
    if isinstance(source, str):
        return markdown.render(source)
    return _clipped(pen, str(display.get("text/plain", "")))


def _printed(pen: Pen, output: str) -> str:
    if not output:
        return ""
    lines = map(_last_state, output.rstrip().split("\n"))
    return pen.labelled("Printed", pen.pre("\n".join(lines)))


def _last_state(line: str) -> str:
    """A progress bar redraws its line after a carriage return, so only the end of it counts."""
    return line.rstrip("\r").rpartition("\r")[2]


def figures(pen: Pen, call: Call) -> str:
    """The row of a call's pictures."""
    return pen("div", "aside", pictures(pen, call))


def pictures(pen: Pen, call: Call) -> str:
    alt = attribute(f"Figure from {call.name}")
    images = [
        pen("img", "figure", extra=f"alt='{alt}' src='{attribute(url)}'")
        for url in displays.picture_urls(call)
    ]
    return "".join(images)


def attached(pen: Pen, parts: Sequence[Attachment]) -> str:
    """The row of what came with the question."""
    lines = [pen("div", "dim", text(attachments.line(part))) for part in parts]
    thumbnails = []
    for part in parts:
        url = attachments.thumbnail_url(part) if isinstance(part, Image) else ""
        if url:
            extra = f"alt='{attribute(part.name)}' src='{url}'"
            thumbnails.append(pen("img", "figure", extra=extra))
    return pen("div", "aside", "".join(lines + thumbnails))


def _limit(pen: Pen) -> int:
    if pen.live or isinstance(pen, WholePen):
        return LIVE_CHARACTERS
    return SAVED_CHARACTERS


def _clipped(pen: Pen, words: str) -> str:
    return pen.pre(clip(words, _limit(pen)))
