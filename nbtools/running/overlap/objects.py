"""Questions about objects in memory, which are answered without source and run no user code."""

import collections
import functools
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

MISSING = object()
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
SEQUENCES = frozenset({list, tuple, set, frozenset, collections.deque})
# A defaultdict is not here, because reading a missing key writes it.
MAPPINGS = frozenset({dict, collections.OrderedDict, collections.Counter})
CONTAINERS = SEQUENCES | MAPPINGS

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def globals_of(fn: Any) -> list[object]:
    """The global and enclosed objects that a function names directly."""
    if not isinstance(fn, types.FunctionType):
        return []
    named = [fn.__globals__[name] for name in names_in(fn.__code__) if name in fn.__globals__]
    return [*named, *map(cell_value, fn.__closure__ or ())]


def code_blocks(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code itself, and all the code that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_blocks(constant)


@functools.lru_cache(maxsize=2048)
def names_in(code: types.CodeType) -> frozenset[str]:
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
