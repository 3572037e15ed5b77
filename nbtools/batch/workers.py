"""Ask the rows of a `map`, each as a turn of its own, on several workers with one caller."""

import dataclasses
import math
import numbers
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from nbtools.batch.batch import Batch, refused
from nbtools.batch.journal.journal import Journal
from nbtools.batch.speed import time_in_words
from nbtools.batch.tally import Tally
from nbtools.errors import (
    AuthError,
    BudgetError,
    ConfigError,
    Error,
    LocalModelError,
    NotFoundError,
    QuotaError,
    RequestError,
)
from nbtools.loop.plan import Plan
from nbtools.loop.run import TurnRun
from nbtools.models.throttle import Throttle
from nbtools.record import new_id
from nbtools.running.caller import Caller, Task
from nbtools.stopping.token import CancelToken, Stopped, ends_within
from nbtools.util.threads import spawn

ShowProgress = Callable[[int, int, str, bool, str], None]
"""Takes the rows done, the total, a line of words, whether this is the last, and any notice."""

MOST_WORKERS = 512

# These would fail every row alike.
_FATAL = (AuthError, QuotaError, BudgetError, ConfigError, LocalModelError)
# A wrong model or URL looks like one blocked row, until this many fail and none has succeeded.
_STRIKES = 3
# A stream is many times the size of its answer, and a map may have very many.
_KEPT_REPLY_BYTES = 2000
_REVIEW_SECONDS = 0.05


class Workers(Task[None]):
    """The task of asking every row of a batch that has no good turn yet."""

    single = False

    def __init__(
        self,
        batch: Batch,
        journal: Journal,
        plan: Plan,
        concurrency: int,
        show: ShowProgress,
        rpm: float | None = None,
    ) -> None:
        _check_concurrency(concurrency)
        _check_rpm(rpm)
        self._batch = batch
        self._journal = journal
        self._show = show
        self._chat = new_id()
        self._waiting = deque(index for index, turn in enumerate(batch) if not turn.ended_well)
        self._size = min(concurrency, len(self._waiting))
        self._tally = Tally(len(batch), kept=len(batch) - len(self._waiting))
        self._tally.count_kept(batch)
        self._running: set[TurnRun] = set()
        self._reached = self._tally.done > 0
        """Whether any row has succeeded, which shows that the model and the URL are right."""
        self._throttle = Throttle(concurrency, rpm, resumed=self._reached)
        self._plan = dataclasses.replace(
            plan,
            throttle=self._throttle,
            kept_reply_bytes=_KEPT_REPLY_BYTES,
        )
        self._strikes = 0
        self._fatal: BaseException | None = None

    def begin(self) -> None:
        self._batch.stopped = True
        self.tick()

    def run(self, caller: Caller) -> None:
        if self._size:
            self._plan.model.prepare(self._plan.user.report, caller.token)
        workers: list[Future[None]] = []
        try:
            for _ in range(self._size):
                workers.append(spawn(lambda: self._work(caller)))
            self._watch(workers, caller)
        except (RuntimeError, RequestError) as error:
            # The system allows no more threads, or an outage has lasted too long.
            self._give_up(error, caller)
        for worker in workers:
            worker.result()
        caller.token.check()
        self._batch.stopped = self._fatal is not None

    def tick(self) -> None:
        notice = self._throttle.outage.notice
        if notice:
            self._tally.pause()
        words = self._tally.words(self._outlook(paused=bool(notice)))
        self._show(self._tally.done, self._tally.total, words, False, notice)

    def _outlook(self, paused: bool) -> str:
        if paused:
            return f"paused for {time_in_words(self._throttle.outage.seconds)}"
        if seconds := self._throttle.retry_seconds:
            return f"retrying in {time_in_words(seconds)}"
        if self._throttle.outage.is_suspected:
            return f"no success for {time_in_words(self._throttle.outage.seconds)}"
        return self._tally.time_left()

    def interrupted(self) -> str:
        return "map has stopped. chat.last_map has the finished rows, and the same call goes on."

    def end(self, token: CancelToken) -> None:
        for run in list(self._running):
            run.abandon(token)
        words = str(self._tally)
        if self._batch.stopped:
            words += " · stopped; the same call finishes the rest"
        self._show(self._tally.done, self._tally.total, words, True, "")
        if self._fatal is not None:
            raise self._fatal from None

    def _watch(self, workers: list[Future[None]], caller: Caller) -> None:
        """Until the workers end, look after the rows that wait for the server."""
        # A scout joins the list while it is being walked, and so is waited for too.
        for worker in workers:
            while not ends_within(worker, _REVIEW_SECONDS):
                if caller.token.cancelled:
                    return
                if self._throttle.outage.review(has_untried_rows=bool(self._waiting)):
                    workers.append(spawn(lambda: self._take_row(caller, scouting=True)))

    def _work(self, caller: Caller) -> None:
        while self._waiting and not caller.token.cancelled:
            self._take_row(caller)

    def _take_row(self, caller: Caller, scouting: bool = False) -> None:
        try:
            with self._throttle.outage.place(caller.token):
                index = self._next_row(scouting)
                if index is None:
                    return
                self._ask(index, caller)
        except Stopped:
            return
        except BaseException as error:
            self._give_up(error, caller)
        else:
            self._tally.add(self._batch[index])

    def _next_row(self, scouting: bool) -> int | None:
        try:
            # Bad rows often lie together, so an outage is tested with a row from the far end.
            if scouting and self._throttle.outage.notice:
                return self._waiting.pop()
            return self._waiting.popleft()
        except IndexError:
            return None

    def _ask(self, index: int, caller: Caller) -> None:
        """A row's own failure stays in its turn. Only one that no row could escape is raised."""
        prompt = self._batch.given_prompts[index]
        try:
            run = TurnRun(self._plan, prompt, [], self._chat)
        except ConfigError as error:
            self._batch.put(index, refused(prompt, error))
            return
        journal = self._journal.listener(index, lambda error: self._give_up(error, caller))
        run.take_over(self._batch[index], journal)
        self._running.add(run)
        try:
            # If the caller has already left, nobody would be there to close this row.
            caller.token.check()
            self._batch.put(index, run.turn)
            run.run(caller)
            self._batch.put(index, run.turn)  # Now that it has ended, it may be packed.
            self._reached = True
        except Error as error:
            if self._is_fatal(error):
                raise
        finally:
            self._running.discard(run)

    def _is_fatal(self, error: Error) -> bool:
        if isinstance(error, _FATAL):
            return True
        if self._reached or not _suggests_a_wrong_address(error):
            return False
        self._strikes += 1
        return self._strikes >= min(_STRIKES, len(self._batch))

    def _give_up(self, error: BaseException, caller: Caller) -> None:
        if caller.token.cancelled:
            return
        self._fatal = error
        if isinstance(error, BudgetError):
            # The other rows' calls are paid for, so they finish. Their next request is refused.
            self._waiting.clear()
        else:
            caller.token.cancel("failure")


def _check_concurrency(value: object) -> None:
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= MOST_WORKERS:
        raise ConfigError(f"concurrency must be from 1 to {MOST_WORKERS}, not {value!r}.")


def _check_rpm(value: object) -> None:
    if value is None:
        return
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 < float(value) < math.inf:  # type: ignore[arg-type]
        raise ConfigError(f"rpm must be a positive number of requests a minute, not {value!r}.")


def _suggests_a_wrong_address(error: Error) -> bool:
    if isinstance(error, NotFoundError):
        return True
    if not isinstance(error, RequestError):
        return False
    return error.status == 403 or error.code in ("connect", "certificate")
