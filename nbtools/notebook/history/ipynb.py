"""The cells of a saved notebook, with their records. nbtools never writes to an .ipynb file."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbtools.errors import ConfigError, RecordError
from nbtools.notebook import lines, slips
from nbtools.notebook.history.order import FRESH_START, Entry
from nbtools.notebook.history.runs import SHOWN_FOR
from nbtools.record import Json, Turn, files, saved
from nbtools.record.frozen import FrozenList
from nbtools.util.text import one_line


@dataclass(eq=False)
class SavedCell:
    """A code cell in a file."""

    index: int
    """Its place among all the notebook's cells, from 0."""
    source: str
    id: str | None = None
    colab_id: str | None = None
    has_output: bool = False
    question_number: int | None = None
    """Its place among the notebook's questions, which no other cell's coming or going changes."""
    records: list[Any] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    """Those of its records that could be read, once `SavedNotebook.load` has been called."""

    @property
    def key(self) -> str:
        """Tells it from the other cells, also in a file that is too old to have ids."""
        if self.question_number is None:
            return self.id or self.colab_id or f"cell {self.index}"
        return self.id or self.colab_id or f"question {self.question_number}"

    @property
    def place(self) -> str:
        """Words that let the user find it."""
        return f"cell {self.index + 1} ({one_line(without_magic_line(self.source), 40)})"

    @functools.cached_property
    def is_question(self) -> bool:
        return bool(self._lines_of("ask"))

    @functools.cached_property
    def starts_afresh(self) -> bool:
        """A cell that never ran has done nothing, whatever it says."""
        return self.has_output and (self._says("ask", "--new") or self._is_reset)

    @property
    def entries(self) -> list[Entry]:
        """What it left in the conversation."""
        if self.starts_afresh:
            return [FRESH_START, *self.turns]
        return list(self.turns)

    @property
    def starts_replay(self) -> bool:
        return self._says("chat", "--replay")

    @property
    def _is_reset(self) -> bool:
        return self._says("chat", "--reset") and not self._says("chat", "--resume")

    def _says(self, magic: str, flag: str) -> bool:
        return any(flag in _flags(line) for line in self._lines_of(magic))

    def _lines_of(self, magic: str) -> list[str]:
        """What follows each use of a magic."""
        return [found.arguments for found in self._magics if found.name == magic]

    @functools.cached_property
    def _magics(self) -> list[slips.Magic]:
        return slips.magics_in(slips.mended(self.source))


def _flags(line: str) -> list[str]:
    try:
        return lines.split(line)
    except ConfigError:
        return []


def without_magic_line(source: str) -> str:
    """A cell's text, which for an %%ask cell is its question."""
    code = slips.mended(source).strip()
    if code.startswith("%%ask"):
        return code.partition("\n")[2]
    return code


@dataclass
class SavedNotebook:
    """The code cells of one file."""

    path: Path
    cells: list[SavedCell]
    problems: list[str] = field(default_factory=list)
    """A sentence for each record that could not be read."""

    @property
    def turns(self) -> list[Turn]:
        return [turn for cell in self.cells for turn in cell.turns]

    def load(self) -> None:
        """Make turns of the records. One that is damaged costs no other."""
        for cell in self.cells:
            for record in cell.records:
                try:
                    cell.turns.append(saved.load(record))
                except RecordError as error:
                    self.problems.append(f"In {cell.place} of {self.path.name}, {error}.")

    def sketch(self) -> None:
        """Give each record a blank turn, which is quicker than `load` and will do for counting."""
        blank = Turn(FrozenList())
        for cell in self.cells:
            cell.turns = [blank] * len(cell.records)

    def without_turns(self) -> RecordError:
        """The error for a notebook in which no turn was found."""
        if self.problems:
            return RecordError(self.problems[-1])
        name = self.path.name
        return RecordError(f"{name} has no saved turns. Run its %%ask cells and save it first.")


def read(path: Path) -> SavedNotebook:
    """A notebook with its turns."""
    notebook = skim(path)
    notebook.load()
    return notebook


def skim(path: Path) -> SavedNotebook:
    """A notebook whose records are not read yet."""
    content: Any = files.read_json(path)
    try:
        # The records are checked one by one, so the whole file need not be valid.
        numbered = enumerate(content["cells"])
        cells = [_cell(index, cell) for index, cell in numbered if cell["cell_type"] == "code"]
    except (AttributeError, KeyError, TypeError):
        raise RecordError(f"{path} is not a notebook of format 4.") from None
    for number, question in enumerate(cell for cell in cells if cell.is_question):
        question.question_number = number
    _drop_repeated_ids(cells)
    _return_shown_records(cells)
    return SavedNotebook(path, cells)


def _cell(index: int, cell: Json) -> SavedCell:
    outputs = cell.get("outputs") or []
    bundles = [output.get("data") or {} for output in outputs]
    return SavedCell(
        index,
        # The source is saved as one text or as a list of lines, and joining suits both.
        "".join(cell.get("source", "")),
        id=_text(cell.get("id")),
        colab_id=_text((cell.get("metadata") or {}).get("id")),
        has_output=bool(outputs),
        records=[bundle[saved.MIME] for bundle in bundles if saved.MIME in bundle],
    )


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _drop_repeated_ids(cells: list[SavedCell]) -> None:
    """Joining two files by hand can repeat an id. Only its first cell keeps it."""
    taken = set()
    for cell in cells:
        if cell.key in taken:
            cell.id = cell.colab_id = None
        taken.add(cell.key)


def _return_shown_records(cells: list[SavedCell]) -> None:
    """A record from `%chat --show` counts in the cell that asked, if that has lost its own."""
    lacking = {cell.key: cell for cell in cells if not cell.records}
    for cell in cells:
        shown = [record for record in cell.records if note_in(record, SHOWN_FOR) is not None]
        cell.records = [record for record in cell.records if record not in shown]
        for record in shown:
            asker = lacking.pop(str(record[SHOWN_FOR]), None)
            if asker and asker.is_question:
                asker.records.append({**record, SHOWN_FOR: None})
                asker.has_output = True


def note_in(record: object, name: str) -> object:
    """One of the fields that the magics put beside a turn, or None."""
    return record.get(name) if isinstance(record, dict) else None
