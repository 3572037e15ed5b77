"""Name the earlier questions that may be why a server refuses a request.

A question that failed stays in the history. If a server refused it for its content, it will refuse
every later request too, and its own words will seem to be about the newest question.
"""

from collections.abc import Sequence

from nbtools.errors import ContextError, Error, RequestError
from nbtools.record import Turn
from nbtools.util.text import one_line, printable

# These are the statuses with which servers refuse what a request says.
_REFUSALS = (400, 403, 422, 451)
_MOST_NAMED = 5
_QUOTED_CHARACTERS = 60


def point_out(error: Error, history: Sequence[Turn], turn: Turn) -> None:
    """Add the suspects in `history`, if there are any, to the error that is ending `turn`."""
    if not _refuses_content(error) or _got_through(turn):
        return
    lines = []
    for index in _suspects(history)[:_MOST_NAMED]:
        question = printable(one_line(history[index].question, _QUOTED_CHARACTERS))
        lines.append(f'  "{question}" (chat.turns[{index}])')
    if not lines:
        return
    advice = [
        "An earlier question that got no answer is still sent, and may be the cause:",
        *lines,
        "To drop one, delete its cell, or remove it from chat.turns.",
    ]
    error.args = ("\n".join([str(error), *advice]),)


def _refuses_content(error: Error) -> bool:
    if isinstance(error, ContextError):
        return True
    if type(error) is not RequestError or error.transient:
        return False
    # A refusal that comes inside a stream has a code, such as content_filter, but no status.
    return error.status in _REFUSALS or "content" in error.code


def _suspects(history: Sequence[Turn]) -> list[int]:
    """The places of the turns that hold something which no server has yet taken, oldest first."""
    places = []
    for index in reversed(range(len(history))):
        turn = history[index]
        if _may_be_at_fault(turn):
            places.append(index)
        if _got_through(turn):
            break
    return places[::-1]


def _may_be_at_fault(turn: Turn) -> bool:
    if turn.status == "interrupted" and turn.text:
        return False  # The server was answering it.
    return turn.ended_early and bool(turn.digest)


def _got_through(turn: Turn) -> bool:
    """Whether a server began to reply, which shows that it took all the turns before this one."""
    return any(round.stop or round.parts for round in turn.reply_rounds)
