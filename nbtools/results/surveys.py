"""The columns of a table that does not fit: their names, their types and their profiles."""

import itertools
import random

from nbtools.results.cells import Writer
from nbtools.results.frames import Column, Frame
from nbtools.results.profiles import Profile
from nbtools.util.text import count, one_line

EXACT_CELLS = 5_000_000
"""The profile of a table with no more cells than this is exact, but for the next limit."""
EXACT_OBJECTS = 1_500_000
"""How many Python objects other than text are read in full. Each costs several times as much."""
EXACT_NUMBERS = 15_000_000
"""In a larger table, numbers and times are still read in full, if there are no more than this."""
MOST_PROFILES = 500
"""How many columns are profiled. The text would have no room for more."""

_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 500_000
# How many levels of each column are listed, as they are tried.
_FEW_LEVELS = 3
_LEVELS = (60, 20, 8, _FEW_LEVELS, 0)
_TYPE_CHARACTERS = 200
_ROOM_FOR_A_NOTE = 120


def label(column: Column, writer: Writer) -> str:
    return f"{writer.write(column.name)} ({_type(column)})"


def _type(column: Column) -> str:
    name = column.dtype
    if len(name) > _TYPE_CHARACTERS:
        name = one_line(name, _TYPE_CHARACTERS)
    return f"index, {name}" if column.is_index else name


def text(frame: Frame, room: int) -> str:
    """The columns in at most `room` characters. Some is left for rows, unless names need it."""
    writer = Writer(room // 10)
    columns = list(itertools.islice(frame.columns(), MOST_PROFILES))
    if not frame.rows:
        return _names(frame, writer, room)
    survey = _Survey(frame, columns)
    if len(columns) == len(frame.index) + frame.width:
        for levels in _LEVELS:
            # The last form may take the rows' room too, since it says more than they would.
            full = survey.complete(writer, levels, room * 3 // 4 if levels else room)
            if full:
                return full
    names = _names(frame, writer, room)
    profiles = survey.selection(writer, room - len(names) - 1)
    return f"{names}\n{profiles}"


def _names(frame: Frame, writer: Writer, room: int) -> str:
    """The columns' names, grouped by type. If not all fit, some room is kept for their values."""
    total = len(frame.index) + frame.width
    groups = _grouped(frame, writer, room - _ROOM_FOR_A_NOTE // 2)
    if sum(map(len, groups.values())) < total:
        groups = _grouped(frame, writer, room * 2 // 3 - _ROOM_FOR_A_NOTE)
    lines = ["Columns, by type:"]
    lines += [f"{kind}: {', '.join(names)}" for kind, names in groups.items()]
    hidden = total - sum(map(len, groups.values()))
    if hidden and frame.width:
        last = Writer(0).write(frame.column(frame.width - 1).name)
        lines.append(f"[… {count(hidden, 'column')} not shown, ending with {last}]")
    return "\n".join(lines)


def _grouped(frame: Frame, writer: Writer, room: int) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for column in frame.columns():
        kind = _type(column)
        name = writer.write(column.name)
        room -= len(name) + 2
        if kind not in groups:
            room -= len(kind) + 1
        if room < 0:
            break
        groups.setdefault(kind, []).append(name)
    return groups


class _Survey:
    """The profiles of a table's leading columns, each of all its rows if that is quick enough."""

    def __init__(self, frame: Frame, columns: list[Column]) -> None:
        self._total = len(frame.index) + frame.width
        self._profiles: dict[Column, Profile] = {}
        self._heading = "Profile of all rows"
        sampled = _too_many_cells(frame, columns) | _too_many_objects(frame, columns)
        sample = None
        if sampled:
            sample = _sample(frame.rows, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(sampled)))
            self._heading = f"Profile, from a sample of {len(sample):,} rows where it says so"
        for column in columns:
            self._profiles[column] = column.profile(sample if column in sampled else None)

    def complete(self, writer: Writer, levels: int, room: int) -> str | None:
        """A line for each column, with its type. None if they do not fit."""
        lines = [f"{self._heading}:"]
        room -= len(lines[0])
        for column, profile in self._profiles.items():
            lines.append(f"{label(column, writer)}: {profile.text(levels)}")
            room -= len(lines[-1]) + 1
            if room < 0:
                return None
        return "\n".join(lines)

    def selection(self, writer: Writer, room: int) -> str:
        """As many profiles as fit. Those that stand out come first, and may take the rows' room."""
        room -= len(self._heading) + _ROOM_FOR_A_NOTE // 2
        for_rows = room // 3
        ordered = sorted(self._profiles.items(), key=lambda item: not item[1].stands_out)
        lines = []
        for column, profile in ordered:
            line = f"{writer.write(column.name)}: {profile.text(_FEW_LEVELS)}"
            room -= len(line) + 1
            if room < (0 if profile.stands_out else for_rows):
                break
            lines.append(line)
        note = self._note([profile for _, profile in ordered[len(lines) :]])
        if lines:
            lines.insert(0, f"{self._heading}:")
        return "\n".join(filter(None, [*lines, note]))

    def _note(self, left_out: list[Profile]) -> str:
        unread = self._total - len(self._profiles)
        if not left_out and not unread:
            return ""
        note = f"no profile of {count(len(left_out) + unread, 'column')}"
        if unread or any(profile.sampled for profile in left_out):
            return f"[… {note}]"
        with_gaps = sum(1 for profile in left_out if profile.has_gaps)
        return f"[… {note}, {with_gaps or 'none'} with gaps]"


def _too_many_objects(frame: Frame, columns: list[Column]) -> set[Column]:
    """The columns of Python objects that get only a sample, once the first have had their share."""
    if frame.rows * len(columns) <= EXACT_OBJECTS:
        return set()
    slow = [column for column in columns if column.holds_objects()]
    return set(slow[EXACT_OBJECTS // frame.rows :])


def _too_many_cells(frame: Frame, columns: list[Column]) -> set[Column]:
    """The columns that get only a sample. The size decides, and never a clock, for replay."""
    if frame.rows * len(columns) <= EXACT_CELLS:
        return set()
    slow = set(columns)
    if frame.rows * frame.width <= EXACT_CELLS:
        slow = set(frame.index)
    numeric = {column for column in columns if column.is_numeric}
    if frame.rows * len(numeric) <= EXACT_NUMBERS:
        slow -= numeric
    return slow


def _sample(rows: int, size: int) -> list[int]:
    """The first row, the last, and one from each equal stretch between them.

    Even steps could fall in time with a pattern in the rows, and see only Mondays.
    """
    chance = random.Random(0)
    size = min(size, rows)
    edges = [rows * number // size for number in range(size + 1)]
    stretches = itertools.pairwise(edges)
    places = [start + int(chance.random() * (stop - start)) for start, stop in stretches]
    return [0, *places[1:-1], rows - 1]
