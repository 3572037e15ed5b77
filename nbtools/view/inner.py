"""Which of a call's inner turns are drawn, and the words for the rest."""

from nbtools.record import Call, Turn
from nbtools.util.text import count

FIRST_TURNS = 10
_RUNNING_TURNS = 4


def drawn(call: Call) -> list[tuple[int, Turn]]:
    """The first few, a few that are running, and all that wait for the user, with their indexes."""
    numbered = list(enumerate(call.turns))
    running = [(index, turn) for index, turn in numbered[FIRST_TURNS:] if turn.status == "running"]
    waiting = [(index, turn) for index, turn in running[_RUNNING_TURNS:] if is_waiting(turn)]
    return numbered[:FIRST_TURNS] + running[:_RUNNING_TURNS] + waiting


def is_waiting(turn: Turn) -> bool:
    """Whether a call of the turn, or of any turn inside it, waits for approval."""
    return any(call.status == "waiting" or any(map(is_waiting, call.turns)) for call in turn.calls)


def has_more(call: Call) -> bool:
    return len(call.turns) > FIRST_TURNS or call.unsaved is not None


def all_in_words(call: Call) -> str:
    """Such as "500 turns in all · 8 running · 50 saved"."""
    turns = list(call.turns)
    unsaved = call.unsaved.turns if call.unsaved else 0
    facts = [f"{count(len(turns) + unsaved, 'turn')} in all"]
    running = sum(turn.status == "running" for turn in turns)
    if running:
        facts.append(f"{running:,} running")
    if unsaved:
        facts.append(f"{len(turns):,} saved")
    return " · ".join(facts)


def failures(call: Call) -> str:
    failed = sum(turn.status != "running" and not turn.ended_well for turn in call.turns)
    if call.unsaved:
        failed += call.unsaved.failed
    return f"{failed:,} failed" if failed else ""
