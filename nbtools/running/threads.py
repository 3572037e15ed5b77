"""Where the user's code runs, and how a turn is told to stop.

The loop is synchronous. `ask` runs it on the caller's thread. `ask_async` and `map` run it on
workers, which send whatever must run on the caller's thread back there through a `Home`.
"""

from __future__ import annotations

import contextlib
import contextvars
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Errand = Callable[[], None]

# How often a wait looks for a stop. Signal handlers set it, so it cannot be a lock's business.
POLL = 0.02

_background: dict[threading.Thread | None, asyncio.AbstractEventLoop] = {}
_LOOP_THREAD = "nbtools-loop"
_starting = threading.Lock()


def spawn(work: Callable[[], object]) -> threading.Thread:
    """Run `work` in this context on a thread that never holds up the interpreter's exit."""
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(work,), name="nbtools", daemon=True
    )
    thread.start()
    return thread


def start_loop(name: str) -> asyncio.AbstractEventLoop:
    """A new event loop, running on a daemon thread of that name."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


def background_loop(caller: threading.Thread | None = None) -> asyncio.AbstractEventLoop:
    """The one event loop on which async tools run when the caller has none to offer.

    An async tool that itself asks a model is blocking that loop, so its tools get another.
    """
    key = caller if caller and caller.name == _LOOP_THREAD else None
    with _starting:
        if key not in _background:
            _background[key] = start_loop(_LOOP_THREAD)
        return _background[key]


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def handling(number: int, handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Handle a signal for a while. Only the main thread gets signals."""
    if not on_main_thread() or (previous := signal.getsignal(number)) is None:
        yield
        return
    try:
        signal.signal(number, handler)
        yield
    finally:
        signal.signal(number, previous)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold an Interrupt back until a short piece of bookkeeping is whole."""
    held: list[int] = []
    with handling(signal.SIGINT, lambda number, _: held.append(number)):
        yield
    if held:
        raise KeyboardInterrupt


class Home:
    """The caller's thread and event loop, as the loop sees them.

    Without `post`, the loop is itself on the caller's thread.
    """

    def __init__(
        self,
        post: Callable[[Errand], object] | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self._post = post
        self._loop = loop
        self._caller = threading.current_thread()
        self.stopped = False
        self.aborts: set[Callable[[], None]] = set()
        """Each unblocks a worker that cannot look at `stopped`."""
        self._turnstile = threading.Lock()

    @property
    def here(self) -> bool:
        return self._post is None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop or background_loop(self._caller)

    def call(self, work: Callable[[], T]) -> T:
        """Run `work` on the caller's thread, and return or raise what it does."""
        if self._post is None:
            return work()
        done = threading.Event()
        outcome: list[Any] = [None, None]

        def errand() -> None:
            try:
                self.check()
                outcome[0] = work()
            except BaseException as error:
                outcome[1] = error
                if isinstance(error, KeyboardInterrupt):
                    raise
            finally:
                done.set()

        self._post(errand)
        self.wait(done)
        if outcome[1] is not None:
            raise outcome[1]
        result: T = outcome[0]
        return result

    def awaited(self, awaitable: Awaitable[T]) -> T:
        import asyncio

        async def wrapped() -> T:
            return await awaitable

        future, done = asyncio.run_coroutine_threadsafe(wrapped(), self.loop), threading.Event()
        future.add_done_callback(lambda _: done.set())
        try:
            self.wait(done)
            return future.result()
        finally:
            future.cancel()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Keep the other workers of this home out."""
        while not self._turnstile.acquire(timeout=POLL):
            self.check()
        try:
            yield
        finally:
            self._turnstile.release()

    def stop(self) -> None:
        self.stopped = True
        for abort in list(self.aborts):
            abort()

    def check(self) -> None:
        if self.stopped:
            raise KeyboardInterrupt

    def wait(self, event: threading.Event) -> None:
        while not event.wait(POLL):
            self.check()

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, POLL))
            self.check()

    def noticing_interrupts(self) -> contextlib.AbstractContextManager[None]:
        """Note each Interrupt: sqlite, duckdb and a bare `except:` turn it into other things."""
        previous = signal.getsignal(signal.SIGINT)
        if not callable(previous):
            return contextlib.nullcontext()

        def notice(number: int, frame: FrameType | None) -> None:
            self.stopped = True
            previous(number, frame)

        return handling(signal.SIGINT, notice)


async def off_loop(work: Callable[[Home], T]) -> T:
    """Run `work` on a worker while this task runs its errands. Cancelling stops the worker."""
    import asyncio

    loop = asyncio.get_running_loop()
    errands: asyncio.Queue[Errand | None] = asyncio.Queue()
    outcome: list[Any] = [None, None]

    def post(errand: Errand | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have closed after a cancel.
            loop.call_soon_threadsafe(errands.put_nowait, errand)

    def worker() -> None:
        try:
            outcome[0] = work(home)
        except BaseException as error:
            outcome[1] = error
        post(None)

    async def serve() -> None:
        while errand := await errands.get():
            if not home.stopped:
                with home.noticing_interrupts():
                    errand()

    def beat() -> None:
        # ipykernel acts on an Interrupt during `await` only when its loop next wakes.
        if not home.stopped and thread.is_alive():
            loop.call_later(2 * POLL, beat)

    home = Home(post, loop)
    thread = spawn(worker)
    beat()
    try:
        await serve()
    except BaseException:
        home.stop()
        # Async tools need this loop to see their cancellation.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(serve(), 0.15)
        raise
    if outcome[1] is not None:
        raise outcome[1]
    result: T = outcome[0]
    return result
