"""Decide whether a call may overlap with others.

It may only when everything that it can reach is known to be safe. A list of dangers would miss
the connection hidden in an imported module; a list of safe things can only cost speed.
"""

import builtins
import dataclasses
import dis
import enum
import functools
import re
import types
from typing import Any

from nbtools.tools.binding import Bound
from nbtools.tools.tool import Tool


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HTTP = _words("httpx requests")
_MODULES = _HTTP | _words(
    """asyncio base64 binascii bisect cmath collections collections.abc dataclasses datetime
    decimal difflib enum fractions functools hashlib heapq html itertools json math re statistics
    string textwrap time typing unicodedata urllib.parse uuid zoneinfo"""
)
_BUILTINS = _words(
    """abs aiter all anext any ascii bin bool bytearray bytes callable chr complex dict divmod
    enumerate filter float format frozenset hash hex id int isinstance issubclass iter len list
    map max min next object oct ord pow print range repr reversed round set slice sorted str sum
    tuple type zip"""
)
_HTTP_WRITES = _words("post put patch delete request send stream Request")
_STATEFUL = _words(
    """create_subprocess_exec create_subprocess_shell open_connection open_unix_connection
    start_server start_unix_server subprocess get_event_loop get_running_loop set_event_loop
    all_tasks getcontext setcontext tzset clock_settime clock_settime_ns"""
)
_HARMLESS_DUNDERS = _words("__name__ __doc__")
_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, range, re.Pattern, type(...))
_VALUE_MODULES = _words("datetime decimal fractions uuid zoneinfo typing types")
_FRAMEWORKS = _words("builtins abc enum typing typing_extensions pydantic")
_MOST_FUNCTIONS = 200


class _UnsafeError(Exception):
    pass


@dataclasses.dataclass
class _Reach:
    """What a function's code mentions, nested code included."""

    globals: set[tuple[str, ...]] = dataclasses.field(default_factory=set)
    """Each name, with the attributes that are read straight from it."""
    imports: set[str] = dataclasses.field(default_factory=set)
    attributes: set[str] = dataclasses.field(default_factory=set)
    writes: str = ""


def why_alone(tool: Tool, bound: Bound, by_name: list[str]) -> str:
    """The reason that this call must run alone, or "" if it may overlap."""
    if tool.parallel is not None:
        return "" if tool.parallel else "it is marked serial"
    if tool.executor is not None:
        return ""
    if by_name:
        return f"it takes {by_name[0]}"
    check = _Check()
    try:
        check.callable(tool.fn)
        for name, value in [*bound.kwargs.items(), *enumerate(bound.args, 1)]:
            check.named(f"its argument {name}", value, fresh=True)
    except _UnsafeError as unsafe:
        return str(unsafe)
    except RecursionError:
        return "it reaches too far to check"
    return ""


def globals_of(fn: Any) -> list[object]:
    """The global and enclosed objects that a function names directly."""
    if not isinstance(fn, types.FunctionType):
        return []
    named = [fn.__globals__.get(path[0]) for path in _reach(fn.__code__).globals]
    return [*named, *_enclosed(fn).values()]


class _Check:
    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._http = False
        self._attributes: set[str] = set()

    def callable(self, fn: object) -> None:
        if isinstance(fn, types.MethodType):
            raise _UnsafeError(f"it is a method of a {type(fn.__self__).__name__}")
        if not self._safe(fn, fresh=False):
            raise _UnsafeError("it is not a plain function")
        if self._http and (writes := self._attributes & _HTTP_WRITES):
            raise _UnsafeError(f"it may write over HTTP ({min(writes)})")

    def named(self, name: str, value: object, fresh: bool = False) -> None:
        try:
            safe = self._safe(value, fresh)
        except _UnsafeError as inner:
            raise _UnsafeError(f"{str(inner).partition(', through ')[0]}, through {name}") from None
        if not safe:
            raise _UnsafeError(f"it uses {name}")

    def _safe(self, value: Any, fresh: bool) -> bool:
        """`fresh` values were made for this call alone, so they may be mutable."""
        kind = type(value)
        if kind in _IMMUTABLE or (kind.__module__ in _VALUE_MODULES and _is_value(value)):
            return True
        if kind in (tuple, frozenset) or (fresh and kind in (list, set)):
            return all(type(item) in _IMMUTABLE or self._safe(item, fresh) for item in value)
        if fresh and kind is dict:
            return self._safe(list(value.items()), fresh)
        if isinstance(value, Tool):
            return self._safe(value.fn, False)
        if kind is functools.partial:
            return self._safe((value.func, *value.args, *value.keywords.values()), False)
        if isinstance(value, types.ModuleType):
            return self._module(value.__name__)
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return self._definition(value)
        if isinstance(value, enum.Enum):
            return self._safe(value.value, False) and self._definition(kind)
        if isinstance(value, tuple) and not hasattr(value, "__dict__"):
            return self._definition(kind) and self._safe(tuple(value), fresh)
        if dataclasses.is_dataclass(value) and (fresh or kind.__dataclass_params__.frozen):
            fields = tuple(getattr(value, f.name, None) for f in dataclasses.fields(value))
            return self._definition(kind) and self._safe(fields, fresh)
        if fresh and hasattr(kind, "model_fields"):
            return self._definition(kind) and self._safe(dict(value), fresh)
        return False

    def _module(self, name: str) -> bool:
        root = name.partition(".")[0]
        self._http |= root in _HTTP
        return name in _MODULES or root.lstrip("_") in _MODULES

    def _definition(self, value: Any) -> bool:
        module, name = getattr(value, "__module__", None) or "", value.__name__
        if module == "builtins":
            failure = isinstance(value, type) and issubclass(value, BaseException)
            return failure or name in _BUILTINS
        if module == "nbtools.errors":
            return True
        if isinstance(value, types.BuiltinFunctionType) and not isinstance(
            value.__self__, types.ModuleType | type | None
        ):
            return False  # a bound method, such as log.append
        wraps = (
            isinstance(value, types.FunctionType) and value.__globals__.get("__name__") != module
        )
        if not wraps and self._module(module):
            self._attributes.add(name)
            return name not in _STATEFUL
        if id(value) in self._seen:
            return True
        self._seen.add(id(value))
        if len(self._seen) > _MOST_FUNCTIONS:
            raise _UnsafeError("it reaches too far to check")
        if isinstance(value, type):
            return all(self._class(base) for base in value.__mro__)
        return isinstance(value, types.FunctionType) and self._function(value)

    def _class(self, kind: type) -> bool:
        if kind.__module__.partition(".")[0] in _FRAMEWORKS:
            return True
        for name, member in vars(kind).items():
            if isinstance(member, property):
                member = member.fget
            elif isinstance(member, staticmethod | classmethod):
                member = member.__func__
            if isinstance(member, types.FunctionType):
                hints = name.startswith(
                    "__annotate"
                )  # From Python 3.14, annotations are a function.
                if not (hints or _is_generated(member)) and not self._definition(member):
                    return False
            elif not (
                (issubclass(kind, enum.Enum) and name.startswith("_"))
                or _is_machinery(name, member)
                or isinstance(member, kind)
                or self._safe(member, False)
            ):
                return False
        return True

    def _function(self, fn: types.FunctionType) -> bool:
        reach = _reach(fn.__code__)
        if reach.writes:
            raise _UnsafeError(f"it changes {reach.writes}")
        self._attributes |= reach.attributes
        for name in sorted(reach.attributes):
            if name in _STATEFUL or (name.startswith("__") and name not in _HARMLESS_DUNDERS):
                raise _UnsafeError(f"it uses {name}")
        for module in sorted(reach.imports):
            if not self._module(module):
                raise _UnsafeError(f"it uses {module}")
        for path in sorted(reach.globals):
            self.named(path[0], _look_up(fn, path))
        defaults = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
        for default in defaults:
            if type(default).__name__ != "FieldInfo":
                self.named(f"a default of type {type(default).__name__}", default)
        for name, value in (_enclosed(fn) | vars(fn)).items():
            if name != "__wrapped__":
                self.named(name, value)
        return True


def _is_value(value: object) -> bool:
    """Dates, decimals and type hints are immutable; a namespace or a decimal context is not."""
    kind = type(value)
    if kind.__module__ == "types":
        return kind in (types.UnionType, types.GenericAlias)
    return kind.__name__ != "Context"


def _is_generated(method: types.FunctionType) -> bool:
    """What dataclasses, enum, namedtuple and pydantic write touches only the instance."""
    home = method.__globals__.get("__name__", "").partition(".")[0]
    library = home in _FRAMEWORKS or home in ("dataclasses", "reprlib", "collections")
    inner = getattr(method, "__wrapped__", method)
    written = getattr(getattr(inner, "__code__", None), "co_qualname", "")
    if written.startswith("__create_fn__") or home.startswith("namedtuple_"):
        return True
    return library and inner is method


def _is_machinery(name: str, member: object) -> bool:
    if name.startswith("__") and name.endswith("__"):
        return True
    own = ("model_config", "_abc_impl", "_field_defaults")
    return name in own or type(member).__name__ in ("member_descriptor", "_tuplegetter")


def _look_up(fn: types.FunctionType, path: tuple[str, ...]) -> object:
    """What a dotted name means, followed for as long as it leads through modules."""
    value = fn.__globals__.get(path[0], vars(builtins).get(path[0]))
    for name in path[1:]:
        if not isinstance(value, types.ModuleType) or name not in vars(value):
            break
        # `urllib.parse` is safe though `urllib` is not, and `json.codecs` is not though `json` is.
        if not isinstance(vars(value)[name], types.ModuleType):
            break
        value = vars(value)[name]
    return value


def _enclosed(fn: types.FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue  # not bound yet
    return values


@functools.lru_cache(maxsize=2048)
def _reach(code: types.CodeType) -> _Reach:
    reach = _Reach()
    pending = [code]
    while pending:
        current = pending.pop()
        pending += (c for c in current.co_consts if isinstance(c, types.CodeType))
        path: tuple[str, ...] = ()
        for step in dis.get_instructions(current):
            operation, name = step.opname, step.argval
            if operation in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
                reach.attributes.add(name)
                path = (*path, name) if path else ()
                continue
            if operation == "EXTENDED_ARG":
                continue
            if path:
                reach.globals.add(path)
            path = (name,) if operation in ("LOAD_GLOBAL", "LOAD_NAME") else ()
            if operation == "IMPORT_NAME":
                reach.imports.add(name)
            elif operation == "LOAD_BUILD_CLASS":
                reach.globals.add(("__build_class__",))
            elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
                operation in ("STORE_DEREF", "DELETE_DEREF") and name in code.co_freevars
            ):
                reach.writes = name
            elif operation in ("STORE_ATTR", "DELETE_ATTR"):
                reach.writes = f"the attribute {name}"
    return reach
