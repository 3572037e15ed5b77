"""The shapes that change how another shape is applied."""

import enum
from decimal import Decimal
from typing import Any

from nbtools.record import LOST
from nbtools.tools import annotations
from nbtools.tools.choices import shown
from nbtools.tools.containers import ANYTHING, Anything, Items, Record
from nbtools.tools.reading import AsText, Fit, Reading, Shape, quoted, refusal, says_null
from nbtools.tools.written import Numeral, WrittenFloat


class Wrapper(Shape):
    """Does as its inner shape does. A recursive type refers to itself through one of these."""

    def __init__(self, inner: Shape = ANYTHING) -> None:
        self.inner = inner

    @property
    def expected(self) -> str:  # type: ignore[override]
        return self.inner.expected

    def read(self, value: object, reading: Reading) -> object:
        return self.inner.read(value, reading)

    def as_text(self, text: str) -> AsText:
        return self.inner.as_text(text)

    def wants(self, value: object) -> bool:
        return self.inner.wants(value)


class Strict(Wrapper):
    """A type whose author has turned conversion off."""

    def read(self, value: object, reading: Reading) -> object:
        attempt = reading.attempt(self.inner, value)
        if attempt.fit is Fit.CONVERTED:
            raise self.mismatch(value)
        return reading.adopt(attempt)


class Guess(Wrapper):
    """A type that a default or a docstring suggests. It converts, but refuses nothing."""

    def __init__(self, inner: Shape, has_default: bool) -> None:
        super().__init__(inner)
        self._has_default = has_default

    def read(self, value: object, reading: Reading) -> object:
        attempt = reading.attempt(self.inner, value)
        # A null that is refused counts as left out, which gives the default.
        stands_for_default = self._has_default and reading.is_written and says_null(value)
        if attempt.problems and not stands_for_default:
            return ANYTHING.read(value, reading)
        return reading.adopt(attempt)

    def as_text(self, text: str) -> AsText:
        return AsText.POSSIBLE

    def wants(self, value: object) -> bool:
        return self.inner.as_text("") is AsText.REFUSED


class OpenEnum(Wrapper):
    """A Flag, or an enum with a `_missing_` of its own. It takes more values than it lists."""

    def read(self, value: object, reading: Reading) -> object:
        attempt = reading.attempt(self.inner, value)
        if attempt.problems and type(value) in (str, int) and not says_null(value):
            reading.note(Fit.CONVERTED)
            return value
        return reading.adopt(attempt)


class Unfinished(Wrapper):
    """An enum or a Decimal on its way to a validator of the user's, which expects plain JSON."""

    def read(self, value: object, reading: Reading) -> object:
        finished = self.inner.read(value, reading)
        if isinstance(value, enum.Enum | Decimal):
            return finished
        return str(finished) if isinstance(finished, Decimal) else shown(finished)


class OrInstance(Wrapper):
    """A class that has a JSON form. An object of the class needs no reading."""

    def __init__(self, inner: Shape, kinds: tuple[type, ...]) -> None:
        super().__init__(inner)
        self._kinds = kinds

    def read(self, value: object, reading: Reading) -> object:
        if not reading.is_written and isinstance(value, self._kinds):
            return value
        return self.inner.read(value, reading)

    def wants(self, value: object) -> bool:
        return isinstance(value, self._kinds) or self.inner.wants(value)


class Instance(Shape):
    """A class that has no JSON form, so that only a name can stand for its object."""

    def __init__(self, kinds: tuple[Any, ...]) -> None:
        self._kinds = kinds
        self.label = " or ".join(getattr(kind, "__name__", "value") for kind in kinds)
        self.expected = f"the name of a {self.label}"

    def read(self, value: object, reading: Reading) -> object:
        if reading.names is not None:
            if says_null(value):
                raise self.mismatch(value)
            raise refusal(f"should be {self.expected} ({reading.names.options()})")
        if not annotations.fits(value, self._kinds):
            raise refusal(f"this is {quoted(value)}, not a {self.label}")
        return value

    def wants(self, value: object) -> bool:
        return value is LOST or annotations.fits(value, self._kinds)


class _AsWritten(Anything):
    """Any value, with numbers that keep a spelling which a float would lose."""

    def read(self, value: Any, reading: Reading) -> object:
        if not reading.is_written:
            return value
        if isinstance(value, list):
            return Items(self).read(value, reading)
        if isinstance(value, dict):
            return Record(others=self).read(value, reading)
        plain: Any = super().read(value, reading)
        if not isinstance(value, Numeral) or repr(plain) == value.text:
            return plain
        number = WrittenFloat(plain)
        number.text = value.text
        return number


class Prepared(Wrapper):
    """A type whose input goes first to a validator of the user's, which may take other forms.

    So text, and a value that does not fit as it stands, are passed on as the model wrote them.
    A guard then reads whatever the validator makes of them.
    """

    def read(self, value: object, reading: Reading) -> object:
        attempt = reading.attempt(self.inner, value)
        if attempt.problems:
            reading.note(Fit.UNFIT)
            return _AsWritten().read(value, reading)
        if isinstance(value, str) and not attempt.taken:
            reading.note(attempt.fit)
            return value
        return reading.adopt(attempt)
