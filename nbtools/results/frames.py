"""A table of any library as columns that can be read in part and profiled, without a copy."""

import abc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from nbtools.results.profiles import Profile


class Column(abc.ABC):
    """One column, or one level of an index. Making it reads none of its values."""

    name: Any
    dtype: str
    is_index = False
    is_numeric = False
    """Its values are numbers or times in a plain array, which are quick to go through."""

    def holds_objects(self) -> bool:
        """Whether it has Python objects other than text, which are slow to go through."""
        return False

    @abc.abstractmethod
    def values(self, rows: slice) -> list[Any]:
        """Some of its values, for a `cells.Writer`."""

    @abc.abstractmethod
    def profile(self, sample: list[int] | None) -> Profile:
        """The profile of the rows at these positions, or of all of them."""


@dataclass
class Frame:
    """A table's shape, and the way to its columns. A series is a frame of one column."""

    kind: str
    rows: int
    width: int
    """How many columns there are, apart from the index."""
    column: Callable[[int], Column]
    index: list[Column] = field(default_factory=list)
    remark: str = ""
    """Anything else that the first line should say."""

    def columns(self) -> Iterator[Column]:
        """The index and then the columns, each made only when it is reached."""
        yield from self.index
        yield from map(self.column, range(self.width))
