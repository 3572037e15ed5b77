"""What a timeline says, row by row, whether it is then drawn as HTML or as text."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nbtools.protocols.slots import Slot
from nbtools.record import UNFINISHED, Call, Round, Turn
from nbtools.util.text import count, one_line
from nbtools.view import prices

Tone = Literal["ok", "bad", "warn", "dim", "wait", "model", "asked"]
Kind = Literal["round", "reasoning", "said", "note", "call", "figure", "gap"]

MARKS: dict[str, tuple[str, Tone]] = {
    "pending": ("…", "dim"), "waiting": ("?", "warn"), "running": ("●", "ok"), "ok": ("✓", "ok"),
    "error": ("✗", "bad"), "invalid": ("!", "bad"), "denied": ("⊘", "warn"),
    "timeout": ("◷", "bad"), "interrupted": ("■", "warn"), "skipped": ("–", "dim"),
}  # fmt: skip
_STATUS_WORDS = {
    "limit": "stopped at max_rounds", "truncated": "cut off", "refused": "refused",
    "interrupted": "interrupted", "failed": "failed",
}  # fmt: skip
_FAILED = ("error", "invalid", "timeout")
# A longer timeline folds its middle, so that its size has a bound.
MOST_ROWS = 70


class Item(NamedTuple):
    """A row before anything has been spent on it. Its key stays the same throughout a turn."""

    key: str
    kind: Kind
    round: Round
    number: int
    call: Call | None = None
    hidden: tuple["Item", ...] = ()


@dataclass(slots=True)
class Line:
    mark: str
    status: str
    tone: Tone
    name: str
    arguments: str | None = None
    note: str = ""
    warning: str = ""
    bars: tuple[tuple[Tone, float, float | None], ...] = ()
    """Each has a tone, a start and an end, which is None while it grows."""

    @property
    def span(self) -> tuple[float, float | None] | None:
        """What the duration covers: for a call, its run, or else the wait for approval."""
        if not self.bars:
            return None
        return self.bars[0 if self.arguments is None else -1][1], self.bars[-1][2]


def items(turn: Turn) -> Iterator[Item]:
    rounds = list(turn.rounds)
    for number, round in enumerate(rounds, 1):
        key, draft = f"r{number}", round.draft
        yield Item(key, "round", round, number)
        if round.reasoning or (draft and draft.reasoning):
            yield Item(f"{key}t", "reasoning", round, number)
        if round.text.strip() and round.stop != "pause" and (round.calls or number < len(rounds)):
            yield Item(f"{key}s", "said", round, number)
        if round.notes:
            yield Item(f"{key}n", "note", round, number)
        calls = round.calls or [_streaming(slot) for slot in (draft.slots if draft else ())]
        for index, call in enumerate(calls, 1):
            yield Item(f"{key}c{index}", "call", round, number, call)
            if call.images or any(map(picture, call.displays)):
                yield Item(f"{key}c{index}f", "figure", round, number, call)


def picture(display: dict[str, object]) -> str | None:
    """The image type under which a display is shown, if it is a picture."""
    return next((m for m in ("image/png", "image/jpeg", "image/svg+xml") if m in display), None)


def _streaming(slot: Slot) -> Call:
    return Call(slot.name, problem="streaming", written="".join(slot.pieces[:120]))


def window(
    every: list[Item], first: int, last: int, opened: Collection[str], most: int = MOST_ROWS
) -> list[Item]:
    """The ends of a long timeline, with what must not be missed, and gaps for the rest."""
    if len(every) <= most:
        return every
    shown, hidden = every[:first], list[Item]()
    room = {"figure": 20 if first else 0, "failed": 10 if first else 0, "running": 8}
    for item in every[first:-last]:
        status = item.call.status if item.call and item.kind == "call" else item.kind
        reason = "failed" if status in _FAILED or status == "note" else status
        if item.key in opened or status == "waiting" or room.get(reason, 0) > 0:
            room[reason] = room.get(reason, 0) - 1
            shown += [*_gap(hidden), item]
            hidden = []
        else:
            hidden.append(item)
    return shown + _gap(hidden) + every[-last:]


def final(turn: Turn, opened: Collection[str] = ()) -> list[Item]:
    """The rows of a finished turn, the same in its HTML and in its text."""
    return window(list(items(turn)), 20, 25, opened)


def _gap(hidden: list[Item]) -> list[Item]:
    return [
        item._replace(key=f"{item.key}g", kind="gap", hidden=tuple(hidden)) for item in hidden[:1]
    ]


def line(item: Item) -> Line:
    match item.kind:
        case "round":
            return _round(item.round, item.number)
        case "reasoning":
            draft = item.round.draft
            start = item.round.reasoning or "".join(draft.reasoning[:120] if draft else ())
            return Line("▸", "", "dim", "Reasoning", note=one_line(start, 200))
        case "said":
            return Line("▸", "", "dim", "Said", note=one_line(item.round.text, 200))
        case "gap":
            calls = [other.call for other in item.hidden if other.kind == "call" and other.call]
            rounds = sum(other.kind == "round" for other in item.hidden)
            failed = sum(call.status in _FAILED for call in calls)
            name = f"{count(len(calls), 'more call')}, {count(rounds, 'round')}"
            return Line("▸", "", "dim", name, warning=f"{failed:,} failed" if failed else "")
    assert item.call
    return _call(item.call)


def _round(round: Round, number: int) -> Line:
    out = Line("▸", "", "dim", f"Round {number}")
    if round.usage.input or round.usage.output:
        out.note = f"{round.usage.input:,} → {round.usage.output:,} tokens"
    elif round.ended is None:
        out.note = "waiting for the model" if round.first_token is None else "streaming"
    if round.replayed:
        out.note = f"replayed · {out.note}".rstrip(" ·")
    if round.retries:
        times = "once" if len(round.retries) == 1 else f"{len(round.retries)} times"
        out.warning = f"{round.retries[-1].partition(':')[0]}, retried {times}"
    if round.ended is not None and round.stop is None:
        out.mark, out.status, out.tone = "✗", "no whole reply", "bad"
        out.note = "no whole reply"
    first = round.first_token
    if first is not None:
        out.bars = ("wait", round.started, first), ("model", first, round.ended)
    else:
        out.bars = (("model" if round.stop else "wait", round.started, round.ended),)
    return out


def _call(call: Call) -> Line:
    mark, tone = MARKS[call.status]
    if call.problem:
        arguments = call.written
    else:
        pairs = list(call.arguments.items())[:12]
        arguments = ", ".join(f"{name}={_brief(value)}" for name, value in pairs)
    waits = {"waiting": "needs your approval", "running": "running", "pending": ""}
    note = (
        waits[call.status] if call.status in UNFINISHED else call.summary or one_line(call.content)
    )
    out = Line(
        mark, call.status, tone, one_line(call.name, 64), one_line(arguments, 100), note[:100]
    )
    if call.asked is not None:
        out.bars = (("asked", call.asked, call.ended if call.started is None else call.started),)
    if call.started is not None:
        out.bars += ((tone, call.started, call.ended),)
    return out


def _brief(value: object) -> str:
    if isinstance(value, list | dict) and len(value) > 50:
        return f"[{len(value):,} items]"
    return json.dumps(
        one_line(value, 300) if isinstance(value, str) and len(value) > 300 else value,
        ensure_ascii=False,
    )[:400]


@dataclass(slots=True)
class Header:
    model: str
    facts: list[str]
    alert: str
    totals: list[str]


def header(turn: Turn) -> Header:
    rounds, calls = list(turn.rounds), turn.calls
    named = next((round for round in reversed(rounds) if round.model), Round())
    facts = [one_line(named.host, 60)] if named.host else []
    facts += ["scripted, not a model"] * any(round.scripted for round in rounds)
    facts += ["replayed"] * any(round.replayed for round in rounds)
    facts += [count(len(rounds), "round")] * bool(rounds) + [count(len(calls), "call")] * bool(
        calls
    )
    if failed := sum(call.status in _FAILED for call in calls):
        facts.append(f"{failed:,} failed")
    waiting = any(call.status == "waiting" for call in calls)
    usage, totals = turn.usage, list[str]()
    if usage.input or usage.output:
        cached = f" ({usage.cached:,} cached)" if usage.cached else ""
        totals += f"{usage.input:,} in{cached}", f"{usage.output:,} out"
    if (cost := prices.cost(turn)) is not None:
        totals.append(f"≈${cost:.2f}" if cost >= 0.1 else f"≈${cost:.4f}")
    alert = "waiting for you" if waiting else _STATUS_WORDS.get(turn.status, "")
    return Header(one_line(named.model, 60) or "nbtools", facts, alert, totals)


def answer(turn: Turn) -> str:
    """The text below the timeline. What came with calls has its own row instead."""
    return "" if turn.rounds and turn.rounds[-1].calls and not turn.answer else turn.text


def incomplete(turn: Turn) -> str:
    whole = turn.status in ("running", "done", "limit", "refused")
    return "" if whole or not answer(turn).strip() else "This answer is incomplete."


def seconds(value: float) -> str:
    if value < 0.0995:
        return f"{max(value * 1000, 0):.0f} ms" if value >= 0.001 else "<1 ms"
    return f"{value:.1f} s" if value < 100 else f"{value:,.0f} s"
