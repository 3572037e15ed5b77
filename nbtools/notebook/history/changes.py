"""Tell the user where a question's history is not what the page suggests."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nbtools.errors import RecordError
from nbtools.notebook.history.tracker import Tracker
from nbtools.record import Turn
from nbtools.util.text import Fingerprint, count, one_line

if TYPE_CHECKING:
    from nbtools.notebook.history.ipynb import SavedNotebook


class Outdated:
    """Finds the turns that were answered before the cells above them changed."""

    def __init__(self) -> None:
        self._told: weakref.WeakKeyDictionary[Turn, set[str]] = weakref.WeakKeyDictionary()
        """Each turn that a note has named, with the digests of what was above it each time."""

    def notes(self, history: Sequence[Turn], guests: Sequence[Turn]) -> list[str]:
        """A note on those that are sent for the first time since the change."""
        without_cells = set(guests)
        outdated = []
        for turn, above in _with_what_is_above(history):
            if above == turn.history_digest or turn in without_cells:
                continue
            told = self._told.setdefault(turn, set())
            if above in told:
                continue
            told.add(above)
            outdated.append(turn)
        if not outdated:
            return []
        first = f"“{one_line(outdated[0].question, 40)}”"
        if len(outdated) == 1:
            return [f"{first} was answered before the cells above it changed. It is sent as it is."]
        return [
            f"{first} and {count(len(outdated) - 1, 'later question')} were answered before the "
            "cells above them changed. They are sent as they are."
        ]


def _with_what_is_above(history: Sequence[Turn]) -> Iterator[tuple[Turn, str]]:
    """Each turn that is sent, with the `history_digest` that it would have if it were asked now."""
    above = Fingerprint()
    for turn in history:
        if turn.digest:
            yield turn, str(above)
            above.add(turn.digest)


class Unresumed:
    """Finds the turns that an earlier kernel saved in the file, and this one does not hold."""

    def __init__(self) -> None:
        self._notebooks: dict[Path, SavedNotebook | None] = {}
        """Each file is read once, since the turns that are saved later are this kernel's own."""

    def notes(self, tracker: Tracker, path: Path | None) -> list[str]:
        if path is None or tracker.cell.id is None:
            return []
        if path not in self._notebooks:
            self._notebooks[path] = _with_records(path)
        notebook = self._notebooks[path]
        if notebook is None:
            return []
        from nbtools.notebook.history import resuming

        missing = resuming.count_missing(tracker.order, notebook, tracker.cell, tracker.page)
        if not missing:
            return []
        return [
            f"The model did not see {count(missing, 'saved turn')} above this cell, from before "
            "the kernel started. To include them, run %chat --resume and ask again."
        ]


def _with_records(path: Path) -> "SavedNotebook | None":
    from nbtools.notebook.history import ipynb

    with contextlib.suppress(RecordError):
        notebook = ipynb.skim(path)
        notebook.sketch()
        if notebook.turns:
            return notebook
    return None
