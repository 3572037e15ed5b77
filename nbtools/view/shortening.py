"""Words for what a request left out so that it would fit the model's context."""

from nbtools.protocols import shortened
from nbtools.protocols.shortened import WHOLE, Shortened
from nbtools.record import Call, Round, Shortening, Turn
from nbtools.util.text import count


def left_out(shortening: Shortening | None) -> str:
    """Such as "the first 12 turns as a summary, 3 old results as stubs", or nothing."""
    if shortening is None:
        return ""
    facts = []
    if shortening.summarized_turns:
        facts.append(f"the first {count(shortening.summarized_turns, 'turn')} as a summary")
    if shortening.dropped_turns:
        facts.append(f"{count(shortening.dropped_turns, 'turn')} left out")
    if shortening.stubbed_calls:
        facts.append(f"{count(shortening.stubbed_calls, 'old result')} stubbed")
    if shortening.stubbed_questions:
        questions = count(shortening.stubbed_questions, "old question")
        facts.append(f"the variables and files of {questions} stubbed")
    if shortening.cut_to:
        facts.append(f"new results cut to {count(shortening.cut_to, 'character')}")
    elif shortening.cut_to == 0:
        facts.append("new results stubbed")
    return ", ".join(facts)


def of_round(turn: Turn, round: Round) -> str:
    """What a round's row says. A request that is shortened as the one before has nothing new."""
    if round.purpose == "summary":
        return covered(round)
    words = left_out(round.shortening)
    if not words:
        return ""
    before = previous_reply(turn, round)
    if before and left_out(before.shortening) == words:
        return ""
    return f"shortened: {words}"


def covered(summary: Round) -> str:
    number = summary.shortening.summarized_turns if summary.shortening else 0
    return f"sums up the first {count(number, 'turn')}"


def as_carried(call: Call, carrier: Round | None) -> Shortened:
    """How the request that first held a call's result changed it."""
    if carrier is None or carrier.shortening is None or carrier.shortening.cut_to is None:
        return WHOLE
    return shortened.with_cuts([(call, carrier.shortening.cut_to)])


def previous_reply(turn: Turn, round: Round) -> Round | None:
    """The round before this one, apart from summaries."""
    before = turn.rounds[: turn.rounds.index(round)]
    return next((each for each in reversed(before) if each.purpose == "reply"), None)


def next_reply(rounds: list[Round], number: int) -> Round | None:
    """The round whose request holds the results of round `number`."""
    later = (rounds[index] for index in range(number, len(rounds)))
    return next((each for each in later if each.purpose == "reply"), None)
