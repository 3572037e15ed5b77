"""Tell which saved cell a running cell is, where the front end's id is not the one in the file.

Colab sends the id that it saves in a cell's metadata. A file from before format 4.5 has no ids, so
only a cell's text can tell.

VS Code sends a URI that holds a handle. It numbers the cells from 0 when it opens a file, and gives
each new cell the next number. So if the file has been opened again since a turn was saved, a handle
is a place in the file; if not, it is the handle that was saved with the turn. The kernel cannot
tell which, and where the two name different cells, their texts decide.
"""

import difflib
from collections.abc import Sequence

from nbtools.notebook.history import ipynb, runs
from nbtools.notebook.history.ipynb import SavedCell

# An edited question keeps about this much of its text. A new one has less in common with an old.
_LEAST_LIKENESS = 0.5
_COMPARED_CHARACTERS = 2000


def saved_form(cell: str, source: str, saved: Sequence[SavedCell]) -> SavedCell | None:
    """The one of `saved` that is the cell with this id and this text, if any is."""
    for candidate in saved:
        if cell in (candidate.id, candidate.colab_id):
            return candidate
    if runs.is_vs_code(cell):
        return _in_vs_code(runs.handle_in(cell), source, saved)
    without_ids = [candidate for candidate in saved if not (candidate.id or candidate.colab_id)]
    return _with_text(source, without_ids)


def _in_vs_code(number: int | None, source: str, saved: Sequence[SavedCell]) -> SavedCell | None:
    by_handle = [cell for cell in saved if number is not None and number in _saved_handles(cell)]
    by_place = [cell for cell in saved if cell.index == number]
    if by_handle and by_handle == by_place:
        return by_handle[0]
    candidates = by_handle + by_place
    unchanged = _with_text(source, candidates)
    if unchanged:
        return unchanged
    best = max(candidates, key=lambda cell: _likeness(cell.source, source), default=None)
    if best and _likeness(best.source, source) >= _LEAST_LIKENESS:
        return best
    return None


def _saved_handles(cell: SavedCell) -> list[object]:
    return [ipynb.note_in(record, runs.HANDLE) for record in cell.records]


def _with_text(source: str, saved: Sequence[SavedCell]) -> SavedCell | None:
    # A file and a request may end their lines differently.
    return next((cell for cell in saved if cell.source.split() == source.split()), None)


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, _start(one), _start(other), autojunk=False).ratio()


def _start(source: str) -> str:
    return ipynb.without_magic_line(source)[:_COMPARED_CHARACTERS]
