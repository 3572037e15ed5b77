"""Read a reply that is still streaming.

Until a reply is whole, its pieces are in the round's draft, which another thread fills and
finally takes away. Each function here therefore reads the draft once and works from that.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from nbtools.record import Call, Round, Turn
from nbtools.record.turn import Streaming

if TYPE_CHECKING:
    from nbtools.protocols.slots import Slot

# A row shows only the start of the arguments, so only the first pieces are joined.
_ARGUMENT_PIECES = 120


def last_round(turn: Turn) -> Round | None:
    if not turn.rounds:
        return None
    return turn.rounds[-1]


def in_progress(round: Round) -> bool:
    """Whether the round's request is still waiting for its reply, or receiving it."""
    return round.started is not None and round.ended is None


def draft_of(round: Round | None) -> Streaming | None:
    """The round's reply so far, or None if nothing is streaming."""
    if round is None:
        return None
    return round.live.draft


def has_reasoning(round: Round) -> bool:
    draft = draft_of(round)
    if draft and draft.reasoning:
        return True
    return bool(round.reasoning)


def reasoning(round: Round, pieces: slice) -> str:
    """The whole reasoning once it has come, and until then the given pieces of it."""
    draft = draft_of(round)
    if round.reasoning or draft is None:
        return round.reasoning
    return "".join(draft.reasoning[pieces])


def calls(round: Round) -> list[Call]:
    """The round's calls, or stand-ins for those that the model is still writing."""
    draft = draft_of(round)
    if draft is None or round.stop:
        return round.calls
    return [*draft.searches_so_far(), *map(_stand_in, draft.slots)]


def printed(call: Call) -> str:
    """What a call has printed, even if it is still running."""
    so_far = call.live.printed_so_far
    return so_far() if so_far else call.output


def _stand_in(slot: Slot) -> Call:
    # A call with a problem shows its arguments as written, which suits half-written JSON.
    written = "".join(slot.pieces[:_ARGUMENT_PIECES])
    return Call(slot.name, problem="streaming", written=written)
