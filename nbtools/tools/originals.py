"""Hand a function the very object that was named, where validation only made a copy of it.

pydantic rebuilds every list and dict. A tool that appends to the user's list would then append to
a copy, so each copy that equals its original is swapped back.
"""

import dataclasses
import operator
from typing import Any

from nbtools.tools.reading import Reading
from nbtools.util.imports import is_instance


def restored(read: object, validated: object, reading: Reading) -> object:
    """`validated`, which was made of `read`, with the originals in it. This fills `Names.taken`."""
    if not reading.taken or reading.names is None:
        return validated
    return _Restorer(reading, reading.names.taken).restore(read, validated)


class _Restorer:
    """Walks what was read beside what the validator made of it."""

    def __init__(self, reading: Reading, names_by_id: dict[int, str]) -> None:
        self._taken = {id(taken.converted): taken for taken in reading.taken}
        self._names_by_id = names_by_id
        for taken in reading.taken:
            names_by_id[id(taken.original)] = taken.name

    def restore(self, read: Any, validated: Any) -> object:
        taken = self._taken.get(id(read))
        if taken is None:
            return self._restore_members(read, validated)
        if _is_container(validated) and _is_copy(validated, taken.original):
            return taken.original
        self._names_by_id[id(validated)] = taken.name
        return validated

    def _restore_members(self, read: Any, validated: Any) -> object:
        if isinstance(read, dict):
            self._restore_entries(read, validated)
        elif type(validated) in (list, tuple) and _are_paired(read, validated):
            items = list(map(self.restore, read, validated))
            if not all(map(operator.is_, items, validated)):
                return type(validated)(items)
        return validated

    def _restore_entries(self, read: dict[Any, object], validated: Any) -> None:
        entries = _entries(validated)
        for key in read.keys() & entries.keys():
            entries[key] = self.restore(read[key], entries[key])


def _entries(value: object) -> dict[Any, object]:
    """A dict, or the one in which a dataclass or a model keeps its fields."""
    if isinstance(value, dict):
        return value
    if dataclasses.is_dataclass(value) or is_instance(value, "pydantic.main", "BaseModel"):
        return getattr(value, "__dict__", {})
    return {}


def _are_paired(read: object, validated: Any) -> bool:
    return isinstance(read, list) and len(read) == len(validated)


def _is_container(value: object) -> bool:
    return isinstance(value, list | tuple | dict | set | frozenset)


def _is_copy(copy: Any, original: Any) -> bool:
    if copy is original:
        return True
    if type(copy) is float and type(original) is int:
        # To Python's type checkers, too, a list of ints will do for a list of floats.
        return copy == original
    if not isinstance(original, type(copy)) or isinstance(original, bool):
        return False
    if isinstance(copy, dict):
        return _are_copies(copy, original) and _are_copies(copy.values(), original.values())
    if isinstance(copy, list | tuple):
        return _are_copies(copy, original)
    # NaN is the one value that does not equal its copy.
    return bool(copy == original) or (copy != copy and original != original)


def _are_copies(copies: Any, originals: Any) -> bool:
    if len(copies) != len(originals):
        return False
    return all(map(operator.is_, copies, originals)) or all(map(_is_copy, copies, originals))
