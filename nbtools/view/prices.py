"""What a turn cost at list prices, where the optional genai-prices package knows its model."""

import functools
import importlib
from typing import Any

from nbtools.record import Round, Turn

_package: Any = None


def load(turn: Turn) -> bool:
    """Import the price list, which is slow, if this turn could use it. True if that was new."""
    global _package
    if _package is None and any(map(_billed, turn.rounds)):
        _package = _imported()
        return _package is not None
    return False


@functools.cache
def _imported() -> Any:
    try:
        return importlib.import_module("genai_prices")
    except ImportError:
        return None


def cost(turn: Turn) -> float | None:
    rounds = [round for round in turn.rounds if round.usage.input and _billed(round)]
    costs = [_cost(round) for round in rounds] if _package else []
    return sum(cost for cost in costs if cost) if costs and None not in costs else None


def _billed(round: Round) -> bool:
    return round.host not in ("", "local") and not (round.replayed or round.scripted)


def _cost(round: Round) -> float | None:
    return _price(round.model, round.host, round.usage)


@functools.lru_cache(maxsize=1024)
def _price(model: str, host: str, usage: Any) -> float | None:
    counted = _package.Usage(
        input_tokens=usage.input, output_tokens=usage.output,
        cache_read_tokens=usage.cached, cache_write_tokens=usage.cache_write,
    )  # fmt: skip
    # The host's own price if it is known, else that of the model's maker.
    for where in ({"provider_api_url": f"https://{host}"}, {}):
        try:
            return float(_package.calc_price(counted, model_ref=model, **where).total_price)
        except (LookupError, ValueError):
            continue
    return None
