"""One thread that acts when something must stop.

The thread that should stop is usually blocked, and a signal handler cannot safely take a lock. So
neither of them acts. Whoever is about to block sets a `Watch`: a condition, and an action that
unblocks it, such as shutting down its socket. The watchdog looks at every watch whenever it is
woken, and ten times a second while there are any.
"""

from __future__ import annotations

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable

from nbtools.util.threads import after_fork

_TICK_SECONDS = 0.1


class Watch:
    """Runs `action` on the watchdog's thread, `delay` seconds after `condition` first holds.

    The action must be quick. It runs once, or every `repeat` seconds, and never after `close`.
    """

    def __init__(
        self,
        condition: Callable[[], bool],
        action: Callable[[], object],
        delay: float = 0.0,
        repeat: float = math.inf,
    ) -> None:
        self._condition = condition
        self._action = action
        self._delay = delay
        self._repeat = repeat
        self._due: float | None = None
        self._acting = threading.Lock()
        _watchdog.add(self)
        # Were this asked before the watch was added, a wake-up in between could be missed.
        if condition():
            wake()

    def close(self) -> None:
        with self._acting:
            _watchdog.watches.discard(self)

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def poll(self, now: float) -> float:
        """Act if it is time, and return when it will next be time."""
        if self._due is None:
            if not self._condition():
                return math.inf
            self._due = now + self._delay
        if now >= self._due:
            self._due = now + self._repeat
            self._act()
        if self._due == math.inf:
            self.close()
        return self._due

    def _act(self) -> None:
        # An action fails only when its target has gone, and then there is nothing left to stop.
        with self._acting, contextlib.suppress(Exception):
            if self in _watchdog.watches:
                self._action()


class _Watchdog:
    """The watches, and the thread that looks at them. That starts with the first watch."""

    def __init__(self) -> None:
        self.watches: set[Watch] = set()
        # SimpleQueue.put is the one way of waking a thread that is safe in a signal handler.
        self.doorbell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._starting = threading.Lock()
        self._started = False
        self._asleep = False

    def add(self, watch: Watch) -> None:
        self.watches.add(watch)
        if self._asleep:
            self.doorbell.put(None)
        if self._started:
            return
        with self._starting:
            if not self._started:
                threading.Thread(target=self._run, name="nbtools-watchdog", daemon=True).start()
                self._started = True

    def _run(self) -> None:
        while True:
            try:
                self.doorbell.get(timeout=self._poll_all())
            except queue.Empty:
                self._sleep_while_idle()

    def _poll_all(self) -> float:
        """Returns the seconds until the next look."""
        while not self.doorbell.empty():
            self.doorbell.get()
        now = time.monotonic()
        due = now + _TICK_SECONDS
        for watch in list(self.watches):
            due = min(due, watch.poll(now))
        return max(due - time.monotonic(), 0)

    def _sleep_while_idle(self) -> None:
        self._asleep = True
        if not self.watches:
            self.doorbell.get()
        self._asleep = False


_watchdog = _Watchdog()


def wake() -> None:
    """Have the watchdog look at its watches now. A signal handler may call this."""
    _watchdog.doorbell.put(None)


def _forget_the_parents_thread() -> None:
    global _watchdog
    _watchdog = _Watchdog()


after_fork(_forget_the_parents_thread)
