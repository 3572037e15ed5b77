"""Which rows a timeline has.

`items` lists every row of a turn without wording any of them, so it is cheap enough to call
several times a second on a turn of a thousand calls. `folds.py` decides which are in sight.

A row's key stays the same throughout a turn, so the widget and the kernel can name rows to each
other:

    r2      the second round          r2n     nbtools' notes on it
    r2t     its reasoning             r2c1    its first call
    r2s     what it said              r2c1f   that call's figures
    a       what was attached         g21-40  the fold of calls 21 to 40

The rows of the first turn inside call r2c1 have "r2c1i1-" before their keys. Such a turn has two
more rows: "q" for its question, and "z" for its answer. If a call has too many turns to draw, the
row "r2c1i" sums them up.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from nbtools.record import Attachment, Call, Round, Turn
from nbtools.view import displays, inner, shortening, streaming

Kind = Literal[
    "attached", "round", "reasoning", "said", "note", "call", "figure", "fold", "chat", "answer",
    "chats",
]  # fmt: skip


class Scope(NamedTuple):
    """A turn, and its place in the timeline."""

    turn: Turn
    depth: int = 0
    """How many calls it is inside."""
    offset: float = 0.0
    """When it began, on the time axis of the outermost turn."""
    prefix: str = ""
    """The start of its rows' keys."""
    path: str = ""
    """The attributes that lead to it from the outermost turn, such as "calls[0].turns[0]."."""


class Item(NamedTuple):
    """A row before any time has been spent on wording or drawing it."""

    key: str
    kind: Kind
    scope: Scope
    round: Round
    number: int
    """The number of the round, counting from 1."""
    call: Call | None = None
    call_number: int = 0
    """The number of the call in its own turn, counting from 1."""
    hidden: tuple["Item", ...] = ()
    """The rows that a fold holds, which may be folds too."""
    following: Round | None = None
    """The round whose request holds a call's result."""
    attachments: tuple[Attachment, ...] = ()

    @property
    def turn(self) -> Turn:
        return self.scope.turn

    @property
    def status(self) -> str:
        """The status of a call's own row. Other rows have none."""
        if self.kind == "call" and self.call:
            return self.call.status
        return ""


def items(turn: Turn) -> Iterator[Item]:
    """Every row of a turn, in order, with those of the turns inside its calls."""
    return _all_items(Scope(turn))


def _all_items(scope: Scope) -> Iterator[Item]:
    for item in own_items(scope):
        yield item
        for inner_scope in inner_scopes(item):
            yield from _all_items(inner_scope)


def inner_scopes(item: Item) -> list[Scope]:
    """The turns that are drawn beneath a row."""
    if item.call is None or not item.call.turns:
        return []
    # The row that sums them up comes first, where there is one.
    if item.kind != ("chats" if inner.has_more(item.call) else "call"):
        return []
    outer = item.scope
    scopes = []
    for index, turn in inner.drawn(item.call):
        began = item.call.started if turn.offset is None else turn.offset
        scope = Scope(
            turn,
            depth=outer.depth + 1,
            offset=outer.offset + (began or 0),
            prefix=f"{item.key.removesuffix('i')}i{index + 1}-",
            path=f"{outer.path}calls[{item.call_number - 1}].turns[{index}].",
        )
        scopes.append(scope)
    return scopes


def own_items(scope: Scope) -> Iterator[Item]:
    """The rows of one turn, without those of the turns inside its calls."""
    turn = scope.turn
    # The list is copied because another thread may be adding to it.
    rounds = list(turn.rounds)
    attachments = tuple(turn.attachments)
    if scope.depth:
        yield Item(f"{scope.prefix}q", "chat", scope, Round(), 0)
    if rounds and attachments:
        yield Item(f"{scope.prefix}a", "attached", scope, rounds[0], 1, attachments=attachments)
    yield from _round_items(scope, rounds)
    if scope.depth and rounds and _has_answer(turn, rounds[-1]):
        yield Item(f"{scope.prefix}z", "answer", scope, rounds[-1], len(rounds))


def _round_items(scope: Scope, rounds: list[Round]) -> Iterator[Item]:
    call_number = 0
    for number, round in enumerate(rounds, 1):
        following = shortening.next_reply(rounds, number)
        key = f"{scope.prefix}r{number}"
        yield Item(key, "round", scope, round, number)
        if streaming.has_reasoning(round):
            yield Item(f"{key}t", "reasoning", scope, round, number)
        if _said_in_passing(round, is_last=number == len(rounds)):
            yield Item(f"{key}s", "said", scope, round, number)
        if round.notes:
            yield Item(f"{key}n", "note", scope, round, number)
        for index, call in enumerate(streaming.calls(round), 1):
            call_number += 1
            place = (scope, round, number, call, call_number)
            yield Item(f"{key}c{index}", "call", *place, following=following)
            if inner.has_more(call):
                yield Item(f"{key}c{index}i", "chats", *place)
            if displays.has_pictures(call) or call.live.dropped:
                yield Item(f"{key}c{index}f", "figure", *place)


def _has_answer(turn: Turn, last: Round) -> bool:
    draft = streaming.draft_of(last)
    if draft and draft.text:
        return True
    if last.own_calls:
        return turn.answer is not None
    return bool(turn.text.strip())


def _said_in_passing(round: Round, is_last: bool) -> bool:
    """Whether the round has text that is no part of the answer below the timeline."""
    if not round.text.strip():
        return False
    if round.stop == "pause":
        # The answer goes on in the next round.
        return False
    return bool(round.own_calls) or not is_last
