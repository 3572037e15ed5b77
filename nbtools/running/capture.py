"""Route each call's prints, log lines and displays to that call, whichever thread it is on.

While any call runs, `write` is replaced on the stream objects themselves, since log handlers
already hold those. The replacement looks in a context variable for the running call's `Sink`, and
passes everything else through. A front end can have its displays routed in the same way.
"""

import contextlib
import functools
import io
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from nbtools.record import Json
from nbtools.util.screen import Screen
from nbtools.util.threads import after_fork

MOST_DISPLAYS = 100
DISPLAY_CHARACTERS = 4_000_000
WHOLE_CHARACTERS = 5_000_000
"""How much of what a call prints is kept for `read`."""
_DEBUGGERS = ("pdb", "bdb", "cmd", "IPython.core.debugger")


class Sink:
    """The start and the end of what one call printed, and its first displays."""

    def __init__(self, characters: int) -> None:
        self.printed = Screen(characters)
        self._whole = io.StringIO(newline="")
        self.displays: dict[object, Json] = {}
        self.dropped = 0
        self.objects: list[object] = []
        """What was passed to display(), as far as it was kept."""

    def write(self, text: str) -> None:
        self.printed.write(text)
        room = WHOLE_CHARACTERS - self._whole.tell()
        if room > 0:
            self._whole.write(text[:room])

    def whole_printed(self) -> str:
        """The prints with their middle, exactly as they were written."""
        whole = self._whole.getvalue()
        if len(whole) >= WHOLE_CHARACTERS:
            whole += f"\n[Only the first {WHOLE_CHARACTERS:,} characters were kept.]"
        return whole

    def show(self, bundle: Json, display_id: object, shown: object) -> None:
        """Keep a display. One with an id replaces the last of that id."""
        size = sum(len(form) for form in bundle.values() if isinstance(form, str | bytes))
        full = display_id not in self.displays and len(self.displays) >= MOST_DISPLAYS
        if full or size > DISPLAY_CHARACTERS:
            self.dropped += 1
        elif display_id:
            self.displays[display_id] = bundle
        else:
            self.displays[object()] = bundle
            self.objects.append(shown)

    def clear_displays(self) -> None:
        self.objects.clear()
        self.displays.clear()


current_sink: ContextVar[Sink | None] = ContextVar("nbtools_sink", default=None)


@dataclass(frozen=True)
class Detour:
    """A method to replace. `handler` gets the original method, and then its arguments."""

    target: object
    method: str
    handler: Callable[..., Any]


class _Patch:
    """A detour that is in force."""

    def __init__(self, detour: Detour) -> None:
        self._attributes = vars(detour.target)
        self._method = detour.method
        self._shadowed = self._attributes.get(detour.method)
        self._ours = functools.partial(detour.handler, getattr(detour.target, detour.method))
        self._attributes[detour.method] = self._ours

    def undo(self) -> None:
        if self._attributes.get(self._method) is not self._ours:
            return  # Someone else has replaced it since, and theirs stays.
        if self._shadowed is None:
            del self._attributes[self._method]
        else:
            self._attributes[self._method] = self._shadowed


_lock = threading.Lock()
_users = 0
_patches: list[_Patch] = []


@contextlib.contextmanager
def routing(more: Sequence[Detour]) -> Iterator[None]:
    """Keep the detours in force until the last of the turns that need them is done."""
    global _users
    streams = [Detour(sys.stdout, "write", _write), Detour(sys.stderr, "write", _write)]
    try:
        with _lock:
            _users += 1
            for detour in [*streams, *more]:
                if _needs_patch(detour):
                    _patches.append(_Patch(detour))
        yield
    finally:
        with _lock:
            _users -= 1
            while _patches and _users == 0:
                _patches.pop().undo()


def _needs_patch(detour: Detour) -> bool:
    if not hasattr(detour.target, "__dict__"):
        return False
    present = getattr(detour.target, detour.method)
    return getattr(present, "func", None) is not detour.handler


def _write(original: Callable[[str], Any], text: str) -> Any:
    sink = current_sink.get()
    if sink is None or not isinstance(text, str):
        return original(text)
    if sys._getframe(1).f_globals.get("__name__") in _DEBUGGERS:
        # A debugger that has stopped inside a tool must still be seen.
        return original(text)
    sink.write(text)
    return len(text)


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.Lock()


after_fork(_unlock_in_child)
