"""What it means for a model's arguments to fit a tool."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from nbtools.record import Json
from nbtools.tools.names import Names


class InvalidArgumentsError(Exception):
    """Each problem is a parameter's path and what is wrong there."""

    def __init__(self, problems: list[tuple[tuple[object, ...], str]]) -> None:
        self.problems = problems


@dataclass(slots=True)
class Bound:
    """Validated arguments, ready for the call."""

    values: Json
    """By name, as the user would read them, defaults included."""
    args: list[Any] = field(default_factory=list)
    kwargs: Json = field(default_factory=dict)


class Signature(Protocol):
    description: str
    schema: Json
    untyped: list[str]

    def bind(self, arguments: Json, names: Names) -> Bound:
        """Raises InvalidArgumentsError."""
