"""A running turn in terminal IPython or a script."""

from collections.abc import Sequence

from nbtools import keys
from nbtools.frontend.live.base import LiveView
from nbtools.record import UNFINISHED, Turn
from nbtools.view import load_prices, outline, streaming, text
from nbtools.view.outline import Item


class TerminalView(LiveView):
    """Prints each row once, when it is finished, since printed lines are never redrawn."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._printed_keys: set[str] = set()

    def _draw(self) -> None:
        for item in outline.items(self._turn):
            if not _is_finished(item):
                # Later rows wait even if they are finished, so that the order is kept.
                return
            if item.key not in self._printed_keys:
                self._print(item)

    def _print(self, item: Item) -> None:
        self._printed_keys.add(item.key)
        for line in text.lines(item):
            print(keys.hide(line), flush=True)

    def _finish(self, notes: Sequence[str]) -> None:
        self._draw()
        load_prices(self._turn)
        print(text.ending(self._turn, notes), flush=True)


def _is_finished(item: Item) -> bool:
    if streaming.in_progress(item.round):
        return False
    return item.call is None or item.call.status not in UNFINISHED
