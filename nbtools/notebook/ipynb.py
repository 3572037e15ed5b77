"""The turns in a saved notebook. nbtools reads .ipynb files and never writes them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbtools import frontend
from nbtools.errors import ConfigError, RecordError
from nbtools.record import saved
from nbtools.record import Turn
from nbtools.util.text import one_line


@dataclass
class Saved:
    path: Path
    cells: dict[Turn, str | None] = field(default_factory=dict)
    """Each turn, in the notebook's order, with its cell's id."""
    places: dict[Turn, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    ends_badly: bool = False
    """The last record of all is among the problems."""
    unsaved: list[str] = field(default_factory=list)
    """The %%ask cells after the last record, which have none."""

    def chain(self) -> tuple[list[Turn], list[str]]:
        """The turns that led to the last one, and what the user should know about them."""
        if self.ends_badly:
            raise RecordError(f"Nothing was resumed. {self.problems[-1]}")
        by_id = {turn.id: turn for turn in self.cells}
        turn = list(self.cells)[-1]
        turns = [by_id.pop(turn.id)]
        while (parent := by_id.pop(turns[-1].parent or "", None)) and parent.chat == turn.chat:
            turns.append(parent)
        notes = list(self.problems)
        if turns[-1].parent:
            notes.append(
                f"The turn before {self.places[turns[-1]]} is missing: its cell was cleared, "
                "re-run or deleted. The chat starts after that gap."
            )
        if self.unsaved:
            notes.append(f"There is no saved turn in {', '.join(self.unsaved[:5])}.")
        return turns[::-1], notes


def find(given: str, namespace: dict[str, Any], flag: str) -> Path:
    """The given path, or the notebook that the front end says this kernel serves."""
    if not given:
        told = namespace.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
        # Older servers tell a path from their own root; a kernel starts in its notebook's folder.
        for path in (Path(told), Path(Path(told).name)):
            if path.suffix == ".ipynb" and path.is_file():
                return path
        if not frontend.can_ask() or not (
            given := input("The path of this notebook: ").strip(" \"'")
        ):
            raise ConfigError(
                f"This notebook's file is not known here. Name it: %chat {flag} PATH.ipynb"
            )
    path = Path(given).expanduser()
    return path if path.is_file() or path.suffix == ".ipynb" else Path(f"{path}.ipynb")


def read(path: Path) -> Saved:
    notebook = Saved(path)
    for number, cell in enumerate(_cells(path), 1):
        source = str(cell.get("source", "")).lstrip()
        asks = source.startswith("%%ask")
        words = one_line(source.partition("\n")[2] if asks else source, 40)
        place = f"cell {number} ({words})"
        notebook.unsaved += [place] * (asks and cell.get("cell_type") == "code")
        for output in cell.get("outputs") or ():
            if saved.MIME not in (data := output.get("data") or {}):
                continue
            notebook.unsaved = []
            try:
                turn = saved.load(data[saved.MIME])
            except RecordError as error:
                notebook.problems.append(f"In {place} of {path.name}, {error}.")
                notebook.ends_badly = True
            else:
                notebook.cells[turn], notebook.places[turn] = cell.get("id"), place
                notebook.ends_badly = False
    if not notebook.cells:
        none = f"{path.name} has no saved turns. Run its %%ask cells and save it first."
        raise RecordError(notebook.problems[-1] if notebook.problems else none)
    return notebook


def _cells(path: Path) -> list[Any]:
    import nbformat

    content = saved.read_json(path)
    try:
        # The records are checked one by one, so the whole file need not be valid.
        return list(nbformat.v4.to_notebook_json(content).cells)
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise RecordError(f"{path} is not a notebook of format 4.") from None
