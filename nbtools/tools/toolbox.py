"""A chat's tools. Each follows its name, so editing the function edits the tool."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from nbtools.errors import ConfigError
from nbtools.strings import suggest, typed
from nbtools.tools.tool import Function, Tool, tool
from nbtools.turn import Json


@dataclass
class _Entry:
    tool: Tool
    flags: Json
    """Those given at registration, which outlive the function."""
    source: object
    code: object
    namespace: Json | None = None
    variable: str = ""
    pinned: bool = False
    """Given as an object: it outlives its variable, and only a new `def` replaces it."""
    owner: object = None
    hidden: bool = False
    """No longer offered, but its flags are remembered."""


class Toolbox:
    """chat.tools.add(get_weather, confirm=True); chat.tools.remove("get_weather")"""

    def __init__(self, tools: Iterable[Function] = ()) -> None:
        self._entries: dict[str, _Entry] = {}
        for fn in tools:
            before = len(self._entries)
            added = self.add(fn)
            if len(self._entries) == before:
                raise ConfigError(
                    f'Two tools are named {added.name}; rename one with tool(fn, name="...").'
                )

    def add(self, fn: Function, **flags: Any) -> Tool:
        """Add a function or a Tool, in the place of any other of its name."""
        made = tool(fn, flags.pop("name", None))
        entry = _Entry(made, flags, fn, _code(fn), pinned=True)
        scope = getattr(made.fn, "__globals__", {})
        variable = getattr(made.fn, "__name__", "")
        in_notebook = scope.get("__name__") == "__main__" and "get_ipython" in scope
        if in_notebook and scope.get(variable) in (fn, made.fn) and _from_function(made):
            entry.namespace, entry.variable, entry.source = scope, variable, scope[variable]
        return self._put(entry)

    def follow(self, namespace: Json, variable: str, owner: object = None, **flags: Any) -> Tool:
        """Add whatever `variable` holds, now and after each redefinition."""
        source = namespace[variable]
        made = tool(source, None if isinstance(source, Tool) else variable)
        entry = _Entry(made, flags, source, _code(source), namespace, variable, owner=owner)
        return self._put(entry)

    def guard(self, variables: Iterable[str]) -> None:
        """Require approval for those of these variables that are tools already."""
        for entry in self._entries.values():
            if entry.variable in variables:
                entry.flags["confirm"] = True
                entry.tool = entry.tool.flagged(confirm=True)

    def withdraw(self, owner: object, keep: Iterable[str]) -> list[str]:
        """Stop offering what `owner` added, apart from the variables in `keep`."""
        gone = []
        for name, entry in self._entries.items():
            if entry.owner == owner and entry.variable not in keep and not entry.hidden:
                entry.hidden = True
                gone.append(name)
        return gone

    def remove(self, *names: str) -> None:
        for key in {self._key(name, self._entries) for name in names}:
            del self._entries[key]

    def clear(self) -> None:
        self._entries.clear()

    def names(self) -> list[str]:
        return [name for name, entry in self._entries.items() if _offered(entry)]

    def __getitem__(self, name: str) -> Tool:
        return _current(self._entries[self._key(name, self.names())])

    def __iter__(self) -> Iterator[Tool]:
        return iter([_current(entry) for entry in self._entries.values() if _offered(entry)])

    def __len__(self) -> int:
        return len(self.names())

    def __contains__(self, name: object) -> bool:
        return name in self.names()

    def __repr__(self) -> str:
        return f"<Toolbox {', '.join(self.names())}>"

    def _put(self, entry: _Entry) -> Tool:
        # Neither a second name for a function nor a second registration drops its approval.
        if entry.flags.get("confirm") is None and any(
            old.tool.confirm and (name == entry.tool.name or old.tool.fn is entry.tool.fn)
            for name, old in self._entries.items()
        ):
            entry.flags["confirm"] = True
        entry.tool = entry.tool.flagged(**entry.flags)
        self._entries[entry.tool.name] = entry
        return entry.tool

    def _key(self, name: str, known: Iterable[str]) -> str:
        for candidate in (name, typed(name)):
            if candidate in known:
                return candidate
        listed = f"The tools are: {', '.join(known)}." if known else "There are no tools yet."
        raise ConfigError(f"There is no tool {name}.{suggest(name, known)} {listed}")


def _offered(entry: _Entry) -> bool:
    if entry.namespace is None or entry.pinned:
        return not entry.hidden
    return not entry.hidden and callable(entry.namespace.get(entry.variable))


def _current(entry: _Entry) -> Tool:
    source = entry.namespace.get(entry.variable) if entry.namespace is not None else None
    if not callable(source):
        return entry.tool
    code = _code(source)
    # One `def` run in a loop makes many functions, and each chat must keep its own.
    if code is entry.code and (source is entry.source or entry.pinned):
        return entry.tool
    made = tool(source, entry.tool.name)
    if not isinstance(source, Tool):
        made = made.flagged(**entry.tool.flags)
    made = made.flagged(**entry.flags).flagged(confirm=entry.tool.confirm or made.confirm)
    entry.tool, entry.source, entry.code = made, source, code
    return made


def _code(fn: Any) -> object:
    """%autoreload swaps a function's code and keeps the function."""
    return getattr(inspect.unwrap(fn), "__code__", None)


def _from_function(made: Tool) -> bool:
    return type(made.signature).__name__ == "FunctionSignature"
