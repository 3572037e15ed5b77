"""What a recorder tells its listeners. Each event is named for what has just happened."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from nbtools.record.turn import Call, Round, Turn

EventKind = Literal[
    "turn_started",
    "round_started",
    "round_addressed",
    "round_noted",
    "request_sent",
    "text_streamed",
    "reasoning_streamed",
    "response_ended",
    "request_retried",
    "reply_received",
    "approval_requested",
    "call_approved",
    "call_started",
    "call_ended",
    "result_labelled",
    "turn_ended",
]


@dataclass(frozen=True, slots=True)
class Event:
    """One change to a turn. The record already shows it."""

    kind: EventKind
    turn: Turn
    round: Round | None = None
    call: Call | None = None
    text: str = ""
    """The piece that was streamed, the note, or the reason for a retry."""


Listener = Callable[[Event], object]
"""Called in the order of events, on the thread that caused each. It must be quick."""
