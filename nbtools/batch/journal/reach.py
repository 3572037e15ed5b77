"""The user's code that some tools can reach, and the data that this code only reads.

Data that the code itself writes, such as a counter or a list of sent mails, is the tools' own
state. It differs from one moment to the next, and so says nothing about whether they were edited.
"""

import dis
import functools
import sys
import types
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from nbtools.batch.journal.digests import attributes, digest, type_name
from nbtools.running.overlap import objects
from nbtools.running.overlap.objects import is_installed
from nbtools.util.imports import is_instance

_REBINDING = ("STORE_GLOBAL", "DELETE_GLOBAL")
_WRITING = ("STORE_ATTR", "DELETE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
_WRITING_METHODS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault"}
    | {"pop", "popleft", "popitem", "remove", "discard", "clear"}
)


class Reach:
    """`code` and `data` hold digests, by the names that the user knows."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._code: defaultdict[str, list[str]] = defaultdict(list)
        self._data: defaultdict[str, list[str]] = defaultdict(list)
        self._written: set[str] = set()
        self._seen: dict[int, object] = {}
        self._waiting = list(roots)
        self._named: list[tuple[str, object]] = []
        while self._waiting or self._named:
            # All the code that is in sight comes first, as it tells which data need not be read.
            if self._waiting:
                self._follow(self._waiting.pop())
            else:
                self._read(*self._named.pop())
        self.code = {name: digest(sorted(found)) for name, found in self._code.items()}
        self.data = {
            name: digest(sorted(set(found)))
            for name, found in self._data.items()
            if name not in self._written
        }

    def _name_all(self, values: Mapping[str, object]) -> None:
        self._waiting += values.values()
        self._named += values.items()

    def _read(self, name: str, value: object) -> None:
        if name in self._written:
            return
        # The attributes of the user's own objects are read one by one, since some may be state.
        if _is_users_instance(value):
            value = type(value)
        self._data[name].append(digest(value, self._met))

    def _met(self, value: object) -> str:
        """Data may hold more code, as a dict of handlers does."""
        if callable(value):
            self._waiting.append(value)
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return value.__qualname__
        return type_name(value)

    def _follow(self, value: Any) -> None:
        if type(value) in objects.SCALARS or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._follow_function(value)
        elif isinstance(value, type):
            self._follow_class(value)
        elif isinstance(value, functools.partial):
            self._waiting.append(value.func)
            numbered = {f"argument {place}": each for place, each in enumerate(value.args, 1)}
            self._name_all(numbered | value.keywords)
        elif isinstance(value, functools.cached_property):
            self._written.add(value.attrname or "")
            self._waiting.append(value.func)
        else:
            self._follow_instance(value)

    def _follow_instance(self, value: Any) -> None:
        if is_instance(value, "nbtools.chat", "Chat"):
            self._code["a chat that a tool asks"].append(digest([value.model, value.system]))
            self._waiting += value.tools
        elif _is_users_instance(value):
            self._waiting.append(type(value))
            self._name_all(attributes(value))
        else:
            self._waiting += _wrapped_by(value)

    def _follow_function(self, fn: types.FunctionType) -> None:
        code = fn.__code__
        cells = map(objects.cell_value, fn.__closure__ or ())
        enclosed = dict(zip(code.co_freevars, cells, strict=True))
        self._waiting.append(vars(fn).get("__wrapped__"))
        if is_installed(fn):
            # A library's decorator holds the user's function.
            self._waiting += enclosed.values()
            return
        self._code[code.co_qualname].append(digest(code))
        self._written |= _written_by(code)
        parameters = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(parameters, reversed(fn.__defaults__ or ()), strict=False))
        named = {name: fn.__globals__[name] for name in _globals_in(code) if name in fn.__globals__}
        self._name_all(named | enclosed | defaults | (fn.__kwdefaults__ or {}))
        names = sorted(objects.names_in(code))
        imported = [sys.modules.get(name) for name in names]
        for module in [*named.values(), *enclosed.values(), *imported]:
            if isinstance(module, types.ModuleType) and not is_installed(module):
                self._name_all({name: vars(module)[name] for name in names if name in vars(module)})

    def _follow_class(self, kind: type) -> None:
        if is_installed(kind):
            return
        self._waiting += kind.__bases__
        for name, member in vars(kind).items():
            if isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc_")):
                self._name_all({name: member})


def _wrapped_by(value: object) -> list[object]:
    """The code within one of Python's or a library's wrappers, and the object it is bound to."""
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if callable(value):
        return [getattr(value, "__dict__", {}).get("__wrapped__")]
    return []


def _is_users_instance(value: object) -> bool:
    is_data = isinstance(value, (type, dict, list, tuple, set, *objects.SCALARS))
    return not is_data and not is_installed(type(value))


def _globals_in(code: types.CodeType) -> list[str]:
    steps = [step for block in objects.code_blocks(code) for step in dis.get_instructions(block)]
    return [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]


def _written_by(code: types.CodeType) -> set[str]:
    """The names in each expression that is written to, such as both of `self.sent.append`."""
    written = set()
    for block in objects.code_blocks(code):
        # The steps of one such expression all start at the same place in the source.
        names: defaultdict[object, set[str]] = defaultdict(set)
        for step in dis.get_instructions(block):
            start = step.positions and (step.positions.lineno, step.positions.col_offset)
            # A local variable may well have the name of a global one that is only read.
            if step.opcode in dis.hasname or step.opcode in dis.hasfree:
                names[start].add(step.argval)
            if _rebinds(step, code):
                written.add(step.argval)
            elif _writes(step) and block.co_name not in ("__init__", "__post_init__"):
                written |= names[start]
    return written


def _rebinds(step: dis.Instruction, code: types.CodeType) -> bool:
    is_nonlocal = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
    return is_nonlocal or step.opname in _REBINDING


def _writes(step: dis.Instruction) -> bool:
    if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return step.argval in _WRITING_METHODS
    return step.opname in _WRITING
