"""The flags and the rows of %chat that are about limits and prices."""

import dataclasses
from argparse import Namespace
from typing import Any

from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.models import prices
from nbtools.models.prices import Price
from nbtools.settings import Settings
from nbtools.util import amounts

_LIMITS = {
    "cost_limit": (amounts.read_dollars, "US dollars, such as 2 or $0.50"),
    "token_limit": (amounts.read_tokens, "a number of tokens, such as 1,000,000 or 200k"),
}


def read(options: Namespace) -> dict[str, Any]:
    """The attributes of the chat that the flags set, checked so that setting them cannot fail."""
    changes: dict[str, Any] = {}
    for name in _LIMITS:
        words = getattr(options, name)
        if words is not None:
            changes[name] = _limit(name, " ".join(words))
    dataclasses.replace(Settings(), **changes)
    if options.price is not None:
        changes["price"] = prices.read(" ".join(options.price))
    return changes


def _limit(name: str, text: str) -> float | None:
    if amounts.means_none(text):
        return None
    reader, wanted = _LIMITS[name]
    limit = reader(text)
    if limit is None:
        flag = name.replace("_", "-")
        raise ConfigError(
            f"--{flag} takes {wanted}, or none to lift the limit. A model goes before the flags."
        )
    return limit


def rows(chat: Chat, is_bare: bool) -> list[list[str]]:
    """The price that was given, and what was spent of what."""
    found = []
    if chat.price:
        found.append(["Price", _price_in_words(chat.price)])
    has_limit = chat.cost_limit is not None or chat.token_limit is not None
    if has_limit or (is_bare and chat.spending.tokens):
        found.append(["Spent", _spent_in_words(chat)])
    return found


def _price_in_words(price: Price) -> str:
    written = amounts.exact_dollars
    rates = [f"{written(price.input)} in", f"{written(price.output)} out"]
    for name in ("cached", "cache_write", "reasoning"):
        if getattr(price, name) is not None:
            rates.append(f"{written(getattr(price, name))} {name.replace('_', ' ')}")
    facts = [f"{', '.join(rates)} for a million tokens"]
    for name in ("search", "request"):
        if getattr(price, name) is not None:
            facts.append(f"{written(getattr(price, name))} a {name}")
    return " · ".join(facts)


def _spent_in_words(chat: Chat) -> str:
    spending = chat.spending
    facts = []
    cost = amounts.dollars(spending.dollars)
    if chat.cost_limit is not None:
        facts.append(f"{cost} of {amounts.exact_dollars(chat.cost_limit)}")
    elif spending.unpriced_tokens < spending.tokens:
        facts.append(cost)
    if chat.token_limit is None:
        facts.append(f"{spending.tokens:,} tokens")
    else:
        facts.append(f"{spending.tokens:,} of {chat.token_limit:,} tokens")
    if spending.unpriced_tokens:
        facts.append(f"{spending.unpriced_tokens:,} with no known price")
    if chat.spent.estimated:
        facts.append("partly estimated")
    return " · ".join(facts)
