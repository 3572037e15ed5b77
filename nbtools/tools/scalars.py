"""The shapes of single values: text, numbers, truth values and times."""

import datetime
import math
import numbers
import os
import re
from decimal import Decimal

from nbtools.tools.reading import AsText, Fit, Reading, Shape, quoted, refusal, says_null
from nbtools.tools.written import Numeral, WrittenFloat
from nbtools.util.imports import is_instance

_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d{1,9})?")
_NOT_FINITE = re.compile(r"[+-]?(?:inf|infinity|nan)", re.IGNORECASE)
# This is Python's own limit. Without one, 1e999999999 would be written out in full.
_MOST_DIGITS = 4300
# A float keeps any number that has no more digits than this.
_SAFE_DIGITS = 15
_TRUTH_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_BELOW_A_MICROSECOND = re.compile(r"[.,]\d{6}0*+[1-9]")
_MONTHS_OR_YEARS = re.compile(r"[+-]?P[^T]*[YM]")


def _digits(value: object) -> str | None:
    """A number as text, or None for anything else. A truth value is no number."""
    if isinstance(value, Numeral | WrittenFloat):
        return value.text
    if isinstance(value, bool) or is_instance(value, "numpy", "timedelta64"):
        return None
    if isinstance(value, numbers.Integral | Decimal):
        return str(value)
    if isinstance(value, float) or is_instance(value, "numpy", "floating"):
        return repr(float(value))  # type: ignore[arg-type]
    return None


class _Numeric(Shape):
    """A shape that takes a number, or a string that holds one."""

    def exact(self, value: object, reading: Reading) -> Decimal:
        text = _digits(value)
        if isinstance(value, str):
            reading.note(Fit.CONVERTED)
            text = value.strip()
        if text is None or not (_NUMBER.fullmatch(text) or _NOT_FINITE.fullmatch(text)):
            raise self.mismatch(value)
        return Decimal(text)


class Integer(_Numeric):
    """A whole number."""

    expected = "an integer"

    def read(self, value: object, reading: Reading) -> object:
        if type(value) is int:
            return value
        number = self.exact(value, reading)
        if not number.is_finite() or number != number.to_integral_value():
            raise self.mismatch(value)
        if number.adjusted() >= _MOST_DIGITS:
            raise refusal(f"should have at most {_MOST_DIGITS} digits")
        reading.note(Fit.RESPELLED)
        return int(number)


class Float(_Numeric):
    """A number that a float can hold with all the digits that were written."""

    expected = "a number"

    def read(self, value: object, reading: Reading) -> object:
        if type(value) is float:
            return value
        if isinstance(value, Numeral) and _is_plainly_safe(value.text):
            return float(value.text)
        if isinstance(value, int):
            reading.note(Fit.RESPELLED)
        number = self.exact(value, reading)
        nearest = float(number)
        if number.is_finite() and not _has_the_digits(nearest, number):
            raise refusal(
                f"a float cannot hold {quoted(value)} without loss; the nearest is {nearest!r}"
            )
        return nearest


def _is_plainly_safe(text: str) -> bool:
    return len(text) <= _SAFE_DIGITS and "e" not in text.lower()


def _has_the_digits(nearest: float, number: Decimal) -> bool:
    """Whether the float, printed in full or to as many digits, gives the number back."""
    if Decimal(repr(nearest)) == number:
        return True
    places = len(number.as_tuple().digits) - 1
    return Decimal(f"{nearest:.{places}e}") == number


class JsonNumber(_Numeric):
    """JSON's own number, which is finite. An integer stays one, whatever its size."""

    expected = "a number"

    def read(self, value: object, reading: Reading) -> object:
        if type(value) is int or (type(value) is float and math.isfinite(value)):
            return value
        number = self.exact(value, reading)
        if not number.is_finite():
            raise self.mismatch(value)
        if number.as_tuple().exponent == 0 and not isinstance(value, Numeral):
            return INTEGER.read(value, reading)
        return FLOAT.read(value, reading)


class ExactDecimal(_Numeric):
    """A Decimal, with the very digits that were written."""

    expected = "a decimal number"

    def read(self, value: object, reading: Reading) -> object:
        if isinstance(value, Decimal):
            return value
        # Its schema asks for a string, so a string is no conversion, and a number is one.
        if not isinstance(value, str):
            reading.note(Fit.CONVERTED)
        return self.exact(value, Reading(None))

    def wants(self, value: object) -> bool:
        return isinstance(value, Decimal)


class Boolean(Shape):
    """A truth value."""

    expected = "true or false"

    def read(self, value: object, reading: Reading) -> object:
        if isinstance(value, bool) or is_instance(value, "numpy", "bool_"):
            return bool(value)
        word = value.strip().lower() if isinstance(value, str) else _digits(value)
        if word not in _TRUTH_WORDS:
            raise self.mismatch(value)
        reading.note(Fit.CONVERTED)
        return _TRUTH_WORDS[word]


class Null(Shape):
    """None."""

    expected = "null"

    def read(self, value: object, reading: Reading) -> object:
        if not says_null(value):
            raise self.mismatch(value)
        if value is not None:
            reading.note(Fit.CONVERTED)
        return None


class Text(Shape):
    """A string. A number becomes the digits that were written, so 1.50 keeps its zero."""

    expected = "a string"

    def read(self, value: object, reading: Reading) -> object:
        if isinstance(value, str):
            return value
        reading.note(Fit.CONVERTED)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        text = _digits(value)
        # In a column of text, NaN marks a missing value. It is not the word "nan".
        if text is None or _NOT_FINITE.fullmatch(text):
            raise self.mismatch(value)
        return text

    def as_text(self, text: str) -> AsText:
        return AsText.POSSIBLE


class Formatted(Shape):
    """A string in a fixed format, such as a UUID, which the validator will parse."""

    def __init__(self, expected: str) -> None:
        self.expected = expected

    def read(self, value: object, reading: Reading) -> object:
        if says_null(value) or isinstance(value, Numeral | int | float | list | dict):
            raise self.mismatch(value)
        return value


class Temporal(Formatted):
    """A date, a time or a duration. A bare number could be a year, a day or a count of seconds."""

    def read(self, value: object, reading: Reading) -> object:
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            return value
        if not isinstance(value, str) or says_null(value) or _NUMBER.fullmatch(value.strip()):
            raise self.mismatch(value)
        if _BELOW_A_MICROSECOND.search(value):
            raise refusal("should be no finer than a microsecond")
        if _MONTHS_OR_YEARS.match(value):
            raise refusal("should be in days or less, as months and years have no fixed length")
        return value


INTEGER = Integer()
FLOAT = Float()
JSON_NUMBER = JsonNumber()
DECIMAL = ExactDecimal()
BOOLEAN = Boolean()
NULL = Null()
TEXT = Text()

BY_TYPE: dict[object, Shape] = {
    int: INTEGER,
    float: FLOAT,
    Decimal: DECIMAL,
    bool: BOOLEAN,
    type(None): NULL,
    str: TEXT,
}
