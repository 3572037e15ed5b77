"""Find the name by which a cell can reach a function, a class or an object."""

import inspect
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from nbtools.record.recipe import USERS_MODULE, Expression
from nbtools.tools.tool import Tool

Namespace = Mapping[str, object]


def symbol(module: str, name: str) -> Expression:
    return {"symbol": [module, name]}


def variable_holding(value: object, namespace: Namespace) -> str | None:
    """A name with a leading underscore does not count, as IPython rebinds those by itself."""
    for name, held in list(namespace.items()):
        if _is_same(held, value) and not name.startswith("_"):
            return name
    return None


def of_function(tool: Tool, namespace: Namespace) -> Expression:
    """None if no variable and no module is known to hold the tool's function."""
    if tool.remote:
        return None
    if _is_same(namespace.get(tool.name), tool.fn):
        return symbol(USERS_MODULE, tool.name)
    return of_definition(tool.fn, namespace) or _of_method(tool, namespace)


def of_definition(value: Any, namespace: Namespace) -> Expression:
    """A class or a function, where it was defined or else in a variable. None if in neither."""
    module = getattr(value, "__module__", None) or ""
    name = getattr(value, "__qualname__", "")
    # A package's own name for it is the public one, and outlasts a move between its modules.
    for home in (module.partition(".")[0], module):
        members = namespace if home == USERS_MODULE else _members(sys.modules.get(home))
        if _is_same(_follow(members, name), value):
            return symbol(home, name)
    variable = variable_holding(value, namespace)
    return symbol(USERS_MODULE, variable) if variable else None


def _of_method(tool: Tool, namespace: Namespace) -> Expression:
    owner = getattr(tool.fn, "__self__", None)
    name = getattr(tool.fn, "__name__", "")
    if owner is None or inspect.getattr_static(owner, name, None) is None:
        return None
    if isinstance(owner, type):
        found = of_definition(owner, namespace)
        return found and symbol(found["symbol"][0], f"{found['symbol'][1]}.{name}")
    variable = variable_holding(owner, namespace)
    return symbol(USERS_MODULE, f"{variable}.{name}") if variable else None


def _members(module: ModuleType | None) -> Namespace:
    return getattr(module, "__dict__", {})


def _follow(members: Namespace, dotted: str) -> object:
    first, *attributes = dotted.split(".")
    value = members.get(first)
    for attribute in attributes:
        if not isinstance(value, type):
            return None
        value = getattr(value, attribute, None)
    return value


def _is_same(held: Any, value: object) -> bool:
    """To call a Tool is to call its function. `isinstance` could wake a lazy proxy."""
    return held is value or (type(held) is Tool and held.fn is value)
