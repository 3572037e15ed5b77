"""The timer behind every live view.

The turn never tells a view that something has changed. A view has a thread of its own that reads
the turn on every tick, so drawing costs the same however fast the tokens come, and a tool that
blocks the main thread does not freeze the display.

`start`, `approve` and `close` are called on the caller's thread. One lock keeps them from
drawing at the same time as the timer, and nothing is drawn once the view is closed.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

from nbtools import frontend
from nbtools.record import Call, Turn
from nbtools.running.approval import Verdict
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken
from nbtools.util.threads import spawn
from nbtools.view import load_prices

TICK = 0.06
"""Seconds between two looks at the turn."""


class LiveView(ABC):
    """Draws a turn on a timer, from `start` until `close`."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._lock = threading.RLock()
        self._closed = threading.Event()

    def start(self) -> None:
        self._timer = spawn(self._run_timer)

    def approve(self, call: Call) -> Verdict:
        """Ask the user about a call. True allows it; anything else denies, and text says why."""
        # The question should come below all that has happened so far.
        signals.shielded(self._draw_unless_closed, CancelToken())
        return frontend.ask_approval(call)

    async def approve_async(self, call: Call) -> Verdict:
        """The same, leaving the event loop free where the way of asking allows that."""
        return self.approve(call)

    def close(self, notes: Sequence[str]) -> None:
        """Stop the timer, and leave the turn's final form behind, with `notes` below it."""
        with self._lock:
            self._closed.set()
            self._finish(notes)

    def _run_timer(self) -> None:
        while not self._closed.wait(TICK):
            # This may be a slow import, so it happens on this thread and outside the lock.
            load_prices(self._turn)
            self._draw_unless_closed()

    def _draw_unless_closed(self) -> None:
        with self._lock:
            if not self._closed.is_set():
                self._draw()

    @abstractmethod
    def _draw(self) -> None:
        """Bring the display up to date. The lock is held."""

    @abstractmethod
    def _finish(self, notes: Sequence[str]) -> None:
        """Draw the finished turn. The lock is held."""
