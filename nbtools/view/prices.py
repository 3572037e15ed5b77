"""What a turn cost at list prices, where the optional genai-prices package knows its model.

That package is slow to import, so `cost` never imports it. A caller that has time to spare calls
`load` first, and until someone has, no turn has a cost.
"""

import functools
import importlib
from typing import Any

from nbtools.record import Round, Turn, Usage
from nbtools.util import urls

_package: Any = None


def load(turn: Turn) -> bool:
    """Import the price list if this turn could use it. True if this call was the one that did."""
    global _package
    if _package is not None:
        return False
    if not any(map(_is_billed, turn.rounds)):
        return False
    _package = _import_package()
    return _package is not None


def cost(turn: Turn) -> float | None:
    """In US dollars. It is None unless every billed round has a known price."""
    if _package is None:
        return None
    billed = [round for round in turn.rounds if round.usage.input and _is_billed(round)]
    if not billed:
        return None
    costs = []
    for round in billed:
        price = _price(round.model, round.host, round.usage)
        if price is None:
            return None
        costs.append(price)
    return sum(costs)


@functools.cache
def _import_package() -> Any:
    """The package, or None. The cache keeps a missing package from being looked for again."""
    try:
        return importlib.import_module("genai_prices")
    except ImportError:
        return None


def _is_billed(round: Round) -> bool:
    """A host that takes no key cannot charge, and neither does this computer."""
    if round.replayed or round.scripted or round.keyless or round.host in ("", "local"):
        return False
    url = urls.split(f"http://{round.host}")
    return url is not None and not urls.is_loopback(url.hostname or "")


@functools.lru_cache(maxsize=1024)
def _price(model: str, host: str, usage: Usage) -> float | None:
    """The host's own price if that is known, or else the price of the model's maker."""
    tokens = _package.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
    )
    at_host = _look_up(tokens, model, provider_api_url=f"https://{host}")
    if at_host is not None:
        return at_host
    return _look_up(tokens, model)


def _look_up(tokens: Any, model: str, **provider: str) -> float | None:
    try:
        return float(_package.calc_price(tokens, model_ref=model, **provider).total_price)
    except (LookupError, ValueError):
        return None
