"""An executor as a place to run a call: a pool of threads or of processes, Dask, or any other.

`OnExecutor` waits and cancels in the same way for all. A `_Backend` knows how one kind of executor
takes a call and gives back its value.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
import os
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any

from nbtools.errors import ToolError
from nbtools.record import new_id
from nbtools.results import describe
from nbtools.running import portable
from nbtools.running.places import Abandoned, OwnThread, Withdrawn
from nbtools.running.tracebacks import WorkerError
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken
from nbtools.util.imports import is_instance
from nbtools.util.threads import after_fork, settle, spawn

Work = Callable[[], Any]

_IGNORE_ON_A_POOL = (
    "ProcessPoolExecutor(initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))"
)
_IGNORE_ON_DASK = (
    'LocalCluster(preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"])'
)


class OnExecutor:
    """Runs one call on an executor."""

    def __init__(self, executor: Executor, name: str, token: CancelToken) -> None:
        self._backend = _backend_for(executor, name)
        self._token = token

    def pack(self, work: Work) -> Any:
        """The call in the form that `run` takes."""
        return self._backend.pack(work)

    def run(self, packed: Any) -> Any:
        # Even `submit` may block, or run the call itself.
        future = OwnThread(self._token).run(lambda: self._submit(packed))
        if not self._token.wait(future):
            raise Withdrawn if self._backend.withdraw(future) else Abandoned
        if future.cancelled():
            self._token.check()
            raise ToolError("The executor cancelled this call; it may have had effects.")
        return self._backend.value_of(future)

    def _submit(self, packed: Any) -> Future[Any]:
        if self._token.cancelled:
            raise Withdrawn
        future = self._backend.submit(packed)
        if self._token.cancelled and self._backend.withdraw(future):
            raise Withdrawn  # Nobody may be waiting for it any more.
        return future


class _Backend:
    """Any executor. It gets the plain call, and its future holds the plain value."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    def pack(self, work: Work) -> Any:
        return work

    def submit(self, packed: Any) -> Future[Any]:
        return self.executor.submit(packed)

    def withdraw(self, future: Future[Any]) -> bool:
        """Take the call back if it is still queued. Returns whether it is sure never to run."""
        if isinstance(self.executor, ThreadPoolExecutor):
            return future.cancel()
        # Dask accepts a cancel though the task runs on, and waits for its scheduler's answer.
        spawn(future.cancel)
        return False

    def value_of(self, future: Future[Any]) -> Any:
        return future.result()


class _Threads(_Backend):
    """A thread pool, on which a call's prints and inner chats still belong to it."""

    def submit(self, packed: Work) -> Future[Any]:
        def run() -> Future[Any]:
            # Caught here, an exception has none of the pool's frames in its traceback.
            outcome: Future[Any] = Future()
            settle(outcome, lambda: describe.drained(portable.finish(packed())))
            return outcome

        return self.executor.submit(contextvars.copy_context().run, run)

    def value_of(self, future: Future[Any]) -> Any:
        return future.result().result()


class _Processes(_Backend):
    """Workers in other processes, which get the call as bytes."""

    how_to_survive: str
    """How to make this kind of executor so that an Interrupt does not kill its workers."""

    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        _interrupts_when_well.setdefault(executor, _interrupts_so_far())

    def pack(self, work: Work) -> Any:
        from nbtools.running import packing

        return packing.pack(work)

    def value_of(self, future: Future[Any]) -> Any:
        error = future.exception()
        if error is not None:
            # Our wrapper catches all that a tool raises, so it is the executor that failed.
            raise self.broken(error, "This call may have had effects.")
        match future.result():
            case (portable.RETURNED, pickled, unfinished):
                _interrupts_when_well[self.executor] = _interrupts_so_far()
                value = pickle.loads(pickled)
                return describe.Unfinished(value) if unfinished else value
            case (portable.RAISED, line, frames):
                raise WorkerError(line, frames)
            case (portable.CHANGED, name):
                raise ToolError(
                    f"The call ran, but it changed {name}, of which another process has only a "
                    "copy. The change is lost, so the result is not what a plain loop would give. "
                    f"Keep {name} inside the function, or run this tool without an executor."
                )
        raise ToolError(
            "The worker died during this call, which may have had effects. It was not run again."
        )

    def broken(self, error: BaseException, fate: str) -> ToolError:
        """Name the likely cause, since the pool's own error gives none."""
        if _interrupts_when_well[self.executor] != _interrupts_so_far():
            cause = "An Interrupt broke this executor: Jupyter sends it to the workers too."
        else:
            cause = f"{type(error).__name__}: {error}\nAn Interrupt in any cell can also do this."
        return ToolError(
            f"{cause} {fate} The user can make one that survives it with: {self.how_to_survive}"
        )


class _Pool(_Processes):
    """A ProcessPoolExecutor."""

    how_to_survive = _IGNORE_ON_A_POOL

    def submit(self, packed: bytes) -> Future[Any]:
        from nbtools.running.packing import ByValue

        submit: Any = self.executor.submit
        run = ByValue(portable.run_with_ticket)
        descriptor, self._ticket = tempfile.mkstemp(prefix="nbtools-call-")
        os.close(descriptor)
        _forking.workers = True
        try:
            future: Future[Any] = submit(operator.call, run, packed, self._ticket)
        except RuntimeError as error:
            self._take_ticket()
            if isinstance(error, BrokenExecutor):
                raise self.broken(error, "This call did not run.") from None
            raise
        finally:
            _forking.workers = False
        future.add_done_callback(lambda _: self._take_ticket())
        return future

    def withdraw(self, future: Future[Any]) -> bool:
        return future.cancel() or self._take_ticket()

    def _take_ticket(self) -> bool:
        try:
            os.unlink(self._ticket)
        except FileNotFoundError:
            return False
        return True


class _Dask(_Processes):
    """A Dask cluster, through `client.get_executor()`."""

    how_to_survive = _IGNORE_ON_DASK

    def __init__(self, executor: Executor, name: str) -> None:
        super().__init__(executor)
        # Without a key of its own, a repeated call would get the earlier call's result.
        self._key = f"{name}-{new_id()}"

    def submit(self, packed: bytes) -> Future[Any]:
        submit: Any = self.executor.submit
        task = functools.partial(portable.run_once, packed, self._key)
        future: Future[Any] = submit(task, key=self._key)
        return future


def _backend_for(executor: Executor, name: str) -> _Backend:
    if type(executor) is ThreadPoolExecutor:
        return _Threads(executor)
    if is_instance(executor, "concurrent.futures.process", "ProcessPoolExecutor"):
        return _Pool(executor)
    if is_instance(executor, "distributed.cfexecutor", "ClientExecutor"):
        return _Dask(executor, name)
    return _Backend(executor)


_interrupts_when_well: weakref.WeakKeyDictionary[Executor, object] = weakref.WeakKeyDictionary()


def _interrupts_so_far() -> object:
    """Changes with each Interrupt that is known of: one in a turn, or one that ended a cell."""
    last_error = getattr(sys, "last_value", None)
    in_a_cell = id(last_error) if isinstance(last_error, KeyboardInterrupt) else None
    return signals.interrupts, in_a_cell


_forking = threading.local()


def _reseed_numpy() -> None:
    """Python reseeds its own generator in a fork. numpy does not, so workers would draw alike."""
    if getattr(_forking, "workers", False):
        with contextlib.suppress(KeyError):
            sys.modules["numpy.random"].seed()


after_fork(_reseed_numpy)
