"""Ask whether a call may run."""

import enum
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from nbtools.record import Call
from nbtools.record.call_results import CallResult
from nbtools.running.caller import Caller
from nbtools.stopping.token import CancelToken
from nbtools.util.text import clip, count, one_line

Approve = Callable[[Call], Any]
"""True allows. Anything else denies, and text is the reason. It may be async."""

_REASON_CHARACTERS = 2000


class Allow(enum.Enum):
    """A verdict that allows more than one call."""

    REST_OF_TURN = "This call, and the later calls of the same tool in the same turn."


Verdict = bool | str | Allow


def may_allow_the_rest(call: Call) -> bool:
    """Only code comes in many small steps. A tool that sends or deletes is asked each time."""
    return bool(call.live.review.code)


class Named(str):
    """Stands, among validated arguments, for an object that was passed by name."""

    about = ""
    """The object's type and size."""

    def __repr__(self) -> str:
        return f"{self} ({self.about})"


def with_names(value: Any, taken: Mapping[int, str]) -> Any:
    """Validated arguments, with a `Named` in the place of each object in `taken`."""
    if id(value) in taken:
        named = Named(taken[id(value)])
        named.about = _type_and_size(value)
        return named
    if type(value) is dict:
        return {key: with_names(item, taken) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_names(item, taken) for item in value)
    return value


def _type_and_size(value: Any) -> str:
    kind = type(value).__name__
    if isinstance(value, str):
        return f"{kind}, {count(len(value), 'character')}"
    if isinstance(value, bytes | list | tuple | dict | set | frozenset):
        return f"{kind}, {count(len(value), 'item')}"
    # The class is asked first, since reading an attribute of any object could do anything.
    shape = value.shape if hasattr(type(value), "shape") else None
    if isinstance(shape, tuple) and shape:
        return f"{kind}, {' × '.join(map(_with_commas, shape))}"
    return kind


def _with_commas(side: object) -> str:
    return f"{side:,}" if isinstance(side, int) else "?"


def ask(approve: Approve, call: Call, caller: Caller, token: CancelToken) -> object:
    """The verdict of `approve`, which runs on the caller's thread."""
    verdict = caller.call_user(lambda: approve(call), token)
    if not inspect.isawaitable(verdict):
        return verdict
    from nbtools.running.on_loop import OnEventLoop

    try:
        return OnEventLoop[object](caller.loop, token).run(lambda: _awaited(verdict))
    finally:
        # After a stop, asyncio's own CancelledError must not pass for a failure.
        token.check()


async def _awaited(verdict: Awaitable[object]) -> object:
    return await verdict


def denial(verdict: object) -> CallResult:
    reason = ""
    if isinstance(verdict, str):
        reason = clip(verdict.strip(), _REASON_CHARACTERS)
    if not reason:
        return CallResult("denied", "This call was denied.", "Denied")
    return CallResult("denied", f"This call was denied: {reason}", one_line(f"Denied: {reason}"))
