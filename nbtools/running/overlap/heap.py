"""Turn objects in memory into values, say what a value holds, and note what is written."""

import enum
import functools
import os
import sys
import types
import typing
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeVar

from nbtools.running.overlap import classes, known, objects, source
from nbtools.running.overlap.classes import Layer, TooFarError
from nbtools.running.overlap.findings import SURROUNDINGS, Findings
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
    Own,
    Partial,
    Shared,
    Unknown,
    Value,
    Values,
)
from nbtools.tools.tool import Tool
from nbtools.util.imports import is_instance

T = TypeVar("T")

_MOST_OBJECTS = 2000
_DEEPEST = 50
_LRU_CACHE = type(functools.cache(len))
_BUILT_IN_CALLABLES = (types.BuiltinFunctionType, types.MethodWrapperType)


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
        self._layers = layers
        self._home = home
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
        return {Unknown(name)}

    def expose(self, value: object, name: str, reason: str = "") -> Values:
        """Give up on an object, and so on all that it can reach."""
        self.findings.exposed[id(value)] = value
        return self.unknown(name, reason)

    def write(self, key: Hashable, name: str) -> None:
        self.object_to(f"it changes {name}")
        self.findings.known_writes.add(key)

    def read_surroundings(self, name: str) -> None:
        self.findings.reads_afresh.setdefault(SURROUNDINGS, name)

    def note_name(self, name: str) -> None:
        """Code that uses one of these names can get hold of any variable."""
        if name in objects.REACH_EVERYTHING:
            self.findings.known_writes.add(objects.EVERYTHING)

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
            self._met[id(value)] = (value, self._recognise(value, name))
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

    def _recognise(self, value: Any, name: str) -> Values:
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
        return _listed(kind) or self.expose(kind, name)

    def _function(self, fn: types.FunctionType, name: str) -> Values:
        if self._is_library(fn):
            return _listed(fn) or self._decorated(fn, name)
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            self.findings.observe((id(fn), part), functools.partial(getattr, fn, part))
        node = source.tree_of(fn)
        if node is None:
            return self.expose(fn, name, f"the source of {fn.__name__} is missing or has changed")
        function = Function(node, fn, parent=None)
        function.through = self.through or name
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
            return self.expose(fn, name)
        for held in objects.reachable([fn], follow_code=False):
            if held is not inner and _is_users_callback(held):
                self.add(self.callbacks, self.meet(held, name))
        return self.meet(inner, name)

    def _service(self, service: Any, name: str) -> Values:
        """A logger, a client or the environment. To change a part of one is to change it."""
        self.findings.held.append(service)
        is_environment = package_of(type(service)) == "os"
        shared = self.make(id(service), SCALARS, plain=is_environment)
        shared.kept = (id(service), name)
        if is_environment:
            self.read_surroundings(name)
        else:
            parts = self.make((id(service), "parts"))
            parts.kept = shared.kept
            shared.contents.add(parts)
            shared.is_client = True
        if package_of(type(service)) != "logging":
            self.findings.reads[frozenset({id(service)})] = name
        for attribute in known.CLIENT_CALLBACKS:
            self.add(self.callbacks, self.meet(vars(service).get(attribute), name))
        return {shared}

    def _wrapper(self, value: Any, name: str) -> Values:
        """What stands for a callable that holds another, or nothing if this is no such thing."""
        kind = type(value)
        if issubclass(kind, Tool):
            return self.meet(value.fn, name)
        if kind is _LRU_CACHE:
            inner = frozenset(self.meet(value.__wrapped__, name))
            return _listed(value) or {Cached(inner, id(value), value.__name__)}
        if kind is functools.partial:
            given = [*value.args, *value.keywords.values()]
            others = {SCALAR, *(v for each in given for v in self.meet(each, _given(name)))}
            return {Partial(frozenset(self.meet(value.func, name)), None, frozenset(others))}
        if kind is types.MethodType or kind in _BUILT_IN_CALLABLES:
            return _listed(value) or self._bound_method(value, name)
        return _listed(value) if callable(value) and objects.is_installed(kind) else NOTHING

    def _bound_method(self, method: Any, name: str) -> Values:
        owner = method.__self__
        if owner is None or isinstance(owner, types.ModuleType):
            return self.expose(method, name)
        receivers = self.meet(owner, name or f"its {type(owner).__name__}")
        if type(method) is not types.MethodType or self._is_library(method.__func__):
            return {Method(receiver, method.__name__) for receiver in receivers}
        return {Partial(frozenset(self.meet(method.__func__, name)), frozenset(receivers))}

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
            return self.expose(value, name or f"a {type(value).__name__}")
        self._layers[id(value)] = layer
        found = self.open(layer, name or f"its {type(value).__name__}", depth=0)
        if layer.kinds <= objects.CONTAINERS:
            # An instance is opened one attribute at a time, but a container is judged as a whole.
            self.reach(found)
        return found


def _given(name: str) -> str:
    return f"an argument of {name or 'the partial'}"


def _listed(definition: Any) -> Values:
    """Find a library's function in the tables, under whatever name the user imported it."""
    name = getattr(definition, "__name__", "")
    for module in sorted(known.MODULES):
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
