"""One call's run: on its lane, within its time limit, with its output captured."""

from __future__ import annotations

import functools
import inspect
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from nbtools.record import INTERRUPTED, NOT_STARTED, Call, Turn
from nbtools.results import describe, images
from nbtools.running import capture, outcome, overlap, queries
from nbtools.running.outcome import Outcome
from nbtools.running.threads import Home
from nbtools.stopping.signals import Stopped, Stopper
from nbtools.tools.binding import Bound
from nbtools.tools.tool import Tool

if TYPE_CHECKING:
    from concurrent.futures import Future

    from nbtools.running.executors import Submission

T = TypeVar("T")

# How long a halted tool gets to end before it counts as possibly still running.
GRACE = 0.05


class Job:
    def __init__(self, call: Call, tool: Tool, bound: Bound, turn: Turn, home: Home) -> None:
        self.call = call
        self.outcome: Outcome | None = None
        self.settled = threading.Event()
        """It has ended, or has been halted."""
        self._tool, self._bound, self._turn, self._home = tool, bound, turn, home
        self._sink = capture.Sink()
        self._stopper = Stopper()
        self._lock = threading.RLock()
        self._verdict: Literal["timeout", "interrupted"] | None = None
        self._future: Future[Any] | None = None
        self._submission: Submission | None = None
        self._woken = threading.Event()
        self._timer: threading.Timer | None = None
        self._busy: set[str] = set()
        """The places where the user's code is running now."""
        self._before: list[Any] = []
        self._connections: list[Any] = []

    def run(self, on_worker: bool = False) -> None:
        try:
            result = self._on_lane(self._start)
            if not isinstance(result, Outcome):
                value = self._awaited(result)
                result = self._on_lane(lambda: self._described(describe.drained(value)))
        except Stopped:
            return
        except BaseException as error:
            # sqlite and duckdb turn an Interrupt into exceptions of their own.
            if self._home.stopped or (isinstance(error, KeyboardInterrupt) and not on_worker):
                if on_worker:
                    return
                raise KeyboardInterrupt from None
            result = Outcome(error=error)
        finally:
            if self._timer:
                self._timer.cancel()
        with self._lock:
            if self._verdict is None:
                outcome.write(self.call, result, self._sink)
                self.call.ended = self._turn.clock()
                self.call.status = "ok" if result.error is None else "error"
                self.outcome = result
        self.settled.set()

    def halt(self, verdict: Literal["timeout", "interrupted"]) -> None:
        """Ask the call to stop. Any thread may; `conclude` must follow."""
        with self._lock:
            if self._verdict or self.call.status in ("ok", "error"):
                return
            self._verdict = verdict
            self.call.ended = None if self.call.started is None else self._turn.clock()
        self._stopper.stop()
        self._cancel()
        if "thread" in self._busy:
            queries.interrupt(self._connections)
        self._woken.set()
        self.settled.set()

    def conclude(self, deadline: float) -> None:
        """Record a halted call truthfully, waiting until `deadline` for its code to end."""
        call = self.call
        if self._verdict is None or call.content:
            return
        queued = self._submission is not None and self._submission.never_ran
        while self._busy and not queued and time.monotonic() < deadline:
            time.sleep(0.002)
        outcome.write_captured(call, self._sink)
        if call.alone and call.started is not None:
            call.ended = self._turn.clock()  # It may have held the thread well past its limit.
        if call.started is None or (queued and self._verdict == "interrupted"):
            call.started = call.ended = None
            call.close("skipped", NOT_STARTED)
            return
        if queued:
            call.summary = f"Timed out after {self._tool.timeout:g} s in the executor's queue"
            call.close("timeout", f"{call.summary}; it did not run.")
            return
        if self._verdict == "timeout":
            call.summary = f"Timed out after {self._tool.timeout:g} s"
            text = f"{call.summary}; it may have had effects."
        else:
            call.summary, text = "Interrupted", INTERRUPTED
        # An MCP server is told to cancel, but never says whether it did.
        if self._busy or hasattr(self._tool.fn, "runs_elsewhere"):
            call.summary += "; may still be running"
            text += " It could not be stopped, and may still be running."
        call.close(self._verdict, text)

    def _expire(self) -> None:
        self.halt("timeout")
        while self.call.alone and "thread" in self._busy:  # The whole turn is waiting for it.
            time.sleep(0.25)
            self._stopper.stop()

    def _on_lane(self, work: Callable[[], T]) -> T:
        def captured() -> T:
            token = capture.current.set(self._sink)
            try:
                if self.call.alone:
                    named = overlap.globals_of(self._tool.fn)
                    self._connections = queries.connections([*named, *self._bound.values.values()])
                self._busy.add("thread")
                with queries.interruptible(self._connections):
                    return self._stopper.run(work, timed=self._tool.timeout is not None)
            except BaseException:
                self._close_figures()
                raise
            finally:
                self._busy.discard("thread")
                capture.current.reset(token)

        return self._home.call(captured) if self.call.alone else captured()

    def _start(self) -> Any:
        """Returns an Outcome, or something to wait for."""
        tool, bound = self._tool, self._bound
        self._before = images.open_figures() if self.call.alone else []
        with self._lock:
            if self._verdict:
                raise Stopped
            self.call.started, self.call.status = self._turn.clock(), "running"
        if tool.timeout is not None:
            self._timer = threading.Timer(tool.timeout, self._expire)
            self._timer.daemon = True
            self._timer.start()
        if tool.executor is not None:
            from nbtools.running.executors import Submission

            self._busy.add("executor")
            work = functools.partial(tool.fn, *bound.args, **bound.kwargs)
            self._submission = Submission(tool.executor, tool.definition.name, work)
            return self._submission
        value = tool.fn(*bound.args, **bound.kwargs)
        if _is_async(value):
            return value
        return self._described(describe.drained(value))

    def _awaited(self, pending: Any) -> Any:
        submission = self._submission if pending is self._submission else None
        if submission:
            future = submission.future
        else:
            import asyncio

            future = self._future = asyncio.run_coroutine_threadsafe(
                self._coroutine(pending), self._home.loop
            )
        future.add_done_callback(lambda _: self._woken.set())
        self._home.wait(self._woken)
        self._woken.clear()
        if self._verdict:
            self._cancel()
            raise Stopped
        if submission:
            self._busy.discard("executor")
            value = submission.result()
            return self._awaited(value) if _is_async(value) else value
        value = future.result()
        if value.error is not None:
            raise value.error
        return value.value

    async def _coroutine(self, pending: Any) -> Outcome:
        capture.current.set(self._sink)
        self._busy.add("loop")
        try:
            while inspect.isawaitable(pending):
                pending = await pending
            if not isinstance(pending, AsyncIterator):
                return Outcome(pending)
            items = []
            async for item in pending:
                items.append(item)
                if len(items) > describe.MOST_ITEMS:
                    return Outcome(describe.Unfinished(items, _chained(items, pending)))
            return Outcome(items)
        except BaseException as error:  # SystemExit would end the event loop itself.
            return Outcome(error=error)
        finally:
            self._busy.discard("loop")

    def _cancel(self) -> None:
        for pending in (self._submission, self._future):
            if pending:
                pending.cancel()

    def _described(self, value: Any) -> Outcome:
        result = outcome.of_value(value, self._new_figures(), self._sink)
        self._close_figures()
        return result

    def _new_figures(self) -> list[Any]:
        figures = images.open_figures() if self.call.alone else []
        return [figure for figure in figures if figure not in self._before]

    def _close_figures(self) -> None:
        """As at the end of a cell, so that the next call starts a figure of its own."""
        if self.call.started is not None:
            for figure in self._new_figures():
                images.close(figure)


def _is_async(value: object) -> bool:
    return inspect.isawaitable(value) or isinstance(value, AsyncIterator)


async def _chained(items: list[Any], rest: AsyncIterator[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item
    async for item in rest:
        yield item
