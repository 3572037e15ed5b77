"""The values of one analysis: what each holds, and what is read and written."""

import enum
import functools
import types
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from nbtools.running.overlap import classes, known, objects, reach
from nbtools.running.overlap.findings import SURROUNDINGS, Findings
from nbtools.running.overlap.layers import Layer, TooFarError
from nbtools.running.overlap.objects import MISSING
from nbtools.running.overlap.recognition import Recogniser
from nbtools.running.overlap.values import (
    NOTHING,
    OBJECT,
    SCALAR,
    SCALARS,
    Namespace,
    Own,
    Shared,
    Unknown,
    Value,
    Values,
)

T = TypeVar("T")

_MOST_OBJECTS = 2000
_DEEPEST = 50


class Heap:
    """The values of one analysis. They only ever grow, and `grew` says when they have."""

    def __init__(self, layers: dict[int, Layer], home: str) -> None:
        """`layers` has the data that was already sorted. `home` is the package of the tool."""
        self.findings = Findings()
        self.grew = False
        self.through = ""
        """The helper whose code is being read, if it is not the tool's own."""
        self.callbacks: set[Value] = set()
        """The user's code that a client or a decorator may call at any time."""
        self.shared: dict[frozenset[int], Shared] = {}
        self.made: dict[Hashable, Own] = {}
        self._recogniser = Recogniser(self, layers, home)
        self._met: dict[int, tuple[object, Values]] = {}
        self._methods: dict[type, list[tuple[str, object]]] = {}
        self._opened: dict[Layer, Values] = {}

    def add(self, target: set[T], values: Iterable[T]) -> None:
        size = len(target)
        target.update(values)
        if len(target) != size:
            self.grew = True

    def make(self, site: Hashable, contents: Values = NOTHING, plain: bool = False) -> Own:
        """The value that stands for all that is made at one place."""
        made = self.made.get((site, plain))
        if made is None:
            made = self.made[site, plain] = Own(plain)
        self.add(made.contents, contents)
        return made

    # Obstacles

    def object_to(self, reason: str) -> None:
        if self.through:
            reason += f", through {self.through}"
        self.findings.obstacle = self.findings.obstacle or reason

    def unknown(self, name: str, reason: str = "") -> Values:
        self.object_to(reason or f"it uses {name}")
        self.findings.known_writes.add(SURROUNDINGS)
        self.findings.disturbs = True
        return {Unknown(name)}

    def expose(self, value: object, name: str, reason: str = "") -> Values:
        """Give up on an object, and so on all that it can reach."""
        self.findings.exposed[id(value)] = value
        return self.unknown(name, reason)

    def write(self, key: Hashable, name: str) -> None:
        self.object_to(f"it changes {name}")
        self.findings.known_writes.add(key)
        self.findings.disturbs = True

    def read_surroundings(self, name: str) -> None:
        self.findings.reads_afresh.setdefault(SURROUNDINGS, name)

    def note_name(self, name: str) -> None:
        """Code that uses one of these names can get hold of any variable."""
        if name in reach.REACH_EVERYTHING:
            self.findings.known_writes.add(reach.EVERYTHING)

    # What values hold

    def items(self, values: Values) -> Values:
        """What indexing or iterating may give."""
        found: set[Value] = {SCALAR}
        for value in values:
            if isinstance(value, Own):
                found |= value.contents or {value}
            elif isinstance(value, Shared):
                found |= self.open(value.layer.below, value.name, value.depth + 1)
            elif isinstance(value, Namespace):
                found |= self.members(value)
            elif isinstance(value, Unknown):
                found.add(value)
        return found

    def reach(self, values: Values) -> Values:
        """The values, and all that they hold at any depth."""
        found = set(values)
        newest = values
        while newest:
            newest = self.items(newest) - found
            found |= newest
        return found

    def members(self, namespace: Namespace) -> Values:
        """An enum's choices."""
        if not isinstance(namespace.definition, enum.EnumType):
            return NOTHING
        choices: Iterable[object] = namespace.definition
        return {value for choice in choices for value in self.meet(choice, namespace.name)}

    # Objects in memory

    def methods_of(self, kind: type) -> list[tuple[str, object]]:
        if kind not in self._methods:
            self._methods[kind] = list(classes.methods_of(kind))
            # The findings no longer hold if a method is replaced, or one that runs unseen is added.
            for name in [*known.OBSERVERS, *dict(self._methods[kind])]:
                self.variable(vars(kind), id(kind), name)
        return self._methods[kind]

    def variable(self, namespace: Mapping[str, object], owner: int, name: str) -> object:
        """Read a global or a member. `owner` is the id of its dict or its class."""
        key = (owner, name)
        value = self.findings.observe(key, functools.partial(namespace.get, name, MISSING))
        is_code = callable(value) or type(value) is types.ModuleType
        if value is not MISSING and not is_code:
            self.findings.reads_afresh[key] = name
        return value

    def meet(self, value: object, name: str) -> Values:
        """The values for an object that the code reaches by this name."""
        if type(value) in objects.SCALARS:
            return SCALARS
        if id(value) not in self._met:
            if len(self._met) > _MOST_OBJECTS:
                raise TooFarError
            self._met[id(value)] = (value, self._recogniser.recognise(value, name))
        return self._met[id(value)][1]

    def open(self, layer: Layer, name: str, depth: int) -> Values:
        if layer in self._opened:
            return self._opened[layer]
        if depth > _DEEPEST:
            raise TooFarError
        found: set[Value] = set()
        self._opened[layer] = found
        if layer.value_kinds:
            found.add(OBJECT)
        if layer.data:
            found.add(self._share(layer, name, depth))
        for other in layer.others.values():
            found |= self.meet(other, name)
        return found

    def _share(self, layer: Layer, name: str, depth: int) -> Shared:
        # Data that refers to itself comes round to the same objects, which ends the descent.
        shared = self.shared.setdefault(frozenset(layer.data), Shared(layer, name, depth))
        if layer.changeable:
            self.findings.reads.setdefault(layer.changeable, name)
        return shared
