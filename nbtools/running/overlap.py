"""Decide whether a call may overlap with others.

It may only when everything that it can reach is known to be safe. A list of dangers would miss
the connection hidden in an imported module; a list of safe things can only cost speed.

The check starts at the tool's function and its arguments, and follows all that they refer to:

- A value is safe if nothing can change it, and all that it holds is safe.
- An argument is *fresh*: it was built for this call alone, so it may also be a list, a dict, a
  dataclass or a pydantic model.
- A module or a builtin is safe if it is listed below, as are that module's functions and classes.
- Any other function is safe if it assigns nothing outside itself, and its globals, imports,
  defaults and enclosed variables are safe. `bytecode` finds those without running it.
- Any other class is safe if all of its members are.

The first thing that is not safe ends the check, and becomes the reason that the user sees.
"""

import collections
import dataclasses
import decimal
import enum
import functools
import re
import sys
import types
from collections.abc import Iterable
from typing import Any

from nbtools.running import bytecode
from nbtools.tools.binding import Bound
from nbtools.tools.tool import Tool


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These are safe only for as long as the code names none of `_HTTP_WRITES`.
_HTTP_MODULES = _names("httpx requests")
_HTTP_WRITES = _names("post put patch delete request send stream Request")
_SAFE_MODULES = _HTTP_MODULES | _names(
    """asyncio base64 binascii bisect cmath collections collections.abc dataclasses datetime
    decimal difflib enum fractions functools hashlib heapq html itertools json math re statistics
    string textwrap time typing unicodedata urllib.parse uuid zoneinfo"""
)
# These members of the safe modules reach processes, sockets or state that calls would share.
_STATEFUL = _names(
    """create_subprocess_exec create_subprocess_shell open_connection open_unix_connection
    start_server start_unix_server subprocess get_event_loop get_running_loop set_event_loop
    all_tasks getcontext setcontext tzset clock_settime clock_settime_ns"""
)
_SAFE_BUILTINS = _names(
    """abs aiter all anext any ascii bin bool bytearray bytes callable chr complex dict divmod
    enumerate filter float format frozenset hash hex id int isinstance issubclass iter len list
    map max min next object oct ord pow print range repr reversed round set slice sorted str sum
    tuple type zip"""
)
# Any other such attribute, `__globals__` for one, could lead anywhere.
_HARMLESS_DUNDERS = _names("__name__ __doc__")

_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, range, re.Pattern, type(...))
# The instances of these modules' classes are immutable, but see `_is_library_value`.
_VALUE_MODULES = _names("datetime decimal fractions uuid zoneinfo typing types")
_DEFINITIONS = (type, types.FunctionType, types.BuiltinFunctionType)

# The base classes from these packages are trusted, and so are the members that they add to a class.
_FRAMEWORKS = _names("builtins abc enum typing typing_extensions pydantic")
_METHOD_WRITERS = _FRAMEWORKS | _names("dataclasses reprlib collections")
_FRAMEWORK_MEMBERS = _names("model_config _abc_impl _field_defaults")
# These give access to a slot and to a named tuple's field. The second type has no public name.
_FIELD_DESCRIPTORS = (
    types.MemberDescriptorType,
    type(vars(collections.namedtuple("Sample", "field"))["field"]),
)

_MOST_DEFINITIONS = 200
_TOO_FAR = "it reaches too far to check"


class _UnsafeError(Exception):
    """Ends a check. `through` is the outermost name by which the unsafe thing was reached."""

    def __init__(self, reason: str, through: str | None = None) -> None:
        self.reason = reason
        self.through = through

    def __str__(self) -> str:
        if self.through is None:
            return self.reason
        return f"{self.reason}, through {self.through}"


def why_alone(tool: Tool, bound: Bound, by_name: list[str]) -> str:
    """The reason that this call must run alone, or "" if it may overlap.

    `by_name` lists the user's objects that the call takes, which other calls could take as well.
    """
    if tool.parallel is not None:
        return "" if tool.parallel else "it is marked serial"
    if tool.executor is not None:
        return ""
    if by_name:
        return f"it takes {by_name[0]}"
    try:
        _Check().call(tool.fn, bound)
    except _UnsafeError as unsafe:
        return str(unsafe)
    except RecursionError:
        return _TOO_FAR
    return ""


def globals_of(fn: Any) -> list[object]:
    """The global and enclosed objects that a function names directly."""
    if not isinstance(fn, types.FunctionType):
        return []
    names = bytecode.mentions_of(fn.__code__).globals
    named = [fn.__globals__.get(name[0]) for name in names]
    return [*named, *bytecode.enclosed(fn).values()]


class _Check:
    """One walk over all that a call can reach.

    A method that knows what to blame raises `_UnsafeError`. One that does not returns False, and
    `_require` then blames the name under which the value was found.
    """

    def __init__(self) -> None:
        self._visited: set[int] = set()
        self._uses_http = False
        self._attributes: set[str] = set()
        """Every attribute and library function that the code names, to find HTTP writes."""

    def call(self, fn: object, bound: Bound) -> None:
        """Raises `_UnsafeError` unless the function and its arguments are safe."""
        if isinstance(fn, types.MethodType):
            raise _UnsafeError(f"it is a method of a {type(fn.__self__).__name__}")
        if not self._is_safe(fn):
            raise _UnsafeError("it is not a plain function")
        writes = self._attributes & _HTTP_WRITES
        if self._uses_http and writes:
            raise _UnsafeError(f"it may write over HTTP ({min(writes)})")
        for name, value in [*bound.kwargs.items(), *enumerate(bound.args, 1)]:
            self._require(f"its argument {name}", value, fresh=True)

    def _require(self, name: str, value: object, fresh: bool = False) -> None:
        """Raises `_UnsafeError`, with `name` in its words, unless the value is safe."""
        try:
            safe = self._is_safe(value, fresh)
        except _UnsafeError as inner:
            raise _UnsafeError(inner.reason, through=name) from None
        if not safe:
            raise _UnsafeError(f"it uses {name}")

    # Values

    def _is_safe(self, value: Any, fresh: bool = False) -> bool:
        """`fresh` values were made for this call alone, so they may be mutable."""
        kind = type(value)
        if kind in _IMMUTABLE or _is_library_value(value):
            return True
        if kind in (tuple, frozenset) or (fresh and kind in (list, set)):
            return self._are_safe(value, fresh)
        if fresh and kind is dict:
            return self._are_safe(value.items(), fresh)
        return self._is_safe_object(value, fresh)

    def _are_safe(self, values: Iterable[Any], fresh: bool = False) -> bool:
        # Testing the type here saves a call for each item of a long list of numbers.
        return all(type(value) in _IMMUTABLE or self._is_safe(value, fresh) for value in values)

    def _is_safe_object(self, value: Any, fresh: bool) -> bool:
        """Judge what is not plain data: code, a wrapper around code, or an instance of a class."""
        if isinstance(value, Tool):
            return self._is_safe(value.fn)
        if type(value) is functools.partial:
            return self._are_safe([value.func, *value.args, *value.keywords.values()])
        if isinstance(value, types.ModuleType):
            return self._is_safe_module(value.__name__)
        if isinstance(value, _DEFINITIONS):
            return self._is_safe_definition(value)
        if isinstance(value, enum.Enum):
            return self._is_safe(value.value) and self._is_safe_definition(type(value))
        return self._is_safe_instance(value, fresh)

    def _is_safe_instance(self, value: Any, fresh: bool) -> bool:
        """An instance is safe if no other call can change it, and its class and fields are safe."""
        kind = type(value)
        if isinstance(value, tuple) and not hasattr(value, "__dict__"):
            return self._is_safe_definition(kind) and self._are_safe(value, fresh)
        if dataclasses.is_dataclass(value) and (fresh or kind.__dataclass_params__.frozen):
            fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
            return self._is_safe_definition(kind) and self._are_safe(fields, fresh)
        if fresh and hasattr(kind, "model_fields"):
            return self._is_safe_definition(kind) and self._is_safe(dict(value), fresh)
        return False

    # Modules, classes and functions

    def _is_safe_module(self, name: str) -> bool:
        package = _package(name)
        if package in _HTTP_MODULES:
            self._uses_http = True
        # A module's C half has the same name after an underscore, as `_bisect` does.
        return name in _SAFE_MODULES or package.lstrip("_") in _SAFE_MODULES

    def _is_safe_definition(self, definition: Any) -> bool:
        """Judge a class or a function by the lists if it is a library's, or else by its code."""
        module = getattr(definition, "__module__", None) or ""
        if module == "builtins":
            return _is_exception(definition) or definition.__name__ in _SAFE_BUILTINS
        if module == "nbtools.errors":
            return True
        if _is_bound_builtin(definition):
            return False
        if not _borrows_its_module(definition, module) and self._is_safe_module(module):
            self._attributes.add(definition.__name__)
            return definition.__name__ not in _STATEFUL
        return self._has_safe_code(definition)

    def _has_safe_code(self, definition: Any) -> bool:
        if id(definition) in self._visited:
            # It has either passed already, or is being checked further up and refers to itself.
            return True
        self._visited.add(id(definition))
        if len(self._visited) > _MOST_DEFINITIONS:
            raise _UnsafeError(_TOO_FAR)
        if isinstance(definition, type):
            return all(map(self._has_safe_members, definition.__mro__))
        if not isinstance(definition, types.FunctionType):
            # A function that is written in C has no code to read.
            return False
        self._require_safe_code(definition)
        self._require_safe_state(definition)
        return True

    def _has_safe_members(self, kind: type) -> bool:
        """Judge a class's own members, without those that it inherits."""
        if _package(kind.__module__) in _FRAMEWORKS:
            return True
        return all(self._is_safe_member(kind, name, member) for name, member in vars(kind).items())

    def _is_safe_member(self, kind: type, name: str, member: object) -> bool:
        member = _undecorated(member)
        if isinstance(member, types.FunctionType):
            return _is_generated(name, member) or self._is_safe_definition(member)
        # A member that is an instance of the class itself is one of an enum's choices.
        if _is_machinery(kind, name, member) or isinstance(member, kind):
            return True
        return self._is_safe(member)

    def _require_safe_code(self, fn: types.FunctionType) -> None:
        """Check what a function's code mentions. Sorting makes the reason the same every time."""
        mentions = bytecode.mentions_of(fn.__code__)
        if mentions.writes:
            raise _UnsafeError(f"it changes {mentions.writes}")
        self._attributes |= mentions.attributes
        for attribute in sorted(mentions.attributes):
            if _is_unsafe_attribute(attribute):
                raise _UnsafeError(f"it uses {attribute}")
        for module in sorted(mentions.imports):
            if not self._is_safe_module(module):
                raise _UnsafeError(f"it uses {module}")
        for name in sorted(mentions.globals):
            self._require(name[0], bytecode.look_up(fn, name))

    def _require_safe_state(self, fn: types.FunctionType) -> None:
        """Check what a function keeps between calls: defaults, enclosed variables, attributes."""
        for default in _defaults(fn):
            if not _is_pydantic_field(default):
                self._require(f"a default of type {type(default).__name__}", default)
        for name, value in (bytecode.enclosed(fn) | vars(fn)).items():
            # `functools.wraps` only records this. A wrapper that calls it also encloses it.
            if name != "__wrapped__":
                self._require(name, value)


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_library_value(value: object) -> bool:
    """Dates, decimals and type hints are immutable; a namespace or a decimal context is not."""
    kind = type(value)
    if kind.__module__ == "types":
        return kind in (types.UnionType, types.GenericAlias)
    return kind.__module__ in _VALUE_MODULES and not isinstance(value, decimal.Context)


def _is_exception(definition: object) -> bool:
    return isinstance(definition, type) and issubclass(definition, BaseException)


def _is_bound_builtin(definition: object) -> bool:
    """Whether this is a built-in method that carries its object along, such as `log.append`."""
    if not isinstance(definition, types.BuiltinFunctionType):
        return False
    return not isinstance(definition.__self__, types.ModuleType | type | None)


def _borrows_its_module(definition: object, module: str) -> bool:
    """`functools.wraps` gives a wrapper the `__module__` of the function that it wraps."""
    if not isinstance(definition, types.FunctionType):
        return False
    return definition.__globals__.get("__name__") != module


def _is_unsafe_attribute(name: str) -> bool:
    if name.startswith("__"):
        return name not in _HARMLESS_DUNDERS
    return name in _STATEFUL


def _undecorated(member: object) -> object:
    """The function behind a property, a static method or a class method."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member


def _is_generated(name: str, method: types.FunctionType) -> bool:
    """Whether Python or a framework wrote this method, in which case it touches only `self`."""
    # From Python 3.14, a class's annotations are a function.
    if name.startswith("__annotate"):
        return True
    # dataclasses and namedtuple compile their methods from text, under these names.
    inner = getattr(method, "__wrapped__", method)
    compiled_as = getattr(getattr(inner, "__code__", None), "co_qualname", "")
    package = _package(method.__globals__.get("__name__", ""))
    if compiled_as.startswith("__create_fn__") or package.startswith("namedtuple_"):
        return True
    # A framework's wrapper may well have a method of the user's inside.
    return package in _METHOD_WRITERS and inner is method


def _is_machinery(kind: type, name: str, member: object) -> bool:
    """Whether Python or a framework put this data in the class, for its own bookkeeping."""
    if name.startswith("__") and name.endswith("__"):
        return True
    if issubclass(kind, enum.Enum) and name.startswith("_"):
        return True
    return name in _FRAMEWORK_MEMBERS or type(member) in _FIELD_DESCRIPTORS


def _defaults(fn: types.FunctionType) -> list[object]:
    positional = fn.__defaults__ or ()
    keyword_only = fn.__kwdefaults__ or {}
    return [*positional, *keyword_only.values()]


def _is_pydantic_field(default: object) -> bool:
    """A `Field(...)` only stands in a default's place: binding passes the real value."""
    fields = sys.modules.get("pydantic.fields")
    return type(default) is getattr(fields, "FieldInfo", None)
