"""How a user points at a turn's call or round: `3`, `2.3`, or `@3fa2c1.3` as a timeline does."""

import re
from typing import Literal, NamedTuple

from nbtools.errors import ConfigError
from nbtools.notebook.session import Session
from nbtools.record import Turn
from nbtools.util.text import count, normalize

LAST = "-1"
"""The last call or round of the turn that was asked last."""

_ADDRESS = re.compile(r"(?:(?P<turn>-?[0-9]{1,9}|@[0-9a-f]{6})[.。])?(?P<number>-?[0-9]{1,9})")


class Address(NamedTuple):
    """A turn, and the number of one of its calls or rounds, counting from 1."""

    turn: Turn
    number: int


def find(session: Session, typed: str, kind: Literal["call", "round"]) -> Address:
    """The call or the round that a word points at. A negative number counts from the end."""
    match = _ADDRESS.fullmatch(normalize(typed).lower())
    if match is None:
        raise ConfigError(f"Give a {kind}'s number: 3 in the last turn, or 2.3 in turn 2.")
    written_turn = match["turn"] or LAST
    if written_turn.startswith("@"):
        turn = _tagged_turn(session, written_turn)
    else:
        turn = numbered_turn(session, int(written_turn))
    size = len(turn.calls if kind == "call" else turn.rounds)
    return Address(turn, _from_the_start(int(match["number"]), size, "That turn", kind))


def numbered_turn(session: Session, number: int) -> Turn:
    """A turn by its place in the chat. -1 is the one that was asked last, wherever it is."""
    if number == -1 and session.last:
        return session.last
    turns = session.chat.turns
    return turns[_from_the_start(number, len(turns), "The chat", "turn") - 1]


def _from_the_start(number: int, size: int, holder: str, kind: str) -> int:
    if number == 0 or abs(number) > size:
        raise ConfigError(f"{holder} has {count(size, kind)}; they count from 1.")
    if number < 0:
        return size + number + 1
    return number


def _tagged_turn(session: Session, tag: str) -> Turn:
    """A turn above a fresh start is no longer in the chat, but its cell still shows it."""
    held = [turn for cell in session.tracker.order.cells for turn in cell.guests + cell.turns]
    for turn in [*session.chat.turns, *held, session.last]:
        if turn and turn.tag == tag:
            return turn
    raise ConfigError(
        f"The magics hold no turn {tag}. After a restart, run %chat --resume. "
        "A turn of your own Chat has its calls and rounds in turn.calls and turn.rounds."
    )
