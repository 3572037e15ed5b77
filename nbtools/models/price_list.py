"""List prices, from the data that comes with the optional genai-prices package.

The package is slow to import, so that waits until a price is needed. Its updater, which would
fetch newer prices, is never started.
"""

import functools
import importlib
from datetime import datetime
from typing import Any

from nbtools.models.prices import Price
from nbtools.record import Usage

_is_loaded = False


def is_loaded() -> bool:
    """Whether looking up a price is quick from now on."""
    return _is_loaded


def is_at_hand(usage: Usage) -> bool:
    """Whether `usage.cost` can be read with no wait."""
    return _is_loaded or not usage.is_deferred


def is_installed() -> bool:
    return _package() is not None


def load() -> None:
    _package()


def find(model: str, host: str, input_tokens: int, when: datetime) -> Price | None:
    """The price of a request. Some depend on its size, or on the time of day."""
    entry = _entry(model, host)
    if entry is None:
        return None
    # The package's own arithmetic takes longer than all the rest of a round.
    listed = vars(entry.get_prices(when))
    rates = {key: _rate(value, input_tokens) for key, value in listed.items() if value is not None}
    if rates and not rates.keys() & {"input_mtok", "output_mtok"}:
        return None  # It is billed by something other than tokens.
    searches = rates.get("web_searches_kcount")
    return Price(
        input=rates.get("input_mtok", 0.0),
        output=rates.get("output_mtok", 0.0),
        cached=rates.get("cache_read_mtok"),
        cache_write=rates.get("cache_write_mtok"),
        search=None if searches is None else searches / 1000,
        reasoning=rates.get("output_reasoning_mtok"),
        request=rates.get("requests_kcount", 0.0) / 1000 or None,
    )


def _rate(listed: Any, input_tokens: int) -> float:
    """The highest tier that a request reaches sets the rate of all its tokens."""
    rate = getattr(listed, "base", listed)
    for tier in getattr(listed, "tiers", ()):
        if input_tokens > tier.start:
            rate = tier.price
    return float(rate)


@functools.lru_cache(maxsize=1024)
def _entry(model: str, host: str) -> Any:
    """The host's own entry if there is one, or else that of the model's maker."""
    package = _package()
    if package is None:
        return None
    for provider in ({"provider_api_url": f"https://{host}"}, {}):
        try:
            return package.calc_price(package.Usage(), model_ref=model, **provider).model
        except (LookupError, ValueError):
            continue
    return None


@functools.cache
def _package() -> Any:
    """The package, or None. The cache keeps a missing package from being looked for again."""
    global _is_loaded
    try:
        package = importlib.import_module("genai_prices")
        # It would otherwise import its data at the first look-up.
        package.data_snapshot.get_snapshot()
    except ImportError:
        package = None
    _is_loaded = True
    return package
