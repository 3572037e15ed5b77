"""What calling a value does, and what changing one means."""

import enum
import os
from collections import defaultdict
from collections.abc import Hashable

from nbtools.running.overlap import classes, known, objects
from nbtools.running.overlap.attributes import Attributes
from nbtools.running.overlap.heap import Heap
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
)

_MOST_CALLS = 20_000


class _Pool:
    """The callbacks of one place in the code, with all that they may be given and may answer."""

    def __init__(self) -> None:
        self.code: set[Value] = set()
        self.given: set[Value] = set()
        self.answers: set[Value] = set()
        self.busy = False


class Calls:
    """The calls of one analysis. The body of a function is not read here, but only queued."""

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self.attributes = Attributes(self)
        self.functions: dict[Function, None] = {}
        """Those that may be called, in the order in which they were found."""
        self.changed: set[Own] = set()
        self.raised: set[Value] = set()
        self._pools: dict[Hashable, _Pool] = defaultdict(_Pool)
        self._count = 0
        self._under_way: set[tuple[Hashable, Hashable]] = set()

    def call(self, callees: Values, given: Arguments) -> Values:
        self._count += len(callees)
        if self._count > _MOST_CALLS:
            raise classes.TooFarError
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
            return self._construct(callee, callee.definition, given)
        return self.call_unknown(callee.name, given)

    def _call_function(self, function: Function, given: Arguments) -> Values:
        if function not in self.functions:
            self.functions[function] = None
            self.heap.grew = True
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
        return function.returned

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
        if any(isinstance(value, Own) and value.private for value in returned):
            self.heap.object_to(f"it shares {words}")
        within = self.heap.reach(returned)
        own = {value for value in within if isinstance(value, Own)}
        kept = self.heap.make(cached, within - own, plain=all(value.plain for value in own))
        kept.kept = (cached.key, words)
        self.heap.add(kept.contents, {kept})
        self.heap.add(kept.classes, self.classes_of(own))
        self.heap.findings.reads[frozenset({cached.key})] = words
        return {kept, *(value for value in returned if value not in own)}

    def _call_data(self, callee: Own | Shared, given: Arguments) -> Values:
        """An instance with `__call__`, or what a library made of a function, such as a partial."""
        results = self._call_members({callee}, {"__call__"}, given)
        if isinstance(callee, Shared) or callee.plain:
            return results
        return results | LibraryCall(self, Listed(known.ANY, ""), given.after({callee})).run()

    def _construct(self, namespace: Namespace, kind: type, given: Arguments) -> Values:
        if issubclass(kind, enum.Enum):
            choices = self.heap.members(namespace)
            self._call_members(choices, {"_missing_"}, given)
            return choices
        instance = self.heap.make((given.site, id(kind)), plain=True)
        self.heap.add(instance.classes, {kind})
        self._call_members({instance}, known.CONSTRUCTORS, given)
        if classes.member_of(kind, "__init__")[1] is objects.MISSING or _is_model(kind):
            self.heap.add(instance.contents, given.all())
        if _is_model(kind):
            # pydantic builds new containers, and takes its fields out of what it is given.
            self.heap.add(instance.contents, self.heap.reach(given.all()))
        for default in classes.defaults_of(kind):
            self.heap.add(instance.contents, self.heap.meet(default, f"{kind.__name__}'s default"))
        within = Arguments(given.site, spread={instance, *instance.contents})
        for builder in classes.run_when_built(kind):
            callees = self.heap.meet(builder, f"a factory or validator of {kind.__name__}")
            is_factory = any(isinstance(callee, Listed) for callee in callees)
            built = self.call(callees, Arguments(given.site) if is_factory else within)
            self.heap.add(instance.contents, built)
        return {instance}

    # Code that is called unseen

    def classes_of(self, values: Values) -> set[type]:
        kinds: set[type] = set()
        for value in values:
            if isinstance(value, Own):
                kinds |= value.classes
            elif isinstance(value, Shared):
                kinds |= value.layer.classes
        return kinds

    def _call_members(
        self, instances: Values, names: frozenset[str] | set[str] | None, given: Arguments
    ) -> Values:
        """Call the user's methods of these names. None means all that do not build an instance."""
        results: set[Value] = set()
        for instance in instances:
            for kind in self.classes_of({instance}):
                for name, member in self.heap.methods_of(kind):
                    if name in (names or ()) or (names is None and name not in known.CONSTRUCTORS):
                        method = self.attributes.bound(kind, name, member, {instance}, given.site)
                        results |= self.call(method, given)
        return results

    def call_inherited(self, instances: Values, name: str, given: Arguments) -> Values:
        """`super().name(...)` may be any definition of the name, or a framework's."""
        if name not in known.CONSTRUCTORS and not self._defines(instances, name):
            return self.call_unknown(f"super().{name}", given.after(instances))
        if name in known.CONSTRUCTORS:
            self.change(instances, given.all())
        return {SCALAR, *self._call_members(instances, {name}, given)}

    def _defines(self, instances: Values, name: str) -> bool:
        """Whether only the user's classes define this method."""
        bases = [base for kind in self.classes_of(instances) for base in kind.__mro__]
        return not any(name in vars(base) and objects.is_installed(base) for base in bases)

    def observe(self, values: Values) -> None:
        """Call what Python calls to print or compare these. The other operand may be anything."""
        if not self.classes_of(values):
            return
        other = self.heap.make("the other operand")
        other.kept = (objects.EVERYTHING, "what it is compared with")
        other.contents.add(other)
        self._call_members(values, known.OBSERVERS, Arguments("observing", spread={other}))

    def use_methods(self, values: Values) -> None:
        """A library may call any method of the user's objects, such as `write` or `keys`."""
        self._call_members(values, None, Arguments("methods", spread={SCALAR}))

    def call_back(self, callbacks: Values, given: Values, site: Hashable) -> Values:
        """Call the code among `callbacks` with any of what is `given`, as a library may."""
        code = {value for value in callbacks if not isinstance(value, Own | Shared)}
        if not code:
            return NOTHING
        pool = self._pools[site]
        self.heap.add(pool.code, code)
        self.heap.add(pool.given, given)
        # A callback may hand callbacks on. They wait for the next pass, because following them
        # now would try every order in which they could call one another.
        if not pool.busy:
            pool.busy = True
            self._call_pool(pool, site)
            pool.busy = False
        return frozenset(pool.answers)

    def _call_pool(self, pool: _Pool, site: Hashable) -> None:
        made = self.heap.make(site)
        self.heap.add(made.contents, {made})
        held = self.heap.items(pool.given)
        for callback in list(pool.code):
            # A function is not passed to itself, unless it is among the data too.
            arguments = Arguments(site, spread={made, *held, *(pool.given - {callback})})
            self.heap.add(pool.answers, self.call({callback}, arguments))

    # Changes

    def change(self, targets: Values, kept: Values = NOTHING) -> None:
        """Note that the targets are changed, and from now on may hold what is `kept`."""
        for target in list(targets):
            if target is SCALAR or target is OBJECT or isinstance(target, Method):
                continue
            if isinstance(target, Own) and target.kept is None:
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
            if isinstance(value, Own) and value.kept is None:
                self.change({value}, anything)
            elif isinstance(value, Namespace) and value.definition is not None:
                self.heap.findings.exposed[id(value.definition)] = vars(value.definition)
            else:
                self._write(value)
        self.use_methods(within)
        self.call_back(within, anything, "unknown code")


def _keyword_only(function: Function) -> list[str]:
    return function.named[len(function.positional) :]


def _is_model(kind: type) -> bool:
    return hasattr(kind, "__pydantic_core_schema__")
