"""What calling a value does, and what changing one means."""

import os
from collections.abc import Hashable

from nbtools.running.overlap import known
from nbtools.running.overlap.attributes import Attributes
from nbtools.running.overlap.callbacks import Callbacks
from nbtools.running.overlap.heap import Heap
from nbtools.running.overlap.instances import Instances
from nbtools.running.overlap.layers import TooFarError
from nbtools.running.overlap.libraries import LibraryCall
from nbtools.running.overlap.scopes import Function
from nbtools.running.overlap.values import (
    NOTHING,
    OBJECT,
    SCALAR,
    Arguments,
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
    classes_of,
    is_the_calls_own,
    library_objects,
    only,
)

_MOST_CALLS = 20_000


class Calls:
    """The calls of one analysis. The body of a function is not read here, but only queued."""

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self.attributes = Attributes(self)
        self.instances = Instances(self)
        self.callbacks = Callbacks(self)
        self.functions: dict[Function, None] = {}
        """Those that may be called, in the order in which they were found."""
        self.changed: set[Own] = set()
        self.raised: set[Value] = set()
        self._count = 0
        self._under_way: set[tuple[Hashable, Hashable]] = set()

    def call(self, callees: Values, given: Arguments) -> Values:
        self._count += len(callees)
        if self._count > _MOST_CALLS:
            raise TooFarError
        results: set[Value] = set()
        for callee in list(callees):
            # A library may be handed the very function that is calling it back.
            if (callee, given.site) in self._under_way:
                continue
            self._under_way.add((callee, given.site))
            results |= self._call_one(callee, given)
            self._under_way.remove((callee, given.site))
        return results

    def _call_one(self, callee: Value, given: Arguments) -> Values:
        match callee:
            case Function():
                return self._call_function(callee, given)
            case Listed():
                return LibraryCall(self, callee, given).run()
            case Method():
                return self._call_method(callee, given)
            case Partial():
                return self._call_partial(callee, given)
            case Cached():
                return self._call_cached(callee, given)
            case Own() | Shared():
                return self._call_data(callee, given)
        return self._call_by_name(callee, given)

    def _call_by_name(self, callee: Namespace | Unknown, given: Arguments) -> Values:
        if isinstance(callee, Namespace) and isinstance(callee.definition, type):
            return self.instances.construct(callee, callee.definition, given)
        return self.call_unknown(callee.name, given)

    def _call_function(self, function: Function, given: Arguments) -> Values:
        if function not in self.functions:
            self.functions[function] = None
            self.heap.grew = True
        self._pass_arguments(function, given)
        return function.returned

    def _pass_arguments(self, function: Function, given: Arguments) -> None:
        variables = function.scope.variables
        left_over = set(given.spread).union(*given.positional[len(function.positional) :])
        for name, values in zip(function.positional, given.positional, strict=False):
            self.heap.add(variables[name], values)
        for name, values in given.keywords.items():
            if name in function.named:
                self.heap.add(variables[name], values)
            else:
                left_over |= values
        for name in function.named[len(given.positional) :] + _keyword_only(function):
            self.heap.add(variables[name], given.spread)
        for name in function.variadic:
            self.heap.add(variables[name], {self.heap.make(function, left_over, plain=True)})

    def _call_method(self, method: Method, given: Arguments) -> Values:
        given = given.after({method.receiver})
        rule = known.RULES.get((known.METHOD, method.name))
        if rule is not None:
            return LibraryCall(self, Listed(rule, method.name), given).run()
        return self.call_unknown(method.name, given)

    def _call_partial(self, partial: Partial, given: Arguments) -> Values:
        if partial.first is not None:
            return self.call(partial.callees, given.after(partial.first))
        return self.call(
            partial.callees, Arguments(given.site, spread=given.all() | partial.others)
        )

    def _call_cached(self, cached: Cached, given: Arguments) -> Values:
        returned = self.call(cached.callees, given)
        words = f"the cached result of {cached.name}"
        if any(value.private for value in only(Own, returned)):
            self.heap.object_to(f"it shares {words}")
        within = self.heap.reach(returned)
        own = only(Own, within)
        kept = self.heap.make(cached, within - own, plain=not library_objects(own))
        kept.kept = (cached.key, words)
        self.heap.add(kept.contents, {kept})
        self.heap.add(kept.classes, classes_of(own))
        self.heap.findings.reads[frozenset({cached.key})] = words
        return {kept, *(returned - own)}

    def _call_data(self, callee: Own | Shared, given: Arguments) -> Values:
        """An instance with `__call__`, or what a library made of a function, such as a partial."""
        results = self.instances.call_members({callee}, {"__call__"}, given)
        if isinstance(callee, Shared) or callee.plain:
            return results
        return results | LibraryCall(self, Listed(known.ANY, ""), given.after({callee})).run()

    # Changes

    def change(self, targets: Values, kept: Values = NOTHING) -> None:
        """Note that the targets are changed, and from now on may hold what is `kept`."""
        for target in list(targets):
            if target is SCALAR or target is OBJECT or isinstance(target, Method):
                continue
            if is_the_calls_own(target):
                self.changed.add(target)
                self.heap.add(target.contents, kept)
            else:
                self._write(target)
                self.escape(kept)

    def _write(self, target: Value) -> None:
        if isinstance(target, Shared):
            self.heap.object_to(f"it changes {target.name}")
            self.heap.findings.known_writes |= target.layer.changeable
        elif isinstance(target, Own) and target.kept:
            self.heap.write(*target.kept)
        elif isinstance(target, Unknown):
            self.heap.unknown(target.name)

    def change_environment(self) -> None:
        self.heap.write(id(os.environ), "the environment")

    def call_unknown(self, name: str, given: Arguments) -> Values:
        result = self.heap.unknown(name)
        self.escape(given.all())
        return result

    def escape(self, values: Values) -> None:
        """Code that is not known has these values, and may change or call any part of them."""
        within = self.heap.reach(values)
        anything = {Unknown("code that is not known")}
        for value in within:
            if is_the_calls_own(value):
                self.change({value}, anything)
            elif isinstance(value, Namespace) and value.definition is not None:
                self.heap.findings.exposed[id(value.definition)] = vars(value.definition)
            else:
                self._write(value)
        self.instances.use_methods(within)
        self.callbacks.call(within, anything, "unknown code")


def _keyword_only(function: Function) -> list[str]:
    return function.named[len(function.positional) :]
