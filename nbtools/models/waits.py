"""Wait out a failure that may pass, where the user can see it and stop it."""

import random

from nbtools.errors import RequestError
from nbtools.models.model import Context
from nbtools.models.outage import Trouble

# Past this, waiting would look like a hang, so the user is told instead.
MAX_WAIT_SECONDS = 120.0
# The first wait and the longest, where the server names none. Rate limits are counted by the
# minute, so a fraction of a second would only use up the retries.
_AFTER_A_FAULT = (0.5, 8.0)
_AFTER_A_RATE_LIMIT = (4.0, 60.0)
# A wait this long is also announced, since a plain `ask` or a `map` shows no timeline.
_ANNOUNCED_SECONDS = 5.0

# A generator of its own, so that a retry leaves the user's seeded one as it was.
_jitter = random.Random()


class Waits:
    """The retries of one round's request."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._used = 0
        self._trouble: Trouble | None = None

    def wait_out(self, error: RequestError, refusal: str) -> bool:
        """Wait until the request may go again. Returns False if that would not help."""
        if error.transient and self._sit_out_outage(error):
            self._context.recorder.request_retried(f"{refusal} Retried after a pause.")
            return True
        if not self._may_retry(error):
            return False
        self._wait(error, refusal)
        return True

    def _sit_out_outage(self, error: RequestError) -> bool:
        """In a batch, a failure that other rows share costs this one no retry."""
        context = self._context
        if context.throttle is None:
            return False
        outage = context.throttle.outage
        trouble = self._trouble = self._trouble or Trouble(context.recorder.round.host, error)
        trouble.error = error
        if not outage.failed(trouble, self._may_retry(error)):
            return False
        if error.status == 429:
            # Otherwise all the held rows would rush the limit together at the next success.
            context.throttle.slow(0)
        return outage.hold(trouble, context.token)

    def _may_retry(self, error: RequestError) -> bool:
        if not error.transient or self._used >= self._context.settings.retries:
            return False
        return error.wait is None or error.wait <= MAX_WAIT_SECONDS

    def _wait(self, error: RequestError, refusal: str) -> None:
        context = self._context
        seconds = self._seconds(error)
        context.recorder.request_retried(f"{refusal} Retried after {seconds:.1f} s.", seconds)
        throttle = context.throttle
        # A rate limit that the batch's own pace brought on costs the row no retry.
        self_inflicted = error.status == 429 and throttle is not None and throttle.slow(seconds)
        if not self_inflicted:
            self._used += 1
        if seconds < _ANNOUNCED_SECONDS:
            context.token.sleep(seconds)
            return
        if throttle is not None:
            # The progress bar speaks for all the rows.
            throttle.announce_wait(seconds)
            context.token.sleep(seconds)
            return
        host = context.recorder.round.host
        context.report(f"Waiting {seconds:.0f} s to ask {host} again. Interrupt to stop.", True)
        try:
            context.token.sleep(seconds)
        finally:
            context.report("", True)

    def _seconds(self, error: RequestError) -> float:
        if error.wait is not None:
            return error.wait
        first, longest = _AFTER_A_RATE_LIMIT if error.status == 429 else _AFTER_A_FAULT
        return min(first * 2.0**self._used, longest) * _jitter.uniform(0.75, 1)
