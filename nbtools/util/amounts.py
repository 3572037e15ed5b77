"""Dollars and counts of tokens, read as people type them and written as they read them."""

import re
from decimal import Decimal

from nbtools.util.text import normalize

_NONE = ("none", "off", "no", "unlimited", "default")
# A comma only ever groups thousands. `1,5` may mean one and a half, so it is not read as 15.
_NUMBER = r"(?P<number>(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?P<power>e[+-]?\d{1,2})?"
_DOLLARS = re.compile(rf"(?:us\$|usd|\$)? ?{_NUMBER} ?(?:\$|usd|dollars?|美元)?")
_TOKENS = re.compile(rf"{_NUMBER} ?(?P<unit>[kmb千万亿]?)(?: ?tokens?)?")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "千": 10**3, "万": 10**4, "亿": 10**8}


def means_none(text: str) -> bool:
    """Whether this is a word that lifts a limit or drops a price."""
    return _folded(text) in _NONE


def read_dollars(text: str) -> float | None:
    """An amount such as 2, $2 or 0.50 USD. None if it is no such thing."""
    found = _DOLLARS.fullmatch(_folded(text))
    if not found:
        return None
    return float(_number(found))


def read_tokens(text: str) -> int | None:
    """A count such as 1,000,000, 200k or 20万. None if it is no such thing."""
    found = _TOKENS.fullmatch(_folded(text))
    if not found:
        return None
    tokens = _number(found) * _UNITS[found["unit"]]
    # With no unit, `200.000` is how much of the world writes 200,000.
    is_ambiguous = "." in found["number"] and not (found["unit"] or found["power"])
    if is_ambiguous or tokens != int(tokens):
        return None
    return int(tokens)


def dollars(amount: float) -> str:
    """Cents, or for less than ten of them, enough places to tell it from nothing."""
    if amount >= 0.1 or amount == 0:
        return f"${amount:,.2f}"
    if amount >= 0.0001:
        return f"${amount:.4f}"
    return f"${amount:.6f}"


def exact_dollars(amount: float) -> str:
    """An amount that the user gave, with no digit lost."""
    return "$" + f"{amount:,.10f}".rstrip("0").rstrip(".")


def _folded(text: str) -> str:
    return normalize(text).lower().replace("_", "").replace("。", ".")


def _number(found: re.Match[str]) -> Decimal:
    return Decimal(found["number"].replace(",", "") + (found["power"] or ""))
