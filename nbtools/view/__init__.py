"""Everything that draws. Views read a turn, never change it, and need no kernel."""

from collections.abc import Collection, Sequence

from nbtools.models import price_list
from nbtools.record import Turn


def bundle(
    turn: Turn, opened: Collection[str] = (), priced: bool = True, notes: Sequence[str] = ()
) -> dict[str, str]:
    """A turn as plain output, which needs no kernel, trust or JavaScript. `notes` go below it."""
    from nbtools.view import html, text

    if priced:
        load_prices(turn)
    return {"text/html": html.page(turn, opened, notes), "text/plain": text.page(turn, notes)}


def load_prices(turn: Turn) -> None:
    """Import the price list if this turn's cost waits for it. Drawing never does, as it is slow."""
    if awaits_prices(turn):
        price_list.load()


def awaits_prices(turn: Turn) -> bool:
    return not price_list.is_loaded() and turn.usage.is_deferred


def _repr_mimebundle_(turn: Turn, **_: object) -> dict[str, str]:
    return bundle(turn)


# The record knows of no view, so it is from here that a Turn learns to display itself.
Turn._repr_mimebundle_ = _repr_mimebundle_  # type: ignore[attr-defined]
