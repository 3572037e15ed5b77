"""The little that the progress bar and the frame read of a row."""

from dataclasses import dataclass
from typing import Any

from nbtools.record import Turn
from nbtools.record.turn import FAILED

# A packed row keeps its gist unpacked, so a long answer there would undo the saving.
_LONGEST_TEXT = 200


@dataclass(frozen=True, slots=True)
class Gist:
    """What a turn came to, in a form that is quick to read."""

    calls: int
    """The calls to tools. Structured output is no such call."""
    failed_calls: int
    was_asked: bool
    is_structured: bool
    value: Any
    short_text: str | None
    """The answer, or None if it is long and must be read from the turn."""


def gist_of(turn: Turn) -> Gist:
    kept: Gist | None = getattr(turn, "gist", None)
    if kept is not None:
        return kept
    answer_tool = turn.setup.answer_tool
    statuses = [call.status for call in turn.calls if call.name != answer_tool]
    failed = [status for status in statuses if status in FAILED]
    text = "" if answer_tool else turn.text
    short_text = text if len(text) <= _LONGEST_TEXT else None
    was_asked = bool(turn.rounds)
    return Gist(len(statuses), len(failed), was_asked, bool(answer_tool), turn.value, short_text)
