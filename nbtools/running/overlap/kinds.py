"""The classes among a call's arguments, as they are declared or as they are given."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator
from typing import Any

from nbtools.running.overlap import objects
from nbtools.running.overlap.layers import Layer
from nbtools.tools.tool import Tool

_BUILT_IN = ("builtins", "collections", "types", "typing")


def declared_kinds(tool: Tool) -> frozenset[type]:
    """The classes that a tool's arguments may have, going by its annotations."""
    kinds = set()
    pending = _annotations(tool.fn)
    while pending:
        for part in _parts([pending.pop()]):
            if isinstance(part, type) and part not in kinds and _is_argument_class(part):
                kinds.add(part)
                pending += _annotations(part)
    return frozenset(kinds)


def _is_argument_class(kind: type) -> bool:
    return objects.package_of(kind) not in _BUILT_IN and not typing.is_typeddict(kind)


def _annotations(annotated: Any) -> list[object]:
    if isinstance(annotated, type) and objects.is_installed(annotated):
        return []
    try:
        hints = typing.get_type_hints(annotated, include_extras=True)
    except Exception:
        # Each call is judged by its real arguments, so this only makes a forecast less exact.
        return []
    return [hint for name, hint in hints.items() if name != "return" and name[0] != "_"]


def _parts(hints: Iterable[object]) -> Iterator[object]:
    for hint in hints:
        yield hint
        yield from _parts(typing.get_args(hint))


def kinds_among(values: Iterable[object]) -> frozenset[type]:
    """The classes, other than the built-in ones, that are found in these at any depth."""
    kinds: set[type] = set()
    seen: set[int] = set()
    layer = Layer(values)
    while True:
        kinds |= layer.classes | layer.value_kinds | set(map(type, layer.others.values()))
        if layer.data.keys() <= seen:
            return frozenset(kinds)
        seen |= layer.data.keys()
        layer = layer.below


def has_validators(tool: Tool) -> bool:
    hints = _annotations(tool.fn)
    return any(callable(getattr(part, "func", None)) for part in _parts(hints))
