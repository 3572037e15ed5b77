"""Send what a tool displays in IPython to its own call, instead of to the cell."""

import sys
from collections.abc import Callable
from typing import Any

from nbtools.frontend.ipython import shell
from nbtools.record import Json
from nbtools.running.capture import Detour, current_sink

# Widgets and interactive plots need the front end's own renderer, which a row cannot host.
_SCRIPTED = ("application/vnd.", "application/javascript")
_FRAMES_TO_DISPLAY = 3


def display_detours() -> list[Detour]:
    publisher = getattr(shell(), "display_pub", None)
    if publisher is None:
        return []
    return [Detour(publisher, "publish", _publish), Detour(publisher, "clear_output", _clear)]


def _publish(original: Callable[..., Any], data: Json, *args: Any, **kwargs: Any) -> Any:
    sink = current_sink.get()
    if sink is None or any(mime.startswith(_SCRIPTED) for mime in data):
        return original(data, *args, **kwargs)
    display_id = (kwargs.get("transient") or {}).get("display_id")
    if kwargs.get("update") and display_id not in sink.displays:
        # It updates something that was displayed outside the call.
        return original(data, *args, **kwargs)
    return sink.show(data, display_id, _displayed_object())


def _displayed_object() -> object:
    """What was passed to `display`. IPython publishes only its forms, and two can be alike."""
    frame = sys._getframe(2)
    for _ in range(_FRAMES_TO_DISPLAY):
        if frame.f_code.co_name == "display":
            return frame.f_locals.get("obj")
        frame = frame.f_back or frame
    return None


def _clear(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    sink = current_sink.get()
    if sink is None:
        return original(*args, **kwargs)
    return sink.clear_displays()
