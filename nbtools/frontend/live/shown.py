"""`ask(show=True)`: the live timeline for a turn that Python code asks."""

from __future__ import annotations

import functools
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from nbtools import frontend
from nbtools.frontend import live
from nbtools.record import Call, Json, Turn
from nbtools.running.approval import Verdict
from nbtools.util.threads import on_main_thread

if TYPE_CHECKING:
    import asyncio


class Shown:
    """Draws one turn. Its output holds no record, so resume and replay pass over it."""

    def __init__(self, task: asyncio.Task[Any] | None) -> None:
        """`task` is the one that awaits the turn, or None if the caller blocks."""
        self._task = task

    def start(self, turn: Turn) -> None:
        self._turn = turn
        # Clicks can be taken, and Stop can be delivered, only for the kernel's own thread.
        widget = on_main_thread() and _is_widget_wanted()
        self._view = live.watch(turn, widget, None, self._task)
        self._view.start()

    def approve(self, call: Call) -> Verdict | Awaitable[Verdict]:
        # A chat inside a tool may be blocking the event loop, which then could read no click.
        if self._task and call in self._turn.calls:
            return self._view.approve_async(call)
        return self._view.approve(call)

    def close(self, turn: Turn) -> None:
        self._view.close([])
        if frontend.shell() and on_main_thread():
            _echo_of(frontend.shell()).skip(turn)


def _is_widget_wanted() -> bool:
    """`%config NBTools.widget` holds here too, if the extension is loaded."""
    shell = frontend.shell()
    magics = shell and shell.magics_manager.registry.get("NBTools")
    return not magics or bool(magics.widget)


class _Echo:
    """Keeps a cell's last expression from drawing a turn that the same cell has drawn.

    The turn still becomes `_` and `Out[n]`, and `display(turn)` still draws it.
    """

    def __init__(self, shell: Any) -> None:
        self._drawn: list[Turn] = []
        self._format = shell.displayhook.compute_format_data
        shell.displayhook.compute_format_data = self._format_unless_drawn
        shell.events.register("pre_run_cell", self._forget)

    def skip(self, turn: Turn) -> None:
        self._drawn.append(turn)

    def _forget(self, _info: object) -> None:
        self._drawn.clear()

    def _format_unless_drawn(self, value: object) -> tuple[Json, Json]:
        if not any(value is turn for turn in self._drawn):
            formats: tuple[Json, Json] = self._format(value)
            return formats
        if frontend.kernel():
            return {}, {}
        # A terminal has printed its "Out" prompt by now, and something must follow that.
        return {"text/plain": repr(value)}, {}


_echo_of = functools.cache(_Echo)
