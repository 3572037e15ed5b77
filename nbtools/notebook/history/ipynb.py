"""The cells of a saved notebook, with their records. nbtools never writes to an .ipynb file."""

import enum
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


class _Step(enum.Enum):
    """What one magic does to the conversation."""

    ASK = enum.auto()
    ASK_AFRESH = enum.auto()
    RESET = enum.auto()


@dataclass(eq=False)
class SavedCell:
    """A code cell in a file."""

    index: int
    """Its place among all the notebook's cells, from 0."""
    source: str
    id: str | None = None
    colab_id: str | None = None
    has_output: bool = False
    ran_through: bool = False
    """It had run to its end, with no error, when the file was saved."""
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
        return any(magic.name == "ask" for magic in self._magics)

    @property
    def entries(self) -> list[Entry]:
        """What it left in the conversation, which is nothing if it never ran."""
        if not self.has_output:
            return []
        entries: list[Entry] = []
        steps = self._steps
        if steps and steps[0] in (_Step.RESET, _Step.ASK_AFRESH):
            entries.append(FRESH_START)
        for number, turn in enumerate(self.turns):
            # Code may ask in a loop or through %run, so only the turn knows what it followed.
            if number > 0 and turn.parent is None:
                entries.append(FRESH_START)
            entries.append(turn)
        if self.turns and steps and steps[-1] is _Step.RESET:
            entries.append(FRESH_START)
        return entries

    @property
    def starts_replay(self) -> bool:
        return any(magic.name == "chat" and "--replay" in _flags(magic) for magic in self._magics)

    @functools.cached_property
    def _steps(self) -> list[_Step]:
        return list(filter(None, map(_step, self._magics)))

    @functools.cached_property
    def _magics(self) -> list[slips.Magic]:
        return slips.magics_in(slips.mended(self.source))


def _step(magic: slips.Magic) -> _Step | None:
    flags = _flags(magic)
    if magic.name == "ask":
        return _Step.ASK_AFRESH if "--new" in flags else _Step.ASK
    if magic.name == "chat" and "--reset" in flags and "--resume" not in flags:
        return _Step.RESET
    return None


def _flags(magic: slips.Magic) -> list[str]:
    line = magic.arguments
    if magic.name == "ask" and not magic.is_cell:
        line, _ = lines.split_question(line)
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
        blank = Turn(FrozenList(), parent="unknown")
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
        ran_through=bool(cell.get("execution_count")) and not any(map(_is_error, outputs)),
        records=[bundle[saved.MIME] for bundle in bundles if saved.MIME in bundle],
    )


def _is_error(output: Json) -> bool:
    # IPython reports a magic that it does not know as a line of text, with no traceback.
    is_slip = output.get("name") == "stderr" and "UsageError" in "".join(output.get("text", ""))
    return is_slip or output.get("output_type") == "error"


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
