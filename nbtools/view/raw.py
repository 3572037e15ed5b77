"""A round as it was on the wire: its bytes, its headers and its curl command."""

import json
import re
from collections.abc import Sequence

from nbtools import keys
from nbtools.record import Turn
from nbtools.record.exchange import Exchange
from nbtools.util.text import clip
from nbtools.view.pen import Pen, text

_LIVE_CHARACTERS = 100_000
# The output of %chat --curl is saved with the notebook.
_SAVED_CHARACTERS = 20_000
# Other reply headers may name the account, which does not belong in a notebook that is shared.
_SAVED_REPLY_HEADERS = ("content-type", "request-id", "retry-after")
_FILE_DATA = re.compile(r'(;base64,|"data": ")([A-Za-z0-9+/=]{64,})')


def footer(pen: Pen, turn: Turn, number: int) -> str:
    """The way from an opened round to its bytes. A saved page only says where they are."""
    round = turn.rounds[number - 1]
    exchange = round.live.exchange
    if exchange is None:
        if round.replayed or not turn.live.saved_version:
            # The request's own label says that it was not sent.
            return ""
        return pen("div", "raw dim", "No curl: a saved turn keeps no URL, headers or bytes.")
    pointer = _pointer(pen, turn, number)
    if not pen.live:
        return pen("div", "raw", pointer)

    folds = [_fold(pen, "Raw request", pen.pre(_request(exchange))), *_reply_folds(pen, exchange)]
    folds.append(_fold(pen, "curl", _live_command(pen, exchange) or pointer))
    return pen("div", "raw", "".join(folds))


def _pointer(pen: Pen, turn: Turn, number: int) -> str:
    if turn.live.in_magics:
        command = pen("span", "code copy", f"%chat --curl {turn.tag}.{number}")
        return f"Raw, in the kernel that asked: {command}"
    attribute = pen("span", "code", f"rounds[{number - 1}].curl")
    return f"Raw, in the kernel that asked: this turn’s {attribute}"


def _live_command(pen: Pen, exchange: Exchange) -> str:
    """The whole command, or nothing: one that was cut would not run."""
    # Merely opening a round must not write a local server's key to a file.
    if exchange.key_file:
        return ""
    command = exchange.curl().text
    if len(command) > _LIVE_CHARACTERS:
        return ""
    return pen.pre(command, "copy")


def curl_bundle(
    title: str, command: str, notes: Sequence[str], exchange: Exchange
) -> dict[str, str]:
    """What %chat --curl shows. The plain form is the command alone, so that all of it can run."""
    pen = Pen(0)
    parts = [
        pen.label(f"{title} · click the command to select all of it"),
        pen.pre(command, "copy command"),
        *map(pen.label, notes),
        *_reply_folds(pen, exchange),
    ]
    page = pen("div", "curl", "".join(parts))
    # These classes keep MathJax from reading the command's dollar signs as formulas.
    page = f"<div class='tex2jax_ignore mathjax_ignore' data-lm-suppress-shortcuts>{page}</div>"
    return {"text/html": keys.hide(page), "text/plain": command}


def _fold(pen: Pen, title: str, inner: str) -> str:
    return f"<details>{pen('summary', 'fold', text(title))}{inner}</details>"


def _request(exchange: Exchange) -> str:
    body = json.dumps(exchange.request(), ensure_ascii=False, indent=1)
    return clip(_FILE_DATA.sub(_elided, body), _LIVE_CHARACTERS)


def _elided(file: re.Match[str]) -> str:
    """A file's base64 would crowd out the rest of a request, and the record holds it already."""
    return f"{file[1]}[… {len(file[2]):,} characters of base64 …]"


def _reply_folds(pen: Pen, exchange: Exchange) -> list[str]:
    folds = []
    if exchange.response.start:
        limit = _LIVE_CHARACTERS if pen.live else _SAVED_CHARACTERS
        title = f"Raw reply · {exchange.response.status}"
        folds.append(_fold(pen, title, pen.pre(clip(exchange.reply(), limit))))
    folds.append(_fold(pen, "Headers", pen.pre(_headers(pen, exchange))))
    return folds


def _headers(pen: Pen, exchange: Exchange) -> str:
    """The headers in both directions, marked as curl -v marks them."""
    lines = [f"> POST {exchange.url}"]
    lines += [f"> {name}: {value}" for name, value in exchange.headers.items()]
    for name, value in exchange.reply_headers().items():
        if pen.live or name.endswith(_SAVED_REPLY_HEADERS):
            lines.append(f"< {name}: {value}")
    return "\n".join(lines)
