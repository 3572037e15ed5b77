"""The words of the line that sums up a turn. Nothing here is markup."""

from dataclasses import dataclass

from nbtools.models import price_list
from nbtools.record import Call, Round, Turn, Usage
from nbtools.record.turn import FAILED
from nbtools.util import amounts
from nbtools.util.text import count, one_line
from nbtools.view import inner

_TURN_ALERTS = {
    "limit": "stopped at max_rounds",
    "truncated": "cut off",
    "refused": "refused",
    "interrupted": "interrupted",
    "failed": "failed",
}


@dataclass(slots=True)
class Header:
    """The words of the line that sums up a turn."""

    model: str
    facts: list[str]
    """The host, and how many rounds, calls and failures there were."""
    alert: str
    """What needs the user's attention, if anything does."""
    totals: list[str]
    """The tokens and the cost."""


def header(turn: Turn) -> Header:
    rounds = list(turn.rounds)
    calls = turn.calls
    usage = turn.usage
    named = _last_with_model(rounds)
    return Header(
        model=one_line(named.model, 60) or "nbtools",
        facts=_source_facts(named.host, rounds) + _counts(rounds, calls),
        alert=_alert(turn),
        totals=_token_totals(usage) + _cost_total(usage, rounds),
    )


def _last_with_model(rounds: list[Round]) -> Round:
    """The latest round that names its model, or else a blank one."""
    for round in reversed(rounds):
        if round.model:
            return round
    return Round()


def _source_facts(host: str, rounds: list[Round]) -> list[str]:
    """Where the replies came from."""
    facts = []
    if host:
        facts.append(one_line(host, 60))
    if any(round.scripted for round in rounds):
        facts.append("scripted, not a model")
    if any(round.replayed for round in rounds):
        facts.append("replayed")
    return facts


def _counts(rounds: list[Round], calls: list[Call]) -> list[str]:
    counts = []
    if rounds:
        counts.append(count(len(rounds), "round"))
    if calls:
        counts.append(count(len(calls), "call"))
    failed = failures(calls)
    if failed:
        counts.append(failed)
    if any(round.purpose == "reply" and round.shortening for round in rounds):
        counts.append("history shortened")
    return counts


def _alert(turn: Turn) -> str:
    if inner.is_waiting(turn):
        return "waiting for you"
    return _TURN_ALERTS.get(turn.status, "")


def _token_totals(usage: Usage) -> list[str]:
    if not usage.input and not usage.output:
        return []
    tokens_in = f"{usage.input:,} in"
    if usage.cached:
        tokens_in += f" ({usage.cached:,} cached)"
    totals = [tokens_in, f"{usage.output:,} out"]
    if usage.searches:
        totals.append("1 search" if usage.searches == 1 else f"{usage.searches:,} searches")
    if usage.estimated:
        totals.append("estimated")
    return totals


def _cost_total(usage: Usage, rounds: list[Round]) -> list[str]:
    """What the turn cost this time, if that is known without importing the price list."""
    if any(round.replayed for round in rounds):
        usage = sum((round.usage for round in rounds if not round.replayed), Usage())
    if not price_list.is_at_hand(usage) or not usage.cost:
        return []
    return [f"≈{amounts.dollars(usage.cost)}"]


def failures(calls: list[Call]) -> str:
    """Words such as "3 failed", or nothing if no call did."""
    failed = [call for call in calls if call.status in FAILED]
    if not failed:
        return ""
    return f"{len(failed):,} failed"
