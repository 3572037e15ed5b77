"""Give a page that was reloaded the turns that had not been saved.

A reloaded page shows the file as it was last saved, and a cell that was running sends its output
nowhere. The kernel still has those turns, and knows from the old page's reports where they were.
"""

from collections.abc import Iterable, Sequence

from nbtools.errors import RecordError
from nbtools.notebook.history import ipynb
from nbtools.notebook.history.order import Cell, Order
from nbtools.notebook.history.page import Report
from nbtools.record import Json, Turn, saved
from nbtools.view import bundle


class Unsaved:
    """The cells whose turns no save is known to have caught, each with the page that ran it."""

    def __init__(self) -> None:
        self._clients: dict[Cell, str | None] = {}
        self._last_saves: dict[str, Report] = {}

    def add(self, cell: Cell, client: str | None) -> None:
        # The latest goes last, even if its cell has asked before.
        self._clients.pop(cell, None)
        self._clients[cell] = client

    def note_save(self, report: Report) -> None:
        self._last_saves[report.client] = report
        finished = set(report.saved or ())
        for cell, client in list(self._clients.items()):
            if client == report.client and cell.id in finished:
                del self._clients[cell]

    def hand_to(self, new: Report, reports: Iterable[Report], order: Order) -> list[Json]:
        """What page.js needs to put the turns into a page that has just opened."""
        lost = []
        for old in list(reports):
            if old.client != new.client and old.path == new.path:
                renamed = _carry_ids_over(self._last_saves.get(old.client, old), new, order)
                ids = [renamed.get(id, id) for id in old.cells]
                lost += self._hand_over(old.client, ids, new)
        return lost

    def advice(self, client: str | None, history: Sequence[Turn]) -> list[str]:
        """A note for a page that sends no reports, if it is newer than the last turn."""
        if not self._clients:
            return []
        cell, asker = list(self._clients.items())[-1]
        if asker == client or not cell.turns or cell.turns[-1] not in history:
            return []
        number = history.index(cell.turns[-1]) + 1
        return [
            f"This page was loaded after turn {number} was asked. If that turn is missing from its "
            f"cell, run %chat --show {number} in a new cell to draw it and have it saved."
        ]

    def _hand_over(self, asker: str, ids: list[str], new: Report) -> list[Json]:
        cells = {
            cell.id: cell
            for cell, client in self._clients.items()
            if client == asker and cell.turns
        }
        saved_sources = _saved_sources(new) if cells else {}
        lost = []
        for place, id in enumerate(ids):
            if id not in cells:
                continue
            self._clients[cells[id]] = new.client
            lost.append(
                {
                    "cell": id,
                    "above": ids[:place],
                    "source": cells[id].source,
                    "savedSource": saved_sources.get(id),
                    "outputs": list(map(_output, cells[id].turns)),
                }
            )
        return lost


def _carry_ids_over(old: Report, new: Report, order: Order) -> dict[str, str]:
    """Give cells their new ids, which differ from the old if the file is too old to hold any."""
    if old.cells.keys() & new.cells.keys():
        return {}
    renamed = new.ids_by_text(old.cells, taken=())
    for was, now in renamed.items():
        cell = order.get(was)
        if cell and not order.has_run(now):
            order.rename(cell, now)
    return renamed


def _saved_sources(page: Report) -> dict[str | None, str]:
    """A cell that still has its saved text has not been typed in since the reload."""
    try:
        cells = ipynb.skim(page.path).cells
    except RecordError:
        return {}
    ids = page.ids_by_text({cell: cell.source for cell in cells if cell.id is None}, taken=())
    return {cell.id or ids.get(cell): cell.source for cell in cells}


def _output(turn: Turn) -> Json:
    data = {**bundle(turn), saved.MIME: saved.dump(turn)}
    return {"output_type": "display_data", "data": data, "metadata": {}}
