"""What an expression may be. Each value here stands for any number of objects of a real call."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias, TypeGuard, TypeVar

from nbtools.running.overlap.known import Rule
from nbtools.running.overlap.layers import Layer

if TYPE_CHECKING:
    from nbtools.running.overlap.scopes import Function

T = TypeVar("T")


class Own:
    """All that one place in the code makes. The call may change it, though not all it holds."""

    def __init__(self, plain: bool = False) -> None:
        self.plain = plain
        """It is of a built-in type or one of `classes`, and so has no library's methods."""
        self.contents: set[Value] = set()
        self.classes: set[type] = set()
        self.private = False
        """It cannot be shared between threads, even to be read."""
        self.is_client = False
        """Its `get` makes a request, rather than giving a part of it."""
        self.kept: tuple[Hashable, str] | None = None
        """Set for what outlives the call after all, as in a cache: its key, and words for it."""


@dataclass(eq=False)
class Shared:
    """Containers and instances that were there before the call, and are reached through `name`."""

    layer: Layer
    name: str
    depth: int


@dataclass(frozen=True)
class Namespace:
    """A module, or a class of the user's. A library's module is known by its name alone."""

    definition: object
    name: str


@dataclass(frozen=True)
class Listed:
    """A function, a class or a method that the tables describe."""

    rule: Rule
    name: str


@dataclass(frozen=True)
class Method:
    """An attribute of a built-in or a library's object, which may turn out to be called."""

    receiver: Value
    name: str


@dataclass(frozen=True)
class Partial:
    """Something callable with arguments already given, as a bound method has its `self`."""

    callees: frozenset[Value]
    first: frozenset[Value] | None = None
    others: frozenset[Value] = frozenset()


@dataclass(frozen=True)
class Cached:
    """A function under `lru_cache`, whose results all calls share."""

    callees: frozenset[Value]
    key: int
    name: str


@dataclass(frozen=True)
class Unknown:
    """Anything else. It may do anything with whatever it is given."""

    name: str


Value: TypeAlias = (
    "Own | Shared | Function | Namespace | Listed | Method | Partial | Cached | Unknown"
)
Values: TypeAlias = "Set[Value]"

SCALAR = Own(plain=True)
"""Any number, string or the like. Nothing is ever kept in it."""
OBJECT = Own()
"""Any unchangeable object of a library's, such as a path. Nothing is ever kept in it."""
NOTHING: Values = frozenset()
SCALARS: Values = frozenset({SCALAR})


def only(kind: type[T], values: Values) -> set[T]:
    return {value for value in values if isinstance(value, kind)}


def code_among(values: Values) -> Values:
    """The values that are not data, such as functions, classes and modules."""
    return {value for value in values if not isinstance(value, Own | Shared)}


def is_librarys(value: Value) -> bool:
    """Whether this may be an object of a library's, with methods that are known only by name."""
    return isinstance(value, Own) and not value.plain


def library_objects(values: Values) -> Values:
    return set(filter(is_librarys, values))


def is_the_calls_own(value: Value) -> TypeGuard[Own]:
    """Whether the call made this, and nothing keeps it for other calls."""
    return isinstance(value, Own) and value.kept is None


def classes_of(values: Values) -> set[type]:
    """The user's classes of which these may be instances."""
    kinds: set[type] = set()
    for value in values:
        if isinstance(value, Own):
            kinds |= value.classes
        elif isinstance(value, Shared):
            kinds |= value.layer.classes
    return kinds


@dataclass
class Arguments:
    """What a call is given."""

    site: Hashable
    """The place of the call, which stands for all that is made there."""
    positional: list[Values] = field(default_factory=list)
    keywords: dict[str, Values] = field(default_factory=dict)
    spread: Values = NOTHING
    """What may go to any parameter, as with `*` and `**`."""
    written: ast.Call | None = None
    """The call as it is written, if a guard can rely on that."""

    def after(self, first: Values) -> Arguments:
        positional = [first, *self.positional]
        return Arguments(self.site, positional, self.keywords, self.spread, self.written)

    def first(self) -> Values:
        return self.positional[0] if self.positional else self.all()

    def rest(self) -> Values:
        """The positional arguments after the first."""
        return set(self.spread).union(*self.positional[1:])

    def named(self) -> Values:
        return set(self.spread).union(*self.keywords.values())

    def all(self) -> Values:
        return set(self.spread).union(*self.positional, *self.keywords.values())
