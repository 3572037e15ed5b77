"""The user's own rules for what a model sees of a type."""

from collections.abc import Callable
from typing import Any, TypeVar

Formatter = Callable[[Any], object]
F = TypeVar("F", bound=Formatter)

_formatters: dict[type, Formatter] = {}


def formatter(kind: type) -> Callable[[F], F]:
    """Say what a model sees of a type and its subclasses.

        @formatter(Invoice)
        def _(invoice):
            return f"Invoice {invoice.number}, total {invoice.total}"

    Return text, or any other value, which is then described as usual.
    """

    def register(fn: F) -> F:
        _formatters[kind] = fn
        return fn

    return register


def formatter_for(value: object) -> Formatter | None:
    """The formatter of the value's class, or else of its nearest base that has one."""
    if not _formatters:
        return None
    for kind in type(value).__mro__:
        if kind in _formatters:
            return _formatters[kind]
    return None
