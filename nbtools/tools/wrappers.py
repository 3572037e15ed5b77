"""The shapes that change how another shape is applied."""

import copy
import enum
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from nbtools.record import LOST
from nbtools.tools import annotations
from nbtools.tools.containers import ANYTHING
from nbtools.tools.reading import AsText, Fit, Reading, Shape, quoted, refusal, says_null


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
        if not reading.is_written:
            return finished
        if isinstance(finished, enum.Enum):
            return finished.value
        return str(finished) if isinstance(finished, Decimal) else finished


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


class Prepared(Wrapper):
    """A type whose input goes first to a validator of the user's, which may take other forms.

    That validator must get what the model wrote. So a value that does not fit as it stands is
    passed on, once `prepare` has shown on a copy that the validator makes it fit. Where there is
    no way to try the validator alone, `prepare` is None and the validator is trusted.
    """

    def __init__(self, inner: Shape, prepare: Callable[[Any], object] | None) -> None:
        super().__init__(inner)
        self._prepare = prepare

    def read(self, value: object, reading: Reading) -> object:
        attempt = reading.attempt(self.inner, value)
        is_text_changed = isinstance(value, str) and attempt.value != value
        if not attempt.problems and not (self._prepare and is_text_changed):
            return reading.adopt(attempt)
        if self._prepare and self._is_left_alone(self._prepare, value, reading):
            return reading.adopt(attempt)
        return ANYTHING.read(value, reading)

    def _is_left_alone(
        self, prepare: Callable[[Any], object], value: object, reading: Reading
    ) -> bool:
        """Raises InvalidArgumentsError if the validator makes something that does not fit."""
        given = ANYTHING.read(value, Reading(reading.names, reading.is_written))
        try:
            prepared = prepare(copy.copy(given))
        except Exception:
            # A conversion may still help. If none does, the real validation reports this error.
            return says_null(value) or not reading.attempt(self.inner, value).problems
        if type(prepared) is type(given) and (prepared == given) is True:
            return True
        self.inner.read(prepared, Reading(None, is_written=False))
        return False
