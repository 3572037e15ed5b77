"""What a request cost, in tokens, web searches and dollars."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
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

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
            self.searches + other.searches,
            _total_cost(self, other),
            self.estimated or other.estimated,
        )


def _total_cost(first: Usage, second: Usage) -> float | None:
    """A part with no price leaves the total unknown, unless that part used nothing."""
    if first.cost is not None and second.cost is not None:
        return first.cost + second.cost
    unpriced, other = (first, second) if first.cost is None else (second, first)
    if unpriced.tokens or unpriced.searches:
        return None
    return other.cost
