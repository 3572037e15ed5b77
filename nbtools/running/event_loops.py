"""The background event loops on which async tools run when the caller has none to offer.

Tools share one loop from turn to turn, so that an object bound to it, such as an HTTP client,
goes on working. There are two reasons for another:

- An async tool that calls `Chat.ask` blocks its loop until that turn ends. So each level of such
  nesting has a loop of its own.
- A tool may block its loop for good. That loop is then retired, and later calls get a new one.
"""

import asyncio
import threading
from contextvars import ContextVar

from nbtools.util.threads import after_fork, start_event_loop

nesting: ContextVar[int] = ContextVar("nbtools_nesting", default=0)
"""How many async tools enclose the running code."""

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_lock = threading.Lock()


def background() -> asyncio.AbstractEventLoop:
    level = nesting.get()
    with _lock:
        if level not in _loops:
            _loops[level] = start_event_loop("nbtools-loop")
        return _loops[level]


def retire(loop: asyncio.AbstractEventLoop) -> None:
    """Give this loop no more calls. It runs on, in case those that it has can still finish."""
    with _lock:
        for level, known in list(_loops.items()):
            if known is loop:
                del _loops[level]


def _forget_the_parents_loops() -> None:
    global _lock
    _lock = threading.Lock()
    _loops.clear()


after_fork(_forget_the_parents_loops)
