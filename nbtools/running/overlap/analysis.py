"""Find what a tool reads and writes, without running it.

The question is always whose object a statement changes. `rows.append(x)` is harmless if the call
made `rows`, and a write if `rows` is a global under another name. So this is a points-to analysis:
each expression gets the set of all that it may be (`values`).

- All that one place in the code makes is one `Own` value, with the set of what it may hold.
- A global, a default or an enclosed variable is looked up in memory. Data becomes `Shared`, a
  library's function is found in the tables (`known`), and the user's function is read in its turn.
- A variable has one set for the whole function, and a function one for all its calls. That can
  only add possibilities, so it can only err toward running alone.

Bodies are read again until no set grows. A change to a value that may be shared is an obstacle,
and so is anything unknown. Reading goes on past an obstacle, because other tools must learn what
this one can write; unknown code is taken to write all that it is given or can name.

A result is described on the thread of its call, so the methods and formatters that describing may
run count as part of the tool.
"""

import functools
from collections.abc import Iterator
from typing import Any

from nbtools.results import formatters
from nbtools.running.overlap import classes, known, objects
from nbtools.running.overlap.calls import Calls
from nbtools.running.overlap.findings import Findings
from nbtools.running.overlap.heap import Heap
from nbtools.running.overlap.kinds import has_validators
from nbtools.running.overlap.layers import Layer, TooFarError
from nbtools.running.overlap.scopes import Function
from nbtools.running.overlap.statements import Reader
from nbtools.running.overlap.values import (
    OBJECT,
    SCALAR,
    Arguments,
    Shared,
    Value,
    Values,
    classes_of,
    is_librarys,
    only,
)
from nbtools.tools.tool import Tool

_MOST_FUNCTIONS = 200
_MOST_PASSES = 50
_SCALAR_TYPES = ("string", "integer", "number", "boolean", "null")


def analyse(tool: Tool, kinds: frozenset[type], layers: dict[int, Layer]) -> Findings:
    """`kinds` are the classes among the arguments, apart from the built-in ones."""
    heap = Heap(layers, home=objects.package_of(getattr(tool.fn, "__func__", tool.fn)))
    try:
        _Analysis(tool, kinds, heap).run()
    except (TooFarError, RecursionError):
        heap.expose(tool.fn, "", "it reaches too far to check")
    except Exception as error:
        # The user's objects can raise anything when looked at, or change under another thread.
        heap.expose(tool.fn, "", f"checking it failed with {type(error).__name__}")
    return heap.findings


class _Analysis:
    """The reading of one tool, from its arguments to the description of its result."""

    def __init__(self, tool: Tool, kinds: frozenset[type], heap: Heap) -> None:
        self._tool = tool
        self._heap = heap
        self._calls = Calls(heap)
        self._readers: dict[Function, Reader] = {}
        self._result: Values = set()
        self._kinds = kinds
        users = set(filter(classes.is_plain_class, kinds))
        self._arguments = heap.make("arguments", plain=kinds == users)
        self._arguments.classes = users
        self._arguments.contents = {self._arguments, SCALAR}
        for kind in kinds - users:
            if not classes.is_value_class(kind):
                heap.unknown("", f"it takes a {kind.__name__}")

    def run(self) -> None:
        heap = self._heap
        heap.findings.observe("formatters", _registered_formatters)
        entry = heap.meet(self._tool.fn, "")
        given = Arguments("the call", keywords=dict(self._parameters()))
        for _ in range(_MOST_PASSES):
            heap.grew = False
            self._result = self._calls.call(entry, given)
            self._read_bodies()
            self._run_unseen_code()
            if not heap.grew:
                self._conclude()
                return
        raise TooFarError

    def _parameters(self) -> Iterator[tuple[str, Values]]:
        for name, schema in self._tool.signature.schema["properties"].items():
            if _is_scalar(schema, self._kinds):
                yield name, {SCALAR} if self._arguments.plain else {SCALAR, OBJECT}
            else:
                yield name, {self._arguments}
        if self._tool.signature.schema.get("additionalProperties"):
            yield "", {self._arguments}

    def _read_bodies(self) -> None:
        if len(self._calls.functions) > _MOST_FUNCTIONS:
            raise TooFarError
        done: set[Function] = set()
        while waiting := [each for each in self._calls.functions if each not in done]:
            for function in waiting:
                if function not in self._readers:
                    self._readers[function] = Reader(function, self._calls)
                self._readers[function].read()
            done.update(waiting)
        self._heap.through = ""

    def _run_unseen_code(self) -> None:
        """What Python, a client or the describing of the result may call."""
        heap = self._heap
        self._calls.instances.observe({*heap.made.values(), *heap.shared.values()})
        if heap.callbacks:
            callbacks = heap.reach(heap.callbacks)
            self._calls.instances.use_methods(callbacks)
            self._calls.callbacks.call(callbacks, self._result, "callbacks")
        described = heap.reach(self._result | heap.make("formatted").contents)
        self._calls.instances.use_methods(described | heap.reach(self._calls.raised))
        self._run_formatters(described)

    def _run_formatters(self, described: Values) -> None:
        heap = self._heap
        for kind, formatter in list(formatters._formatters.items()):
            subjects = {value for value in described if self._may_be(value, kind)}
            if subjects:
                callees = heap.meet(formatter, f"the formatter of {kind.__name__}")
                heap.make("formatted", self._calls.call(callees, Arguments(kind, [subjects])))

    def _may_be(self, value: Value, kind: type) -> bool:
        if any(issubclass(each, kind) for each in classes_of({value})):
            return True
        package = objects.package_of(kind)
        if package in ("builtins", "collections"):
            return True
        is_listed = package in known.PACKAGES or package in known.VALUE_CLASSES
        return is_listed and is_librarys(value)

    def _conclude(self) -> None:
        findings = self._heap.findings
        for method in self._calls.attributes.doubts.values():
            self._heap.unknown(method)
        for shared in only(Shared, self._heap.reach(self._result)):
            findings.returns |= shared.layer.changeable
        findings.changes_arguments = self._arguments in self._calls.changed
        if findings.changes_arguments and (self._kinds or has_validators(self._tool)):
            # A validator or a default factory may have put a shared object into the argument.
            self._heap.object_to("it changes an argument that may hold shared objects")
            findings.disturbs = True


def _registered_formatters() -> object:
    """The registry, in a form that is the same object for as long as it has not changed."""
    return _as_one(tuple(formatters._formatters.items()))


@functools.lru_cache(maxsize=1)
def _as_one(entries: Any) -> Any:
    return entries


def _is_scalar(schema: Any, kinds: frozenset[type]) -> bool:
    if not isinstance(schema, dict) or (kinds and "enum" in schema):
        return False
    if "anyOf" in schema:
        return all(_is_scalar(choice, kinds) for choice in schema["anyOf"])
    return schema.get("type") in _SCALAR_TYPES
