"""Where to find what a timeline leaves out, in words that stay true in a saved notebook."""

from nbtools.view.outline import Item

_ROUND_ATTRIBUTES = {"round": "", "reasoning": ".reasoning", "said": ".text"}


def to_row(item: Item) -> str:
    """The command that shows a row's details, or else the attribute that holds them."""
    path = item.scope.path
    if item.call is None:
        return f"turn.{path}rounds[{item.number - 1}]{_ROUND_ATTRIBUTES[item.kind]}"
    # %call reaches neither the turns of the user's own Chat nor those inside a tool.
    if item.turn.live.in_magics and not path:
        return f"%call {item.turn.tag}.{item.call_number}"
    return f"turn.{path}calls[{item.call_number - 1}]"


def can_point_to(item: Item) -> bool:
    return item.kind == "call" or item.kind in _ROUND_ATTRIBUTES
