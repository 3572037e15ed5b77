"""What reading or assigning a name does, be it a local, an enclosed or a global variable."""

from __future__ import annotations

import builtins
import functools
import sys

from nbtools.running.overlap import known, objects
from nbtools.running.overlap.calls import Calls
from nbtools.running.overlap.objects import MISSING
from nbtools.running.overlap.scopes import Function
from nbtools.running.overlap.values import (
    Namespace,
    Values,
)


class Variables:
    """The names that one function can see."""

    def __init__(self, function: Function, calls: Calls) -> None:
        self._function = function
        self._calls = calls
        self._heap = calls.heap
        self.scope = function.scope
        """The function's own, or that of the comprehension which is being read."""
        real = function.real
        self._cells = dict(zip(real.__code__.co_freevars, real.__closure__ or (), strict=True))

    def look_up(self, name: str) -> Values:
        if name.startswith("__") and not name.endswith("__"):
            # Inside a class, Python looks such a name up under another.
            return self._heap.expose(self._function.real, name)
        variable = self.scope.find(name)
        if variable is not None:
            return frozenset(variable)
        value = self._outer_value(name)
        if value is MISSING:
            return self._heap.unknown(name, f"it uses {name}, which is not defined")
        self._heap.note_name(name)
        if name in known.CHANGE_ENVIRONMENT:
            self._calls.change_environment()
        return self._heap.meet(value, name)

    def _outer_value(self, name: str) -> object:
        if name in self._cells:
            cell = self._cells[name]
            self._heap.findings.reads_afresh[id(cell)] = name
            read = functools.partial(objects.cell_value, cell)
            return self._heap.findings.observe(id(cell), read)
        namespace = self._function.real.__globals__
        value = self._heap.variable(namespace, id(namespace), name)
        if value is MISSING:
            return vars(builtins).get(name, MISSING)
        return value

    def assign(self, name: str, values: Values) -> None:
        variable = self.scope.find(name)
        if variable is not None:
            self._heap.add(variable, values)
            return
        if name in self._cells:
            self._heap.write(id(self._cells[name]), name)
        else:
            self._heap.write((id(self._function.real.__globals__), name), name)
        self._calls.escape(values)

    def module(self, name: str) -> Values:
        """Nothing is imported here. A module that is not loaded yet would run unknown code."""
        module = self._heap.variable(sys.modules, id(sys.modules), name)
        if module is not MISSING:
            return self._heap.meet(module, name)
        if name.partition(".")[0] in known.PACKAGES:
            return {Namespace(None, name)}
        return self._heap.unknown(name)

    def is_builtin(self, name: str) -> bool:
        is_local = self.scope.find(name) is not None
        return not is_local and self._outer_value(name) is vars(builtins)[name]
