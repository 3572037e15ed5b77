"""The one way to stop work: a cancel token.

Tokens form a tree. Each `ask` or `map` has a root, each call has a child of that, and a chat that
is asked inside a tool hangs its own root under that call's token. Cancelling a token cancels all
below it and nothing above it. An Interrupt cancels a root, and a time-out cancels one call's.

Cancelling only sets a flag. Work ends because it calls `check`, because it waits through `wait`
or `sleep`, or because it has asked `on_cancel` to unblock it. In each case it unwinds by raising
`Stopped`. The user's own code does none of those things, so `signals.exposed` raises it there.
"""

from __future__ import annotations

import contextlib
import functools
import math
import queue
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from typing import Any, Literal

from nbtools.stopping import watchdog
from nbtools.stopping.watchdog import Watch

Cause = Literal["interrupt", "timeout", "failure"]

# A signal that comes just before the main thread blocks does not wake it, and its handler runs
# only once the block has ended.
_LONGEST_BLOCK_SECONDS = 0.1


class Stopped(BaseException):
    """Unwinds work whose token was cancelled. `except Exception` lets it through."""


class CancelToken:
    """Says whether a piece of work should stop, and why."""

    def __init__(self, parent: CancelToken | None = None) -> None:
        self.parent = parent
        self._own_cause: Cause | None = None
        self._own_time_is_up = False

    @property
    def cause(self) -> Cause | None:
        """Why this token, or the nearest one above it, was cancelled."""
        if self._own_cause is None and self.parent is not None:
            return self.parent.cause
        return self._own_cause

    @property
    def cancelled(self) -> bool:
        return self.cause is not None

    @property
    def expired(self) -> bool:
        """Whether it was this token's own time-out that cancelled it."""
        return self._own_cause == "timeout"

    @property
    def overdue(self) -> bool:
        """Whether a time-out has passed here or above, even if something else came first."""
        return self._own_time_is_up or (self.parent is not None and self.parent.overdue)

    def cancel(self, cause: Cause = "interrupt") -> None:
        """The first cause stays. This takes no lock, so a signal handler may call it."""
        if cause == "timeout":
            self._own_time_is_up = True
        if not self.cancelled:
            self._own_cause = cause
        watchdog.wake()

    def cancel_after(self, seconds: float) -> Watch:
        """Set a time-out, which holds until the watch is closed."""
        return Watch(lambda: True, lambda: self.cancel("timeout"), delay=seconds)

    def on_cancel(self, action: Callable[[], object], repeat: float = math.inf) -> Watch:
        """Have the watchdog run `action` if this is cancelled before the watch is closed."""
        return Watch(lambda: self.cancelled, action, repeat=repeat)

    def check(self) -> None:
        if self.cancelled:
            raise Stopped

    def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        """Block until `future` is done or this is cancelled. Returns whether it is done."""
        woken: queue.SimpleQueue[object] = queue.SimpleQueue()
        wake = functools.partial(woken.put, None)
        future.add_done_callback(lambda _: wake())
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with self.on_cancel(wake):
            while (left := deadline - time.monotonic()) > 0:
                with contextlib.suppress(queue.Empty):
                    woken.get(timeout=min(left, _LONGEST_BLOCK_SECONDS))
                    break
        return future.done()

    def sleep(self, seconds: float) -> None:
        self.wait(Future(), seconds)
        self.check()


current_token: ContextVar[CancelToken | None] = ContextVar("nbtools_token", default=None)
"""The token of the call whose tool is running here. It is how an inner chat finds its parent."""


def ends_within(future: Future[Any], seconds: float) -> bool:
    """Give work that was told to stop a moment to do so."""
    with contextlib.suppress(TimeoutError, CancelledError):
        future.exception(seconds)
    return future.done()
