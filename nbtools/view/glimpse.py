"""A running turn as plain output, for a front end that has no widget, or has none yet.

Plain output cannot be patched, so every update sends all of it. It is therefore kept small, and
`state` tells cheaply whether an update is needed at all.
"""

from nbtools import keys
from nbtools.record import Round, Turn
from nbtools.view import html, markdown, streaming
from nbtools.view.pen import Pen, text

_ANSWER_CHARACTERS = 1200


def bundle(turn: Turn, slot: str, note: str = "") -> dict[str, str]:
    """The latest rows and the end of the answer, as a MIME bundle, with a `note` below them.

    `slot` is the class by which the widget's script finds this output.
    """
    drawn = html.glimpse(turn, _end_of_answer(turn))
    if note:
        drawn += Pen(turn.clock())("div", "foot dim", text(note))
    return {"text/html": f"<div class='nbt-slot {slot}'>{drawn}</div>", "text/plain": "Asking…"}


def state(turn: Turn) -> object:
    """A value that changes whenever the glimpse would, apart from its clock."""
    last = streaming.last_round(turn)
    if last is None:
        return None
    statuses = [call.status for call in streaming.calls(last)]
    return last, _amounts_streamed(last), len(last.retries), last.live.wait, statuses


def _amounts_streamed(round: Round) -> list[int]:
    draft = streaming.draft_of(round)
    if draft is None:
        return []
    arguments = [len(slot.pieces) for slot in draft.slots]
    arguments += [len(search.written) for search in draft.searches_so_far()]
    return [len(draft.text), len(draft.reasoning), *arguments]


def _end_of_answer(turn: Turn) -> str:
    draft = streaming.draft_of(streaming.last_round(turn))
    if draft is None:
        return ""
    markdown.read_ahead("".join(draft.text))
    # A piece has at least one character, so this many pieces are enough.
    words = "".join(draft.text[-_ANSWER_CHARACTERS:])
    if len(words) <= _ANSWER_CHARACTERS:
        return words
    # Keys are hidden before the cut, since half a key would no longer be recognised.
    return "…" + keys.hide(words)[-_ANSWER_CHARACTERS:]
