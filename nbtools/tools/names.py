"""The objects that a call may take by name: mentioned variables and earlier results."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from nbtools.record import LOST, Call, Turn

SHORT_TEXT = 200
"""Up to this length, a mentioned string is simply read. A longer one is passed by its name."""

VERBATIM = object()
"""A parameter of the type `Annotated[str, VERBATIM]` gets its text, even if that is a name."""

OUTPUT = ".output"
"""After a result's name, this gives `read` what the call printed and displayed."""

_NAMES_IN_A_MESSAGE = 30


def spelled(name: str, value: object) -> str:
    """A name as the model is to write it: in braces where the bare word could pass for text."""
    if is_like_text(value) or isinstance(value, bytes | os.PathLike):
        return "{{" + name + "}}"
    return name


def cut_note(name: str, value: object, reader: str) -> str:
    """What follows a value that was cut. `reader` is the name of `read`, if that is offered."""
    words = f"A tool can take the whole of this by its name, {spelled(name, value)}."
    if reader:
        words += f" {how_to_read(name, reader)}"
    return f"\n[{words}]"


def how_to_read(name: str, reader: str) -> str:
    return f"To page through it or search it, call {reader} with the name {name}."


def identifier(name: str) -> str:
    """A name as code can spell it. The mention `d["unit price"]` gives `d_unit_price`."""
    if name.isidentifier():
        return name
    # Without these words, `rows[1]`, `rows[-1]` and `rows[:1]` would all read the same.
    worded = name.replace("[-", "[minus ").replace(":-", ":minus ").replace(":", " to ")
    return re.sub(r"\W+", "_", worded).strip("_")


def root_of(name: str) -> str:
    """The variable at which a mention such as `df.price` starts."""
    return re.split(r"[.\[]", name, maxsplit=1)[0]


def is_like_text(value: object) -> bool:
    """Whether a value is one that a model could have written out in the place of its name."""
    return isinstance(value, str | int | float | None)


def _is_read_only_once(value: object) -> bool:
    """A file can be rewound, and a cursor that holds no rows is there to run queries on."""
    if not isinstance(value, Iterator) or isinstance(value, io.IOBase):
        return False
    return getattr(value, "description", "") is not None


class ResultCounts:
    """How many results each tool has had named. It outlives turns, so no name is used twice."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self.used_up: set[tuple[str, str]] = set()
        """The iterators that a call has had, each as the id of its turn and its name."""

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
    """The names that one turn's calls can use. `turns` ends with the running one.

    `namespace` is the user's, in which a variable may have been bound anew since its mention.
    """

    def __init__(
        self,
        turns: Sequence[Turn],
        counts: ResultCounts,
        namespace: Mapping[str, object] | None = None,
    ) -> None:
        self.turns = turns
        self._counts = counts
        self.namespace = namespace
        self.taken: dict[int, str] = {}
        """The names that the call being validated took, by the object's id."""
        self.found_stale = False
        """Whether that call named an object that is lost, rebound or used up."""

    @cached_property
    def _objects(self) -> dict[str, object]:
        objects: dict[str, object] = {}
        for turn in self.turns:
            objects.update(turn.live.objects)
        return objects

    @cached_property
    def _mentions(self) -> dict[str, Turn]:
        """The last turn that mentioned each variable."""
        return {name: turn for turn in self.turns for name in turn.variables}

    def find(self, text: str) -> str | None:
        """The known name that a whole string spells, bare or in double braces."""
        if text.startswith("{{") and text.endswith("}}"):
            text = text[2:-2].strip()
        return text if text in self._objects else None

    def known(self) -> list[str]:
        """Every name, the oldest first. `look_up` may still refuse one."""
        return list(self._objects)

    def is_variable(self, name: str) -> bool:
        return name in self._mentions

    def peek(self, name: str) -> object:
        return self._objects[name]

    def look_up(self, name: str) -> object:
        """The object of a known name. Raises ValueError with words for the model."""
        problem = self.why_stale(name)
        if problem:
            self.found_stale = True
            raise ValueError(problem)
        return self._objects[name]

    def why_stale(self, name: str) -> str:
        """Why `look_up` would refuse a known name, or nothing."""
        value = self._objects[name]
        if value is LOST:
            return f"{name} was lost when the kernel restarted; {self._remedy(name)}"
        if self._is_rebound(name):
            return (
                f"the variable {root_of(name)} has been given another value since it was "
                f"mentioned; {self._remedy(name)}"
            )
        if self._mention_of(name) in self._counts.used_up:
            return (
                f"{name} can be read only once, and an earlier call has had it; "
                "ask the user to make a list of it"
            )
        return ""

    def hand_over(self) -> None:
        """Note that the call which was just validated is going to run."""
        for name in self.taken.values():
            if _is_read_only_once(self._objects[name]):
                self._counts.used_up.add(self._mention_of(name))

    def _mention_of(self, name: str) -> tuple[str, str]:
        turn = self._mentions.get(name)
        return (turn.id if turn else "", name)

    @property
    def is_empty(self) -> bool:
        return not self._objects

    def _is_rebound(self, name: str) -> bool:
        """A variable that was deleted is not: there is no other object that could be meant."""
        if self.namespace is None or name not in self._mentions:
            return False
        followed = self._mentions[name].live.followed
        if name not in followed:
            return False
        value = followed[name]
        current = self.namespace.get(root_of(name), value)
        if isinstance(current, str) and isinstance(value, str):
            return current != value
        return current is not value

    def give(self, call: Call) -> str:
        """Name a call's value. A replayed call keeps the name that its saved successors use."""
        name = call.ref
        if not name or name in self._objects:
            name = self._free_name(call.name)
        self._counts.reserve(name)
        self._objects[name] = call.value
        return name

    def _free_name(self, tool: str) -> str:
        """It is no variable of the user's either, so that `{{name}}` and `--keep` can use it."""
        name = self._counts.next_name(tool)
        while name in self._objects or name in (self.namespace or ()):
            name = self._counts.next_name(tool)
        return name

    def options(self) -> str:
        if not self._objects:
            return "no variable was mentioned, and no result has a name yet"
        return "the names are: " + ", ".join(list(self._objects)[-_NAMES_IN_A_MESSAGE:])

    def _remedy(self, name: str) -> str:
        if self.is_variable(name):
            return "ask the user to mention it again"
        return "call its tool again"
