"""One progress bar for a whole `map`: a display in a kernel, a line in a terminal."""

import sys
import time
from collections.abc import Callable

from nbtools import frontend
from nbtools.record import new_id

TICK = 0.2


class Progress:
    def __init__(self, read: Callable[[], dict[str, int]]) -> None:
        self._read, self._id = read, new_id()
        self._began = time.monotonic()
        self._due = 0.0

    def __enter__(self) -> "Progress":
        self.tick()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._draw(" · stopped; the same call finishes the rest" if failure else "", end="\n")

    def tick(self) -> None:
        if time.monotonic() >= self._due:
            self._draw("", end="")
            self._due = time.monotonic() + TICK

    def _draw(self, remark: str, end: str) -> None:
        counts = self._read()
        done, total = counts["done"], counts["total"]
        words = f"{done:,} of {total:,}"
        words += f" ({counts['kept']:,} kept from the last run)" if counts["kept"] else ""
        words += f" · {counts['failed']:,} failed · {counts['tokens']:,} tokens"
        words += " · scripted, not a model" if counts["scripted"] else ""
        words += f" · {time.monotonic() - self._began:.1f} s{remark}"
        if frontend.kernel():
            bar = f"<progress value='{done}' max='{total or 1}'></progress>"
            frontend.shell().display_pub.publish(
                {"text/html": f"<div>{bar}&ensp;{words}</div>", "text/plain": words}, {},
                transient={"display_id": self._id}, update=self._due > 0,
            )  # fmt: skip
        elif sys.stderr and sys.stderr.isatty():
            print(f"\r{words}", end=end, file=sys.stderr, flush=True)
