"""A spare copy of a recording, which outlives a replay that fails.

Run All clears every output at once. If it then stops, autosave writes a notebook that has lost the
turns which were still to be replayed. So a notebook that replays has its records copied to the
user's cache as soon as nbtools is loaded, and again when replay starts and when a cell fails.
Replay takes from the copy whatever the file lacks.

The copy is removed once the file is whole and the page cannot be about to overwrite it with less.
That is so when the file has been saved since the copy was made, or when the replay has ended well.

A Run All that stops above `%load_ext nbtools` leaves no chance to copy. For that case, replay also
reads the checkpoint that Jupyter keeps of a notebook.
"""

import atexit
import contextlib
import functools
import json
import os
import time
from pathlib import Path
from typing import Any

from nbtools import frontend
from nbtools.errors import RecordError
from nbtools.models.replay import is_recording
from nbtools.notebook.history import ipynb, runs
from nbtools.notebook.history.ipynb import SavedCell, SavedNotebook
from nbtools.record import Turn, files, saved
from nbtools.util import cache
from nbtools.util.text import count, fingerprint

Recorded = dict[str, list[Turn]]
"""Turns, by the key of their cell."""

_FORSAKEN_SECONDS = 30 * 24 * 60 * 60


class Spare:
    """The copy of one notebook's recording."""

    def __init__(self, notebook: Path) -> None:
        self.notebook = notebook
        self._file = _folder() / f"{fingerprint(str(notebook))}.json"
        self._turns: Recorded = {}
        """This stays when the file is removed, for a later Run All in the same kernel."""
        self._checked: tuple[float, bool] | None = None
        self._in_a_page = runs.current().cell is not None or frontend.can_ask()

    @property
    def exists(self) -> bool:
        return os.path.isfile(self._file)

    def recording(self, notebook: SavedNotebook) -> tuple[Recorded, list[str]]:
        """All the turns that replay can serve, and notes on those that are not the file's."""
        self._turns |= _read_copy(self._file)
        from_copy = _lacking(notebook, self._turns)
        turns = recorded(notebook)
        if from_copy:
            turns |= _replayed_since(turns, self._turns) | from_copy
        from_checkpoint = _from_checkpoint(notebook, turns)
        self._turns = turns | from_checkpoint
        return self._turns, _note_on(from_copy | from_checkpoint) + self._write()

    def keep(self) -> None:
        """Bring the copy up to date. A notebook that cannot be read leaves it as it is."""
        with contextlib.suppress(RecordError):
            self.recording(ipynb.read(self.notebook))

    def release(self, page_is_whole: bool = False) -> None:
        """Remove the copy if it is no longer needed."""
        with contextlib.suppress(OSError, RecordError):
            copied = self._file.stat().st_mtime
            written = self.notebook.stat().st_mtime
            # Reading a notebook is slow, and this is asked before every cell.
            if self._checked == (written, page_is_whole):
                return
            self._checked = (written, page_is_whole)
            if page_is_whole or written > copied:
                self._remove_unless_needed()

    def release_at_exit(self) -> None:
        # A program such as nbclient has no page, and it ends without a pending save.
        self.release(page_is_whole=not self._in_a_page)

    def _remove_unless_needed(self) -> None:
        if not _lacking(ipynb.read(self.notebook), _read_copy(self._file)):
            _remove(self._file)

    def _write(self) -> list[str]:
        """Write the copy, and return a note if that fails. Replay itself can still go on."""
        self._checked = None
        records = {key: list(map(_record, turns)) for key, turns in self._turns.items()}
        try:
            if records:
                content = json.dumps({"notebook": str(self.notebook), "records": records})
                cache.write_private(self._file, content.encode())
            elif self.exists:
                _remove(self._file)
        except OSError as error:
            return [
                f"No copy of the recording could be kept in {self._file.parent} "
                f"({error.strerror}). Set NBTOOLS_CACHE to a folder that you can write to."
            ]
        return []


@functools.cache
def _spare_at(real_path: str) -> Spare:
    _sweep()
    spare = Spare(Path(real_path))
    atexit.register(spare.release_at_exit)
    return spare


def of(notebook: Path) -> Spare:
    return _spare_at(os.path.realpath(notebook))


def keep_if_it_replays(notebook: Path) -> None:
    with contextlib.suppress(RecordError):
        if any(cell.starts_replay for cell in ipynb.skim(notebook).cells):
            of(notebook).keep()


def recorded(notebook: SavedNotebook) -> Recorded:
    """The turns in a notebook that replay can serve."""
    turns = {cell.key: list(filter(is_recording, cell.turns)) for cell in notebook.cells}
    return {key: found for key, found in turns.items() if found}


def _lacking(notebook: SavedNotebook, kept: Recorded) -> Recorded:
    """Those of the kept turns whose cells are still in the notebook, with nothing as good."""
    in_file = recorded(notebook)
    lacking = {}
    for cell in notebook.cells:
        old = kept.get(cell.key)
        if old and _has_lost(cell, in_file.get(cell.key, []), old):
            lacking[cell.key] = old
    return lacking


def _has_lost(cell: SavedCell, new: list[Turn], old: list[Turn]) -> bool:
    """Whether a cell that had the `old` turns holds `new` only because a run of it broke off."""
    if not new:
        # Its text need not show that it asks, since %run or a function may do that for it.
        return cell.is_question or not cell.ran_through
    if len(new) < len(old) and _digests(new) == _digests(old[: len(new)]):
        return not cell.ran_through
    if new[-1].ended_well or new[-1].question != old[-1].question:
        return False
    return old[-1].ended_well


def _replayed_since(in_file: Recorded, kept: Recorded) -> Recorded:
    """The kept turns that the file only repeats. The later kept turns know these by their ids."""
    return {
        key: old for key, old in kept.items() if _digests(old) == _digests(in_file.get(key, []))
    }


def _digests(turns: list[Turn]) -> list[object]:
    return [(turn.setup, turn.history_digest, turn.digest) for turn in turns]


def _from_checkpoint(notebook: SavedNotebook, found: Recorded) -> Recorded:
    path = notebook.path
    wanted = [cell.key for cell in notebook.cells if cell.is_question and cell.key not in found]
    if not wanted:
        return {}
    try:
        earlier = ipynb.read(path.parent / ".ipynb_checkpoints" / f"{path.stem}-checkpoint.ipynb")
    except RecordError:
        return {}
    return {key: turns for key, turns in recorded(earlier).items() if key in wanted}


def _note_on(rescued: Recorded) -> list[str]:
    if not rescued:
        return []
    number = sum(map(len, rescued.values()))
    return [f"The file has lost {count(number, 'turn')} of these, so an earlier copy is used."]


def _record(turn: Turn) -> Any:
    """Replay explains a difference by the version that a turn was first saved in."""
    return [saved.dump(turn), turn.live.saved_version]


def _turn(record: Any) -> Turn:
    fields, version = record
    turn = saved.load(fields)
    turn.live.saved_version = version
    return turn


def _read_copy(file: Path) -> Recorded:
    """A copy that is missing or damaged holds nothing."""
    try:
        content: Any = files.read_json(file)
        return {key: list(map(_turn, records)) for key, records in content["records"].items()}
    except (RecordError, AttributeError, LookupError, TypeError, ValueError):
        return {}


def _folder() -> Path:
    return cache.folder() / "recordings"


def _remove(file: Path) -> None:
    file.unlink()
    # This fails, as it should, while the folder holds another copy.
    with contextlib.suppress(OSError):
        file.parent.rmdir()


def _sweep() -> None:
    """Remove the old copies that no kernel was there to remove, unless they are still needed."""
    for file in list(_folder().glob("*.json")):
        with contextlib.suppress(OSError, RecordError, LookupError, TypeError):
            if time.time() - file.stat().st_mtime < _FORSAKEN_SECONDS:
                continue
            content: Any = files.read_json(file)
            notebook = Path(content["notebook"])
            if notebook.exists():
                Spare(notebook).release(page_is_whole=True)
            else:
                _remove(file)
