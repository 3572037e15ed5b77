"""Show a turn while it runs, take the user's decisions, and leave plain output behind."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbtools import frontend
from nbtools.frontend.live.base import LiveView
from nbtools.frontend.live.kernel import KernelView
from nbtools.frontend.live.terminal import TerminalView
from nbtools.record import Json, Turn

if TYPE_CHECKING:
    import asyncio


def watch(
    turn: Turn, widget: bool, beside_record: Json | None, task: asyncio.Task[Any] | None = None
) -> LiveView:
    """The view that suits this front end. The caller starts it, and closes it after the turn.

    With None for `beside_record`, no record is saved. `task` is the one that awaits the turn.
    """
    if frontend.kernel():
        return KernelView(turn, widget, beside_record, task)
    return TerminalView(turn)
