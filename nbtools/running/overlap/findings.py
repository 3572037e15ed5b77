"""What the analysis of one tool found, and the facts that it rests on."""

import functools
from collections.abc import Callable, Hashable, Set

from nbtools.running.overlap import objects, reach

Keys = Set[Hashable]
"""An object's key is its id. A variable's is its cell's id, or its namespace's id and its name."""

SURROUNDINGS = "surroundings"
"""The key of files, the environment and the working directory, which unknown code may change."""


class Findings:
    """What a tool does by itself. Whether it overlaps also depends on what other tools write."""

    def __init__(self) -> None:
        self.obstacle = ""
        """The first reason that was found for it to run alone."""
        self.disturbs = False
        """It may change more than containers and instances, whose readers are all known."""
        self.changes_arguments = False
        self.reads: dict[frozenset[Hashable], str] = {}
        """The changeable objects that it reads, with the names by which it reaches them."""
        self.reads_afresh: dict[Hashable, str] = {}
        """The variables and surroundings that it reads, which may well change between calls."""
        self.returns: set[Hashable] = set()
        """The shared objects that its result may hold."""
        self.known_writes: set[Hashable] = set()
        self.exposed: dict[int, object] = {}
        """The objects that are in the hands of code that is not known."""
        self.held: list[object] = []
        """The user's data, kept so that its ids stay its own."""
        self._facts: dict[Hashable, tuple[Callable[[], object], object]] = {}

    @functools.cached_property
    def writes(self) -> Keys:
        return self.known_writes | reach.keys_within_reach(self.exposed.values())

    @property
    def is_lasting(self) -> bool:
        """Whether `are_current` is all that could outdate these, and they keep no data alive."""
        return not (self.reads or self.exposed or self.held)

    def observe(self, key: Hashable, read: Callable[[], object]) -> object:
        """Read a variable or the like, on whose value the findings then depend."""
        if key not in self._facts:
            self._facts[key] = (read, read())
        return self._facts[key][1]

    def are_current(self) -> bool:
        for read, seen in self._facts.values():
            value = read()
            if value is seen:
                continue
            # One number or string is as safe as another.
            if type(value) not in objects.SCALARS or type(seen) not in objects.SCALARS:
                return False
        return True
