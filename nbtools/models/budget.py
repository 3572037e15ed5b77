"""What a chat has spent, and the limits that a request must pass.

`Spending` lasts as long as its chat, and only grows. A `Budget` is that with the limits of one
turn or map, and with the budgets of the chats whose tools it runs in. Each attempt at a request is
admitted by all of them just before it is sent, and charged to all of them as it ends.

A request's cost is known only afterwards, so one at a time can pass a limit by one request. To keep
many at a time from doing worse, each holds a generous guess at its own cost while it is in flight.
Another starts only if what is spent and held leaves room, and otherwise waits for them to end.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace

from nbtools.errors import BudgetError
from nbtools.models import price_list
from nbtools.models.tariff import Tariff
from nbtools.record import Usage
from nbtools.stopping.token import CancelToken
from nbtools.util import amounts

_POLL_SECONDS = 0.02
# With no `max_tokens`, a reply is expected to be this long, or as long as the longest so far.
_EXPECTED_OUTPUT = 4000
# Text takes about four bytes a token, and digits take fewer.
_EXPECTED_BYTES_PER_TOKEN = 2

# A request is admitted by several budgets at once, so they share one lock.
_changed = threading.Condition()


class Spending:
    """All that one chat's requests have used. Nothing is ever taken off."""

    def __init__(self) -> None:
        self.tokens = 0
        self.held: list[Hold] = []
        """The requests that are in flight under a limit."""
        self.largest = Usage()
        """The most input, output and searches that any one request has had."""
        self._priced = Usage()
        self._unpriced = Usage()
        self._deferred: list[Usage] = []

    def add(self, usage: Usage) -> None:
        with _changed:
            self.tokens += usage.tokens
            self._note_size(usage)
            self._deferred.append(usage)
            if price_list.is_at_hand(self._deferred[0]) and price_list.is_at_hand(usage):
                self._sort()

    @property
    def total(self) -> Usage:
        with _changed:
            return sum(self._deferred, self._priced + self._unpriced)

    @property
    def dollars(self) -> float:
        """The cost of the requests whose price is known. This may import the price list."""
        self._sort()
        # Ten dimes must reach a limit of one dollar, which as floats they do not.
        return round(self._priced.cost or 0.0, 10)

    @property
    def unpriced_tokens(self) -> int:
        self._sort()
        return self._unpriced.tokens

    def _sort(self) -> None:
        with _changed:
            # An Interrupt during the slow import must not leave the list half counted.
            if any(usage.is_deferred for usage in self._deferred):
                price_list.load()
            while self._deferred:
                usage = self._deferred.pop()
                if usage.cost is None:
                    self._unpriced += usage
                else:
                    self._priced += usage

    def _note_size(self, usage: Usage) -> None:
        old = self.largest
        if usage.input > old.input or usage.output > old.output or usage.searches > old.searches:
            self.largest = Usage(
                max(usage.input, old.input),
                max(usage.output, old.output),
                searches=max(usage.searches, old.searches),
            )


@dataclass(frozen=True, slots=True)
class Request:
    """What is known of a request before it is sent."""

    tariff: Tariff
    size: int
    """The bytes of its body."""
    max_tokens: int | None

    def expected(self, largest: Usage) -> Usage:
        """A generous guess at what it will use, given the largest requests so far."""
        input = max(self.size // _EXPECTED_BYTES_PER_TOKEN, largest.input)
        output = self.max_tokens or max(_EXPECTED_OUTPUT, largest.output)
        searches = max(largest.searches, 1) if self.tariff.offers_search else 0
        return Usage(input, output, searches=searches)


@dataclass(frozen=True, eq=False, slots=True)
class Hold:
    """What is set aside for a request in flight."""

    spending: Spending
    tokens: int
    dollars: float


@dataclass(frozen=True, eq=False)
class Budget:
    """A chat's spending under its limits, and under those of the chats above it."""

    spending: Spending = field(default_factory=Spending)
    cost_limit: float | None = None
    token_limit: int | None = None
    above: tuple[Budget, ...] = ()

    def within(self, outer: Budget) -> Budget:
        """This budget, for a chat that runs in a tool of the turn that has `outer`."""
        return replace(self, above=(*self.above, outer, *outer.above))

    def check(self, tariff: Tariff) -> None:
        """Raise BudgetError if it is already plain that no request to this model may start."""
        for budget in self._limited():
            if budget.cost_limit is not None:
                tariff.required_price(0)
            with _changed:
                if not budget.spending.held:
                    budget._require_room(tariff, is_own=budget is self)

    def admit(self, request: Request, token: CancelToken) -> list[Hold]:
        """Wait until the request may start, or raise BudgetError. `settle` must follow."""
        limited = self._limited()
        if not limited:
            return []
        with _changed:
            # Even at a limit this waits, since the error ends a map, and would cut off replies
            # that are already being paid for.
            while any(budget._is_crowded() for budget in limited):
                _changed.wait(_POLL_SECONDS)
                token.check()
            for budget in limited:
                budget._require_room(request.tariff, is_own=budget is self)
            holds = [budget._hold(request) for budget in limited]
            for hold in holds:
                hold.spending.held.append(hold)
            return holds

    def settle(self, holds: list[Hold], usage: Usage | None) -> None:
        """An attempt has ended. `usage` is None if it was not billed."""
        with _changed:
            for hold in holds:
                hold.spending.held.remove(hold)
            if usage is not None:
                # A chat that is its own tool is in the chain twice, and pays once.
                for spending in {budget.spending for budget in (self, *self.above)}:
                    spending.add(usage)
            if holds:
                _changed.notify_all()

    def _limited(self) -> list[Budget]:
        return [
            budget
            for budget in (self, *self.above)
            if budget.cost_limit is not None or budget.token_limit is not None
        ]

    def _hold(self, request: Request) -> Hold:
        expected = request.expected(self.spending.largest)
        dollars = None
        if self.cost_limit is not None:
            dollars = request.tariff.required_price(expected.input).of(expected)
        return Hold(self.spending, expected.tokens, dollars or 0.0)

    def _is_crowded(self) -> bool:
        """Whether the requests in flight may use up what is left."""
        spending = self.spending
        if not spending.held:
            return False
        if not spending.tokens:
            return True  # The first request goes alone, to show what one uses.
        if self.token_limit is not None:
            held_tokens = sum(hold.tokens for hold in spending.held)
            if spending.tokens + held_tokens >= self.token_limit:
                return True
        if self.cost_limit is None:
            return False
        held_dollars = sum(hold.dollars for hold in spending.held)
        committed = spending.dollars + held_dollars
        return committed > 0 and committed >= self.cost_limit

    def _require_room(self, tariff: Tariff, is_own: bool) -> None:
        tokens = self.spending.tokens
        if self.token_limit is not None and tokens >= self.token_limit:
            spent = f"used {tokens:,} tokens of its token_limit of {self.token_limit:,}"
            raise _reached(spent, "token_limit", "N", is_own)
        if self.cost_limit is None:
            return
        dollars = self.spending.dollars
        if dollars < self.cost_limit:
            return
        # A limit of nothing is a way to allow only free models.
        if dollars == 0 and not any(tariff.required_price(0)):
            return
        limit = amounts.exact_dollars(self.cost_limit)
        spent = f"spent {amounts.dollars(dollars)} of its cost_limit of {limit}"
        raise _reached(spent, "cost_limit", "USD", is_own)


def _reached(spent: str, setting: str, value: str, is_own: bool) -> BudgetError:
    who = "This chat" if is_own else "The chat whose tool is running"
    flag = setting.replace("_", "-")
    return BudgetError(
        f"{who} has {spent}, so no more requests are sent. The work so far is kept. "
        f"Raise the limit with %chat --{flag} {value} (chat.{setting} = {value} in Python), or "
        'lift it with none. Then ask "go on", or run the same map again.'
    )
