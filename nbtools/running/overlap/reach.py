"""What code that cannot be checked could get hold of, and so is taken to write."""

from __future__ import annotations

import collections
import gc
import sys
import types
from collections.abc import Hashable, Iterable, Iterator

from nbtools.running.overlap.objects import CONTAINERS, SCALARS, globals_of, is_installed, names_in
from nbtools.util.imports import is_instance

EVERYTHING = "everything"
"""Stands among a tool's writes for all that there is."""
# Code that names one of these can reach any variable.
REACH_EVERYTHING = frozenset(
    {"eval", "exec", "globals", "get_ipython", "user_ns"}
    | {"__globals__", "f_globals", "f_locals"}
    | {"__import__", "import_module", "modules"}
)

_MOST_OPAQUE_OBJECTS = 2000


def reachable(roots: Iterable[object], follow_code: bool = True) -> Iterator[object]:
    """What code that cannot be checked could get hold of, given these objects, nearest first.

    Containers are followed to their end. Other objects lead on to most of the process, so only
    the nearest of them are looked into.
    """
    pending = collections.deque(roots)
    seen = set()
    opaque = 0
    while pending:
        value = pending.popleft()
        if type(value) in SCALARS or id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        if type(value) in CONTAINERS:
            pending += gc.get_referents(value)
        elif opaque < _MOST_OPAQUE_OBJECTS:
            opaque += 1
            pending += _leads_to(value, follow_code)


def _leads_to(value: object, follow_code: bool) -> list[object]:
    if issubclass(type(value), types.ModuleType | types.FrameType):
        return []
    if is_instance(value, "logging", "Logger"):
        return []
    if not issubclass(type(value), type | types.FunctionType):
        return gc.get_referents(value)
    if is_installed(value):
        return list(getattr(value, "__closure__", None) or ())
    if not follow_code:
        return []
    if isinstance(value, types.FunctionType):
        return _named_by(value)
    return [*vars(value).values(), *getattr(value, "__bases__", ())]


def _named_by(fn: types.FunctionType) -> list[object]:
    names = names_in(fn.__code__)
    named = globals_of(fn) + [sys.modules.get(name) for name in names]
    for module in [value for value in named if type(value) is types.ModuleType]:
        named += [vars(module).get(name) for name in names]
    return [*named, fn.__defaults__, fn.__kwdefaults__, vars(fn)]


def keys_within_reach(roots: Iterable[object]) -> set[Hashable]:
    """The keys of all the objects and variables that unchecked code could write."""
    keys: set[Hashable] = set()
    for value in reachable(roots):
        keys.add(id(value))
        if type(value) is types.FunctionType and not is_installed(value):
            names = names_in(value.__code__)
            keys.update((id(value.__globals__), name) for name in names)
            if names & REACH_EVERYTHING:
                keys.add(EVERYTHING)
    return keys
