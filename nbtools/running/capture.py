"""Route each call's prints, log lines and displays to that call, whichever thread it is on."""

import contextlib
import functools
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from nbtools import keys
from nbtools.record import Json
from nbtools.util.text import valid_unicode

OUTPUT_CHARACTERS = 8000
MOST_DISPLAYS = 20
DISPLAY_CHARACTERS = 4_000_000
_DEBUGGERS = ("pdb", "bdb", "cmd", "IPython.core.debugger")


class Sink:
    """The start and the end of what one call printed, and its first displays."""

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._room = OUTPUT_CHARACTERS // 2
        self._tail_size = 0
        self._cut = 0
        self.displays: dict[object, Json] = {}
        self.dropped = 0
        self.objects: list[object] = []
        """What was passed to display(), as far as it was kept."""

    def write(self, text: str) -> None:
        half = OUTPUT_CHARACTERS // 2
        if len(text) > OUTPUT_CHARACTERS * 2:
            # Only the ends can be kept; the margins let a key across a cut be recognised.
            self._cut += len(text) - OUTPUT_CHARACTERS * 2
            text = text[:OUTPUT_CHARACTERS] + text[-OUTPUT_CHARACTERS:]
        text = keys.hide(text)
        if self._room:
            self._head.append(text[: self._room])
            text, self._room = text[self._room :], max(self._room - len(text), 0)
        if text:
            self._cut += max(len(text) - half, 0)
            self._tail.append(text[-half:])
            self._tail_size += len(self._tail[-1])
            while self._tail_size > half:
                size = len(self._tail.popleft())
                self._tail_size, self._cut = self._tail_size - size, self._cut + size

    @property
    def output(self) -> str:
        gap = f"\n[… {self._cut:,} characters cut …]\n" if self._cut else ""
        return valid_unicode(keys.hide("".join(self._head) + gap + "".join(list(self._tail))))

    def show(self, data: Json, id: object, shown: object) -> None:
        size = sum(len(form) for form in data.values() if isinstance(form, str | bytes))
        full = id not in self.displays and len(self.displays) >= MOST_DISPLAYS
        if full or size > DISPLAY_CHARACTERS:
            self.dropped += 1
        else:
            self.displays[id or object()] = data
            self.objects += [] if id else [shown]


current: ContextVar[Sink | None] = ContextVar("nbtools_sink", default=None)

_lock = threading.RLock()
_users: set[object] = set()
_patches: list[tuple[Any, str, object, object]] = []


@contextlib.contextmanager
def routing(publisher: Any) -> Iterator[None]:
    """Patch the streams, and IPython's display publisher if there is one.

    The stream objects themselves are patched, since log handlers already hold them.
    """
    user = object()
    try:
        with _lock:
            _users.add(user)
            _patch(sys.stdout, "write", _write)
            _patch(sys.stderr, "write", _write)
            if publisher is not None:
                _patch(publisher, "publish", _publish)
                _patch(publisher, "clear_output", _clear)
        yield
    finally:
        with _lock:
            _users.discard(user)
            while _patches and not _users:
                target, name, ours, before = _patches.pop()
                if vars(target).get(name) is ours:
                    setattr(target, name, before) if before else delattr(target, name)


def _patch(target: Any, name: str, route: Callable[..., Any]) -> None:
    if not hasattr(target, "__dict__") or getattr(getattr(target, name), "func", None) is route:
        return
    ours = functools.partial(route, getattr(target, name))
    _patches.append((target, name, ours, vars(target).get(name)))
    setattr(target, name, ours)


def _write(original: Callable[[str], Any], text: str) -> Any:
    sink = current.get()
    # A debugger stopped inside a tool must still be seen.
    if (
        sink is None
        or not isinstance(text, str)
        or sys._getframe(1).f_globals.get("__name__") in _DEBUGGERS
    ):
        return original(text)
    sink.write(text)
    return len(text)


def _publish(original: Callable[..., Any], data: Json, *args: Any, **kwargs: Any) -> Any:
    sink = current.get()
    id = (kwargs.get("transient") or {}).get("display_id")
    # Widgets and interactive plots need the front end's own renderer, which a row cannot host.
    scripted = any(mime.startswith(("application/vnd.", "application/javascript")) for mime in data)
    if sink is None or scripted or (kwargs.get("update") and id not in sink.displays):
        return original(data, *args, **kwargs)
    return sink.show(data, id, _displayed_object())


def _displayed_object() -> object:
    """IPython publishes only an object's forms, and two figures' forms can be alike."""
    frame = sys._getframe(2)
    for _ in range(3):
        if frame.f_code.co_name == "display":
            return frame.f_locals.get("obj")
        frame = frame.f_back or frame
    return None


def _clear(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    sink = current.get()
    if sink is None:
        return original(*args, **kwargs)
    sink.objects.clear()
    return sink.displays.clear()
