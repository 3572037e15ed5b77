"""The rules for arguments and for names, which every kind of tool shares.

Whatever describes a parameter (an annotation, a guess or a JSON Schema) is first compiled to a
`Shape`. A `Reading` then walks what the model wrote beside that shape:

- A value with exactly one lossless reading as its shape is converted, and any other is refused.
- A key that the shape does not know is refused or passed on, but never dropped.
- A string that stands for an object is replaced by it, and the object is read in the same way.

Only then does pydantic or jsonschema see the value. They check constraints and build objects, but
have nothing left to guess, which is where they would make 1970 of a year, or 1 of `true`.
The few checks that must wait until pydantic is under way are in `guards`.

Whether a whole string that equals a name stands for its object depends on the place:

                        {{name}}   a result's name   a variable's name
    no text fits        yes        yes               yes
    any text fits       yes        yes               if the place also wants such an object
    it is a choice      no         no                no
"""

import enum
import json
from collections.abc import Iterable
from typing import NamedTuple

from nbtools.record import LOST
from nbtools.tools.binding import InvalidArgumentsError, Problem
from nbtools.tools.names import Names, is_like_text
from nbtools.tools.written import Numeral
from nbtools.util.text import one_line

_QUOTED_CHARACTERS = 60
_LISTED_CHARACTERS = 400
_NULL_WORDS = ("null", "None")


class Fit(enum.IntEnum):
    """How far a value was from its shape. A union takes the member that is nearest."""

    EXACT = 0
    RESPELLED = 1
    """JSON Schema would call it the same value, as it does 2.0 and 2."""
    CONVERTED = 2
    UNFIT = 3
    """It does not fit as it stands, but a validator of the user's may yet make it."""


class AsText(enum.IntEnum):
    """What a shape would make of a string, were it no name."""

    REFUSED = 0
    POSSIBLE = 1
    LISTED = 2


class Shape:
    """What one place in the arguments takes. Tools share shapes, so a shape holds no state."""

    expected = "a value"
    """Completes the words "should be", for the model."""

    def read(self, value: object, reading: "Reading") -> object:
        """The one lossless reading of a value. Raises InvalidArgumentsError."""
        raise NotImplementedError

    def as_text(self, text: str) -> AsText:
        return AsText.REFUSED

    def wants(self, value: object) -> bool:
        """Whether this object is of the kind that is asked for here, whatever it holds."""
        return False

    def mismatch(self, value: object) -> InvalidArgumentsError:
        return refusal(f"should be {self.expected}, not {quoted(value)}")


class Taken(NamedTuple):
    """An object that was passed by name."""

    name: str
    original: object
    converted: object


class Attempt(NamedTuple):
    """A reading that does not count until it is adopted."""

    value: object
    fit: Fit
    taken: list[Taken]
    problems: list[Problem]


class Reading:
    """One walk over a value. Without `names`, every string is only text."""

    __slots__ = ("_attempts", "fit", "is_written", "names", "taken")

    def __init__(self, names: Names | None, is_written: bool = True) -> None:
        self.names = names
        self.is_written = is_written
        """The model wrote the value. Otherwise it is the user's object, and must not change."""
        self.fit = Fit.EXACT
        self.taken: list[Taken] = []
        self._attempts: dict[tuple[int, int], tuple[object, Attempt]] = {}

    def read(self, shape: Shape, value: object) -> object:
        """Read a value, or the object that it names. Raises InvalidArgumentsError."""
        if self.names is not None and isinstance(value, str):
            name = self.names.find(value)
            if name and _means_object(shape, value, name, self.names):
                return self._read_object(shape, name, self.names)
        return shape.read(value, self)

    def note(self, fit: Fit) -> None:
        self.fit = max(self.fit, fit)

    def attempt(self, shape: Shape, value: object) -> Attempt:
        """Try a shape on a value that is known to be no name.

        Attempts are remembered, or a recursive union would take exponential time.
        """
        key = (id(shape), id(value))
        if key not in self._attempts:
            trial = Reading(self.names, self.is_written)
            trial._attempts = self._attempts
            try:
                attempt = Attempt(shape.read(value, trial), trial.fit, trial.taken, [])
            except InvalidArgumentsError as error:
                attempt = Attempt(None, trial.fit, [], error.problems)
            if not isinstance(value, list | dict | str):
                return attempt
            # The value is kept so that no other can be given its id.
            self._attempts[key] = (value, attempt)
        return self._attempts[key][1]

    def adopt(self, attempt: Attempt) -> object:
        """The value of an attempt. Raises InvalidArgumentsError if it failed."""
        if attempt.problems:
            raise InvalidArgumentsError(attempt.problems)
        self.note(attempt.fit)
        self.taken += attempt.taken
        return attempt.value

    def _read_object(self, shape: Shape, name: str, names: Names) -> object:
        try:
            original = names.look_up(name)
        except ValueError as error:
            raise refusal(str(error)) from None
        inside = Reading(None, is_written=False)
        try:
            converted = shape.read(original, inside)
        except InvalidArgumentsError as error:
            problems = [
                Problem(path, f"{words} (taken from {name})") for path, words in error.problems
            ]
            raise InvalidArgumentsError(problems) from None
        self.note(inside.fit)
        self.taken.append(Taken(name, original, converted))
        return converted


def _means_object(shape: Shape, text: str, name: str, names: Names) -> bool:
    as_text = shape.as_text(text)
    if as_text is not AsText.POSSIBLE:
        return as_text is AsText.REFUSED
    if text != name or not names.is_variable(name):
        return True
    value = names.peek(name)
    if value is LOST:
        # Its type is lost too, so the name means it wherever any object could have been meant.
        return shape.wants(LOST) or shape.wants([]) or shape.wants({})
    return shape.wants(value) and not is_like_text(value)


def says_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and value in _NULL_WORDS)


def refusal(words: str) -> InvalidArgumentsError:
    return InvalidArgumentsError([Problem((), words)])


def listed(words: Iterable[str], separator: str) -> str:
    """Keys or choices, as far as there is room for them in a message."""
    return one_line(separator.join(words), _LISTED_CHARACTERS)


def quoted(value: object) -> str:
    """A value in a few words. Of a container or an object, only the type is told."""
    if isinstance(value, str):
        return json.dumps(one_line(value, _QUOTED_CHARACTERS), ensure_ascii=False)
    if isinstance(value, bool | None):
        return json.dumps(value)
    if isinstance(value, int | float | Numeral):
        return one_line(str(value), _QUOTED_CHARACTERS)
    return f"a {type(value).__name__}"
