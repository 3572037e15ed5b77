"""The shapes that choose: among listed values, or among other shapes."""

import enum
import functools
from collections.abc import Iterable, Sequence

from nbtools.tools import scalars
from nbtools.tools.binding import InvalidArgumentsError
from nbtools.tools.containers import ANYTHING
from nbtools.tools.reading import AsText, Attempt, Fit, Reading, Shape, listed, quoted, refusal


def shown(value: object) -> object:
    """A choice as the model sees it. An enum goes by its names, unless its values are words."""
    if not isinstance(value, enum.Enum):
        return value
    return value.value if _has_words(type(value)) else value.name


@functools.lru_cache(maxsize=64)
def _has_words(kind: type[enum.Enum]) -> bool:
    return all(isinstance(member.value, str) and not member.value.isdigit() for member in kind)


class Choice(Shape):
    """One of some listed values. An enum's member may be given by its name or by its value."""

    def __init__(self, options: Iterable[object]) -> None:
        self._options = list(options)
        self._shown = _by_shape((shown(option), option) for option in self._options)
        members = [option for option in self._options if isinstance(option, enum.Enum)]
        spellings = [(member.name, member) for member in members]
        spellings += [(member.value, member) for member in members]
        self._unshown = _by_shape(spellings)
        self.expected = listed((quoted(shown(option)) for option in self._options), " or ")

    def read(self, value: object, reading: Reading) -> object:
        if isinstance(value, enum.Enum) and value in self._options:
            return value
        matches = _matches(self._shown, value, reading)
        if not matches:
            reading.note(Fit.CONVERTED)
            matches = _matches(self._unshown, value, reading)
        if not matches:
            raise self.mismatch(value)
        return reading.adopt(_nearest(matches, self, value))

    def as_text(self, text: str) -> AsText:
        if text in self._shown.get(scalars.TEXT, ()):
            return AsText.LISTED
        return AsText.REFUSED


_Spellings = dict[Shape, dict[object, object]]


def _by_shape(pairs: Iterable[tuple[object, object]]) -> _Spellings:
    """Each option under its spelling. Types are kept apart, since Python has True equal 1."""
    grouped: _Spellings = {}
    for spelling, option in pairs:
        if isinstance(spelling, bytes):
            spelling = spelling.decode(errors="replace")
        shape = scalars.BY_TYPE.get(type(spelling))
        if shape:
            grouped.setdefault(shape, {})[spelling] = option
    return grouped


def _matches(spellings: _Spellings, value: object, reading: Reading) -> list[Attempt]:
    matches = []
    for shape, options in spellings.items():
        attempt = reading.attempt(shape, value)
        if not attempt.problems and attempt.value in options:
            matches.append(attempt._replace(value=options[attempt.value]))
    return matches


class Either(Shape):
    """A union. The member that needs the least conversion wins, so "7" for `int | str` is text."""

    def __init__(self, members: Sequence[Shape]) -> None:
        self._members = members

    @property
    def expected(self) -> str:  # type: ignore[override]
        return " or ".join(dict.fromkeys(member.expected for member in self._members))

    def read(self, value: object, reading: Reading) -> object:
        attempts = []
        for member in self._members:
            attempt = reading.attempt(member, value)
            if not attempt.problems and attempt.fit is Fit.EXACT:
                return reading.adopt(attempt)
            attempts.append(attempt)
        matches = [attempt for attempt in attempts if not attempt.problems]
        if not matches:
            raise self._failure(attempts, value)
        return reading.adopt(_nearest(matches, self, value))

    def _failure(self, attempts: list[Attempt], value: object) -> InvalidArgumentsError:
        """The problems of the member that came closest, if any got past the value's kind."""
        telling = []
        for member, attempt in zip(self._members, attempts, strict=True):
            if attempt.problems != member.mismatch(value).problems:
                telling.append(attempt.problems)
        if not telling:
            return self.mismatch(value)
        return InvalidArgumentsError(min(telling, key=len))

    def as_text(self, text: str) -> AsText:
        return max(member.as_text(text) for member in self._members)

    def wants(self, value: object) -> bool:
        return any(member.wants(value) for member in self._members)


def either(members: Sequence[Shape]) -> Shape:
    if not members or ANYTHING in members:
        return ANYTHING
    if len(members) == 1:
        return members[0]
    return Either(members)


def _nearest(matches: list[Attempt], shape: Shape, value: object) -> Attempt:
    """The best reading. Raises InvalidArgumentsError if two conversions disagree."""
    best = min(matches, key=lambda match: match.fit)
    rivals = [match.value for match in matches if match.fit is Fit.CONVERTED]
    if best.fit is Fit.CONVERTED and not all(_agree(best.value, rival) for rival in rivals):
        raise refusal(f"{quoted(value)} has more than one reading as {shape.expected}")
    return best


def _agree(one: object, other: object) -> bool:
    if one is other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_agree(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_agree, one, other))
    # An array may be among the values, and its == gives no truth value.
    return isinstance(one, bool) == isinstance(other, bool) and (one == other) is True
