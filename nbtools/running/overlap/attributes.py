"""What reading or setting an attribute means, for each kind of value."""

from __future__ import annotations

import sys
import types
from collections.abc import Hashable
from typing import TYPE_CHECKING

from nbtools.running.overlap import classes, known, objects
from nbtools.running.overlap.objects import MISSING
from nbtools.running.overlap.recognition import rule_for
from nbtools.running.overlap.scopes import Function
from nbtools.running.overlap.values import (
    NOTHING,
    SCALAR,
    SCALARS,
    Arguments,
    Listed,
    Method,
    Namespace,
    Own,
    Partial,
    Shared,
    Unknown,
    Value,
    Values,
    classes_of,
    is_librarys,
)

if TYPE_CHECKING:
    from nbtools.running.overlap.calls import Calls

_BUILT_IN_NAMES = frozenset().union(*map(dir, objects.CONTAINERS | objects.SCALARS))


class Attributes:
    """The attributes of the values of one analysis."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._heap = calls.heap
        self.doubts: dict[Hashable, str] = {}
        """By place, each method that is called but that no value there is known to have."""

    def get(self, receivers: Values, name: str, site: Hashable, called: bool = False) -> Values:
        """With `called`, the attribute is called at once, and so is no library's data."""
        if name in known.TEXT_ATTRIBUTES:
            return SCALARS
        if name not in known.HARMLESS_AS_METHODS:
            self._heap.note_name(name)
        if name.startswith("__") or name in known.INTROSPECTION:
            return self._calls.call_unknown(name, Arguments(site, [receivers]))
        found: set[Value] = set()
        for receiver in receivers:
            found |= self._of(receiver, name, site, called)
        if called and not found:
            self.doubts[site] = name
        else:
            self.doubts.pop(site, None)
        return found

    def _of(self, receiver: Value, name: str, site: Hashable, called: bool) -> Values:
        match receiver:
            case Own() | Shared():
                return self._of_data(receiver, name, site, called)
            case Namespace(None, module):
                return self.of_library(module, name)
            case Namespace(types.ModuleType() as module):
                return self._of_module(module, name, f"{receiver.name}.{name}")
            case Namespace(type() as kind):
                return self._of_class(receiver, kind, name, site)
            case Listed():
                return self._of_listed(receiver, name, called)
            case Method():
                # If the attribute was data after all, its object is among the receivers too.
                return NOTHING
            case Unknown():
                return self._heap.unknown(receiver.name)
        return self._calls.call_unknown(f"the attribute {name}", Arguments(site, [{receiver}]))

    def _of_data(self, receiver: Own | Shared, name: str, site: Hashable, called: bool) -> Values:
        found: set[Value] = set()
        kinds = classes_of({receiver})
        for kind in kinds:
            found |= self._member(kind, name, {receiver}, site)
        if self._has_method(receiver, name, kinds, called):
            found.add(Method(receiver, name))
        if isinstance(receiver, Shared):
            found |= self._heap.open(receiver.layer.field(name), f"{receiver.name}.{name}", 0)
        elif kinds or not (called or receiver.plain):
            found |= receiver.contents
        if called:
            return found
        if is_librarys(receiver):
            found.add(receiver)
        return {SCALAR, *found}

    def _has_method(self, receiver: Value, name: str, kinds: set[type], called: bool) -> bool:
        """Whether the attribute may be a method of Python's or of a library's."""
        if is_librarys(receiver):
            return called or name not in known.DATA_ATTRIBUTES
        for kind in kinds:
            is_inherited = classes.member_of(kind, name)[1] is MISSING
            if is_inherited and any(callable(vars(base).get(name)) for base in kind.__mro__):
                return True
        if isinstance(receiver, Shared):
            return any(hasattr(kind, name) for kind in receiver.layer.kinds - kinds)
        return name in _BUILT_IN_NAMES

    def _member(self, kind: type, name: str, instance: Values | None, site: Hashable) -> Values:
        owner, member = classes.member_of(kind, name)
        self._heap.variable(vars(owner), id(owner), name)
        if member is MISSING:
            return NOTHING
        return self.bound(kind, name, member, instance, site)

    def bound(
        self, kind: type, name: str, member: object, instance: Values | None, site: Hashable
    ) -> Values:
        """A member of the user's class as an instance sees it, or with None as the class does."""
        label = f"{kind.__name__}.{name}"
        if isinstance(member, staticmethod):
            return self._heap.meet(member.__func__, label)
        if isinstance(member, classmethod):
            callees = frozenset(self._heap.meet(member.__func__, label))
            return {Partial(callees, frozenset(self._heap.meet(kind, kind.__name__)))}
        if instance is None or not hasattr(type(member), "__get__"):
            return self._heap.meet(member, label)
        if isinstance(member, property):
            getter = self._heap.meet(member.fget, label)
            return self._calls.call(getter, Arguments(site, [instance]))
        return {Partial(frozenset(self._heap.meet(member, label)), frozenset(instance))}

    def _of_class(self, receiver: Value, kind: type, name: str, site: Hashable) -> Values:
        if name in known.BUILDERS and classes.member_of(kind, name)[1] is MISSING:
            return {receiver}
        choices = getattr(kind, "_member_map_", {})
        if name in choices:
            return self._heap.meet(choices[name], kind.__name__)
        found = self._member(kind, name, None, site)
        return found or self._heap.unknown(f"{kind.__name__}.{name}")

    def _of_listed(self, receiver: Listed, name: str, called: bool) -> Values:
        """A constant or a method of a library's class, such as `timezone.utc` or `str.lower`."""
        if name in ("utc", "max", "min") and not called:
            return SCALARS
        rule = known.RULES.get((known.METHOD, name))
        # A guard counts arguments, and here the object would be one of them.
        if rule is None or rule.guard is not None:
            return self._heap.unknown(f"{receiver.name}.{name}")
        return {Listed(rule, name)}

    def of_library(self, module: str, name: str) -> Values:
        dotted = f"{module}.{name}"
        if dotted in known.MODULES:
            return {Namespace(None, dotted)}
        if name in known.CHANGE_ENVIRONMENT:
            self._calls.change_environment()
        members = getattr(sys.modules.get(module), "__dict__", {})
        member = self._heap.variable(members, id(members), name)
        rule = rule_for(module, name, member)
        is_patched = type(member) is types.FunctionType and not objects.is_installed(member)
        if rule is not None and not is_patched:
            return {Listed(rule, name)}
        if member is MISSING:
            return self._heap.unknown(dotted)
        return self._heap.meet(member, dotted)

    def _of_module(self, module: types.ModuleType, name: str, label: str) -> Values:
        member = self._heap.variable(vars(module), id(vars(module)), name)
        if member is MISSING:
            return self._heap.expose(vars(module), label)
        return self._heap.meet(member, label)

    def set(self, receivers: Values, name: str, values: Values, site: Hashable) -> None:
        for receiver in receivers:
            if isinstance(receiver, Own | Shared):
                self._set_on_data(receiver, name, values, site)
            else:
                self._heap.write(_key_of(receiver, name), f"the attribute {name}")
                self._calls.escape(values)

    def _set_on_data(
        self, receiver: Own | Shared, name: str, values: Values, site: Hashable
    ) -> None:
        self._calls.change({receiver}, values)
        for kind in classes_of({receiver}):
            member = classes.member_of(kind, name)[1]
            if isinstance(member, property):
                setter = self._heap.meet(member.fset, f"{kind.__name__}.{name}")
                self._calls.call(setter, Arguments(site, [{receiver}, values]))
            elif hasattr(type(member), "__set__"):
                self._heap.expose(member, f"{kind.__name__}.{name}")
        if name.startswith("__") or (
            is_librarys(receiver) and name not in known.SETTABLE_ATTRIBUTES
        ):
            self._calls.call_unknown(f"the attribute {name}", Arguments(site, [values]))
        elif is_librarys(receiver):
            self._calls.callbacks.call(self._heap.reach(values), {receiver}, site)


def _key_of(receiver: Value, name: str) -> Hashable:
    match receiver:
        case Namespace(type() as kind):
            return (id(kind), name)
        case Namespace(definition, module):
            return (id(getattr(definition or sys.modules.get(module), "__dict__", None)), name)
        case Function():
            return (id(receiver.real), name)
    return name
