"""What the pages that show this notebook report: their cells in order, their file, and each save.

A request to run a cell says nothing of the other cells. So a widget that is never displayed, with
page.js as its script, sends a report whenever they change. Reports queue with the requests, so the
latest one is true of the moment at which a cell was run. None arrives during the Run All that made
the widget, and none is needed, since cells then run in their order.
"""

import os
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from nbtools import frontend
from nbtools.record import Json
from nbtools.util.threads import spawn

Key = TypeVar("Key")

_START_CHARACTERS = 200
# Seconds to wait for a first report. A page without anywidget never sends one.
_LONGEST_WAIT = 3.0
_POLL = 0.02
_POLLS_BETWEEN_REQUESTS = 10


@dataclass(frozen=True)
class Report:
    """One page's account of the notebook."""

    client: str
    path: Path
    cells: dict[str, str]
    """The ids of the code cells in their order, each with the start of its text."""
    saved: list[str] | None = None
    """If the page has just saved the file, the cells that had finished running by then."""
    added: dict[str, str] = field(default_factory=dict)
    """The cells that have just come with a turn among their outputs, each with the turn's id."""

    def starting_with(self, source: str) -> list[str]:
        """The cells whose text begins with this one, as far as the report can tell."""
        words = source[:_START_CHARACTERS].rstrip()
        return [id for id, start in self.cells.items() if start.startswith(words)]

    def ids_by_text(self, sources: Mapping[Key, str], taken: Container[str]) -> dict[Key, str]:
        """The cell that has each of these texts. Where several do, they pair off in their order.

        A file from before format 4.5 has no ids, and a page makes up new ones each time it loads.
        """
        free: dict[str, list[str]] = {}
        for id, start in reversed(self.cells.items()):
            if id not in taken:
                free.setdefault(start, []).append(id)
        ids = {}
        for key, source in sources.items():
            alike = free.get(source[:_START_CHARACTERS])
            if alike:
                ids[key] = alike.pop()
        return ids


class Pages:
    """The latest report of each page."""

    def __init__(self, listener: Callable[[Report, bool], None]) -> None:
        """`listener` gets each report, and whether it is the first from its page."""
        self.reports: dict[str | None, Report] = {}
        self._listener = listener
        self._silent: set[str | None] = set()
        # The import is slow, so it stays off the cell's own thread.
        self._widget = spawn(self._make_widget)

    def wait_for(self, client: str | None) -> None:
        """Wait a little for a page's first report, which may be queued behind the running cell."""
        from nbtools.frontend.live import clicks

        kernel = frontend.kernel()
        if client in self.reports or client in self._silent or not clicks.available(kernel):
            return
        self._silent.add(client)
        comm_id = self._widget.result().model_id
        listening = clicks.Clicks(kernel, comm_id, lambda _, content: self._receive(content))
        try:
            self._ask_until_heard(client, listening.poll)
        finally:
            listening.close()

    def beside(self, page: Report) -> list[Report]:
        """The latest report of each other notebook that uses this kernel."""
        latest = {report.path: report for report in self.reports.values()}
        # A report from before a rename has another path too, but the same cells.
        return [
            report
            for path, report in latest.items()
            if path != page.path and report.cells.keys().isdisjoint(page.cells)
        ]

    def put_back(self, client: str, lost: list[Json]) -> None:
        self._widget.result().send({"client": client, "lost": lost})

    def _ask_until_heard(self, client: str | None, poll: Callable[[], None]) -> None:
        for number in range(int(_LONGEST_WAIT / _POLL)):
            if client in self.reports:
                return
            if number % _POLLS_BETWEEN_REQUESTS == 0:
                self._widget.result().send({"client": client})
            time.sleep(_POLL)
            poll()

    def _make_widget(self) -> Any:
        import anywidget

        script = Path(__file__).with_name("page.js").read_text(encoding="utf-8")
        widget = type("Page", (anywidget.AnyWidget,), {"_esm": script, "layout": None})()
        widget.on_msg(lambda _widget, content, _buffers: self._receive(content))
        return widget

    def _receive(self, content: Json) -> None:
        path = Path(os.path.expanduser(content["path"]))
        cells = dict(content["cells"])
        client = content.get("client", "")
        report = Report(client, path, cells, content.get("saved"), content.get("added", {}))
        is_first = report.client not in self.reports
        self.reports[report.client] = report
        self._listener(report, is_first)
