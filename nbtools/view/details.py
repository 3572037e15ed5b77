"""What an opened row shows: a call's two sides, or a round's wire."""

import base64
import json

from nbtools.record import Call, Json, Round
from nbtools.util.text import clip, count
from nbtools.view import markdown, rows
from nbtools.view.pen import Pen, attribute, text

# Saved output is bounded tightly; a live view asks for one row at a time.
SAVED_CHARACTERS = 1500
LIVE_CHARACTERS = 100_000


def call(pen: Pen, call: Call) -> str:
    arguments = call.written if call.problem else _json(call.arguments)
    returned = "Returned" + (f" · {call.summary}" if call.table else "")
    returned += f" · as {call.ref}" if call.ref else ""
    displays = "".join(_display(pen, d) for d in call.displays if not rows.picture(d))
    user = (
        pen.labelled("Arguments", _clipped(pen, arguments))
        + pen.labelled(returned, _table(pen, call.table))
        + pen.labelled("Displayed", displays)
        + pen.labelled("Printed", call.output and pen.pre(_overwritten(call.output)))
        + pen.labelled("Traceback", call.traceback and pen.pre(call.traceback, "bad"))
    )
    amount = count(len(call.content), "character")
    amount += f" and {count(len(call.images), 'image')}" if call.images else ""
    model = pen.labelled(f"The model received · {amount}", call.content and pen.pre(call.content))
    if call.alone and call.started is not None:
        change = "" if "serial" in call.alone else " If that is safe to share, use --parallel."
        model += pen("div", "label", text(f"Ran alone: {call.alone}.{change}"))
    return pen.body(user, model)


def figures(pen: Pen, call: Call) -> str:
    urls = []
    for display in call.displays:
        if mime := rows.picture(display):
            data = display[mime].encode() if mime == "image/svg+xml" else display[mime]
            encoded = base64.b64encode(data).decode() if isinstance(data, bytes) else str(data)
            urls.append(f"data:{mime};base64,{''.join(encoded.split())}")
    # A restored call has only what the model got.
    urls = urls or [image.url for image in call.images]
    alt = attribute(f"Figure from {call.name}")
    drawn = (pen("img", "figure", extra=f"alt='{alt}' src='{attribute(url)}'") for url in urls)
    return pen("div", "aside", "".join(drawn))


def round(pen: Pen, round: Round, number: int) -> str:
    facts = [f"{round.protocol} at {round.host}"] if round.host else []
    if round.first_token is not None:
        facts.append(f"first token after {rows.seconds(round.first_token - round.started)}")
    facts += [f"choice: {round.choice}"] * (round.choice != "auto")
    about = pen("div", "label", text(" · ".join(facts)))
    about += pen.labelled("Retries", "".join(pen.pre(retry, "warn") for retry in round.retries))
    about += pen.labelled(
        "nbtools told the model", round.instruction and pen.pre(round.instruction)
    )
    if (wire := round.wire) is None:
        return pen.body(about + pen("div", "label", "No request was sent from this kernel."))
    request, whole = (wire.request(), True) if pen.live else wire.news(with_tools=number == 1)
    shown = json.dumps(request, ensure_ascii=False, indent=1)
    if whole and len(shown) <= 3 * _limit(pen):
        curl = pen.labelled("curl", pen.pre(wire.curl()))
    else:
        label = f"curl · this Turn's rounds[{number - 1}].curl has the body too"
        curl = pen.labelled(label, pen.pre(wire.curl("@request.json")))
    sent = pen.labelled("Request", _clipped(pen, shown)) + curl
    headers = [f"> {name}: {value}" for name, value in wire.headers.items()]
    # Reply headers name the account, which does not belong in a notebook that may be shared.
    headers += (
        f"< {name}: {value}" for name, value in wire.reply_headers().items()
        if pen.live or name.endswith(("content-type", "request-id", "retry-after"))
    )  # fmt: skip
    received = pen.labelled(
        f"Reply · {wire.status}", _clipped(pen, wire.reply()) if wire.size else ""
    )
    return pen.body(about + sent, received + pen.labelled("Headers", pen.pre("\n".join(headers))))


def _limit(pen: Pen) -> int:
    return LIVE_CHARACTERS if pen.live else SAVED_CHARACTERS


def _clipped(pen: Pen, words: str) -> str:
    return pen.pre(clip(words, _limit(pen)))


def _json(value: Json) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return (
        line
        if len(line) < 70 or len(line) > LIVE_CHARACTERS
        else json.dumps(value, ensure_ascii=False, indent=1)
    )


def _overwritten(output: str) -> str:
    """Progress bars redraw their line with a carriage return; only the last state counts."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.rstrip().split("\n"))


def _table(pen: Pen, grid: list[list[str]] | None) -> str:
    if not grid:
        return ""
    head, *body = (
        "<tr>" + "".join(pen(tag, "cell", text(cell)) for cell in row) + "</tr>"
        for tag, row in zip(["th"] + ["td"] * len(grid), grid, strict=False)
    )
    return pen("table", "table", f"<thead>{head}</thead><tbody>{''.join(body)}</tbody>")


def _display(pen: Pen, display: Json) -> str:
    if isinstance(markup := display.get("text/html"), str):
        return f"<div>{markup}</div>"  # The user's own tool displayed it, so it is the user's own.
    if isinstance(source := display.get("text/markdown"), str):
        return markdown.render(source)
    return _clipped(pen, str(display.get("text/plain", "")))
