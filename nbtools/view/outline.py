"""Which rows a timeline has, and which of them are shown when it is long.

`items` lists every row of a turn without wording any of them, so it is cheap enough to call
several times a second on a turn of a thousand calls. A `Window` then keeps the ends of that list
and whatever must not be missed, and folds each stretch in between into one "gap" row. Only the
rows that are left are ever worded and drawn, which is what bounds the size of the output.

A row's key stays the same throughout a turn, so the widget and the kernel can name rows to each
other:

    r2      the second round          r2n     nbtools' notes on it
    r2t     its reasoning             r2c1    its first call
    r2s     what it said              r2c1f   that call's figures
    a       what was attached to the question

A gap has the key of the first row that it hides, followed by "g".
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nbtools.record import Attachment, Call, Round, Turn
from nbtools.view import displays, streaming

Kind = Literal["attached", "round", "reasoning", "said", "note", "call", "figure", "gap"]

FAILED = ("error", "invalid", "timeout")
"""The statuses of a call that count as failures."""


class Item(NamedTuple):
    """A row before any time has been spent on wording or drawing it."""

    key: str
    kind: Kind
    round: Round
    number: int
    """The number of the round, counting from 1."""
    call: Call | None = None
    hidden: tuple["Item", ...] = ()
    """The rows that a gap stands for."""
    following: Round | None = None
    """The round whose request holds a call's result."""
    attachments: tuple[Attachment, ...] = ()
    turn: Turn | None = None


def items(turn: Turn) -> Iterator[Item]:
    """Every row of a turn, in order."""
    # The list is copied because another thread may be adding to it.
    rounds = list(turn.rounds)
    attachments = tuple(turn.attachments)
    if rounds and attachments:
        yield Item("a", "attached", rounds[0], 1, attachments=attachments)
    for number, round in enumerate(rounds, 1):
        following = rounds[number] if number < len(rounds) else None
        key = f"r{number}"
        yield Item(key, "round", round, number, turn=turn)
        if streaming.has_reasoning(round):
            yield Item(f"{key}t", "reasoning", round, number)
        if _said_in_passing(round, is_last=number == len(rounds)):
            yield Item(f"{key}s", "said", round, number)
        if round.notes:
            yield Item(f"{key}n", "note", round, number)
        for index, call in enumerate(streaming.calls(round), 1):
            yield Item(f"{key}c{index}", "call", round, number, call, following=following)
            if displays.has_pictures(call):
                yield Item(f"{key}c{index}f", "figure", round, number, call)


def _said_in_passing(round: Round, is_last: bool) -> bool:
    """Whether the round has text that is no part of the answer below the timeline."""
    if not round.text.strip():
        return False
    if round.stop == "pause":
        # The answer goes on in the next round.
        return False
    return bool(round.calls) or not is_last


@dataclass(frozen=True)
class Window:
    """How much of a long timeline is shown."""

    first: int
    last: int
    """So many rows are kept at each end."""
    fold_above: int = 70
    """A timeline with no more rows than this is shown whole."""
    figures: int = 0
    failures: int = 0
    running: int = 8
    """So many rows of each of these sorts are kept from the middle."""

    def shown(self, turn: Turn, opened: Collection[str] = ()) -> list[Item]:
        """The rows to draw. One that is opened, or waits for approval, is never folded away."""
        every = list(items(turn))
        if len(every) <= self.fold_above:
            return every
        middle = self._fold(every[self.first : -self.last], opened)
        return every[: self.first] + middle + every[-self.last :]

    def _fold(self, middle: list[Item], opened: Collection[str]) -> list[Item]:
        room = {"figure": self.figures, "failed": self.failures, "running": self.running}
        shown: list[Item] = []
        hidden: list[Item] = []
        for item in middle:
            sort = _sort_of(item)
            room_left = room.get(sort, 0)
            if item.key in opened or sort == "waiting" or room_left > 0:
                room[sort] = room_left - 1
                shown += _gap(hidden)
                shown.append(item)
                hidden = []
            else:
                hidden.append(item)
        return shown + _gap(hidden)


FINAL = Window(first=20, last=25, figures=20, failures=10)
"""For a finished turn, in its HTML and its text alike."""
WIDGET = Window(first=0, last=25)
"""For a running turn, where the latest rows matter most."""
GLIMPSE = Window(first=0, last=12, fold_above=14)
"""For a running turn that has no widget, and is sent whole on every update."""


def _sort_of(item: Item) -> str:
    """What decides whether a row is kept: a call's status, or any other row's kind."""
    if item.kind == "note":
        return "failed"
    if item.kind != "call" or item.call is None:
        return item.kind
    if item.call.status in FAILED:
        return "failed"
    return item.call.status


def _gap(hidden: list[Item]) -> list[Item]:
    """The one row that stands for `hidden`, or no row if that is empty."""
    if not hidden:
        return []
    first = hidden[0]
    return [first._replace(key=f"{first.key}g", kind="gap", hidden=tuple(hidden))]
