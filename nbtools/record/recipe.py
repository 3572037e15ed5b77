"""How to make a call again without the model.

A recipe is data, so it can be saved, and holds neither source code nor a live object. Its values
are expressions, which are JSON:

    "text", 1, 1.5, true, null, [...]           themselves
    {"tuple": [...]}, {"set": [...]}
    {"dict": [[key, value], ...]}
    {"bytes": "00ff"}
    {"name": "df.price"}                        a mention, or a result
    {"symbol": ["decimal", "Decimal"]}          a module and a dotted name in it
    {"call": ..., "args": [...], "kwargs": {...}}
"""

from dataclasses import dataclass, field
from typing import Any

Expression = Any

USERS_MODULE = "__main__"
"""A symbol of this module is a variable of the user's, and needs no import."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """What was called, with which values, and what was done with the value that it returned."""

    function: Expression = None
    """A symbol, or None if only the chat's toolbox is known to hold the function."""
    builtin: str = ""
    args: list[Expression] = field(default_factory=list)
    kwargs: dict[str, Expression] = field(default_factory=dict)
    as_written: bool = False
    """Some value has no expression, so the model's own arguments must be converted again."""
    taken: list[str] = field(default_factory=list)
    """The mentions and results that the arguments name."""
    variables: dict[str, str] = field(default_factory=dict)
    """The user's variable behind a mention, wherever the mention's own name would mislead."""
    on_executor: bool = False

    awaited: bool = False
    streamed: bool = False
    """It returned an async iterator, which was read into a list."""
    drained: bool = False
    """It returned an iterator, which was read into a list."""
    items_read: int | None = None
    """Set if the iterator was not read to its end."""
    has_value: bool = True
