"""The thread that asked, and the mailbox through which workers reach it.

Some things must happen on the thread that called `ask`: a tool that uses its sqlite connection, a
prompt for approval. That thread is shielded for the whole turn, which turns an Interrupt into the
cancelling of `Caller.token`, so no exception lands in nbtools' own code.

Under `ask` the caller has nothing else to do, and runs the loop itself. Under `ask_async` and `map`
the loop runs on workers, and the caller serves a mailbox until they end. A worker that is told to
stop nearly always ends at once. If it does not, the caller leaves without it and closes the turn,
and the recorder refuses whatever the worker does afterwards.
"""

from __future__ import annotations

import contextlib
import functools
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Generic, TypeVar

from nbtools.errors import shown_briefly
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken, Stopped, current_token
from nbtools.util.threads import on_main_thread, settle, spawn

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Errand = Callable[[], object]

_POLL_SECONDS = 0.04
# How long a worker that was told to stop gets to end. It is longer than a call's own grace.
_PATIENCE_SECONDS = 0.15


class Task(ABC, Generic[T]):
    """Work that a caller waits for: a turn, a map, or the start of a local model."""

    single = True
    """Whether it is one sequence of steps, which a blocking caller can take by itself."""

    def begin(self) -> None:
        """On the caller's thread, first of all."""

    @abstractmethod
    def run(self, caller: Caller) -> T:
        """On a worker, or on the caller's own thread if that is free."""

    def tick(self) -> None:
        """On the caller's thread, many times a second while workers run."""

    def end(self, token: CancelToken) -> None:
        """On the caller's thread, last of all, even if `begin` raised or the worker is stuck."""

    def interrupted(self) -> str:
        """What the user should know after an Interrupt, if anything."""
        return ""


class Mailbox:
    """Errands for the caller's thread. Any thread may post one."""

    def __init__(self) -> None:
        self._errands: queue.SimpleQueue[Errand] = queue.SimpleQueue()
        self.doorbell: Errand | None = None
        """Wakes a caller that cannot block, because it is an asyncio task."""

    def post(self, errand: Errand) -> None:
        self._errands.put(errand)
        if self.doorbell is not None:
            self.doorbell()

    def is_empty(self) -> bool:
        return self._errands.empty()

    def serve(self, timeout: float = 0) -> None:
        """Run the next errand, if one comes in time."""
        try:
            errand = self._errands.get(timeout=timeout)
        except queue.Empty:
            return
        errand()


class Caller:
    """The thread and event loop from which a task was started, as its workers see them."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None, direct: bool) -> None:
        self.mailbox = Mailbox()
        self.token = CancelToken(current_token.get())
        self.loop = loop
        """The caller's event loop, if it is free to run async tools."""
        self.direct = direct
        """The task runs on the caller's own thread, and so needs no mailbox."""
        self._on_main_thread = on_main_thread()
        self._thread = threading.get_ident()
        self._turnstile = threading.Lock()

    def is_this_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def call(self, work: Callable[[], T], token: CancelToken) -> T:
        """Run `work` on the caller's thread, and return or raise what it does.

        Work that has begun is waited for even after a stop, as the caller cannot leave either.
        """
        future: Future[T] = Future()
        token.check()
        self.post(functools.partial(settle, future, work))
        if not future.done() and not token.wait(future) and future.cancel():
            raise Stopped
        try:
            return future.result()
        except KeyboardInterrupt:
            # The user's code may raise one of its own, and means the same by it.
            self.token.cancel()
            raise Stopped from None

    def post(self, errand: Errand) -> None:
        """Have the caller's thread run an errand, before any that is posted later."""
        if self.direct:
            errand()
        else:
            self.mailbox.post(errand)

    def call_user(self, work: Callable[[], T], token: CancelToken) -> T:
        """As `call`, for the user's own code, which a stop must be able to break into."""
        return self.call(lambda: signals.exposed(work, token), token)

    def stops_promptly(self, timed: bool) -> bool:
        """Whether the caller's thread is free for a call, and can be woken from a sleep in it."""
        return self.direct and self._on_main_thread and (signals.WAKE is not None or not timed)

    @contextlib.contextmanager
    def exclusively(self, token: CancelToken) -> Iterator[None]:
        """Keep out the other rows of a map, over several visits to the caller's thread."""
        while not self._turnstile.acquire(timeout=_POLL_SECONDS):
            token.check()
        try:
            yield
        finally:
            self._turnstile.release()


class _Supervisor(Generic[T]):
    """The caller's own side: start the worker, and know when to stop waiting for it."""

    def __init__(self, task: Task[T], loop: asyncio.AbstractEventLoop | None) -> None:
        self._task = task
        self.caller = Caller(loop, direct=task.single and loop is None)
        self._worker: Future[T] | None = None
        self._leave_at: float | None = None

    def start(self) -> None:
        self._task.begin()
        run = functools.partial(self._task.run, self.caller)
        if self.caller.direct:
            # Each change of thread would add a tenth to the overhead of a round.
            self._worker = Future()
            settle(self._worker, run)
            return
        self._worker = spawn(run)
        # An empty errand wakes the caller, which then sees that the worker has ended.
        mailbox = self.caller.mailbox
        self._worker.add_done_callback(lambda _: mailbox.post(lambda: None))

    def is_waiting(self) -> bool:
        if self._worker is None or self._worker.done():
            return False
        if not self.caller.token.cancelled:
            return True
        if self._leave_at is None:
            self._leave_at = time.monotonic() + _PATIENCE_SECONDS
        return time.monotonic() < self._leave_at

    def result(self) -> T:
        with contextlib.suppress(Stopped):
            if self._worker is not None and self._worker.done():
                return self._worker.result()
        # An inner chat hands the stop on to the tool that asked it.
        outer = self.caller.token.parent
        if outer is not None:
            outer.check()
        raise KeyboardInterrupt

    def end(self) -> None:
        if self._worker is None or not self._worker.done():
            self.caller.token.cancel()
        self._task.end(self.caller.token)


def run_blocking(task: Task[T]) -> T:
    """Run a task to its end, with this thread as its caller."""
    supervisor = _Supervisor(task, None)

    def serve() -> T:
        try:
            supervisor.start()
            while supervisor.is_waiting():
                supervisor.caller.mailbox.serve(_POLL_SECONDS)
                task.tick()
            return supervisor.result()
        finally:
            supervisor.end()

    try:
        return signals.shielded(serve, supervisor.caller.token)
    except KeyboardInterrupt as interrupt:
        # Its frames would show only where nbtools noticed it.
        raise shown_briefly(interrupt, task.interrupted()).with_traceback(None) from None


async def run_async(task: Task[T]) -> T:
    """Run a task to its end, with this asyncio task as its caller. Cancelling that stops it.

    A shield cannot be held across an `await`, so each step between two of them has its own.
    """
    import asyncio

    loop = asyncio.get_running_loop()
    supervisor = _Supervisor(task, loop)
    token = supervisor.caller.token
    mailbox = supervisor.caller.mailbox
    mail = asyncio.Event()

    def ring() -> None:
        # The loop may have closed since the caller was cancelled.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(mail.set)

    async def serve() -> None:
        while supervisor.is_waiting():
            # ipykernel acts on an Interrupt during `await` only when its loop next wakes.
            heartbeat = loop.call_later(_POLL_SECONDS, mail.set)
            await mail.wait()
            heartbeat.cancel()
            mail.clear()
            while not mailbox.is_empty():
                signals.shielded(mailbox.serve, token)

    mailbox.doorbell = ring
    try:
        signals.shielded(supervisor.start, token)
        await serve()
        return supervisor.result()
    except (asyncio.CancelledError, KeyboardInterrupt):
        token.cancel()
        # Async tools need this loop to keep running, or they would not see their cancellation.
        await serve()
        raise
    finally:
        signals.shielded(supervisor.end, token)
