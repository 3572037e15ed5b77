"""Stop a function that is running, from another thread, as far as Python allows."""

import contextlib
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

from nbtools.running.threads import handling, on_main_thread

T = TypeVar("T")

# A signal also wakes the main thread from a sleep or a read. This one is ignored by default,
# so it is harmless if it lands a moment late.
_WAKE: int | None = getattr(signal, "SIGURG", None)


class Stopped(BaseException):
    """Raised inside a tool. It is no Exception, so that `except Exception` lets it through."""


class Stopper:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._thread: int | None = None
        self._by_signal = False
        self._stopped = False

    def run(self, work: Callable[[], T], timed: bool) -> T:
        self._by_signal = timed and _WAKE is not None and on_main_thread()
        waking = handling(_WAKE, self._raise) if _WAKE and self._by_signal else None
        with waking or contextlib.nullcontext():
            try:
                with self._lock:
                    self._thread = threading.get_ident()
                    if self._stopped:
                        raise Stopped
                return work()
            finally:
                with self._lock:
                    self._thread = None
                    if self._stopped and not self._by_signal:
                        _inject(threading.get_ident(), None)

    def stop(self) -> None:
        """It may be called again, for a tool whose bare `except:` swallowed the first."""
        with self._lock:
            self._stopped = True
            if self._thread is None or self._thread == threading.get_ident():
                return
            if _WAKE and self._by_signal:
                signal.pthread_kill(self._thread, _WAKE)
            else:
                _inject(self._thread, Stopped)

    def _raise(self, *_: object) -> None:
        if self._stopped and self._thread is not None:
            raise Stopped


def _inject(thread: int, error: type[BaseException] | None) -> None:
    """Have `thread` raise at its next bytecode; None withdraws that. A sleep is not woken."""
    import ctypes

    raised = ctypes.py_object(error) if error else None
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), raised)
