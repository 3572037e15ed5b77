"""Slow all of a batch's workers when one of them meets a rate limit."""

import contextlib
import threading
import time
from collections.abc import Iterator

from nbtools.running.threads import POLL, Home


class Throttle:
    """A 429 pauses everyone and halves the requests in flight; successes win them back."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._allowed = float(most)
        self._active = 0
        self._resume = 0.0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def slot(self, home: Home) -> Iterator[None]:
        with self._changed:
            while self._active >= int(self._allowed) or time.monotonic() < self._resume:
                self._changed.wait(POLL)
                home.check()
            self._active += 1
        gain = 0.0
        try:
            yield
            gain = 1 / self._allowed
        finally:
            with self._changed:
                self._active -= 1
                self._allowed = min(self._allowed + gain, self._most)
                self._changed.notify()

    def slow(self, seconds: float) -> bool:
        """Return whether the batch's own pace may be to blame, which costs the row no retry."""
        with self._changed:
            crowded = self._allowed >= 2 or self._active > 0
            self._allowed = max(self._allowed / 2, 1)
            self._resume = max(self._resume, time.monotonic() + seconds)
            return crowded
