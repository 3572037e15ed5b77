"""The progress bar of a `map`."""

import html
import os
import sys
from time import monotonic

from nbtools.frontend.ipython import kernel, shell
from nbtools.record import new_id
from nbtools.running.capture import current_sink
from nbtools.view.columns import fitted

_REDRAW_SECONDS = 0.2
# A log keeps every line, so it gets few.
_LOG_SECONDS = 30.0


class ProgressBar:
    """One bar for a whole `map`: a display in a kernel, a line in a terminal, lines in a log."""

    def __init__(self) -> None:
        self._id = new_id()
        self._drawn_at: float | None = None
        self._logged_at = monotonic()
        self._notice = ""

    def __call__(self, done: int, total: int, words: str, last: bool, notice: str = "") -> None:
        """`notice` is a sentence or two about why nothing is moving."""
        if current_sink.get() is not None:
            # Inside a tool, the bar would be taken for the tool's output. The timeline counts rows.
            return
        first = self._drawn_at is None
        now = monotonic()
        if not last and self._drawn_at is not None and now - self._drawn_at < _REDRAW_SECONDS:
            return
        self._drawn_at = now
        is_news = notice != self._notice
        self._notice = notice
        if kernel():
            self._display(done, total, words, first)
        elif not sys.stderr:
            return
        elif sys.stderr.isatty():
            _redraw(words, notice if is_news else "", last)
        elif last or is_news or now - self._logged_at >= _LOG_SECONDS:
            self._logged_at = now
            print(f"{words}\n{notice}".rstrip(), file=sys.stderr, flush=True)

    def _display(self, done: int, total: int, words: str, first: bool) -> None:
        markup = f"<progress value='{done}' max='{total or 1}'></progress>&ensp;"
        markup += html.escape(words)
        if self._notice:
            markup += f"<br><b>{html.escape(self._notice)}</b>"
        bundle = {
            # MathJax skips these classes, and would otherwise take two prices for a formula.
            "text/html": f"<div class='tex2jax_ignore mathjax_ignore'>{markup}</div>",
            "text/plain": f"{words}\n{self._notice}".rstrip(),
        }
        transient = {"display_id": self._id}
        shell().display_pub.publish(bundle, {}, transient=transient, update=not first)


def _redraw(words: str, notice: str, last: bool) -> None:
    """A carriage return goes back over one row only, so the line that is redrawn must not wrap."""
    columns = _terminal_columns() - 1
    text = "\r" + " " * columns + "\r"
    if notice:
        text += notice + "\n"
    if last:
        text += words + "\n"
    else:
        text += fitted(words, columns).rstrip()
    print(text, end="", file=sys.stderr, flush=True)


def _terminal_columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        return 80
