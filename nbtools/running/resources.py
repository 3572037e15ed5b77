"""Find the values that hold a lock or unwritten data for as long as they are alive."""

import gc
import io
import itertools
import logging
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

from nbtools.util.imports import is_instance

_MOST_OBJECTS = 300
# A traceback or a paused generator has frames, which may hold anything.
_WITH_FRAMES = (types.TracebackType, types.FrameType, types.GeneratorType, types.AsyncGeneratorType)
_LASTING = (type, types.ModuleType, types.BuiltinFunctionType, logging.Logger)
_PLAIN = frozenset((str, bytes, int, float, bool, type(None)))


class Search:
    """Looks for open files, database connections and cursors, in values and in what they hold."""

    def __init__(self, lasting: Iterable[object]) -> None:
        """`lasting` are objects that stay alive anyway, so that keeping them changes nothing."""
        self._harmless = set(map(id, lasting))
        self.found_a_connection = False
        """One that may be in a transaction is among all that was found."""

    def finds_one_in(self, value: object) -> bool:
        """The nearest objects are looked at first, and only so many of them."""
        found = False
        seen: set[int] = set()
        waiting = deque([value])
        while waiting and len(seen) < _MOST_OBJECTS:
            item = waiting.popleft()
            if type(item) in _PLAIN or id(item) in seen or id(item) in self._harmless:
                continue
            if issubclass(type(item), _LASTING):
                continue
            seen.add(id(item))
            if _is_resource(item):
                found = True
                self.found_a_connection |= _may_be_in_a_transaction(item)
            else:
                waiting.extend(itertools.islice(_held_by(item), _MOST_OBJECTS))
        return found


def _may_be_in_a_transaction(resource: Any) -> bool:
    if is_instance(resource, "sqlite3", "Cursor"):
        resource = resource.connection
    if not is_instance(resource, "sqlite3", "Connection"):
        return hasattr(type(resource), "rollback") or hasattr(type(resource), "fetchone")
    try:
        return bool(resource.in_transaction)
    except Exception:
        return False  # It is closed.


def _is_resource(value: object) -> bool:
    """Only the type is asked, since reading an attribute of any object could do anything."""
    kind = type(value)
    if type(value) is io.FileIO:
        return not value.closed
    if issubclass(kind, io.IOBase):
        return False  # If there is a file below it, the search comes to that.
    if kind in _WITH_FRAMES or hasattr(kind, "rollback") or hasattr(kind, "fetchone"):
        return True
    return hasattr(kind, "flush") and hasattr(kind, "close")


def _held_by(value: object) -> Iterable[object]:
    if type(value) is dict:
        return value.values()
    if type(value) is list or type(value) is tuple or type(value) is set:
        return value
    if type(value) is types.FunctionType:
        return value.__closure__ or ()
    return gc.get_referents(value)
