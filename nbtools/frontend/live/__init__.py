"""Show a turn while it runs, take the user's decisions, and leave plain output behind."""

from nbtools import frontend
from nbtools.frontend.live.base import LiveView
from nbtools.frontend.live.kernel import KernelView
from nbtools.frontend.live.terminal import TerminalView
from nbtools.record import Json, Turn


def watch(turn: Turn, widget: bool, beside_record: Json) -> LiveView:
    """The view that suits this front end. The caller starts it, and closes it after the turn."""
    if frontend.kernel():
        return KernelView(turn, widget, beside_record)
    return TerminalView(turn)
