"""Turn an object in memory into values: data, the user's code, or something in the tables."""

from __future__ import annotations

import functools
import os
import sys
import types
import typing
from typing import TYPE_CHECKING, Any

from nbtools.running.overlap import classes, known, objects, reach, source
from nbtools.running.overlap.layers import Layer
from nbtools.running.overlap.objects import MISSING, package_of
from nbtools.running.overlap.scopes import Function
from nbtools.running.overlap.values import (
    NOTHING,
    OBJECT,
    SCALAR,
    SCALARS,
    Cached,
    Listed,
    Method,
    Namespace,
    Partial,
    Value,
    Values,
)
from nbtools.tools.tool import Tool
from nbtools.util.imports import is_instance

if TYPE_CHECKING:
    from nbtools.running.overlap.heap import Heap


_LISTED_MODULES = sorted(known.MODULES)
_LRU_CACHE = type(functools.cache(len))
_BUILT_IN_CALLABLES = (types.BuiltinFunctionType, types.MethodWrapperType)


class Recogniser:
    """Says what an object is. Whatever it does not recognise is exposed, and so an obstacle."""

    def __init__(self, heap: Heap, layers: dict[int, Layer], home: str) -> None:
        self._heap = heap
        self._layers = layers
        self._home = home

    def recognise(self, value: Any, name: str) -> Values:
        kind = type(value)
        if issubclass(kind, types.ModuleType):
            return self._module(value, name)
        if issubclass(kind, type):
            return self._class(value, name)
        if kind is types.FunctionType:
            return self._function(value, name)
        if classes.is_service_class(kind):
            return self._service(value, name)
        return self._wrapper(value, name) or self._data(value, name)

    def _module(self, module: types.ModuleType, name: str) -> Values:
        if self._is_library(module):
            return {Namespace(None, "os.path" if module is os.path else module.__name__)}
        return {Namespace(module, name)}

    def _class(self, kind: type, name: str) -> Values:
        if classes.is_plain_class(kind):
            return {Namespace(kind, name)}
        if typing.is_typeddict(kind):
            return {Listed(known.MERGED, name)}
        if issubclass(kind, BaseException) and objects.is_installed(kind):
            return {Listed(known.ANY, name)}
        return _listed(kind) or self._heap.expose(kind, name)

    def _function(self, fn: types.FunctionType, name: str) -> Values:
        if self._is_library(fn):
            return _listed(fn) or self._decorated(fn, name)
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            self._heap.findings.observe((id(fn), part), functools.partial(getattr, fn, part))
        node = source.tree_of(fn)
        if node is None:
            return self._heap.expose(
                fn, name, f"the source of {fn.__name__} is missing or has changed"
            )
        function = Function(node, fn, parent=None)
        function.through = self._heap.through or name
        return {function}

    def _is_library(self, definition: object) -> bool:
        """A library is judged by the tables. The tool's own package is read, even if installed."""
        package = package_of(definition)
        if package == self._home and package not in known.PACKAGES | known.WRAPPING_PACKAGES:
            return False
        return objects.is_installed(definition)

    def _decorated(self, fn: types.FunctionType, name: str) -> Values:
        inner = vars(fn).get("__wrapped__")
        if inner is None or package_of(fn) not in known.WRAPPING_PACKAGES:
            return self._heap.expose(fn, name)
        for held in reach.reachable([fn], follow_code=False):
            if held is not inner and _is_users_callback(held):
                self._heap.add(self._heap.callbacks, self._heap.meet(held, name))
        return self._heap.meet(inner, name)

    def _service(self, service: Any, name: str) -> Values:
        """A logger, a client or the environment. To change a part of one is to change it."""
        self._heap.findings.held.append(service)
        is_environment = package_of(type(service)) == "os"
        shared = self._heap.make(id(service), SCALARS, plain=is_environment)
        shared.kept = (id(service), name)
        if is_environment:
            self._heap.read_surroundings(name)
        else:
            parts = self._heap.make((id(service), "parts"))
            parts.kept = shared.kept
            shared.contents.add(parts)
            shared.is_client = True
        if package_of(type(service)) != "logging":
            self._heap.findings.reads[frozenset({id(service)})] = name
        for attribute in known.CLIENT_CALLBACKS:
            self._heap.add(
                self._heap.callbacks, self._heap.meet(vars(service).get(attribute), name)
            )
        return {shared}

    def _wrapper(self, value: Any, name: str) -> Values:
        """What stands for a callable that holds another, or nothing if this is no such thing."""
        kind = type(value)
        if issubclass(kind, Tool):
            return self._heap.meet(value.fn, name)
        if kind is _LRU_CACHE:
            inner = frozenset(self._heap.meet(value.__wrapped__, name))
            return _listed(value) or {Cached(inner, id(value), value.__name__)}
        if kind is functools.partial:
            return self._partial(value, name)
        if kind is types.MethodType or kind in _BUILT_IN_CALLABLES:
            return _listed(value) or self._bound_method(value, name)
        if callable(value) and objects.is_installed(kind):
            return _listed(value)
        return NOTHING

    def _partial(self, partial: functools.partial[object], name: str) -> Values:
        others: set[Value] = {SCALAR}
        for argument in [*partial.args, *partial.keywords.values()]:
            others |= self._heap.meet(argument, f"an argument of {name or 'the partial'}")
        callees = self._heap.meet(partial.func, name)
        return {Partial(frozenset(callees), None, frozenset(others))}

    def _bound_method(self, method: Any, name: str) -> Values:
        owner = method.__self__
        if owner is None or isinstance(owner, types.ModuleType):
            return self._heap.expose(method, name)
        receivers = self._heap.meet(owner, name or f"its {type(owner).__name__}")
        if type(method) is not types.MethodType or self._is_library(method.__func__):
            return {Method(receiver, method.__name__) for receiver in receivers}
        return {Partial(frozenset(self._heap.meet(method.__func__, name)), frozenset(receivers))}

    def _data(self, value: object, name: str) -> Values:
        if classes.is_value_class(type(value)) or package_of(type(value)) == "typing":
            return {OBJECT}
        if value is sys.stdout or value is sys.stderr:
            return {OBJECT}
        if is_instance(value, "pydantic.fields", "FieldInfo"):
            # This only stands in a default's place. The call gets a copy of the real default.
            return SCALARS
        layer = self._layers.get(id(value)) or Layer([value])
        if not layer.data:
            return self._heap.expose(value, name or f"a {type(value).__name__}")
        self._layers[id(value)] = layer
        found = self._heap.open(layer, name or f"its {type(value).__name__}", depth=0)
        if layer.kinds <= objects.CONTAINERS:
            # An instance is opened one attribute at a time, but a container is judged as a whole.
            self._heap.reach(found)
        return found


def _listed(definition: Any) -> Values:
    """Find a library's function in the tables, under whatever name the user imported it."""
    name = getattr(definition, "__name__", "")
    for module in _LISTED_MODULES:
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is definition:
            rule = rule_for(module, name, definition)
            if rule is not None:
                return {Listed(rule, name)}
    return NOTHING


def rule_for(module: str, name: str, member: object) -> known.Rule | None:
    """`member` is MISSING if the module is not imported yet."""
    if (module, name) in known.RULES:
        return known.RULES[module, name]
    if name.startswith("_"):
        return None
    # A module's C half has the same name after an underscore, as `_hashlib` does.
    is_its_own = callable(member) and module.startswith(package_of(member).lstrip("_"))
    if is_its_own or member is MISSING:
        return known.RULES.get((module, known.ALL))
    return None


def _is_users_callback(value: Any) -> bool:
    if type(value) is types.FunctionType:
        return not objects.is_installed(value)
    if type(value) in _BUILT_IN_CALLABLES:
        return type(value.__self__) in objects.CONTAINERS
    return callable(value) and not isinstance(value, type) and not objects.is_installed(type(value))
