"""How far a `map` has got."""

import threading
import time

from nbtools.record import Turn


class Tally:
    """Counts rows as they end. Any thread may add one."""

    def __init__(self, total: int, kept: int) -> None:
        """`kept` rows came from an earlier run."""
        self.total = total
        self.done = kept
        self._kept = kept
        self._failed = 0
        self._tokens = 0
        self._scripted = False
        self._held_up: dict[str, str] = {}
        """Each tool that nbtools chose to run alone, with the reason."""
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def add(self, turn: Turn) -> None:
        usage = turn.usage
        with self._lock:
            self.done += 1
            self._tokens += usage.input + usage.output
            if not turn.ended_well:
                self._failed += 1
            if any(round.scripted for round in turn.rounds):
                self._scripted = True
            for call in turn.calls:
                if call.alone and call.alone.is_inferred:
                    self._held_up.setdefault(call.name, call.alone.reason)

    def __str__(self) -> str:
        progress = f"{self.done:,} of {self.total:,}"
        if self._kept:
            progress += f" ({self._kept:,} kept from the last run)"
        facts = [progress, f"{self._failed:,} failed", f"{self._tokens:,} tokens"]
        if self._scripted:
            facts.append("scripted, not a model")
        facts.append(f"{time.monotonic() - self._began:.1f} s")
        with self._lock:
            for name, reason in self._held_up.items():
                facts.append(f"{name} runs alone: {reason}")
        return " · ".join(facts)
