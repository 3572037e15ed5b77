"""Put a saved notebook's turns into the cells that asked them."""

import dataclasses
from collections.abc import Iterable

from nbtools.notebook.history import matching
from nbtools.notebook.history.ipynb import SavedCell, SavedNotebook
from nbtools.notebook.history.order import Cell, Order, seen
from nbtools.notebook.history.page import Report
from nbtools.record import Turn
from nbtools.record.frozen import FrozenList


def last_chat(notebook: SavedNotebook) -> list[Turn]:
    """The turns that a question at the end of a notebook would see."""
    return seen(Cell(entries=cell.entries) for cell in notebook.cells)


def place(order: Order, saved: Iterable[SavedCell], page: Report | None) -> dict[SavedCell, Cell]:
    """Give each saved cell its place and its turns, and return those that have not run here.

    What a cell has done in this kernel is newer than the file, and stays.
    """
    cells = _cells_here(order, list(saved))
    waiting = {}
    for saved_cell, cell in cells.items():
        if not cell.ran:
            cell.entries = saved_cell.entries
            waiting[saved_cell] = cell
    if page is None:
        order.follow_file(list(cells.values()))
        return waiting
    for saved_cell, cell in cells.items():
        # The page may have lost a cell since the save, before this kernel ever heard of it.
        cell.listed = cell.listed or saved_cell.id is not None
    order.follow_page(page.cells)
    return waiting


def _cells_here(order: Order, saved: list[SavedCell]) -> dict[SavedCell, Cell]:
    """Each saved cell, with the cell that it is in this kernel."""
    keys = {saved_cell.key for saved_cell in saved}
    unmatched = list(saved)
    matches = {}
    for cell in order.cells:
        if not cell.id or not cell.source or cell.id in keys:
            continue
        match = matching.saved_form(cell.id, cell.source, unmatched)
        if match:
            matches[match] = cell
            unmatched.remove(match)
    return {each: matches.get(each) or order.cell(each.key) for each in saved}


def count_missing(order: Order, notebook: SavedNotebook, asking: Cell, page: Report | None) -> int:
    """How many more turns a question would see after `--resume`. No record is read for this."""
    trial = order.copy()
    stand_ins = [_with_stand_ins(cell) for cell in notebook.cells]
    place(trial, stand_ins, page)
    held = set(seen(order.cells, asking))
    return sum(turn not in held for turn in seen(trial.cells, trial.get(asking.id)))


_BLANK_TURN = Turn(FrozenList())


def _with_stand_ins(cell: SavedCell) -> SavedCell:
    return dataclasses.replace(cell, turns=[_BLANK_TURN] * len(cell.records))
