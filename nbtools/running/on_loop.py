"""An event loop as a place to run the user's code.

A coroutine is stopped in up to three steps. If it has not begun, it never does. Otherwise its task
is cancelled, which it sees at its next `await`. If it is blocking the loop and so reaches none,
`Stopped` is raised inside it; and if even that does not free the loop, the loop is retired.
"""

import asyncio
import functools
import types
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from nbtools.running import event_loops
from nbtools.running.places import Abandoned, result_after_grace
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken, ends_within

T = TypeVar("T")

# How long a cancelled task gets to reach an `await`, before it counts as blocking its loop.
_BLOCKING_SECONDS = 0.02
_POLL_SECONDS = 0.05


class OnEventLoop(Generic[T]):
    """Runs one coroutine on `loop`, or on a background loop if that is None."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None, token: CancelToken) -> None:
        self._given_loop = loop
        self._token = token
        self._task: asyncio.Task[Any] | None = None
        self._step: CancelToken | None = None
        """While the coroutine is between two awaits, the token that can break into it."""

    def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        loop, future = self._begin(work)
        if self._token.wait(future):
            return future.result()
        loop.call_soon_threadsafe(self._cancel_task)
        if not ends_within(future, _BLOCKING_SECONDS):
            self._break_in()
        try:
            return result_after_grace(future)
        except Abandoned:
            if self._step is not None:
                event_loops.retire(loop)
            raise

    def _loop(self) -> asyncio.AbstractEventLoop:
        return self._given_loop or event_loops.background()

    def _begin(
        self, work: Callable[[], Coroutine[Any, Any, T]]
    ) -> tuple[asyncio.AbstractEventLoop, Future[T]]:
        """Wait until the coroutine has begun, moving it if its loop is retired meanwhile."""
        while True:
            loop = self._loop()
            future: Future[T] = Future()
            begun: Future[None] = Future()
            loop.call_soon_threadsafe(self._launch, work, future, begun)
            while not self._token.wait(begun, _POLL_SECONDS):
                if self._token.cancelled or self._loop() is not loop:
                    break
            # Cancelling fails only if the coroutine has begun, so it cannot run twice.
            if not future.cancel():
                return loop, future
            self._token.check()

    def _launch(
        self, work: Callable[[], Coroutine[Any, Any, T]], future: Future[T], begun: Future[None]
    ) -> None:
        if not future.cancelled():
            self._task = asyncio.create_task(self._main(work, future, begun))

    async def _main(
        self, work: Callable[[], Coroutine[Any, Any, T]], future: Future[T], begun: Future[None]
    ) -> None:
        if not future.set_running_or_notify_cancel():
            return
        begun.set_result(None)
        event_loops.nesting.set(event_loops.nesting.get() + 1)
        try:
            self._token.check()
            result = await self._stepwise(work())
        except BaseException as error:
            # Left to asyncio, a SystemExit would end the event loop itself.
            future.set_exception(error)
        else:
            future.set_result(result)

    @types.coroutine
    def _stepwise(self, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await `coroutine`, with it exposed between its awaits and the loop itself never so."""
        resume = functools.partial(coroutine.send, None)
        try:
            while True:
                awaited = self._take_step(resume)
                try:
                    resume = functools.partial(coroutine.send, (yield awaited))
                except BaseException as error:
                    resume = functools.partial(coroutine.throw, error)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            coroutine.close()

    def _take_step(self, resume: Callable[[], object]) -> object:
        self._step = CancelToken()
        try:
            return signals.exposed(resume, self._step)
        finally:
            self._step = None

    def _cancel_task(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def _break_in(self) -> None:
        step = self._step
        if step is not None:
            step.cancel(self._token.cause or "interrupt")
