"""What a timeline says, row by row, whether it is then drawn as HTML or as text.

Nothing here is markup, and nothing is escaped yet. A turn may be running on another thread while
it is read, so a value that is both tested and used is read only once.
"""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nbtools.record import Call, Round, Turn
from nbtools.record.turn import FAILED
from nbtools.util.text import count, one_line
from nbtools.view import folds, heading, hints, inner, shortening, streaming
from nbtools.view.outline import Item

Tone = Literal["ok", "bad", "warn", "dim", "wait", "model", "asked"]
"""A colour, named as the style sheet names it."""

ARROW = "▸"
"""The mark of a row that has no status of its own."""

_CALL_MARKS: dict[str, tuple[str, Tone]] = {
    "pending": ("…", "dim"),
    "waiting": ("?", "warn"),
    "running": ("●", "ok"),
    "ok": ("✓", "ok"),
    "error": ("✗", "bad"),
    "invalid": ("!", "bad"),
    "denied": ("⊘", "warn"),
    "timeout": ("◷", "bad"),
    "interrupted": ("■", "warn"),
    "skipped": ("–", "dim"),
}
_UNFINISHED_NOTES = {"pending": "", "waiting": "needs your approval", "running": "running"}

# A row shows only the start of anything, so these bound the work that is spent on a huge value.
_REASONING_START = slice(120)
_MOST_ARGUMENTS = 12
_MOST_ITEMS = 50
_MOST_STRING_CHARACTERS = 300
_MOST_VALUE_CHARACTERS = 400


class Bar(NamedTuple):
    """A stretch of the time axis, in seconds since the turn began."""

    tone: Tone
    start: float
    end: float | None
    """None while the bar is still growing."""

    def later(self, seconds: float) -> "Bar":
        end = None if self.end is None else self.end + seconds
        return Bar(self.tone, self.start + seconds, end)


class Span(NamedTuple):
    """The time that a row's duration covers."""

    start: float
    end: float | None


@dataclass(slots=True)
class Line:
    """The words and bars of one row."""

    name: str
    mark: str = ARROW
    status: str = ""
    tone: Tone = "dim"
    arguments: str | None = None
    """None unless the row is a call."""
    note: str = ""
    warning: str = ""
    bars: tuple[Bar, ...] = ()
    number: str = ""
    """A call's number in its turn."""

    @property
    def span(self) -> Span | None:
        """All of a round. For a call it is the run, or else the wait for approval."""
        if not self.bars:
            return None
        last = self.bars[-1]
        if self.arguments is None:
            return Span(self.bars[0].start, last.end)
        return Span(last.start, last.end)


def line(item: Item) -> Line:
    """Word one row. Notes and figures have no line, and are drawn as they are."""
    worded = _line_in_own_time(item)
    if item.scope.offset:
        worded.bars = tuple(bar.later(item.scope.offset) for bar in worded.bars)
    if item.kind == "call":
        worded.number = str(item.call_number)
    return worded


def _line_in_own_time(item: Item) -> Line:
    match item.kind:
        case "round":
            return _round_line(item.turn, item.round, item.number)
        case "reasoning":
            start = streaming.reasoning(item.round, _REASONING_START)
            return Line("Reasoning", note=one_line(start, 200))
        case "said":
            name = "Summary" if item.round.purpose == "summary" else "Said"
            return Line(name, note=one_line(item.round.text, 200))
        case "fold":
            return _fold_line(item)
        case "chat":
            return _chat_line(item.turn)
        case "chats":
            assert item.call
            return Line(
                "Chats", note=inner.all_in_words(item.call), warning=inner.failures(item.call)
            )
        case "answer":
            return Line("Answer", note=one_line(answer_so_far(item.turn), 200))
    assert item.call
    return call_line(item.call)


def _fold_line(fold: Item) -> Line:
    held = list(folds.leaves(fold.hidden))
    own = [item for item in held if item.scope.prefix == fold.scope.prefix]
    numbers = [item.call_number for item in own if item.call_number]
    name = f"Calls {numbers[0]}–{numbers[-1]}" if numbers else "Earlier rows"

    rounds = sum(item.kind == "round" for item in own)
    facts = [count(rounds, "round")] if rounds else []
    failed = [item for item in held if item.status in FAILED]
    warning = heading.failures([item.call for item in failed if item.call])
    if failed and failed[0] in own:
        facts.append(f"call {failed[0].call_number}: {line(failed[0]).note}")
    return Line(name, note=dotted(*facts), warning=warning)


def _chat_line(turn: Turn) -> Line:
    header = heading.header(turn)
    note = dotted(header.model, one_line(turn.question, 200))
    return Line("Chat", note=note, warning=header.alert)


def _round_line(turn: Turn, round: Round, number: int) -> Line:
    worded = Line(
        f"Round {number}",
        note=dotted(_round_note(round), shortening.of_round(turn, round)),
        warning=_retry_warning(round.retries),
        bars=_round_bars(round),
    )
    if not streaming.in_progress(round) and round.stop is None:
        worded.mark = "✗"
        worded.tone = "bad"
        worded.status = worded.note = "no whole reply"
    return worded


def _round_note(round: Round) -> str:
    progress = _round_progress(round)
    if round.replayed:
        return dotted("replayed", progress)
    return progress


def _round_progress(round: Round) -> str:
    usage = round.usage
    if usage.input or usage.output:
        about = "≈" if usage.estimated else ""
        return f"{about}{usage.input:,} → {usage.output:,} tokens"
    if not streaming.in_progress(round):
        return ""
    if round.live.wait >= 1:
        return f"waiting {round.live.wait:.0f} s to try again"
    if round.first_token is None:
        return "waiting for the model"
    return "streaming"


def _retry_warning(retries: list[str]) -> str:
    if not retries:
        return ""
    cause = retries[-1].partition(":")[0]
    if len(retries) == 1:
        return f"{cause}, retried once"
    return f"{cause}, retried {len(retries)} times"


def _round_bars(round: Round) -> tuple[Bar, ...]:
    if round.started is None:
        return ()
    first_token = round.first_token
    if first_token is not None:
        return Bar("wait", round.started, first_token), Bar("model", first_token, round.ended)
    # A reply that did not stream has no first token, so all of its time goes to the model.
    tone: Tone = "model" if round.stop else "wait"
    return (Bar(tone, round.started, round.ended),)


def call_line(call: Call) -> Line:
    status = call.status
    mark, tone = _CALL_MARKS[status]
    note = _UNFINISHED_NOTES.get(status)
    if note is None:
        note = call.summary or one_line(call.content)
    if call.by_provider and status == "running":
        note = "searching"
    if call.cut:
        note = f"cut · {note}"
    return Line(
        one_line(call.name, 64),
        mark=mark,
        status=status,
        tone=tone,
        arguments=one_line(_brief_arguments(call), 100),
        note=note[:100],
        bars=_call_bars(call, tone),
    )


def _call_bars(call: Call, tone: Tone) -> tuple[Bar, ...]:
    """A bar for the wait for approval, if there was one, and a bar for the run."""
    started = call.started
    bars = []
    if call.asked is not None:
        answered = call.ended if started is None else started
        bars.append(Bar("asked", call.asked, answered))
    if started is not None:
        bars.append(Bar(tone, started, call.ended))
    return tuple(bars)


def _brief_arguments(call: Call) -> str:
    if call.problem:
        return call.written
    pairs = list(call.arguments.items())[:_MOST_ARGUMENTS]
    return ", ".join(f"{name}={_brief_value(value)}" for name, value in pairs)


def _brief_value(value: object) -> str:
    if isinstance(value, list | dict) and len(value) > _MOST_ITEMS:
        return f"[{len(value):,} items]"
    if isinstance(value, str) and len(value) > _MOST_STRING_CHARACTERS:
        value = one_line(value, _MOST_STRING_CHARACTERS)
    return json.dumps(value, ensure_ascii=False)[:_MOST_VALUE_CHARACTERS]


def why_alone(call: Call) -> str:
    """Why the call could not overlap with others, or nothing if it could."""
    return call.alone.reason if call.alone else ""


def answer(turn: Turn) -> str:
    """The text below the timeline. Text that came with calls has its own row instead."""
    last = streaming.last_round(turn)
    if last and last.own_calls and not turn.answer:
        return ""
    return turn.text


def answer_so_far(turn: Turn) -> str:
    """The answer, or while it streams, the part that has come."""
    draft = streaming.draft_of(streaming.last_round(turn))
    if draft is None:
        return answer(turn)
    return "".join(draft.text)


def incomplete(turn: Turn) -> str:
    """A warning to put below an answer that broke off, or nothing."""
    if turn.status in ("running", "done", "limit", "refused"):
        return ""
    if not answer(turn).strip():
        return ""
    return "This answer is incomplete."


def footnotes(turn: Turn) -> list[str]:
    """What nbtools has to say below the answer."""
    return hints.hints(turn)


def elapsed(turn: Turn) -> float | None:
    """How long the turn took, or has taken so far. It is unknown for an imported one."""
    if turn.status == "running":
        return turn.clock()
    return turn.duration


def seconds(value: float | None) -> str:
    """A duration, with no more digits than a reader can use."""
    if value is None:
        return ""
    if value < 0.001:
        return "<1 ms"
    # The bound is just under 0.1, so that no value is rounded up to "100 ms".
    if value < 0.0995:
        return f"{value * 1000:.0f} ms"
    if value < 100:
        return f"{value:.1f} s"
    return f"{value:,.0f} s"


def dotted(*parts: str) -> str:
    """The parts that are not empty, with dots between them."""
    return " · ".join(filter(None, parts))
