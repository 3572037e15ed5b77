"""Put a saved notebook's turns into the cells that asked them."""

from collections.abc import Iterable

from nbtools.notebook.history import matching
from nbtools.notebook.history.ipynb import SavedCell, SavedNotebook
from nbtools.notebook.history.order import Cell, Order, seen
from nbtools.notebook.history.page import Report
from nbtools.record import Turn


def last_chat(notebook: SavedNotebook) -> list[Turn]:
    """The turns that a question at the end of a notebook would see."""
    return seen(Cell(entries=cell.entries) for cell in notebook.cells)


def place(order: Order, saved: Iterable[SavedCell], page: Report | None) -> dict[SavedCell, Cell]:
    """Give each saved cell its place and its turns, and return those that have not run here.

    What a cell has done in this kernel is newer than the file, and stays.
    """
    cells = _cells_here(order, list(saved), page)
    waiting = {}
    for saved_cell, cell in cells.items():
        if not cell.ran:
            cell.entries = saved_cell.entries
            waiting[saved_cell] = cell
    if page is None:
        order.follow_file(list(cells.values()))
        return waiting
    for cell in cells.values():
        # A cell may have been deleted since the save, before this kernel ever heard of it.
        cell.listed = True
    order.follow_page(page.cells)
    return waiting


def _cells_here(order: Order, saved: list[SavedCell], page: Report | None) -> dict[SavedCell, Cell]:
    """Each saved cell, with the cell that it is in this kernel."""
    matches = _on_page(order, saved, page) if page else _that_have_run(order, saved)
    for each, cell in matches.items():
        # An earlier resume may have given it a place of its own, not knowing which cell it was.
        stand_in = order.get(each.key)
        if stand_in and stand_in is not cell:
            stand_in.entries = []
    return {each: matches.get(each) or order.cell(each.key) for each in saved}


def _on_page(order: Order, saved: list[SavedCell], page: Report) -> dict[SavedCell, Cell]:
    without_ids = {each: each.source for each in saved if each.id is None}
    ids = page.ids_by_text(without_ids, taken={each.key for each in saved})
    return {each: order.cell(id) for each, id in ids.items()}


def _that_have_run(order: Order, saved: list[SavedCell]) -> dict[SavedCell, Cell]:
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
    return matches


def count_missing(order: Order, notebook: SavedNotebook, asking: Cell, page: Report | None) -> int:
    """How many more turns a question would see after `--resume`."""
    trial = order.copy()
    place(trial, notebook.cells, page)
    held = set(seen(order.cells, asking))
    return sum(turn not in held for turn in seen(trial.cells, trial.get(asking.id)))
