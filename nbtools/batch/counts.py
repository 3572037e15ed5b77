"""What the progress bar and the frame both count in a row."""

from nbtools.record import Turn
from nbtools.record.turn import FAILED


def count_calls(turn: Turn) -> tuple[int, int]:
    """The calls to tools, and how many of them failed. Structured output is no such call."""
    calls = 0
    failed = 0
    for call in turn.calls:
        if call.name == turn.setup.answer_tool:
            continue
        calls += 1
        if call.status in FAILED:
            failed += 1
    return calls, failed
