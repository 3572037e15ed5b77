"""The objects that a call may take by name: mentioned variables and earlier results."""

import re
from collections.abc import Sequence
from functools import cached_property

from nbtools.record import LOST, Call, Turn

SHORT_TEXT = 200
"""Up to this length, a mentioned string is simply read. A longer one is passed by its name."""

_NAMES_IN_A_MESSAGE = 30


class ResultCounts:
    """How many results each tool has had named. It outlives turns, so no name is used twice."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def next_name(self, tool: str) -> str:
        stem = re.sub(r"\W", "_", tool)
        number = self._counts.get(stem, 0) + 1
        self._counts[stem] = number
        return f"{stem}_{number}"

    def reserve(self, name: str) -> None:
        """Never give out this name, or an earlier one of its tool."""
        match = re.fullmatch(r"(.*)_([0-9]{1,9})", name)
        if match:
            stem, number = match.groups()
            self._counts[stem] = max(self._counts.get(stem, 0), int(number))


class Names:
    """The names that one turn's calls can use. `turns` ends with the running one."""

    def __init__(self, turns: Sequence[Turn], counts: ResultCounts) -> None:
        self._turns = turns
        self._counts = counts
        self.taken: dict[int, str] = {}
        """The names that the call being validated took, by the object's id."""

    @cached_property
    def _objects(self) -> dict[str, object]:
        objects: dict[str, object] = {}
        for turn in self._turns:
            objects.update(turn.live.objects)
        return objects

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._objects

    def is_variable(self, name: str) -> bool:
        return any(name in turn.variables for turn in self._turns)

    def peek(self, name: str) -> object:
        return self._objects[name]

    def take(self, written: object) -> object:
        """The object that a model named. Raises ValueError with words for the model."""
        name = written.strip().strip("{}`").strip() if isinstance(written, str) else None
        if name is None or name not in self._objects:
            raise ValueError(
                f"give the name of a mentioned variable or of an earlier result ({self._options()})"
            )
        value = self._objects[name]
        if value is LOST:
            raise ValueError(f"{name} was lost when the kernel restarted; {self._remedy(name)}")
        self.taken[id(value)] = name
        return value

    def give(self, call: Call) -> str:
        """Name a call's value. A replayed call keeps the name that its saved successors use."""
        name = call.ref
        while not name or name in self._objects:
            name = self._counts.next_name(call.name)
        self._counts.reserve(name)
        self._objects[name] = call.value
        return name

    def _options(self) -> str:
        if not self._objects:
            return "there is none yet"
        return "one of: " + ", ".join(list(self._objects)[-_NAMES_IN_A_MESSAGE:])

    def _remedy(self, name: str) -> str:
        if self.is_variable(name):
            return "ask the user to mention it again"
        return "call its tool again"
