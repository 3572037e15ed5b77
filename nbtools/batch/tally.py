"""How far a `map` has got."""

import threading
import time
from collections.abc import Iterable

from nbtools.batch.gist import gist_of
from nbtools.batch.speed import Speed, rate_in_words, time_in_words
from nbtools.record import Turn
from nbtools.util import amounts
from nbtools.util.text import count


class Tally:
    """Counts rows as they end. Any thread may add one."""

    def __init__(self, total: int, kept: int) -> None:
        """`kept` rows came from an earlier run."""
        self.total = total
        self.done = kept
        self._kept = kept
        self._failed = 0
        self._failed_calls = 0
        self._tokens = 0
        self._cost: float | None = None
        self._has_unpriced_rows = False
        self._speed = Speed()
        self._scripted = False
        self._held_up: dict[str, str] = {}
        """Each tool that nbtools chose to run alone, with the reason."""
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def count_kept(self, turns: Iterable[Turn]) -> None:
        """A kept row adds nothing to this run's rate or cost, but its failed calls still matter."""
        self._failed_calls += sum(gist_of(turn).failed_calls for turn in turns if turn.ended_well)

    def add(self, turn: Turn) -> None:
        usage = turn.usage
        # This may import the price list, which must not hold up the bar.
        cost = usage.cost
        failed_calls = gist_of(turn).failed_calls
        with self._lock:
            self.done += 1
            self._speed.add()
            self._failed_calls += failed_calls
            self._tokens += usage.tokens
            if cost is not None:
                self._cost = (self._cost or 0.0) + cost
            elif usage.tokens:
                self._has_unpriced_rows = True
            if not turn.ended_well:
                self._failed += 1
            if any(round.scripted for round in turn.rounds):
                self._scripted = True
            for call in turn.calls:
                if call.alone and call.alone.is_inferred:
                    self._held_up.setdefault(call.name, call.alone.reason)

    def pause(self) -> None:
        """Time spent waiting for the server says nothing of how long the rest will take."""
        with self._lock:
            self._speed.restart()

    def words(self, outlook: str = "") -> str:
        """The line so far, with `outlook` for the time to come.

        What matters most comes first, as a terminal shows only the start while rows are running.
        """
        with self._lock:
            facts = [self._progress(), f"{self._failed:,} failed"]
            if self._failed_calls:
                facts.append(count(self._failed_calls, "failed call"))
            facts.append(outlook)
            if rate := self._speed.rate:
                facts.append(rate_in_words(rate))
            facts += [self._spent(), f"{self._tokens:,} tokens"]
            if self._scripted:
                facts.append("scripted, not a model")
            facts.append(time_in_words(time.monotonic() - self._began))
            for name, reason in self._held_up.items():
                facts.append(f"{name} runs alone: {reason}")
        return " · ".join(fact for fact in facts if fact)

    def time_left(self) -> str:
        with self._lock:
            rate = self._speed.rate
            rows = self.total - self.done
        if not rate or not rows:
            return ""
        return f"{time_in_words(rows / rate)} left"

    def _progress(self) -> str:
        progress = f"{self.done:,} of {self.total:,}"
        if self._kept:
            progress += f" ({self._kept:,} kept from the last run)"
        return progress

    def _spent(self) -> str:
        if self._cost is None:
            return ""
        dollars = amounts.dollars(self._cost)
        return f"at least {dollars}" if self._has_unpriced_rows else dollars

    def __str__(self) -> str:
        return self.words()
