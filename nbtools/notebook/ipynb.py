"""The turns in a saved notebook. nbtools reads .ipynb files and never writes them.

The output of each %%ask cell holds its turn's record, and each record names the turn before it.
Cells may have been moved, copied, cleared or run again, so their order does not say what the model
saw. A chat is therefore rebuilt by following those names back from the notebook's last record.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbtools import frontend
from nbtools.errors import ConfigError, RecordError
from nbtools.record import Turn, files, saved
from nbtools.util.text import one_line

_MOST_NAMED_CELLS = 5


@dataclass
class SavedNotebook:
    """The turns that were found in one file, and what was wrong or missing there."""

    path: Path
    cells: dict[Turn, str | None] = field(default_factory=dict)
    """Each turn, in the notebook's order, with its cell's id."""
    places: dict[Turn, str] = field(default_factory=dict)
    """Each turn's cell, in words that let the user find it."""
    problems: list[str] = field(default_factory=list)
    """A sentence for each record that could not be read."""
    ends_badly: bool = False
    """Whether the last record of all is among the problems."""
    unsaved: list[str] = field(default_factory=list)
    """The places of the %%ask cells that come after the last record, and have none."""

    def chain(self) -> tuple[list[Turn], list[str]]:
        """The turns that led to the last one, and what the user should know about them."""
        if self.ends_badly:
            raise RecordError(f"Nothing was resumed. {self.problems[-1]}")
        turns = self._last_chat()
        notes = list(self.problems)
        first = turns[0]
        if first.parent:
            notes.append(
                f"The turn before {self.places[first]} is missing: its cell was cleared, "
                "re-run or deleted. The chat starts after that gap."
            )
        if self.unsaved:
            places = ", ".join(self.unsaved[:_MOST_NAMED_CELLS])
            notes.append(f"There is no saved turn in {places}.")
        return turns, notes

    def _last_chat(self) -> list[Turn]:
        """The last turn and those before it in the same chat, oldest first."""
        last = list(self.cells)[-1]
        # A turn is taken out once it is visited, so parents that form a loop still come to an end.
        unvisited = {turn.id: turn for turn in self.cells}
        turns = [unvisited.pop(last.id)]
        while True:
            parent = unvisited.pop(turns[-1].parent or "", None)
            if parent is None or parent.chat != last.chat:
                return turns[::-1]
            turns.append(parent)

    def add_cell(self, number: int, cell: Any) -> None:
        """Take the records from the notebook's next cell."""
        source = str(cell.get("source", "")).lstrip()
        place = _place(number, source)
        if source.startswith("%%ask") and cell.get("cell_type") == "code":
            self.unsaved.append(place)
        for output in cell.get("outputs") or ():
            data = output.get("data") or {}
            if saved.MIME in data:
                self._add_record(data[saved.MIME], cell.get("id"), place)

    def _add_record(self, record: Any, cell_id: str | None, place: str) -> None:
        self.unsaved = []
        try:
            turn = saved.load(record)
        except RecordError as error:
            self.problems.append(f"In {place} of {self.path.name}, {error}.")
            self.ends_badly = True
            return
        self.cells[turn] = cell_id
        self.places[turn] = place
        self.ends_badly = False


def _place(number: int, source: str) -> str:
    """A cell's number and its first words, which for an %%ask cell are the question's."""
    if source.startswith("%%ask"):
        source = source.partition("\n")[2]
    return f"cell {number} ({one_line(source, 40)})"


def read(path: Path) -> SavedNotebook:
    """The turns in a notebook. It is an error if not even one can be read."""
    notebook = SavedNotebook(path)
    for number, cell in enumerate(_cells(path), 1):
        notebook.add_cell(number, cell)
    if notebook.cells:
        return notebook
    if notebook.problems:
        raise RecordError(notebook.problems[-1])
    raise RecordError(f"{path.name} has no saved turns. Run its %%ask cells and save it first.")


def _cells(path: Path) -> list[Any]:
    import nbformat

    content = files.read_json(path)
    try:
        # The records are checked one by one, so the whole file need not be valid.
        return list(nbformat.v4.to_notebook_json(content).cells)
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise RecordError(f"{path} is not a notebook of format 4.") from None


def find(given: str, namespace: dict[str, Any], flag: str) -> Path:
    """The given path or, if that is empty, the path of the notebook that is running.

    `flag` is the one of %chat that needs the file, for the error to name.
    """
    if not given:
        running = _path_from_front_end(namespace)
        if running:
            return running
        given = _ask_for_path()
    if not given:
        raise ConfigError(
            f"This notebook's file is not known here. Name it: %chat {flag} PATH.ipynb"
        )
    path = Path(given).expanduser()
    if path.is_file() or path.suffix == ".ipynb":
        return path
    return Path(f"{path}.ipynb")


def _path_from_front_end(namespace: dict[str, Any]) -> Path | None:
    """The notebook that VS Code or the Jupyter server says this kernel serves."""
    told = Path(namespace.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", ""))
    # An older server gives a path from its own root. A kernel starts in its notebook's folder,
    # so the file's name alone finds it then.
    for path in (told, Path(told.name)):
        if path.suffix == ".ipynb" and path.is_file():
            return path
    return None


def _ask_for_path() -> str:
    if not frontend.can_ask():
        return ""
    # A path that is copied from a file manager often comes in quotes.
    return input("The path of this notebook: ").strip(" \"'")
