"""Every trick with signals and injected exceptions.

The problem. Python raises KeyboardInterrupt between any two bytecodes of the main thread: just
after a lock is taken, halfway through starting a thread, inside a `finally`. No bookkeeping
survives that for certain. Yet the user's own code knows nothing of cancel tokens, and can be
stopped in no other way.

The rule. A thread runs nbtools' code inside `shielded` and the user's inside `exposed`, and these
nest: a shielded turn runs an exposed tool, which asks a chat, whose turn is shielded again. An
exception is raised in a thread only if the innermost of those two frames on its stack is an
exposed one. The stack itself is the state, so there is no flag that a signal could catch half set.

How a stop is delivered:

- An Interrupt (SIGINT) cancels the token of every shield on the main thread. In exposed code it
  also raises KeyboardInterrupt, as it would in a cell. The shield raises it again as it ends.
- Any other cancellation reaches exposed code on the main thread as SIGURG, whose handler raises
  `Stopped`. A real signal also wakes a sleep or a read. This one is ignored by default, so it
  does no harm if it lands late.
- Other threads get no signals, so `Stopped` is injected through the C API. That takes effect at
  the next bytecode, and wakes nothing. The same goes for a system that has no SIGURG.
- While the main thread is deep in C, as in a database query, no Python handler runs at all.
  `hearing_interrupts` has another thread read the signal from the wake-up descriptor.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

from nbtools.stopping.token import CancelToken, Stopped
from nbtools.util.threads import after_fork, on_main_thread, spawn

T = TypeVar("T")

WAKE: int | None = getattr(signal, "SIGURG", None)

# A bare `except:` swallows a stop, so one that is due to a time-out is sent again this often.
_REPEAT_SECONDS = 0.25


class _Shield:
    """One call of `shielded` on the main thread."""

    def __init__(self, token: CancelToken) -> None:
        self.token = token
        self.held: BaseException | None = None
        """What an Interrupt would have raised."""


class _Exposure:
    """One call of `exposed`."""

    def __init__(self, token: CancelToken) -> None:
        self.token = token
        self.thread = threading.get_ident()
        self.hit = False
        """A stop has been raised in it."""

    @property
    def due(self) -> bool:
        """Whether to raise `Stopped` now. An interrupted tool may clean up until its time-out."""
        if self.hit:
            return self.token.overdue
        return self.token.cancelled


_shields: list[_Shield] = []
_displaced: dict[int, Any] = {}
"""The handlers that ours stand in for, by signal."""
_injecting = threading.Lock()
_injected: set[int] = set()
"""The threads in which an injected exception may not have landed yet."""

interrupts = 0
"""How many Interrupts have come during a shield."""


def shielded(work: Callable[[], T], token: CancelToken) -> T:
    """Run nbtools' own code. An Interrupt cancels `token`, and is raised once `work` has ended."""
    _withdraw_injection()
    if not on_main_thread():
        return work()
    shield = _Shield(token)
    installed: list[int] = []
    try:
        # Until the handler is in place an Interrupt still raises, and then `work` never begins.
        _install(signal.SIGINT, _on_interrupt, installed)
        _shields.append(shield)
        if WAKE is not None:
            _install(WAKE, _on_wake, installed)
        return work()
    finally:
        _lower(shield, installed)


def exposed(work: Callable[[], T], token: CancelToken) -> T:
    """Run the user's code, and raise in it if `token` is cancelled."""
    exposure = _Exposure(token)
    with token.on_cancel(lambda: _deliver(exposure), repeat=_REPEAT_SECONDS):
        try:
            return _user_code(work, exposure)
        finally:
            _withdraw_injection()


def _user_code(work: Callable[[], T], exposure: _Exposure) -> T:
    """This frame marks where the user's code begins. A stop that came earlier is raised here."""
    exposure.token.check()
    return work()


def _exposure_at(frame: FrameType | None) -> _Exposure | None:
    """The exposure in which `frame` runs, or None if it runs in nbtools' own code."""
    while frame is not None:
        if frame.f_code is _user_code.__code__:
            exposure: _Exposure = frame.f_locals["exposure"]
            return exposure
        if frame.f_code in (shielded.__code__, exposed.__code__, _on_interrupt.__code__):
            return None
        frame = frame.f_back
    return None


# Handlers on the main thread


def _install(number: int, handler: Any, installed: list[int]) -> None:
    previous = signal.getsignal(number)
    if previous is handler or previous is None:
        return
    if number == signal.SIGINT and not callable(previous):
        return  # The program has chosen to ignore an Interrupt, or to die of it.
    _displaced[number] = previous
    installed.append(number)
    signal.signal(number, handler)


def _lower(shield: _Shield, installed: list[int]) -> None:
    """Put the handlers back, and raise what was held."""
    # SIGINT's handler goes last, because from then on an Interrupt can cut this short.
    others = [number for number in installed if number != signal.SIGINT]
    for number in others:
        signal.signal(number, _displaced.pop(number))
    try:
        if signal.SIGINT in installed:
            signal.signal(signal.SIGINT, _displaced[signal.SIGINT])
    finally:
        if shield in _shields:
            _shields.remove(shield)
    if shield.held is not None:
        raise shield.held from None


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    global interrupts
    interrupts += 1
    held: BaseException = KeyboardInterrupt()
    try:
        # asyncio and ipykernel have handlers of their own, which must hear of it too.
        _displaced[signal.SIGINT](number, frame)
    except BaseException as error:
        held = error.with_traceback(None)
    exposure = _exposure_at(frame)
    if exposure is not None:
        exposure.hit = True
    for shield in _shields:
        shield.held = held
        shield.token.cancel()
    if exposure is not None or not _shields:
        raise KeyboardInterrupt


def _on_wake(number: int, frame: FrameType | None) -> None:
    exposure = _exposure_at(frame)
    if exposure is not None and exposure.due:
        exposure.hit = True
        raise Stopped


def interrupt_main_thread() -> None:
    """Do what Jupyter's Interrupt does, from any thread."""
    if hasattr(signal, "pthread_kill"):
        # Unlike interrupt_main, a real signal also wakes a blocked read or a sleep.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()


# Reaching another thread


def _deliver(exposure: _Exposure) -> None:
    """Raise `Stopped` in exposed code. The watchdog calls this."""
    on_main = exposure.thread == threading.main_thread().ident
    if on_main and WAKE is not None and signal.getsignal(WAKE) is _on_wake:
        if exposure.due:
            signal.pthread_kill(exposure.thread, WAKE)
        return
    with _injecting:
        frame = sys._current_frames().get(exposure.thread)
        if exposure.due and _exposure_at(frame) is exposure:
            exposure.hit = True
            _injected.add(exposure.thread)
            _set_async_exception(exposure.thread, Stopped)


def _withdraw_injection() -> None:
    """Make sure that nothing lands in this thread after it has left the user's code.

    The watchdog may have looked at the stack just before it left. The lock waits for that
    injection, which then either lands here, where `Stopped` is expected, or is taken back.
    """
    thread = threading.get_ident()
    with _injecting:
        if thread in _injected:
            _set_async_exception(thread, None)
            _injected.discard(thread)


def _set_async_exception(thread: int, error: type[BaseException] | None) -> None:
    import ctypes

    raised = None if error is None else ctypes.py_object(error)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), raised)


# Hearing an Interrupt while the main thread is in C


@contextlib.contextmanager
def hearing_interrupts(token: CancelToken) -> Iterator[None]:
    """Cancel `token` on an Interrupt, even if the main thread cannot run its handler."""
    if not on_main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    previous = signal.set_wakeup_fd(writer.fileno())
    try:
        spawn(lambda: _read_signals(reader, token, previous))
        yield
    finally:
        signal.set_wakeup_fd(previous)
        writer.close()


def _read_signals(reader: socket.socket, token: CancelToken, previous: int) -> None:
    with reader:
        while numbers := reader.recv(64):
            if signal.SIGINT in numbers:
                token.cancel()
            if previous != -1:
                # An event loop was listening for signals too.
                with contextlib.suppress(OSError):
                    os.write(previous, numbers)


def _leave_the_parents_turn() -> None:
    """A forked child takes no part in the turn, so it gets its ordinary handlers back."""
    global _injecting
    _injecting = threading.Lock()
    _shields.clear()
    for number, previous in _displaced.items():
        if signal.getsignal(number) in (_on_interrupt, _on_wake):
            signal.signal(number, previous)


after_fork(_leave_the_parents_turn)
