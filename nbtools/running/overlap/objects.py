"""Questions about objects in memory, which are answered without source and run no user code."""

import collections
import functools
import gc
import os
import sys
import types
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from nbtools.util.imports import is_instance

MISSING = object()
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
SEQUENCES = frozenset({list, tuple, set, frozenset, collections.deque})
# A defaultdict is not here, because reading a missing key writes it.
MAPPINGS = frozenset({dict, collections.OrderedDict, collections.Counter})
CONTAINERS = SEQUENCES | MAPPINGS

EVERYTHING = "everything"
"""Stands among a tool's writes for all that there is."""
# Code that names one of these can reach any variable.
REACH_EVERYTHING = frozenset(
    """__globals__ __import__ eval exec f_globals f_locals get_ipython globals import_module modules
    user_ns""".split()
)

_MOST_OPAQUE_OBJECTS = 2000
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def globals_of(fn: Any) -> list[object]:
    """The global and enclosed objects that a function names directly."""
    if not isinstance(fn, types.FunctionType):
        return []
    named = [fn.__globals__[name] for name in _names(fn.__code__) if name in fn.__globals__]
    return [*named, *map(cell_value, fn.__closure__ or ())]


def code_blocks(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code itself, and all the code that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_blocks(constant)


@functools.lru_cache(maxsize=2048)
def _names(code: types.CodeType) -> frozenset[str]:
    """The names of the globals and the attributes that the code uses, which it keeps as one."""
    return frozenset(name for block in code_blocks(code) for name in block.co_names)


def cell_value(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        # The enclosing function has not assigned this variable yet.
        return MISSING


def package_of(definition: object) -> str:
    """The top package that a function or a class is from."""
    if isinstance(definition, types.FunctionType):
        # `functools.wraps` gives a wrapper the `__module__` of the function that it wraps.
        module = definition.__globals__.get("__name__")
    elif isinstance(definition, types.ModuleType):
        module = vars(definition).get("__name__")
    else:
        module = getattr(definition, "__module__", None)
    return str(module).partition(".")[0]


def is_installed(definition: object) -> bool:
    """Whether a function, class or module is Python's or a library's, rather than the user's."""
    package = package_of(definition)
    if package == "nbtools":
        return True
    if package == "__main__":
        return False
    members = getattr(sys.modules.get(package), "__dict__", {})
    path = members.get("__file__") or next(iter(members.get("__path__", ())), None)
    if path is None:
        return package in sys.stdlib_module_names
    return path.startswith(_STANDARD_LIBRARY) or "-packages" + os.sep in path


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
    names = _names(fn.__code__)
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
            names = _names(value.__code__)
            keys.update((id(value.__globals__), name) for name in names)
            if names & REACH_EVERYTHING:
                keys.add(EVERYTHING)
    return keys
