"""Send what a tool displays in IPython to its own call, instead of to the cell.

A display that needs a script, such as a chart, is the exception. It goes to the cell, below the
timeline, and the call only notes what it was, so that the model can be told.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from nbtools.frontend.ipython import kernel, shell
from nbtools.record import Json
from nbtools.running import outcome
from nbtools.running.capture import MOST_DISPLAYS, Detour, current_sink

# Widgets and interactive plots need the front end's own renderer, which a row cannot host.
_SCRIPTED = ("application/vnd.", "application/javascript")
_WIDGET = "application/vnd.jupyter.widget-view+json"
_FRAMES_TO_DISPLAY = 3


def display_detours() -> list[Detour]:
    publisher = getattr(shell(), "display_pub", None)
    if publisher is None:
        return []
    detours = [Detour(publisher, "publish", _publish), Detour(publisher, "clear_output", _clear)]
    # In a terminal, Plotly would open a browser.
    if kernel():
        detours.append(Detour(outcome.canvas, "show", _show))
    return detours


def _show(original: Callable[..., Any], chart: Any) -> None:
    """Draw a chart as if it were the last line of a cell, with the user's own renderer."""
    data, metadata = shell().display_formatter.format(chart)
    # Plotly publishes by itself, and leaves nothing to do.
    if data:
        shell().display_pub.publish(data, metadata)


def _publish(original: Callable[..., Any], data: Json, *args: Any, **kwargs: Any) -> Any:
    sink = current_sink.get()
    if sink is None:
        return original(data, *args, **kwargs)
    if _needs_a_script(data):
        if _WIDGET not in data and not kwargs.get("update") and len(sink.objects) < MOST_DISPLAYS:
            sink.objects.append(_displayed_object())
        return original(data, *args, **kwargs)
    display_id = (kwargs.get("transient") or {}).get("display_id")
    if kwargs.get("update") and display_id not in sink.displays:
        # It updates something that was displayed outside the call.
        return original(data, *args, **kwargs)
    return sink.show(data, display_id, _displayed_object())


def _needs_a_script(data: Json) -> bool:
    if any(mime.startswith(_SCRIPTED) for mime in data):
        return True
    markup = data.get("text/html")
    return isinstance(markup, str) and "<script" in markup


def _displayed_object() -> object:
    """What was passed to `display`. IPython publishes only its forms, and two can be alike."""
    frame = sys._getframe(2)
    for _ in range(_FRAMES_TO_DISPLAY):
        if frame.f_code.co_name == "display":
            return _argument_of(frame)
        frame = frame.f_back or frame
    return None


def _argument_of(display: FrameType) -> object:
    caller = display.f_back
    if caller and caller.f_globals.get("__name__") == "plotly.io._renderers":
        # Plotly's `show` passes on only a bundle, in which the numbers are base64.
        return caller.f_locals.get("fig")
    shown = display.f_locals.get("obj")
    # A bundle of scripts, such as the one that loads Plotly, says nothing to a model.
    if display.f_locals.get("raw") and isinstance(shown, dict) and _needs_a_script(shown):
        return None
    return shown


def _clear(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    sink = current_sink.get()
    if sink is None:
        return original(*args, **kwargs)
    return sink.clear_displays()
