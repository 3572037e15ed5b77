"""Pace the requests of a batch, and slow all its workers when one meets a rate limit."""

import contextlib
import threading
import time
from collections.abc import Iterator

from nbtools.models.outage import Outage
from nbtools.stopping.token import CancelToken

_POLL_SECONDS = 0.02


class Throttle:
    """A 429 pauses everyone and halves the requests in flight. Successes win them back."""

    def __init__(self, most: int, rpm: float | None = None, resumed: bool = False) -> None:
        """`rpm` is the most requests to start in a minute. `resumed` is as in `Outage`."""
        self.outage = Outage(most, resumed)
        # Requests are spread evenly, since servers enforce a minute's limit over shorter spans.
        self._spacing = 60 / rpm if rpm else 0.0
        self._next_start = 0.0
        self._retry_at = 0.0
        self._most = most
        self._allowed = float(most)
        self._active = 0
        self._resume_at = 0.0
        self._changed = threading.Condition()

    @property
    def allowed(self) -> int:
        """How many requests may be in flight now."""
        return int(self._allowed)

    @property
    def retry_seconds(self) -> float:
        """What is left of the long waits that rows have announced."""
        return max(self._retry_at - time.monotonic(), 0.0)

    def announce_wait(self, seconds: float) -> None:
        with self._changed:
            self._retry_at = max(self._retry_at, time.monotonic() + seconds)

    @contextlib.contextmanager
    def slot(self, token: CancelToken) -> Iterator[None]:
        """Wait for room for one request. It counts as a success unless the block raises."""
        with self._changed:
            while (delay := self._delay()) > 0:
                self._changed.wait(min(delay, _POLL_SECONDS))
                token.check()
            self._active += 1
            self._next_start = time.monotonic() + self._spacing
        gain = 0.0
        try:
            with self.outage.request():
                yield
            # As in TCP, a whole window of successes makes room for one more.
            gain = 1 / self._allowed
        finally:
            with self._changed:
                self._active -= 1
                self._allowed = min(self._allowed + gain, self._most)
                self._changed.notify()

    def _delay(self) -> float:
        """The least time until another request may start."""
        if self._active >= self.allowed:
            return _POLL_SECONDS
        return max(self._resume_at, self._next_start) - time.monotonic()

    def slow(self, seconds: float) -> bool:
        """Pause and halve. Returns whether the batch's own pace may have been to blame."""
        with self._changed:
            crowded = self._allowed >= 2 or self._active > 0
            self._allowed = max(self._allowed / 2, 1)
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)
            return crowded
