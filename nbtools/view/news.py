"""What was new in a round's request, read from the record so that it is alike on every protocol.

`protocols/history.py` writes the request, and this follows its rules: the question goes with the
first round, and each reply's results go with the request after it.
"""

from dataclasses import dataclass

from nbtools.protocols.base import choice_in_schema_mode, choose_by_offer
from nbtools.protocols.history import last_word
from nbtools.record import Call, Definition, Round, Turn, history_digest
from nbtools.util.text import count


@dataclass(frozen=True)
class Offer:
    """The system prompt and the tools of one request."""

    system: str
    tools: tuple[Definition, ...]


def choice(round: Round) -> str:
    """The tool choice that the server was given."""
    if round.schema_mode:
        return choice_in_schema_mode(round.choice)
    return "auto" if round.unforced else round.choice


def offer(turn: Turn, round: Round) -> Offer:
    setup = turn.setup
    if round.narrowed:
        setup, _ = choose_by_offer(setup, choice(round))
    return Offer(setup.system, setup.tools)


def earlier_turns(turn: Turn) -> list[Turn] | None:
    """The turns that the model saw before this one, or None if they are no longer at hand."""
    if turn.parent is None:
        return []
    earlier = []
    for other in turn.live.conversation:
        if other is turn:
            break
        if other.digest:
            earlier.append(other)
    # The turns around a restored one need not be those that it was asked after.
    if turn.live.saved_version and history_digest(earlier) != turn.history_digest:
        return None
    return earlier or None


def previous_offer(turn: Turn, previous: Round | None, earlier: list[Turn] | None) -> Offer | None:
    """What the request before offered, if that is known. `previous` is its round in this turn."""
    if previous:
        return offer(turn, previous)
    if not earlier or not earlier[-1].rounds:
        return None
    return offer(earlier[-1], earlier[-1].rounds[-1])


def history(number: int, earlier: list[Turn] | None) -> str:
    """How much came before the reply round `number`, in words."""
    amounts = []
    if earlier is None:
        amounts.append("earlier turns")
    elif earlier:
        amounts.append(count(len(earlier), "earlier turn"))
    if number > 1:
        amounts.append(f"{count(number - 1, 'round')} of this turn")
    if not amounts:
        return "no history"
    return "after " + " and ".join(amounts)


def loose_ends(previous: Turn) -> tuple[list[Call], str]:
    """The results that a turn never sent, and the words with which the next question closes it."""
    broken = previous.broken_round
    calls = previous.rounds[-1].answered_calls if previous.rounds else []
    if broken:
        return calls, last_word(previous, broken.text)
    if calls:
        return calls, last_word(previous)
    return [], ""
