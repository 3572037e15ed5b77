"""How fast a `map` is going, and how long it will take."""

from collections import deque
from time import monotonic

# The rate looks back over this many marks, which are at least a second apart.
_MARKS = 60


class Speed:
    """The recent rate of the rows that this run has ended."""

    def __init__(self) -> None:
        self._rows = 0
        self._marks = deque([(monotonic(), 0)], maxlen=_MARKS)
        """Times, each with the number of rows that had ended by then."""

    def add(self) -> None:
        self._rows += 1
        now = monotonic()
        if now - self._marks[-1][0] >= 1:
            self._marks.append((now, self._rows))

    def restart(self) -> None:
        self._marks.clear()
        self._marks.append((monotonic(), self._rows))

    @property
    def rate(self) -> float:
        """Rows a second. It is 0 until one has ended."""
        then, rows = self._marks[0]
        seconds = monotonic() - then
        return (self._rows - rows) / seconds if seconds else 0.0


def rate_in_words(rate: float) -> str:
    if rate >= 100:
        return f"{rate:,.0f} rows/s"
    if rate >= 1:
        return f"{rate:.1f} rows/s"
    return f"{rate * 60:.1f} rows/min"


def time_in_words(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds} s"
    hours, minutes = divmod(minutes, 60)
    if not hours:
        return f"{minutes} min {seconds} s"
    return f"{hours:,} h {minutes} min"
