"""How a call ended, on its way into the record."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nbtools.record.parts import Document, Image
from nbtools.record.turn import CallStatus, LiveCall
from nbtools.stopping.token import Cause

NOT_STARTED = "Not started: the turn ended before this call ran."

_STOPPED_BY: dict[Cause, str] = {
    "interrupt": "Interrupted by the user while running",
    "timeout": "Stopped while running, because the call that asked this question timed out",
    "failure": "Stopped while running, because of a failure elsewhere",
}


@dataclass(frozen=True)
class CallResult:
    """The fields of a `Call` that its end fills in."""

    status: CallStatus
    content: str
    summary: str = ""
    output: str = ""
    traceback: str = ""
    cut: bool = False
    stale_name: bool = False
    images: Sequence[Image] = ()
    documents: Sequence[Document] = ()
    live: LiveCall = field(default_factory=LiveCall)


def not_started() -> CallResult:
    return CallResult("skipped", NOT_STARTED)


def skipped(reason: str) -> CallResult:
    summary = f"Not run: {reason}"
    return CallResult("skipped", f"{summary}.", summary)


def interrupted(cause: Cause) -> CallResult:
    content = f"{_STOPPED_BY[cause]}; it may have had effects."
    return CallResult("interrupted", content, "Interrupted")


def timed_out(seconds: float) -> CallResult:
    summary = f"Timed out after {seconds:g} s"
    return CallResult("timeout", f"{summary}; it may have had effects.", summary)


def timed_out_in_queue(seconds: float) -> CallResult:
    summary = f"Timed out after {seconds:g} s in the executor's queue"
    return CallResult("timeout", f"{summary}; it did not run.", summary)


def still_running(stopped: CallResult) -> CallResult:
    """The same end, for a call whose code was not seen to stop."""
    return CallResult(
        stopped.status,
        f"{stopped.content} It could not be stopped, and may still be running.",
        f"{stopped.summary}; may still be running",
    )
