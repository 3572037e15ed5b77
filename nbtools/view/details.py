"""What an opened row shows: a call's two sides, or a round's request and reply."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nbtools.record import Attachment, Call, Image, Json, Round
from nbtools.util.text import clip, count
from nbtools.view import attachments, displays, highlight, markdown, rows
from nbtools.view.pen import Pen, attribute, text

if TYPE_CHECKING:
    from nbtools.record.exchange import Exchange

# A saved page holds the details of every row, so each is cut short. The widget asks for the
# details of one row at a time, and can afford far more.
SAVED_CHARACTERS = 1500
LIVE_CHARACTERS = 100_000
# Arguments shorter than this stay on one line.
_SHORT_JSON = 70
# Other reply headers may name the account, which does not belong in a notebook that is shared.
_SAVED_REPLY_HEADERS = ("content-type", "request-id", "retry-after")
_FILE_DATA = re.compile(r'(;base64,|"data": ")([A-Za-z0-9+/=]{64,})')


def call(pen: Pen, call: Call, round: Round, following: Round | None) -> str:
    """Two columns: what happened in the notebook, and what the model was told of it."""
    files = attachments.received(call, round, following)
    return pen.body(_notebook_side(pen, call), _model_side(pen, call, files, following))


def _notebook_side(pen: Pen, call: Call) -> str:
    displayed = [_display(pen, display) for display in displays.other_displays(call)]
    parts = [
        pen.labelled("Arguments", _code(pen, call) or _clipped(pen, _arguments(call))),
        _returned_table(pen, call),
        pen.labelled("Displayed", "".join(displayed)),
        _printed(pen, call.output),
        pen.labelled_pre("Traceback", call.traceback, "bad"),
    ]
    return "".join(parts)


def _model_side(pen: Pen, call: Call, files: str, following: Round | None) -> str:
    amount = count(len(call.content), "character") + files
    label = "The model received" if attachments.reached_model(following) else "For the model"
    received = pen.labelled_pre(f"{label} · {amount}", call.content)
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


def _arguments(call: Call) -> str:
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
    alt = attribute(f"Figure from {call.name}")
    images = [
        pen("img", "figure", extra=f"alt='{alt}' src='{attribute(url)}'")
        for url in displays.picture_urls(call)
    ]
    return pen("div", "aside", "".join(images))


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


def round(pen: Pen, round: Round, number: int) -> str:
    """Two columns: what was sent, and what came back."""
    about = _about(pen, round)
    exchange = round.live.exchange
    if exchange is None:
        return pen.body(about + pen.label("No request was sent from this kernel."))
    sent = about + _request(pen, exchange, number)
    received = _reply(pen, exchange) + _headers(pen, exchange)
    return pen.body(sent, received)


def _about(pen: Pen, round: Round) -> str:
    """What is known of a round even when its request and reply are not."""
    facts = []
    if round.host:
        facts.append(f"{round.protocol} at {round.host}")
    if round.first_token is not None and round.started is not None:
        facts.append(f"first token after {rows.seconds(round.first_token - round.started)}")
    if round.choice != "auto":
        facts.append(f"choice: {round.choice}")
    retries = [pen.pre(retry, "warn") for retry in round.retries]
    parts = [
        pen.label(rows.dotted(*facts)),
        pen.labelled("Retries", "".join(retries)),
        pen.labelled_pre("nbtools told the model", round.instruction),
    ]
    return "".join(parts)


def _request(pen: Pen, exchange: Exchange, number: int) -> str:
    """The request's body, and a curl command that repeats it."""
    if pen.live:
        request = exchange.request()
        is_whole = True
    else:
        # Every request repeats the history, so a page that saved them whole would grow with it.
        request, is_whole = exchange.news(with_tools=number == 1)
    body = json.dumps(request, ensure_ascii=False, indent=1)
    body, files = _FILE_DATA.subn(_elided, body)

    # A command that is cut would not run, so a long body is left out of it altogether.
    if is_whole and not files and len(body) <= 3 * _limit(pen):
        curl = pen.labelled_pre("curl", exchange.curl())
    else:
        label = f"curl · this Turn's rounds[{number - 1}].curl has the body too"
        curl = pen.labelled_pre(label, exchange.curl("@request.json"))
    return pen.labelled("Request", _clipped(pen, body)) + curl


def _elided(file: re.Match[str]) -> str:
    """A file's base64 would crowd out the rest of a request, and the record holds it already."""
    return f"{file[1]}[… {len(file[2]):,} characters of base64 …]"


def _reply(pen: Pen, exchange: Exchange) -> str:
    if not exchange.response.start:
        return ""
    return pen.labelled(f"Reply · {exchange.response.status}", _clipped(pen, exchange.reply()))


def _headers(pen: Pen, exchange: Exchange) -> str:
    """The headers in both directions, marked as curl -v marks them."""
    lines = [f"> {name}: {value}" for name, value in exchange.headers.items()]
    for name, value in exchange.reply_headers().items():
        if pen.live or name.endswith(_SAVED_REPLY_HEADERS):
            lines.append(f"< {name}: {value}")
    return pen.labelled("Headers", pen.pre("\n".join(lines)))


def _limit(pen: Pen) -> int:
    if pen.live:
        return LIVE_CHARACTERS
    return SAVED_CHARACTERS


def _clipped(pen: Pen, words: str) -> str:
    return pen.pre(clip(words, _limit(pen)))
