"""The threads on which the user's code can run. `on_loop` and `executors` hold the other places.

Each place has a `run` that blocks until the work has ended or its token is cancelled. It then
returns the work's value, raises the work's exception, or raises one of the kinds of `Stopped`,
which say what became of the work.
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from nbtools.running.caller import Caller
from nbtools.stopping.token import CancelToken, Stopped, ends_within
from nbtools.util.threads import spawn

T = TypeVar("T")

GRACE_SECONDS = 0.05
"""How long work that was told to stop gets to end, before it counts as still running."""


class Abandoned(Stopped):
    """The work was told to stop, but was not seen to end."""


class Withdrawn(Stopped):
    """The work was taken out of a queue before it began."""


class CallersThread:
    """For a call that must behave as it would in a plain loop."""

    def __init__(self, caller: Caller, token: CancelToken) -> None:
        self._caller = caller
        self._token = token

    def run(self, work: Callable[[], T]) -> T:
        return self._caller.call(work, self._token)


class OwnThread:
    """For a call that may overlap with others. If it will not stop, the turn goes on without it."""

    def __init__(self, token: CancelToken) -> None:
        self._token = token

    def run(self, work: Callable[[], T]) -> T:
        future = spawn(work)
        self._token.wait(future)
        return result_after_grace(future)


def result_after_grace(future: Future[T]) -> T:
    if not ends_within(future, GRACE_SECONDS):
        raise Abandoned
    return future.result()
