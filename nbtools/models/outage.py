"""Tell a server that is down from a row that it cannot answer, and wait only for the first.

One failing request looks the same either way, so the evidence must come from other rows. A row
whose retries are spent is *held*: it stays in its round, with its finished calls, and gives up its
place among the running rows. Then one of three things happens.

- A request that was sent later succeeds. The server is up, so the row tries again. If it keeps
  failing while others succeed, the fault is its own, and it fails.
- Other rows are held too. That is an outage. One request at a time probes the server, at growing
  intervals, until one succeeds or patience runs out. Every other probe is a *scout*, a row that
  has not been tried, since all the held rows may be bad ones.
- No row is left to compare it with. Then only the kind of error can tell. A refused connection or
  an overload is never a row's doing, and is waited out. Anything else fails the row.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic

from nbtools.errors import RequestError
from nbtools.stopping.token import CancelToken
from nbtools.util.text import one_line

PATIENCE_SECONDS = 600.0
# The last few rows may all be bad ones, so unless the server takes the blame they get less time.
_FEW_ROWS = 3
_PATIENCE_WITH_FEW_SECONDS = 30.0
# After this long or this many failures with no success, even rows with retries left are held.
_SUSPICIOUS_SECONDS = 10.0
_SUSPICIOUS_FAILURES = 16
_FIRST_PROBE_SECONDS = 1.0
_LONGEST_PROBE_SECONDS = 15.0
# A strike is a failure although another request has succeeded since the last one. A few put the
# blame on the row if no other failed meanwhile. Where others fail too, it may be mere bad luck.
_LONE_STRIKES = 2
_STRIKES = 5
_STRIKES_WHEN_OVERLOADED = 30
_OVERLOADED = (429, 503, 529)
_POLL_SECONDS = 0.05


@dataclass(eq=False)
class Trouble:
    """The failures of one request."""

    host: str
    error: RequestError
    """The latest."""
    failed_at: float | None = None
    number: int = 0
    """The place of its latest failure among all those of the batch."""
    strikes: int = 0
    lone_strikes: int = 0
    held: bool = False
    dismissed: bool = False
    """No other row can show whose fault it is, so it is left to its own retries."""

    @property
    def blames_server(self) -> bool:
        return self.error.status in _OVERLOADED or self.error.code == "connect"

    @property
    def is_own_fault(self) -> bool:
        if self.lone_strikes >= _LONE_STRIKES:
            return True
        if self.blames_server:
            return self.strikes >= _STRIKES_WHEN_OVERLOADED
        return self.strikes >= _STRIKES

    def __str__(self) -> str:
        source = self.host
        if self.error.status:
            source += f" answered {self.error.status}"
        return f"{source}: {one_line(self.error.message, 160).rstrip('.')}."


class Outage:
    """What the rows of one batch have seen of the server's health. Any thread may call it."""

    def __init__(self, places: int, resumed: bool = False) -> None:
        """`places` rows may run at once. `resumed` says that an earlier run reached the server."""
        self._places = places
        self._resumed = resumed
        self._running = 0
        self._returning = 0
        """Rows that are no longer held, and wait for a place."""
        self._held: deque[Trouble] = deque()
        self._up_at: float | None = None
        """When the newest request that succeeded was sent."""
        self._failures = 0
        self._failures_at_last_success = 0
        self._bad_row_statuses: set[int | None] = set()
        """What the server has answered to rows that proved to be bad."""
        self._failing_since: float | None = None
        self._cause: Trouble | None = None
        """The failure that began the outage. It is None unless there is one."""
        self._probes = 0
        self._probe_at = 0.0
        self._asked_to_wait_until = 0.0
        self._changed = threading.Condition()

    # What a row does

    @contextlib.contextmanager
    def place(self, token: CancelToken) -> Iterator[None]:
        """Run one row. Scouts add workers, so this is what keeps the rows within `places`."""
        with self._changed:
            while self._running + self._returning >= self._places:
                self._wait(token)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def request(self) -> Iterator[None]:
        """Send one request. It counts as a success unless the block raises."""
        sent_at = monotonic()
        yield
        with self._changed:
            self._up_at = max(self._up_at or sent_at, sent_at)
            self._failures_at_last_success = self._failures
            self._failing_since = None
            self._cause = None
            for trouble in list(self._held):
                if self._was_up_after(trouble):
                    self._release(trouble)

    def failed(self, trouble: Trouble, has_retries: bool) -> bool:
        """Note a failure that may pass. Returns whether the row should be held."""
        with self._changed:
            now = monotonic()
            if self._was_up_after(trouble):
                trouble.strikes += 1
                if trouble.number == self._failures:
                    trouble.lone_strikes += 1
            self._failures += 1
            trouble.number = self._failures
            trouble.failed_at = now
            if trouble.dismissed or not self._may_be_an_outage(trouble):
                return False
            if self._failing_since is None:
                self._failing_since = now
            if self._cause is None and trouble.is_own_fault:
                self._bad_row_statuses.add(trouble.error.status)
                return False
            if self._cause is not None or not has_retries:
                return True
            in_a_row = self._failures - self._failures_at_last_success
            return self.is_suspected or in_a_row >= _SUSPICIOUS_FAILURES

    def hold(self, trouble: Trouble, token: CancelToken) -> bool:
        """Block until the row may go on. Returns whether its request should go again at once."""
        with self._changed:
            if trouble.error.wait:
                until = monotonic() + trouble.error.wait
                self._asked_to_wait_until = max(self._asked_to_wait_until, until)
            trouble.held = True
            self._held.append(trouble)
            self._running -= 1
            self._changed.notify_all()
            try:
                while trouble.held or self._running >= self._places:
                    self._wait(token)
            finally:
                if trouble.held:
                    self._release(trouble)
                self._returning -= 1
                self._running += 1
        # A dismissed row may have met the very end of an outage, so it too gets another try.
        return not (trouble.dismissed and trouble.error.wait)

    # What the batch does

    def review(self, has_untried_rows: bool) -> bool:
        """Decide about the held rows, many times a second. Returns whether to send a scout.

        Raises RequestError once the outage has outlasted all patience.
        """
        with self._changed:
            if not has_untried_rows:
                self._dismiss_doubtful_rows()
            if self._cause is None and self._held and not self._returning:
                if self._is_stuck_on_one_row() and has_untried_rows:
                    return True
                if self._has_begun():
                    self._begin()
            if self._cause is None:
                return False
            self._check_patience(self._cause)
            return self._probe(has_untried_rows)

    @property
    def notice(self) -> str:
        """What the user is told while there is an outage, or else nothing."""
        cause = self._cause
        if cause is None:
            return ""
        minutes = f"{PATIENCE_SECONDS / 60:g} minutes"
        return f"{cause} Waiting up to {minutes} for it. An Interrupt keeps the finished rows."

    @property
    def seconds(self) -> float:
        """How long requests have been failing, with no success."""
        since = self._failing_since
        return 0.0 if since is None else monotonic() - since

    @property
    def is_suspected(self) -> bool:
        return self.seconds >= _SUSPICIOUS_SECONDS

    # The rest is called with the lock held.

    def _wait(self, token: CancelToken) -> None:
        self._changed.wait(_POLL_SECONDS)
        token.check()

    def _release(self, trouble: Trouble) -> None:
        self._held.remove(trouble)
        trouble.held = False
        self._returning += 1
        self._changed.notify_all()

    def _was_up_after(self, trouble: Trouble) -> bool:
        if self._up_at is None or trouble.failed_at is None:
            return False
        return self._up_at >= trouble.failed_at

    def _may_be_an_outage(self, trouble: Trouble) -> bool:
        # What an earlier run left may be just its bad rows, so its successes prove less.
        return self._up_at is not None or (self._resumed and trouble.blames_server)

    def _is_stuck_on_one_row(self) -> bool:
        if self._running or len(self._held) > 1:
            return False
        return monotonic() >= self._asked_to_wait_until

    def _has_begun(self) -> bool:
        if not self._running:
            return True
        return len(self._held) > 1 and self.is_suspected

    def _begin(self) -> None:
        latest = self._held[-1]
        self._cause = Trouble(latest.host, latest.error)
        if self._failing_since is None:
            self._failing_since = monotonic()
        self._probes = 0
        self._probe_at = monotonic() + _FIRST_PROBE_SECONDS

    def _dismiss_doubtful_rows(self) -> None:
        """With no row left to try, stop holding those that are more likely bad than unlucky."""
        if self._running or self._returning:
            return
        if any(trouble.blames_server for trouble in self._held) or self._has_witnesses():
            return
        for trouble in list(self._held):
            trouble.dismissed = True
            self._release(trouble)
        self._cause = None

    def _has_witnesses(self) -> bool:
        """Whether enough of the held rows look sound for their failures to suggest an outage."""
        sound = [trouble for trouble in self._held if not trouble.strikes]
        if self.seconds < _PATIENCE_WITH_FEW_SECONDS:
            return len(sound) > 1
        sound = [each for each in sound if each.error.status not in self._bad_row_statuses]
        return len(sound) > _FEW_ROWS

    def _check_patience(self, cause: Trouble) -> None:
        asked = self._asked_to_wait_until - monotonic()
        if self.seconds >= PATIENCE_SECONDS:
            reason = f"No request has succeeded for {PATIENCE_SECONDS / 60:g} minutes"
        elif asked > PATIENCE_SECONDS:
            reason = f"The server asks for a wait of {asked / 60:,.0f} minutes"
        else:
            return
        raise RequestError(
            f"{cause}\n{reason}, so map has stopped. Once the server is back, run the same call "
            "again to finish the rest. Meanwhile chat.last_map has the finished rows.",
            status=cause.error.status,
            code=cause.error.code,
            transient=True,
            wait=cause.error.wait,
        )

    def _probe(self, has_untried_rows: bool) -> bool:
        now = monotonic()
        if now < max(self._probe_at, self._asked_to_wait_until):
            return False
        if not self._held or self._running + self._returning >= self._places:
            return False
        self._probes += 1
        interval = _FIRST_PROBE_SECONDS * 1.5**self._probes
        self._probe_at = now + min(interval, _LONGEST_PROBE_SECONDS)
        if has_untried_rows and self._probes % 2:
            return True
        self._release(self._held[0])
        return False
