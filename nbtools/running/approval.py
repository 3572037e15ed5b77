"""Ask whether a call may run."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from nbtools.record import Call
from nbtools.record.call_results import CallResult
from nbtools.running.caller import Caller
from nbtools.stopping.token import CancelToken
from nbtools.util.text import clip, one_line

Approve = Callable[[Call], Any]
"""True allows. Anything else denies, and text is the reason. It may be async."""

_REASON_CHARACTERS = 2000


class Named(str):
    """Stands, among validated arguments, for an object that was passed by name."""

    def __repr__(self) -> str:
        return str(self)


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
