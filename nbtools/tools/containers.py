"""The shapes of lists and of dicts, and that of a value of which nothing is known.

What the model wrote is always copied. A list or a dict of the user's is returned as it is, unless
something in it had to be converted.
"""

import collections
import operator
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbtools.tools import scalars, written
from nbtools.tools.binding import MOST_PROBLEMS, InvalidArgumentsError, Problem
from nbtools.tools.reading import AsText, Fit, Reading, Shape, listed, quoted, refusal, says_null
from nbtools.util.imports import is_instance


class Anything(Shape):
    """Any value. Only the names and the numbers in it need reading."""

    def read(self, value: object, reading: Reading) -> object:
        if not reading.is_written:
            return value
        if isinstance(value, written.Numeral):
            return scalars.FLOAT.read(value, reading)
        if isinstance(value, list):
            return ANY_LIST.read(value, reading)
        if isinstance(value, dict):
            return ANY_DICT.read(value, reading)
        return value

    def as_text(self, text: str) -> AsText:
        return AsText.POSSIBLE


class Untyped(Anything):
    """A whole parameter with no type, which takes an object by its bare name.

    A string further in does not, since `columns=["sales"]` may well stand beside `data="sales"`.
    """

    def wants(self, value: object) -> bool:
        return True


ANYTHING = Anything()
UNTYPED = Untyped()


def as_parameter(shape: Shape) -> Shape:
    return UNTYPED if shape is ANYTHING else shape


class _Problems(list[Problem]):
    """The problems of a container's members, so that one retry can fix them all."""

    def add(self, step: object, problems: Iterable[Problem]) -> None:
        self.extend(problem.under(step) for problem in problems)
        if len(self) >= MOST_PROBLEMS:
            self.check()

    def check(self) -> None:
        if self:
            raise InvalidArgumentsError(self[:MOST_PROBLEMS])


def _unpacked(value: object, reading: Reading) -> object:
    """Some models and servers put a list or a dict inside a string."""
    if isinstance(value, str) and reading.is_written:
        reading.note(Fit.CONVERTED)
        return written.embedded(value)
    return value


@dataclass(eq=False)
class Items(Shape):
    """A list, a tuple or a set. Its length is left to the validator."""

    each: Shape = ANYTHING
    first: Sequence[Shape] = ()
    """The shapes of the leading items, where these differ by position."""
    unique: bool = False

    expected = "a list"

    def wants(self, value: object) -> bool:
        if isinstance(value, Set):
            # A set has no order by which to fill positions.
            return not self.first
        return isinstance(value, list | tuple | range | collections.deque)

    def read(self, value: Any, reading: Reading) -> object:
        source: Any = _unpacked(value, reading)
        if not (self.wants(source) or _is_array(source)):
            raise self.mismatch(value)
        if not isinstance(source, list):
            source = list(source)
        items = self._items(source, reading)
        if self.unique:
            _check_unique(items)
        if not reading.is_written and all(map(operator.is_, items, source)):
            return source
        return items

    def _items(self, source: list[object], reading: Reading) -> list[object]:
        if not reading.is_written and self._holds_only_its_type(source):
            return source
        items = []
        problems = _Problems()
        for index, item in enumerate(source):
            shape = self.first[index] if index < len(self.first) else self.each
            try:
                items.append(reading.read(shape, item))
            except InvalidArgumentsError as error:
                problems.add(index, error.problems)
        problems.check()
        return items

    def _holds_only_its_type(self, source: list[object]) -> bool:
        """This spares a long list of the user's the walk over its items."""
        if self.first:
            return False
        if self.each is ANYTHING:
            return True
        return all(scalars.BY_TYPE.get(kind) is self.each for kind in set(map(type, source)))


def _is_array(value: Any) -> bool:
    if is_instance(value, "numpy", "ndarray"):
        return bool(value.ndim)
    return is_instance(value, "pandas", "Series", "Index") or is_instance(value, "polars", "Series")


def _check_unique(items: list[object]) -> None:
    seen = set()
    for item in items:
        key = item if isinstance(item, Hashable) else repr(item)
        if key in seen:
            raise refusal(f"should have no repeats, but has {quoted(item)} twice")
        seen.add(key)


class Member(NamedTuple):
    """A key that a record lists."""

    shape: Shape
    optional: bool


@dataclass(eq=False)
class Record(Shape):
    """A dict, or a class that is written as one."""

    members: dict[str, Member] = field(default_factory=dict)
    required: list[list[str]] = field(default_factory=list)
    """For each field that must be given, the keys under which it may be."""
    others: Shape | None = None
    """The shape of a value under any other key, or None if no other key is allowed."""
    patterns: Sequence[tuple[re.Pattern[str], Shape]] = ()
    keys: Shape = ANYTHING

    expected = "an object"

    def wants(self, value: object) -> bool:
        return isinstance(value, Mapping)

    def read(self, value: object, reading: Reading) -> object:
        source = _unpacked(value, reading)
        if not isinstance(source, Mapping):
            raise self.mismatch(value)
        entries: dict[object, object] = {}
        problems = _Problems()
        for key, item in source.items():
            try:
                self._add(entries, key, item, reading)
            except InvalidArgumentsError as error:
                problems.add(key, error.problems)
        for spellings in self.required:
            if source.keys().isdisjoint(spellings):
                problems.append(Problem.missing(spellings[0]))
        problems.check()
        if not reading.is_written and _is_unchanged(source, entries):
            return source
        return entries

    def _add(self, entries: dict[Any, object], key: Any, item: object, reading: Reading) -> None:
        shape, optional = self.members.get(key) or Member(self._unlisted(key), optional=False)
        if self.keys is not ANYTHING:
            # JSON has only strings for keys, so to convert one is no mark against the dict.
            key = self.keys.read(key, Reading(None))
            if key in entries:
                raise refusal("this is the same key as an earlier one")
        if optional and _is_left_out(shape, item, reading):
            reading.note(Fit.CONVERTED)
        else:
            entries[key] = reading.read(shape, item)

    def _unlisted(self, key: object) -> Shape:
        for pattern, shape in self.patterns:
            if pattern.search(str(key)):
                return shape
        if self.others is None:
            keys = listed(self.members, ", ") or "none"
            raise refusal(f"there is no such key (the keys are: {keys})")
        return self.others


def _is_left_out(shape: Shape, value: object, reading: Reading) -> bool:
    """Models send null for what they mean to leave out. That holds where null is no value."""
    if not says_null(value):
        return False
    attempt = reading.attempt(shape, value)
    return bool(attempt.problems) or attempt.fit is Fit.UNFIT


def _is_unchanged(source: Mapping[Any, object], entries: dict[object, object]) -> bool:
    if not isinstance(source, dict) or len(source) != len(entries):
        return False
    same_keys = all(map(operator.is_, source, entries))
    return same_keys and all(map(operator.is_, source.values(), entries.values()))


ANY_LIST = Items()
ANY_DICT = Record(others=ANYTHING)
