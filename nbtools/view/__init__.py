"""Everything that draws. Views read a turn; they never change it."""

from collections.abc import Collection

from nbtools.record import Turn


def bundle(turn: Turn, opened: Collection[str] = (), priced: bool = True) -> dict[str, str]:
    """A turn as plain output, which needs no kernel, trust or JavaScript."""
    from nbtools.view import html, prices, text

    if priced:
        prices.load(turn)
    return {"text/html": html.page(turn, opened), "text/plain": text.page(turn)}
