"""Slow all of a batch's workers when one of them meets a rate limit."""

import contextlib
import threading
import time
from collections.abc import Iterator

from nbtools.stopping.token import CancelToken

_POLL_SECONDS = 0.02


class Throttle:
    """A 429 pauses everyone and halves the requests in flight. Successes win them back."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._allowed = float(most)
        self._active = 0
        self._resume_at = 0.0
        self._changed = threading.Condition()

    @property
    def allowed(self) -> int:
        """How many requests may be in flight now."""
        return int(self._allowed)

    @contextlib.contextmanager
    def slot(self, token: CancelToken) -> Iterator[None]:
        """Wait for room for one request. It counts as a success unless the block raises."""
        with self._changed:
            while self._active >= self.allowed or time.monotonic() < self._resume_at:
                self._changed.wait(_POLL_SECONDS)
                token.check()
            self._active += 1
        gain = 0.0
        try:
            yield
            # As in TCP, a whole window of successes makes room for one more.
            gain = 1 / self._allowed
        finally:
            with self._changed:
                self._active -= 1
                self._allowed = min(self._allowed + gain, self._most)
                self._changed.notify()

    def slow(self, seconds: float) -> bool:
        """Pause and halve. Returns whether the batch's own pace may have been to blame."""
        with self._changed:
            crowded = self._allowed >= 2 or self._active > 0
            self._allowed = max(self._allowed / 2, 1)
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)
            return crowded
