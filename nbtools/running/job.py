"""One call's run: in its place, within its time limit, with its output captured.

A job is driven by a thread that runs none of the user's code and so cannot get stuck. It hands the
work to a place, waits, and records how the call ended. A plain function takes one step, on the
call's thread. A coroutine or an executor's task runs elsewhere, and its value then comes to the
call's thread to be described.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, TypeVar

from nbtools import keys
from nbtools.record import Alone, Call, Json, call_results
from nbtools.record.call_results import CallResult
from nbtools.record.recipe import Recipe
from nbtools.results import describe, images, iterators
from nbtools.running import capture, cell_outcome, outcome, overlap, queries, tracebacks
from nbtools.running.outcome import Outcome
from nbtools.running.places import Abandoned, CallersThread, OwnThread, Withdrawn
from nbtools.running.post_mortem import PostMortems
from nbtools.running.scope import Host, Scope, current_scope
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken, current_token
from nbtools.stopping.watchdog import Watch
from nbtools.tools.binding import Bound
from nbtools.tools.names import Names
from nbtools.tools.tool import Tool
from nbtools.util import reading

if TYPE_CHECKING:
    from nbtools.running.frames import Frames

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class ValidCall:
    """A call that may run: its tool is known, and its arguments fit."""

    call: Call
    tool: Tool
    bound: Bound
    alone: Alone | None
    max_result: int
    names: Names
    notes: Json
    """The fields of its `Recipe`, to which the job adds what the function returned."""


class Job:
    """Runs one call, at most once, and records a true result."""

    def __init__(self, valid: ValidCall, host: Host, parent: CancelToken, sole: bool) -> None:
        """`sole` says that no other call is in the same reply."""
        caller = host.caller
        self.call = valid.call
        self.outcome: Outcome | None = None
        """Set if the call succeeded."""
        self.unfinished = False
        """The tool returned an iterator, and its value is only the start of that."""
        self.post_mortems: PostMortems | None = None
        self.tool = valid.tool
        self._bound = valid.bound
        self._notes = valid.notes
        self._alone = valid.alone
        self._work = functools.partial(valid.tool.fn, *valid.bound.args, **valid.bound.kwargs)
        self._recorder = host.recorder
        self._caller = caller
        self._token = CancelToken(parent)
        self._sink = capture.Sink(valid.max_result)
        self._max_result = valid.max_result
        self._scope = Scope(valid.call, valid.names, valid.max_result, host)
        self._timeout: Watch | None = None
        self._earlier_figures: list[Any] | None = None
        self._thread: CallersThread | OwnThread = OwnThread(self._token)
        # With nothing to overlap, a call stops more surely on the main thread, and can be debugged.
        if valid.alone or (sole and caller.stops_promptly(timed=valid.tool.timeout is not None)):
            self._thread = CallersThread(caller, self._token)

    def run(self) -> None:
        frames = None
        try:
            result = self._succeeded(self._perform())
        except BaseException as error:
            result = self._failed(error)
            if result.status == "error":
                frames = self._frames_of(error, result)
        finally:
            if self._timeout is not None:
                self._timeout.close()
        if self._token.cancelled and self.call.status == "pending":
            return  # It never began, which the end of the turn will say.
        if frames and self.post_mortems:
            self.post_mortems.keep(self.call, frames)
        recipe = Recipe(**self._notes) if result.status in ("ok", "error") else None
        self._recorder.call_ended(self.call, result, self.tool.secrets, recipe)

    # The steps

    def _perform(self) -> Outcome:
        if self.tool.executor is not None:
            return self._finish(self._on_executor(self.tool.executor))
        if inspect.iscoroutinefunction(self.tool.fn):
            return self._finish(self._on_event_loop(self._start_and_call))
        # A plain function is called and its value described in one visit to its thread.
        described_or_pending = self._on_thread(self._call_and_describe, starting=True)
        if isinstance(described_or_pending, Outcome):
            return described_or_pending
        return self._finish(described_or_pending)

    def _finish(self, returned: Any) -> Outcome:
        """Await what the tool returned, if it must be, and describe it on the call's thread."""
        value = returned
        if is_async(returned):
            value = self._on_event_loop(lambda: returned)
        return self._on_thread(lambda: self._describe(value))

    def _start(self) -> None:
        """The last thing before the tool's own code, so that a queued call counts as not run."""
        self._token.check()
        self._recorder.call_started(self.call, self._alone, self._printed_so_far)
        if self.tool.timeout is not None:
            self._timeout = self._token.cancel_after(self.tool.timeout)
        if self._alone:
            self._earlier_figures = images.open_figures()

    def _printed_so_far(self) -> str:
        return keys.hide(str(self._sink.printed), self.tool.secrets)

    def _start_and_call(self) -> Any:
        self._start()
        return self._work()

    def _call_and_describe(self) -> Any:
        """Returns an Outcome, or something that has yet to be awaited."""
        value = self._work()
        if is_async(value):
            return value
        return self._describe(value)

    def _describe(self, returned: Any) -> Outcome:
        value = describe.drained(returned)
        self.unfinished = isinstance(value, iterators.Unfinished)
        self._notes.update(drained=value is not returned, has_value=value is not None)
        if self.unfinished:
            self._notes["items_read"] = len(value.items)
        of_value = cell_outcome.of_value if self.tool.like_a_cell else outcome.of_value
        done = of_value(value, self._new_figures(), self._sink, self._max_result)
        self._close_figures()
        return done

    # The places

    def _on_thread(self, work: Callable[[], T], starting: bool = False) -> T:
        def in_place() -> T:
            if starting:
                self._start()
            with self._as_current(), queries.interruptible(self._shared_objects(), self._token):
                try:
                    return signals.exposed(work, self._token)
                except BaseException:
                    self._close_figures()
                    raise

        return self._thread.run(in_place)

    def _on_event_loop(self, begin: Callable[[], Any]) -> Any:
        from nbtools.running.on_loop import OnEventLoop

        self._scope = dataclasses.replace(self._scope, is_async=True)

        async def in_place() -> Any:
            with self._as_current():
                return await resolved(begin(), self._notes)

        try:
            return OnEventLoop(self._caller.loop, self._token).run(in_place)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and self._caller.loop is not None:
                # On the caller's own loop no shield is up, so an Interrupt lands in the tool.
                self._caller.token.cancel()
            # pyplot is safe only on the caller's thread, which closes them before the next call.
            if self._new_figures():
                self._caller.post(self._close_figures)
            raise

    def _on_executor(self, executor: Executor) -> Any:
        from nbtools.running.executors import OnExecutor

        place = OnExecutor(executor, self.tool.definition.name, self._token)
        # Packing the call reads the user's objects, so it is done where they would be used.
        packed = self._on_thread(lambda: place.pack(self._work), starting=True)
        with self._as_current():
            return place.run(packed)

    @contextlib.contextmanager
    def _as_current(self) -> Iterator[None]:
        """Let the tool's prints, and any chat that it asks, find this call."""
        earlier_sink = capture.current_sink.set(self._sink)
        earlier_token = current_token.set(self._token)
        earlier_scope = current_scope.set(self._scope)
        try:
            yield
        finally:
            current_scope.reset(earlier_scope)
            current_token.reset(earlier_token)
            capture.current_sink.reset(earlier_sink)

    def _shared_objects(self) -> list[object]:
        if not self._alone:
            return []
        return [*overlap.globals_of(self.tool.fn), *self._bound.values.values()]

    # Figures

    def _new_figures(self) -> list[Any]:
        if self._earlier_figures is None:
            return []
        return [figure for figure in images.open_figures() if figure not in self._earlier_figures]

    def _close_figures(self) -> None:
        """As at the end of a cell, so that the next call starts a figure of its own."""
        for figure in self._new_figures():
            images.close(figure)

    # The result

    def _succeeded(self, done: Outcome) -> CallResult:
        if self._token.overdue:
            # The tool swallowed its stop, so its value may be only part of the whole.
            return self._stopped(None)
        self.outcome = done
        return outcome.succeeded(done, self._sink)

    def _failed(self, error: BaseException) -> CallResult:
        # sqlite, duckdb and asyncio each turn a stop into an exception of their own.
        if self._token.cancelled:
            return self._stopped(error)
        if self.tool.like_a_cell:
            return cell_outcome.failed(error, self._sink, self._max_result)
        return outcome.failed(error, self._sink)

    def _frames_of(self, error: BaseException, result: CallResult) -> Frames | None:
        """Copy the error's frames for a debugger, or note in the result why it has none."""
        from nbtools.running.frames import Frames

        if self.tool.remote or isinstance(error, tracebacks.WorkerError):
            result.live.no_frames = "it ran in another process."
            return None
        lasting = [*self._bound.values.values(), getattr(self.tool.fn, "__self__", None)]
        try:
            frames = Frames(error, lasting)
        except Exception as failure:
            # Another thread may change a local while it is read. The call must still end.
            result.live.no_frames = f"they could not be copied ({type(failure).__name__})."
            return None
        if not frames:
            result.live.no_frames = "the error did not come from Python code of yours."
        return frames

    def _stopped(self, error: BaseException | None) -> CallResult:
        seconds = self.tool.timeout or 0
        if isinstance(error, Withdrawn):
            if self._token.expired:
                return call_results.timed_out_in_queue(seconds)
            return call_results.not_started()
        if self._token.expired:
            result = call_results.timed_out(seconds)
        else:
            result = call_results.interrupted(self._token.cause or "interrupt")
        if isinstance(error, Abandoned) or self.tool.remote:
            result = call_results.still_running(result)
        result = outcome.with_captured(result, self._sink)
        if self.tool.like_a_cell:
            return cell_outcome.with_prints(result, self._sink, self._max_result)
        return result


def is_async(value: object) -> bool:
    return inspect.isawaitable(value) or isinstance(value, AsyncIterator)


async def resolved(pending: Any, notes: Json) -> Any:
    """The value of an awaitable, or the items of an async iterator."""
    while inspect.isawaitable(pending):
        notes["awaited"] = True
        pending = await pending
    if not isinstance(pending, AsyncIterator):
        return pending
    notes["streamed"] = True
    return iterators.as_value(await reading.read_async(pending))
