"""Start threads, and carry a result or an exception back from them."""

import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_IDLE_SECONDS = 1.0


def spawn(work: Callable[[], T]) -> Future[T]:
    """Run `work` in a copy of this context, on a thread that never holds up the interpreter's exit.

    A `ThreadPoolExecutor` would not do, as its threads are joined at exit however stuck they are.
    """
    future: Future[T] = Future()
    try:
        thread = _idle.pop()
    except IndexError:
        thread = _Thread()
        thread.start()
    thread.name = "nbtools"
    thread.inbox.put(functools.partial(contextvars.copy_context().run, settle, future, work))
    return future


class _Thread(threading.Thread):
    """Waits a little for more work before it ends, since a start costs more than most calls."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def run(self) -> None:
        while True:
            try:
                self.inbox.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                # If it is no longer among the idle ones, work is on its way.
                with contextlib.suppress(ValueError):
                    _idle.remove(self)
                    return
            else:
                self.name = "nbtools-idle"
                _idle.append(self)


_idle: list[_Thread] = []


def settle(future: Future[T], work: Callable[[], T]) -> None:
    """Give `future` what `work` returns or raises. If it was cancelled, `work` does not run."""
    if not future.set_running_or_notify_cancel():
        return
    try:
        result = work()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


def start_event_loop(name: str) -> "asyncio.AbstractEventLoop":
    """A new event loop, running on a daemon thread of that name."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def after_fork(reset: Callable[[], object]) -> None:
    """Call `reset` in each forked child, which has this process's memory but only one thread."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


after_fork(_idle.clear)
