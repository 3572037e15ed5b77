"""Instances of the user's classes: making one, and the methods that run without being named."""

from __future__ import annotations

import enum
from collections.abc import Container, Hashable
from typing import TYPE_CHECKING

from nbtools.running.overlap import classes, known, objects, reach
from nbtools.running.overlap.values import (
    SCALAR,
    Arguments,
    Listed,
    Namespace,
    Own,
    Value,
    Values,
    classes_of,
    only,
)

if TYPE_CHECKING:
    from nbtools.running.overlap.calls import Calls


class _AllButConstructors:
    """The names of the methods that may be called on an instance that is already built."""

    def __contains__(self, name: object) -> bool:
        return name not in known.CONSTRUCTORS


class Instances:
    """The instances of one analysis."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._heap = calls.heap

    def construct(self, namespace: Namespace, kind: type, given: Arguments) -> Values:
        if issubclass(kind, enum.Enum):
            choices = self._heap.members(namespace)
            self.call_members(choices, {"_missing_"}, given)
            return choices
        instance = self._heap.make((given.site, id(kind)), plain=True)
        self._heap.add(instance.classes, {kind})
        self.call_members({instance}, known.CONSTRUCTORS, given)
        self._fill_fields(instance, kind, given)
        self._run_builders(instance, kind, given.site)
        return {instance}

    def _fill_fields(self, instance: Own, kind: type, given: Arguments) -> None:
        """What a constructor that a framework wrote puts into an instance."""
        if classes.member_of(kind, "__init__")[1] is objects.MISSING or _is_model(kind):
            self._heap.add(instance.contents, given.all())
        if _is_model(kind):
            # pydantic builds new containers, and takes its fields out of what it is given.
            self._heap.add(instance.contents, self._heap.reach(given.all()))
        for default in classes.defaults_of(kind):
            self._heap.add(
                instance.contents, self._heap.meet(default, f"{kind.__name__}'s default")
            )

    def _run_builders(self, instance: Own, kind: type, site: Hashable) -> None:
        within = Arguments(site, spread={instance, *instance.contents})
        for builder in classes.run_when_built(kind):
            callees = self._heap.meet(builder, f"a factory or validator of {kind.__name__}")
            # A listed function here is a factory such as `list`, which is given nothing.
            given = Arguments(site) if only(Listed, callees) else within
            self._heap.add(instance.contents, self._calls.call(callees, given))

    def call_members(self, instances: Values, names: Container[str], given: Arguments) -> Values:
        """Call the user's methods of these names."""
        results: set[Value] = set()
        for instance in instances:
            for kind in classes_of({instance}):
                results |= self._call_methods_of(instance, kind, names, given)
        return results

    def _call_methods_of(
        self, instance: Value, kind: type, names: Container[str], given: Arguments
    ) -> Values:
        results: set[Value] = set()
        for name, member in self._heap.methods_of(kind):
            if name in names:
                method = self._calls.attributes.bound(kind, name, member, {instance}, given.site)
                results |= self._calls.call(method, given)
        return results

    def call_inherited(self, instances: Values, name: str, given: Arguments) -> Values:
        """`super().name(...)` may be any definition of the name, or a framework's."""
        if name in known.CONSTRUCTORS:
            self._calls.change(instances, given.all())
        elif not self._defines(instances, name):
            return self._calls.call_unknown(f"super().{name}", given.after(instances))
        return {SCALAR, *self.call_members(instances, {name}, given)}

    def _defines(self, instances: Values, name: str) -> bool:
        """Whether only the user's classes define this method."""
        bases = [base for kind in classes_of(instances) for base in kind.__mro__]
        return not any(name in vars(base) and objects.is_installed(base) for base in bases)

    def observe(self, values: Values) -> None:
        """Call what Python calls to print or compare these. The other operand may be anything."""
        if not classes_of(values):
            return
        other = self._heap.make("the other operand")
        other.kept = (reach.EVERYTHING, "what it is compared with")
        other.contents.add(other)
        self.call_members(values, known.OBSERVERS, Arguments("observing", spread={other}))

    def use_methods(self, values: Values) -> None:
        """A library may call any method of the user's objects, such as `write` or `keys`."""
        if classes_of(values):
            self.call_members(values, _AllButConstructors(), Arguments("methods", spread={SCALAR}))


def _is_model(kind: type) -> bool:
    return hasattr(kind, "__pydantic_core_schema__")
