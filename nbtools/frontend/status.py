"""Show how slow work is getting on."""

import sys
import time

from nbtools.frontend.ipython import kernel, shell
from nbtools.record import new_id

_REDRAW_SECONDS = 0.2


class Status:
    """Prints about slow work. The next line, even an empty one, replaces a transient one."""

    def __init__(self) -> None:
        self._width = 0
        """The length of the transient line that is on screen."""

    def __call__(self, text: str, transient: bool) -> None:
        if not text and not self._width:
            return
        covering = f"\r{text.ljust(self._width)}\r"
        if transient:
            print(covering, end="", flush=True)
            self._width = len(text)
        else:
            print(covering if self._width else text, flush=True)
            self._width = 0


class ProgressBar:
    """One bar for a whole `map`: a display in a kernel, and a line in a terminal."""

    def __init__(self) -> None:
        self._id = new_id()
        self._drawn_at: float | None = None

    def __call__(self, done: int, total: int, words: str, last: bool) -> None:
        first = self._drawn_at is None
        now = time.monotonic()
        if not last and self._drawn_at is not None and now - self._drawn_at < _REDRAW_SECONDS:
            return
        self._drawn_at = now
        if kernel():
            bar = f"<progress value='{done}' max='{total or 1}'></progress>"
            bundle = {"text/html": f"<div>{bar}&ensp;{words}</div>", "text/plain": words}
            transient = {"display_id": self._id}
            shell().display_pub.publish(bundle, {}, transient=transient, update=not first)
        elif sys.stderr and sys.stderr.isatty():
            print(f"\r{words}", end="\n" if last else "", file=sys.stderr, flush=True)
