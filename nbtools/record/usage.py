"""What a request cost, in tokens, web searches and dollars.

The price list is slow to import, so until it has been, a request's `cost` is deferred: the slot is
left empty, and reading it works the cost out. Adding to such a usage defers the sum's cost too.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

Quote = Callable[[], float | None]
"""Works out a deferred cost."""

_settling = threading.RLock()


class _Deferrable:
    """A slot that is no field, so that it is never compared, copied or saved."""

    __slots__ = ("_source",)
    _source: Quote | tuple[Usage, Usage] | None
    """Where a deferred cost will come from: a quote, or the two parts of a sum."""


@dataclass(frozen=True, slots=True)
class Usage(_Deferrable):
    """Tokens. `input` includes `cached` and `cache_write`; `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    searches: int = 0
    """The web searches that the provider ran, which it bills apart from tokens."""
    cost: float | None = None
    """In US dollars, or None if the price of any part is unknown."""
    estimated: bool = False
    """A server left some of the counts out, so they were worked out from the size of the text."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "_source", None)

    @property
    def tokens(self) -> int:
        return self.input + self.output

    @property
    def is_deferred(self) -> bool:
        """Whether reading `cost` may have to import the price list."""
        return self._source is not None

    def deferred(self, quote: Quote) -> Usage:
        """A copy whose cost is asked of `quote` when it is first read."""
        return replace(self)._defer(quote)

    def __add__(self, other: Usage) -> Usage:
        if other is NO_USAGE:
            return self
        if self is NO_USAGE:
            return other
        is_deferred = self._source is not None or other._source is not None
        total = Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
            self.searches + other.searches,
            None if is_deferred else _total_cost(self, other),
            self.estimated or other.estimated,
        )
        if is_deferred:
            return total._defer((self, other))
        return total

    def _defer(self, source: Quote | tuple[Usage, Usage]) -> Usage:
        object.__delattr__(self, "cost")
        object.__setattr__(self, "_source", source)
        return self

    # Type checkers would take this to mean that any attribute exists.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Python comes here for an empty slot. Unpickling leaves `_source` empty."""
            if name == "_source":
                return None
            if name == "cost":
                _settle(self)
            return object.__getattribute__(self, name)


NO_USAGE = Usage()
"""Adding this one makes no new object, which keeps an ordinary round quick."""


def _settle(usage: Usage) -> None:
    """Fill in a deferred cost. A sum may have thousands of parts, so this does not recurse."""
    unsettled = [usage]
    with _settling:
        while unsettled:
            source = unsettled[-1]._source
            if source is None:
                unsettled.pop()
            elif not isinstance(source, tuple):
                _fill(unsettled.pop(), source())
            elif any(part.is_deferred for part in source):
                unsettled += source
            else:
                _fill(unsettled.pop(), _total_cost(*source))


def _fill(usage: Usage, cost: float | None) -> None:
    object.__setattr__(usage, "cost", cost)
    object.__setattr__(usage, "_source", None)


def _total_cost(first: Usage, second: Usage) -> float | None:
    """A part with no price leaves the total unknown, unless that part used nothing."""
    if first.cost is not None and second.cost is not None:
        return first.cost + second.cost
    unpriced, other = (first, second) if first.cost is None else (second, first)
    if unpriced.tokens or unpriced.searches:
        return None
    return other.cost
