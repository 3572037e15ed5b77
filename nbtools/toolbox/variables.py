"""A variable that holds a tool's function, and what counts as a new version of that function."""

import functools
import inspect
from dataclasses import dataclass
from typing import Any

from nbtools.errors import ConfigError
from nbtools.record import Json
from nbtools.util.text import suggest

_MOST_WRAPPERS = 100


@dataclass(frozen=True, eq=False)
class Variable:
    """A name, which may be dotted, in the globals of the user's cells."""

    namespace: Json
    name: str

    def value(self) -> Any:
        """What it holds now, or None."""
        first, *attributes = self.name.split(".")
        value = self.namespace.get(first)
        for attribute in attributes:
            value = getattr(value, attribute, None)
        return value

    def is_same(self, other: "Variable | None") -> bool:
        return other is not None and other.namespace is self.namespace and other.name == self.name

    def holds_a_version_of(self, old: object) -> bool:
        """Whether what it holds is the user's own code, or else the same function again.

        An import that happens to use the name is neither. To follow it would offer a model
        something that the user never meant to offer.
        """
        new = self.value()
        if not callable(new):
            return False
        if new is old:
            return True
        function = _innermost(new)
        if getattr(function, "__globals__", None) is self.namespace:
            return True
        return full_name(new) == full_name(old)


def look_up(namespace: Json, dotted: str) -> Any:
    """What a dotted name holds. Raises ConfigError, with a suggestion, if it is not defined."""
    first, *attributes = dotted.split(".")
    if first not in namespace:
        public = [name for name in namespace if not name.startswith("_")]
        raise ConfigError(f"{first} is not defined.{suggest(first, public)}")
    value = namespace[first]
    for attribute in attributes:
        if not hasattr(value, attribute):
            raise ConfigError(f"{dotted} is not defined.{suggest(attribute, dir(value))}")
        value = getattr(value, attribute)
    return value


def full_name(fn: object) -> str:
    """The module and the name of the function behind a callable."""
    function = _innermost(fn)
    module = getattr(function, "__module__", None)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return f"{module}.{name}" if module else str(name)


def code_of(fn: Any) -> object:
    """%autoreload swaps a function's code and keeps the function, so the code tells a version."""
    return getattr(inspect.unwrap(fn), "__code__", None)


def _innermost(fn: Any) -> Any:
    """The function inside any decorators, partials and callable objects."""
    for _ in range(_MOST_WRAPPERS):
        fn = inspect.unwrap(fn)
        if not isinstance(fn, functools.partial):
            break
        fn = fn.func
    if inspect.isroutine(fn):
        return fn
    method = fn.__init__ if isinstance(fn, type) else type(fn).__call__  # type: ignore[misc]
    return method if inspect.isfunction(method) else fn
