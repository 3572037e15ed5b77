"""The rule: a question sees the turns of the cells above it, back to the last fresh start.

`seen` is that rule, and the live chat, `--resume` and `--replay` all get their history from it.
The rest of this file keeps the list that it reads: the notebook's cells from top to bottom, each
with what its last run left in the conversation. Nothing here does I/O or knows of IPython.

A cell that is deleted keeps its place and its turns, unseen, because a deletion can be undone, and
because cutting and pasting a cell is a deletion for a moment.
"""

import dataclasses
import enum
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from nbtools.record import Turn


class Mark(enum.Enum):
    """What a cell can leave in the conversation beside turns."""

    FRESH_START = "The cell said --new or %chat --reset."


FRESH_START = Mark.FRESH_START
Entry = Turn | Mark


@dataclass(eq=False)
class Cell:
    """A notebook's cell, as far as the conversation is concerned."""

    id: str | None = None
    """None where the front end sends no ids, so that each run is a cell of its own."""
    entries: list[Entry] = field(default_factory=list)
    """What its last run left."""
    guests_above: list[Turn] = field(default_factory=list)
    guests_below: list[Turn] = field(default_factory=list)
    """Guests are turns that have no cell. They stay here, whatever becomes of this one."""

    source: str = ""
    """Its text when it last ran in this kernel."""
    ran: bool = False
    forgotten: bool = False
    """Its turns were taken out of the conversation after its last run."""
    listed: bool = False
    """A page has listed it, so a list without it means that it was deleted."""
    deleted: bool = False

    @property
    def turns(self) -> list[Turn]:
        return [entry for entry in self.entries if isinstance(entry, Turn)]

    @property
    def guests(self) -> list[Turn]:
        return self.guests_above + self.guests_below

    def add_guests(self, turns: Iterable[Turn]) -> None:
        """Add turns after all that the cell holds so far."""
        if self.entries or self.guests_below:
            self.guests_below = [*self.guests_below, *turns]
        else:
            self.guests_above = [*self.guests_above, *turns]

    def forget(self, turns: Container[Entry]) -> None:
        entries = [entry for entry in self.entries if entry not in turns]
        if entries != self.entries:
            self.forgotten = True
        self.entries = entries
        self.guests_above = [turn for turn in self.guests_above if turn not in turns]
        self.guests_below = [turn for turn in self.guests_below if turn not in turns]


def seen(cells: Iterable[Cell], asking: Cell | None = None) -> list[Turn]:
    """The turns that a question in the cell `asking` sees, or else one below all of `cells`."""
    turns: list[Turn] = []
    for entry in _entries_up_to(cells, asking):
        if isinstance(entry, Turn):
            turns.append(entry)
        else:
            turns = []
    return turns


def _entries_up_to(cells: Iterable[Cell], asking: Cell | None) -> Iterator[Entry]:
    for cell in cells:
        yield from cell.guests_above
        if not cell.deleted:
            yield from cell.entries
        if cell is asking:
            return
        yield from cell.guests_below


class Order:
    """The cells from top to bottom. Until a page lists them, that is as they first ran."""

    def __init__(self, cells: Iterable[Cell] = ()) -> None:
        self.cells = list(cells)
        self._by_id = {cell.id: cell for cell in self.cells if cell.id}

    def copy(self) -> "Order":
        return Order(map(dataclasses.replace, self.cells))

    def get(self, id: str | None) -> Cell | None:
        return self._by_id.get(id or "")

    def has_run(self, id: str) -> bool:
        cell = self.get(id)
        return cell is not None and cell.ran

    def cell(self, id: str | None) -> Cell:
        """The cell with this id. One that is not known yet goes at the end."""
        cell = self.get(id)
        if cell is None:
            cell = Cell(id)
            self.cells.append(cell)
            if id:
                self._by_id[id] = cell
        return cell

    def rename(self, cell: Cell, id: str) -> None:
        """Give a cell the id by which the front end knows it, in the place of any that had it."""
        other = self.get(id)
        if other:
            cell.add_guests(other.guests)
            self.remove(other)
        del self._by_id[cell.id or ""]
        cell.id = id
        self._by_id[id] = cell

    def paste(self, id: str, turn_id: str) -> None:
        """Give a new cell, which shows a turn, all that the cell of that turn holds."""
        known = self.get(id)
        if known and (known.ran or known.entries):
            return
        for original in self.cells:
            if any(turn.id == turn_id for turn in original.turns):
                copy = self.cell(id)
                copy.entries = list(original.entries)
                copy.source = original.source
                # It may be deleted again before any other cell runs.
                copy.listed = True
                return

    def remove(self, cell: Cell) -> None:
        self.cells.remove(cell)
        self._by_id.pop(cell.id or "", None)

    def down_to(self, *cells: Cell) -> list[Cell]:
        """The cells from the top to the lowest of these."""
        return self.cells[: max(map(self.cells.index, cells)) + 1]

    def follow_page(self, ids: Iterable[str]) -> None:
        """Take a page's list of cells. Any other cell stays behind the one that it followed."""
        listed = dict.fromkeys(map(self.cell, ids))
        followers: dict[Cell | None, list[Cell]] = {None: []}
        leader = None
        for cell in self.cells:
            if cell in listed:
                leader = cell
                followers[leader] = []
                cell.listed = True
                cell.deleted = False
            else:
                followers[leader].append(cell)
                cell.deleted = cell.deleted or cell.listed
        self.cells = followers[None]
        for cell in listed:
            self.cells += [cell, *followers[cell]]

    def follow_file(self, saved: Sequence[Cell]) -> None:
        """Take a file's order. The notebook's other cells are newer, so they go at the end."""
        outside_the_notebook = [cell for cell in self.cells if cell.id is None]
        self.cells = list(dict.fromkeys([*outside_the_notebook, *saved, *self.cells]))

    def forget(self, turns: Iterable[Turn]) -> None:
        doomed = set(turns)
        for cell in self.cells:
            cell.forget(doomed)


def all_turns(cells: Iterable[Cell]) -> list[Turn]:
    """Every turn that these cells hold, seen or not."""
    return [turn for cell in cells for turn in (*cell.turns, *cell.guests)]
