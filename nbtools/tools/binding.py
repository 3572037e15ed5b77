"""What it means for a model's arguments to fit a tool."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from nbtools.record import Json
from nbtools.tools.names import Names

MOST_PROBLEMS = 20
"""How many of a validator's complaints about one value reach the model."""


class Problem(NamedTuple):
    """One thing that is wrong with the arguments, in words for the model."""

    path: tuple[object, ...]
    """The parameter's name, and then the keys and indexes that lead to the place."""
    message: str

    @classmethod
    def missing(cls, name: str) -> "Problem":
        return cls((name,), "this is required")

    def under(self, step: object) -> "Problem":
        """The same problem, as seen from the container that holds its place under `step`."""
        return Problem((step, *self.path), self.message)


class InvalidArgumentsError(Exception):
    """The arguments do not fit the tool."""

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems


@dataclass(slots=True)
class Bound:
    """Validated arguments, ready for the call."""

    values: Json
    """By name, as the user would read them, defaults included."""
    args: list[Any] = field(default_factory=list)
    kwargs: Json = field(default_factory=dict)


class Signature(Protocol):
    """What a tool takes: a schema to show the model, and a way to check what it sends."""

    description: str
    schema: Json
    """The JSON Schema of all the parameters, under their real names."""
    untyped: list[str]
    """The parameters of whose type nothing is known."""
    runs_user_code: bool
    """Whether `bind` may run code of the user's, such as a validator or a `__post_init__`."""

    def bind(self, arguments: Json, names: Names) -> Bound:
        """Check and convert a call's arguments. Raises InvalidArgumentsError."""
