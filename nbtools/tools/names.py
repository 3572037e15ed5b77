"""The objects that a call may take by name: mentioned variables and earlier results."""

import re
from collections.abc import Sequence
from functools import cached_property

from nbtools.record import LOST, Call, Turn

# Up to this length, a mentioned string is simply read; a longer one is passed by its name.
SHORT_TEXT = 200


class Names:
    """`turns` ends with the running one. `counts` outlives rewinds, so no name is used twice."""

    def __init__(self, turns: Sequence[Turn], counts: dict[str, int]) -> None:
        self._turns = turns
        self._counts = counts
        self.taken: dict[int, str] = {}
        """The names that the call being validated took, by the object's id."""

    @cached_property
    def _objects(self) -> dict[str, object]:
        return {name: value for turn in self._turns for name, value in turn.objects.items()}

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._objects

    def is_variable(self, name: str) -> bool:
        return any(name in turn.variables for turn in self._turns)

    def peek(self, name: str) -> object:
        return self._objects[name]

    def take(self, name: object) -> object:
        """Raises ValueError with words for the model."""
        if isinstance(name, str):
            name = name.strip().strip("{}`").strip()
        if not isinstance(name, str) or name not in self._objects:
            known = ", ".join(list(self._objects)[-30:])
            options = f"one of: {known}" if known else "there is none yet"
            raise ValueError(
                f"give the name of a mentioned variable or of an earlier result ({options})"
            )
        if (value := self._objects[name]) is LOST:
            again = (
                "ask the user to mention it again"
                if self.is_variable(name)
                else "call its tool again"
            )
            raise ValueError(f"{name} was lost when the kernel restarted; {again}")
        self.taken[id(value)] = name
        return value

    def give(self, call: Call) -> str:
        """Name a call's value. A replayed call keeps the name that its saved successors use."""
        name, stem = call.ref, re.sub(r"\W", "_", call.name)
        while not name or name in self._objects:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        reserve(self._counts, name)
        self._objects[name] = self._turns[-1].objects[name] = call.value
        return name


def reserve(counts: dict[str, int], name: str) -> None:
    if match := re.fullmatch(r"(.*)_([0-9]{1,9})", name):
        counts[match[1]] = max(counts.get(match[1], 0), int(match[2]))
