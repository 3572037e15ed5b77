"""A model's price, and how to read one that the user gives."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from nbtools.errors import ConfigError
from nbtools.record import Usage
from nbtools.util import amounts
from nbtools.util.text import normalize

_MILLION = 1_000_000
_HOW = (
    "price must be the dollars for a million tokens in and out, such as --price 3,15 or "
    "price=(3, 15). It may go on with cached=, cache_write= and, for one search, search=."
)


class Price(NamedTuple):
    """US dollars for a million tokens of each kind, and for one web search."""

    input: float
    output: float
    cached: float | None = None
    """Without this, or `cache_write`, those tokens cost as much as other input."""
    cache_write: float | None = None
    search: float | None = None
    reasoning: float | None = None
    """Without this, reasoning costs as much as other output."""
    request: float | None = None
    """A fee for each request."""

    def of(self, usage: Usage) -> float | None:
        """What one request cost. It is None if it searched, and searches have no price."""
        if usage.searches and self.search is None:
            return None
        cached = min(usage.cached, usage.input)
        written = min(usage.cache_write, usage.input - cached)
        reasoning = min(usage.reasoning, usage.output)
        millionths = (
            (usage.input - cached - written) * self.input
            + cached * _either(self.cached, self.input)
            + written * _either(self.cache_write, self.input)
            + (usage.output - reasoning) * self.output
            + reasoning * _either(self.reasoning, self.output)
        )
        fees = usage.searches * (self.search or 0) + (self.request or 0)
        return millionths / _MILLION + fees

    def __repr__(self) -> str:
        given = [f"{name}={rate}" for name, rate in self._asdict().items() if rate is not None]
        return f"Price({', '.join(given)})"


FREE = Price(0.0, 0.0, search=0.0)

GivenPrice = Sequence[float | None] | Mapping[str, float] | str
"""(3, 15), {"input": 3, "output": 15, "cached": 0.3}, or the text that --price takes."""


def read(given: object) -> Price | None:
    """The price that the user means. Raises ConfigError unless it has one plain reading."""
    if given is None or (isinstance(given, str) and amounts.means_none(given)):
        return None
    try:
        rates = _as_price(given)
        checked: list[Any] = [None if rate is None else _rate(rate) for rate in rates]
    except (TypeError, ValueError):
        raise ConfigError(_HOW) from None
    if None in checked[:2]:
        raise ConfigError(_HOW)
    return Price(*checked)


def _as_price(given: Any) -> Price:
    """Its rates are not checked yet."""
    if isinstance(given, str):
        return _from_text(given)
    if isinstance(given, Mapping):
        return Price(**given)
    # Only the first two have an order that anyone would guess.
    if isinstance(given, Price) or (isinstance(given, tuple | list) and len(given) == 2):
        return Price(*given)
    raise TypeError


def _from_text(text: str) -> Price:
    plain: list[Any] = []
    named: dict[str, Any] = {}
    folded = re.sub(r" ?= ?", "=", normalize(text).lower().strip("()[]"))
    for word in re.split(r"[\s,、/;]+", folded.strip()):
        name, _, rate = word.rpartition("=")
        if name:
            named[name] = rate
        else:
            plain.append(rate)
    if len(plain) > 2:
        raise ValueError
    return Price(*plain, **named)


def _rate(value: Any) -> float:
    if isinstance(value, str):
        value = amounts.read_dollars(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        raise TypeError
    rate = float(value)
    if not 0 <= rate < math.inf:
        raise ValueError
    return rate


def _either(rate: float | None, usual: float) -> float:
    return usual if rate is None else rate
