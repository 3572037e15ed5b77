"""Which failed calls can be debugged: those of the latest turn, and the latest rerun.

Each failure also becomes Python's last error at the moment when it happens. That is where `%debug`
and `pdb.pm` look, and any later error takes its place in the usual way.
"""

from __future__ import annotations

import sys
import threading
import weakref
from types import TracebackType
from typing import TYPE_CHECKING

from nbtools.errors import ConfigError
from nbtools.record import Call, Turn
from nbtools.util.threads import spawn

if TYPE_CHECKING:
    from nbtools.running.frames import Frames

_LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")
_lock = threading.RLock()


class FailedCall(Exception):
    """Carries the copied frames of a tool's error to a debugger. It is never raised."""


class PostMortems:
    """The frames of one turn's failed calls."""

    def __init__(self, turn: Turn) -> None:
        self.turn = weakref.ref(turn)
        self._kept: dict[Call, tuple[Frames, FailedCall]] = {}

    def keep(self, call: Call, frames: Frames) -> None:
        failure = FailedCall(frames.last_line).with_traceback(frames.traceback())
        with _lock:
            # Under ask_async, a later turn may have begun in the meantime.
            if self in _latest.values():
                self._kept[call] = (frames, failure)
                _make_last_error(failure)

    def failure_of(self, call: Call) -> FailedCall | None:
        kept = self._kept.get(call)
        return kept[1] if kept else None

    def clear(self) -> None:
        # Python 3.12 links a frame that is closed to whoever closed it. On a thread of its own,
        # that is nobody whose locals matter.
        if self._kept:
            spawn(self._clear).result()

    def _clear(self) -> None:
        for frames, failure in self._kept.values():
            if getattr(sys, "last_value", None) is failure:
                for name in _LAST_ERROR:
                    vars(sys).pop(name, None)
            frames.clear()
        self._kept = {}


_latest: dict[str, PostMortems] = {}


def begin(turn: Turn, is_rerun: bool = False) -> PostMortems:
    """Keep this turn's frames from now on. A rerun leaves those of the latest turn alone."""
    with _lock:
        for kind in ("rerun",) if is_rerun else ("rerun", "turn"):
            if kind in _latest:
                _latest.pop(kind).clear()
        begun = _latest["rerun" if is_rerun else "turn"] = PostMortems(turn)
        return begun


def holder_of(call: Call) -> PostMortems | None:
    """What has the call's frames, if they are kept."""
    return next((each for each in list(_latest.values()) if each.failure_of(call)), None)


def failure_of(call: Call) -> FailedCall:
    """Raises ConfigError to say why there is nothing to debug."""
    holder = holder_of(call)
    failure = holder.failure_of(call) if holder else None
    if failure is None:
        raise ConfigError(f"This call of {call.name} has no frames to debug: {_why_none(call)}")
    return failure


def _why_none(call: Call) -> str:
    if call.status in ("invalid", "denied", "skipped"):
        return f"it was {call.status}, so the tool never ran."
    if call.status != "error":
        return f"the tool raised no error (its status is {call.status})."
    if call.live.no_frames:
        return call.live.no_frames
    again = "Run it again with %call N --rerun or call.rerun(), and then use %debug."
    origin = call.live.origin
    if origin is None or origin.turn.live.saved_version:
        return f"it was restored from a saved turn. {again}"
    return f"they are kept only for the latest turn, and not in a map or an inner chat. {again}"


def _make_last_error(failure: FailedCall) -> None:
    first = failure.__traceback__
    assert first is not None
    # Older IPythons skip the first entry, which they take for their own, so it is there twice.
    padded = TracebackType(first, first.tb_frame, first.tb_lasti, first.tb_lineno)
    vars(sys).update(zip(_LAST_ERROR, (FailedCall, failure, padded, failure), strict=True))
