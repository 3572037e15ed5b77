"""Hand a call to an executor, and read what comes back.

Process pools and Dask get the call as bytes, pickled by value: by reference, a forked worker
would run the function as it was before the user's last edit, and any other would not find it.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import io
import itertools
import marshal
import operator
import pickle
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from types import CodeType
from typing import Any

from nbtools.errors import ToolError
from nbtools.record import new_id
from nbtools.results import describe
from nbtools.running.outcome import Outcome, WorkerError
from nbtools.running.threads import spawn
from nbtools.tools.tool import Tool
from nbtools.util.imports import is_instance

Work = Callable[[], Any]


class Submission:
    def __init__(self, executor: Executor, name: str, work: Work) -> None:
        pool = is_instance(executor, "concurrent.futures.process", "ProcessPoolExecutor")
        dask = is_instance(executor, "distributed.cfexecutor", "ClientExecutor")
        self._threads, self._pickled = type(executor) is ThreadPoolExecutor, pool or dask
        self._standard = pool or isinstance(executor, ThreadPoolExecutor)
        self.future: Future[Any]
        submit: Any = executor.submit
        if self._threads:
            # The context routes what the tool prints to its call.
            self.future = submit(contextvars.copy_context().run, _on_thread, work)
        elif dask:
            # Without a key of its own, a repeated call would get the earlier call's result.
            self.future = submit(_portable(_dumps(work)), key=f"{name}-{new_id()}")
        elif pool:
            self.future = submit(operator.call, _Unpickled(_portable(_dumps(work))))
        else:
            self.future = submit(work)

    @property
    def never_ran(self) -> bool:
        """Dask's futures accept a cancel though the task runs on, so only some are believed."""
        return self._standard and self.future.cancelled()

    def cancel(self) -> None:
        def ask() -> None:
            with contextlib.suppress(Exception):
                self.future.cancel()

        if self._standard:
            ask()
        else:
            spawn(ask)  # Dask waits for its scheduler's answer, and an Interrupt must not.

    def result(self) -> Any:
        if self.future.cancelled():
            raise ToolError("The executor cancelled this call; it may have had effects.")
        if (error := self.future.exception()) is not None:
            # With our own wrappers, it is the executor that failed, and its frames say nothing.
            raise error.with_traceback(None) if self._pickled else error
        value = self.future.result()
        if self._threads:
            if value.error is not None:
                raise value.error
            return value.value
        if not self._pickled:
            return value
        if isinstance(value, tuple):
            raise WorkerError(*value)
        value, unfinished = pickle.loads(value)
        return describe.Unfinished(value, value) if unfinished else value


def _on_thread(work: Work) -> Outcome:
    try:
        value = work()
        return Outcome(
            asyncio.run(value) if inspect.iscoroutine(value) else describe.drained(value)
        )
    except BaseException as error:  # Caught here, its traceback has none of the pool's frames.
        return Outcome(error=error)


def _portable(call: bytes) -> Work:
    """A nested function is pickled by value, so a worker needs no nbtools. It must use none."""
    most = describe.MOST_ITEMS

    def run() -> Any:
        try:
            import cloudpickle  # type: ignore[import-untyped]

            value = pickle.loads(call)()
            if inspect.iscoroutine(value):
                value = asyncio.run(value)
            if lazy := isinstance(value, Iterator):
                value = list(itertools.islice(value, most + 1))
            return cloudpickle.dumps((value, lazy and len(value) > most))
        except BaseException as error:
            ours = any(kind.__module__ == "nbtools.errors" for kind in type(error).__mro__)
            line = str(error) if ours else "".join(traceback.format_exception_only(error))
            frames = traceback.extract_tb(error.__traceback__)[1:]
            return line.strip(), [(f.filename, f.lineno, f.name, f.line) for f in frames]

    return run


def _dumps(work: Work) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            # The name of a decorated function holds a Tool, and with it the executor itself.
            if isinstance(value, Tool):
                return operator.getitem, ([value.fn], 0)
            # cloudpickle drops a function's file name, by which a traceback finds the cell.
            if isinstance(value, CodeType):
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    try:
        Pickler(buffer := io.BytesIO()).dump(work)
    except Exception as error:
        raise ToolError(
            f"The call cannot be sent to another process ({error}). "
            "Open files, locks and connections inside the function."
        ) from None
    return buffer.getvalue()


class _Unpickled:
    """Gets a function past a pool's plain pickle: it arrives as the function itself."""

    def __init__(self, work: Work) -> None:
        self._pickled = _dumps(work)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._pickled,)
