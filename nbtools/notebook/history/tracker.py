"""Keep a chat's turns in step with the notebook's cells.

Before each cell runs, `enter` takes what has changed since the last one: the page's order, the
cells that were deleted, and any change that Python code made to `chat.turns`. What the cell left
when it last ran then leaves the conversation, as its output has left the page.

Between questions, `chat.turns` is what a question below the running cell would see. It reaches at
least down to the latest question, so that a cell at the top can still look at that one.
"""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbtools import frontend
from nbtools.chat import Chat
from nbtools.notebook.history import location
from nbtools.notebook.history.order import FRESH_START, Cell, Order, all_turns, seen
from nbtools.notebook.history.page import Pages, Report
from nbtools.notebook.history.runs import Run
from nbtools.record import Turn
from nbtools.util.text import count

if TYPE_CHECKING:
    from nbtools.notebook.history.ipynb import SavedCell


class Tracker:
    """The notebook's cells, the one that is running, and the chat that they add up to."""

    def __init__(self, chat: Chat) -> None:
        self.order = Order()
        self.pages: Pages | None = None
        self.run = Run()
        self.cell = self.order.cell(None)
        """The cell that is running."""
        self.waiting: dict[SavedCell, Cell] = {}
        """The resumed cells that have not run, which the front end may know by other ids."""
        self._chat = chat
        self._latest = self.cell
        """The cell of the latest question."""
        self._given: list[Turn] = []
        """What `chat.turns` was last set to."""
        self._still_shown: set[str | None] = set()
        """The cells that count as deleted, but keep their tools."""

    @property
    def page(self) -> Report | None:
        """The latest report from the page that runs the cell."""
        return self.pages.reports.get(self.run.client) if self.pages else None

    @property
    def history(self) -> list[Turn]:
        """The turns that a question in the running cell sees."""
        return seen(self.order.cells, self.cell)

    def path(self, namespace: dict[str, Any]) -> Path | None:
        """The notebook's own file. Only the page knows of a rename since the kernel started."""
        if self.page and os.path.isfile(self.page.path):
            return self.page.path
        return location.at_start(namespace)

    def wait_for_page(self) -> None:
        if self.pages and self.run.in_jupyter:
            self.pages.wait_for(self.run.client)
            self._follow_front_end()

    def enter(self, run: Run) -> None:
        """A cell is about to run."""
        self.take_changes()
        finished = self.cell
        self.run = run
        self.cell = self._cell_of(run)
        self.cell.entries = []
        self.cell.source = run.source
        self.cell.ran = True
        self.cell.forgotten = False
        self._follow_front_end()
        if _is_spent(finished) and finished not in (self.cell, self._latest):
            self.order.remove(finished)
        self.give()

    def take_changes(self) -> None:
        """Take over what Python code did to `chat.turns`. The turns that it added have no cell."""
        if self._chat.turns == self._given:
            return
        now = self._chat.turns = _only_turns(self._chat.turns)
        present = set(now)
        stayed = [turn for turn in self._given if turn in present]
        if now[: len(stayed)] != stayed:
            # They were put in another order, which no cells could stand for.
            stayed = []
        self.order.forget(present.union(self._given).difference(stayed))
        self._latest = self._in_view()[-1]
        self._latest.add_guests(now[len(stayed) :])
        self._given = list(now)

    def give(self) -> None:
        """Set `chat.turns`."""
        self._set_turns(seen(self._in_view()))

    def begin_question(self) -> list[Turn]:
        """Set `chat.turns` to the running cell's history, and return that."""
        self._set_turns(self.history)
        return self._given

    def add(self, turn: Turn) -> None:
        """The running cell's question has ended."""
        self.cell.entries.append(turn)
        self._latest = self.cell
        self.give()

    def start_afresh(self) -> None:
        self.cell.entries.append(FRESH_START)

    def reset(self) -> None:
        """Forget the turns above the running cell."""
        self.order.forget(all_turns(self.order.down_to(self.cell)))
        # A run without an id is not in the notebook, so nothing can later be run above it.
        if self.cell.id:
            self.start_afresh()
        self._latest = self.cell
        self.give()

    def view_all(self) -> None:
        """Let `chat.turns` reach to the end of the notebook."""
        self._latest = self.order.cells[-1]
        self.give()

    def _in_view(self) -> list[Cell]:
        return self.order.down_to(self.cell, self._latest)

    def _set_turns(self, turns: list[Turn]) -> None:
        self._given = turns
        self._chat.turns = list(turns)

    def _cell_of(self, run: Run) -> Cell:
        if run.cell is None:
            return self._latest if self._repeats_latest(run) else self.order.cell(None)
        if self.waiting and not self.page and not self.order.has_run(run.cell):
            self._recognise(run.cell, run.source)
        return self.order.cell(run.cell)

    def _repeats_latest(self, run: Run) -> bool:
        """With no cell ids, only the same text twice in a row from a person is surely a re-run."""
        if not run.id or not run.source or not frontend.can_ask():
            return False
        return self._latest.id is None and self._latest.source == run.source

    def _recognise(self, id: str, source: str) -> None:
        from nbtools.notebook.history import matching

        match = matching.saved_form(id, source, list(self.waiting))
        if match is None:
            return
        cell = self.waiting.pop(match)
        unseen = self.order.get(id)
        if unseen is not cell:
            self.order.rename(cell, id)
            if unseen is self._latest:
                self._latest = cell

    def _follow_front_end(self) -> None:
        for id in self.run.deleted:
            # A cell that no kernel has heard of may still be in the file that is resumed.
            self.order.cell(id).deleted = True
        if self.pages and self.page:
            self.order.follow_page(self.page.cells)
            self._still_shown = self._find_still_shown(self.pages, self.page)
        self.cell.deleted = False
        gone = {cell.id for cell in self.order.cells if cell.deleted}
        self._chat.tools.hide(gone - self._still_shown)

    def _find_still_shown(self, pages: Pages, page: Report) -> set[str | None]:
        """The cells that are not in this page, though the user can see their code."""
        shown: set[str | None] = {id for other in pages.beside(page) for id in other.cells}
        for cell in self.order.cells:
            # Merging cells, or pasting a copy, puts the same code under a new id.
            if cell.deleted and "%%tools" in cell.source:
                heirs = page.starting_with(cell.source)
                if not all(map(self.order.has_run, heirs)):
                    shown.add(cell.id)
        return shown


def _only_turns(items: object) -> list[Turn]:
    """Anything else in `chat.turns` would fail every later cell, as each begins by reading it."""
    listed = list(items) if isinstance(items, Iterable) else [items]
    turns = [item for item in listed if isinstance(item, Turn)]
    if len(turns) < len(listed):
        strays = count(len(listed) - len(turns), "other item")
        sys.stderr.write(f"A chat's turns must be Turn objects, so nbtools took out {strays}.\n")
    return turns


def _is_spent(cell: Cell) -> bool:
    """Whether it is a run that had no id and left nothing, so that nothing can refer to it."""
    return cell.id is None and not cell.entries and not cell.guests
