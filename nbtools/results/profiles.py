"""What a column holds, in brief: how much is missing, its range and its levels.

A profile is added up a piece of the column at a time, so that it needs little memory. Levels are
counted until there prove to be too many. From then on only two are: empty text, and the commonest
value so far, which is often a placeholder such as "N/A".
"""

import datetime
import decimal
import numbers
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbtools.results.cells import Writer
from nbtools.util.text import count

MOST_LEVELS = 250
PIECE_ROWS = 50_000

# A short first piece shows cheaply that a column's values are nearly all different.
_FIRST_PIECE_ROWS = 400
# Among too many levels, one is still worth counting if it has this share of the rows.
_COMMON_SHARE = 0.03
_LEVEL_WIDTH = 80
_MOST_TYPES = 5
_ORDERED = (numbers.Real, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta)
_SENTINEL = re.compile(r"-9{3,}(\.[09]+)?|-?inf")


@dataclass
class Profile:
    """The counts for one column, or for a sample of it. `rows` is how many were read."""

    rows: int = 0
    sampled: bool = False
    nulls: int = 0
    nans: int = 0
    """NaN is counted apart only where the library does not take it for a null."""
    ends: list[Any] = field(default_factory=list)
    """The lowest value and the highest, or nothing if the values have no order."""
    unordered: bool = False
    levels: Counter[Any] = field(default_factory=Counter)
    many_levels: bool = False
    types: set[str] = field(default_factory=set)
    """The names of the Python types in a column that may hold any."""

    def add_range(self, low: Any, high: Any) -> None:
        known = [*self.ends, low, high]
        self.ends = [min(known), max(known)]

    def add_levels(self, counts: Mapping[Any, int]) -> None:
        if self.many_levels:
            for level in self.levels:
                self.levels[level] += counts.get(level, 0)
            return
        self.levels.update(counts)
        if len(self.levels) > MOST_LEVELS:
            self._give_up_levels()

    def _give_up_levels(self) -> None:
        self.many_levels = True
        kept = Counter({"": self.levels[""]})
        most = max(self.levels.values())
        if most >= _COMMON_SHARE * self.levels.total():
            # A library may count in any order, so a tie is settled by the text.
            tied = [level for level, times in self.levels.items() if times == most]
            kept[min(tied, key=str)] = most
        self.levels = kept

    def add_objects(self, values: list[Any]) -> None:
        """Add Python objects of any types, none of which is null."""
        for kind, alike in _by_type(values).items():
            self.types.add(kind.__name__)
            if issubclass(kind, str | bool):
                self.add_levels(Counter(alike))
            elif issubclass(kind, _ORDERED):
                self._add_ordered(alike)

    def _add_ordered(self, values: list[Any]) -> None:
        if self.unordered:
            return
        try:
            self.add_range(min(values), max(values))
        except (TypeError, ArithmeticError):
            # Dates and numbers have no order between them, and half a range would mislead.
            self.unordered = True
            self.ends = []

    @property
    def has_gaps(self) -> bool:
        return bool(self.nulls or self.nans or self.levels[""])

    @property
    def stands_out(self) -> bool:
        """Whether the column has gaps or a likely stand-in for one, such as -9999."""
        if self.has_gaps:
            return True
        return any(_SENTINEL.fullmatch(_written(end)) for end in self.ends)

    def text(self, most_levels: int) -> str:
        parts = [self._missing()]
        if self.types:
            parts.append(f"holds {_listed(sorted(self.types), _MOST_TYPES)}")
        if self.ends:
            parts.append(" to ".join(map(_written, self.ends)))
        parts.append(self._levels(most_levels))
        text = "; ".join(filter(None, parts))
        return f"in the sample, {text}" if self.sampled else text

    def _missing(self) -> str:
        gaps = {"null": self.nulls, "NaN": self.nans}
        found = [self._amount(times, word) for word, times in gaps.items() if times]
        return ", ".join(found) or "no nulls"

    def _amount(self, times: int, word: str) -> str:
        if self.sampled:
            return f"{self._share(times)} {word}"
        return f"{times:,} {word} ({self._share(times)})"

    def _share(self, times: int) -> str:
        """Rounding never makes some look like none, nor most like all."""
        percent = 100 * times / self.rows
        if percent < 0.1:
            return "<0.1%"
        if 99.9 < percent < 100:
            return ">99.9%"
        return f"{round(percent, 1):g}%"

    def _levels(self, most: int) -> str:
        # Where there are also numbers or lists, the levels are only those of the rest.
        noun = "distinct text" if self.types > {"str"} else "distinct value"
        if self.many_levels:
            common = self._commonest(2)
            among = f", among them {', '.join(common)}" if common else ""
            return f"over {MOST_LEVELS} {noun}s{among}"
        if not self.levels:
            return ""
        heading = count(len(self.levels), noun)
        shown = self._commonest(most)
        if not shown:
            return heading
        hidden = len(self.levels) - len(shown)
        if hidden:
            shown.append(f"[… {hidden:,} more]")
        return f"{heading}: {', '.join(shown)}"

    def _commonest(self, most: int) -> list[str]:
        """The commonest levels with their counts. Empty text is a gap, so it is never left out."""
        present = [level for level, times in self.levels.items() if times]
        present.sort(key=lambda level: (-self.levels[level], str(level)))
        shown = present[:most]
        if self.levels[""] and "" not in shown:
            shown.append("")
        return [f"{_written(level)} ({self._times(level)})" for level in shown]

    def _times(self, level: Any) -> str:
        times = self.levels[level]
        return self._share(times) if self.sampled else f"{times:,}"


def pieces(rows: int) -> Iterator[slice]:
    """Slices that cover a column."""
    yield slice(0, _FIRST_PIECE_ROWS)
    for start in range(_FIRST_PIECE_ROWS, rows, PIECE_ROWS):
        yield slice(start, start + PIECE_ROWS)


def _by_type(values: list[Any]) -> dict[type, list[Any]]:
    if len(set(map(type, values))) == 1:
        return {type(values[0]): values}
    groups = defaultdict(list)
    for value in values:
        groups[type(value)].append(value)
    return groups


def _listed(names: list[str], most: int) -> str:
    if len(names) > most:
        return ", ".join([*names[:most], "…"])
    return ", ".join(names)


def _written(value: Any) -> str:
    return Writer(_LEVEL_WIDTH).write(value)
