"""A chat's tools. Each follows its name, so editing the function edits the tool."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbtools.errors import ConfigError
from nbtools.record import Json
from nbtools.tools.tool import Function, Tool, check_timeout, tool
from nbtools.util.text import normalize, suggest

if TYPE_CHECKING:
    from nbtools.mcp.server import McpServer
    from nbtools.mcp.target import Command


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
    server: McpServer | None = None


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
        """Add a function or a Tool, in the place of any other of its name. An MCP tool moves."""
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
        source = look_up(namespace, variable)
        made = tool(source, None if isinstance(source, Tool) else variable.rpartition(".")[2])
        for name, old in list(self._entries.items()):
            if old.namespace is not namespace or old.variable != variable:
                continue
            # Only a tool's own cell states all of its flags; elsewhere they add up.
            if owner is None or owner != old.owner:
                flags = old.flags | {k: v for k, v in flags.items() if v is not None}
                owner = owner or old.owner
            if name != made.name:  # renamed through @tool(name=...)
                if old.tool.confirm and flags.get("confirm") is None:
                    flags["confirm"] = True
                del self._entries[name]
        entry = _Entry(made, flags, source, _code(source), namespace, variable, owner=owner)
        return self._put(entry)

    def mcp(
        self,
        command_or_url: Command,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        confirm: bool = True,
        parallel: bool | None = None,
        timeout: float | None = None,
        *,
        name: str | None = None,
        start_timeout: float = 60,
    ) -> McpServer:
        """server = chat.tools.mcp("python server.py", env={"TOKEN": os.environ["TOKEN"]})

        Add an MCP server's tools, in the place of those from the same command or URL. `timeout`
        limits each call. `name` tells two copies of a server apart, and prefixes its tools
        where names clash.
        """
        from nbtools.mcp import target
        from nbtools.mcp.server import McpServer

        for seconds in (timeout, start_timeout):
            check_timeout(seconds)  # A bad value must stop no server.
        server = McpServer(self, target.resolve(command_or_url, headers or {}, env or {}), name)
        # The old one goes first: it may hold a lock or a port that the new one needs.
        for old in self.servers:
            if old.chosen_name == server.chosen_name and (name or old.target == server.target):
                old.close()
        flags = {"confirm": confirm is not False, "parallel": parallel, "timeout": timeout}
        made = server.start(start_timeout, flags)
        server.name = _free(server.name, [old.name for old in self.servers])
        # A prefixed name must not take one that the server uses itself.
        for each in sorted(made, key=lambda each: each.name in self._entries):
            entry = _Entry(each, {}, each, None, pinned=True, server=server)
            if each.name in self._entries:
                self._move_aside(entry, server)
            else:
                self._entries[each.name] = entry
        return server

    @property
    def servers(self) -> list[McpServer]:
        """The MCP servers that this toolbox started and still has tools from."""
        return list(dict.fromkeys(e.server for e in self._entries.values() if e.server))

    def served_by(self, server: McpServer) -> list[Tool]:
        return [entry.tool for entry in self._entries.values() if entry.server is server]

    def detach(self, server: McpServer) -> None:
        self._entries = {n: e for n, e in self._entries.items() if e.server is not server}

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
        """Remove tools, or MCP servers, by name. A server stops with its last tool."""
        servers = {server.name: server for server in self.servers}
        keys: set[str] = set()
        for name in names:
            if name in servers and name not in self._entries:
                keys.update(each.name for each in servers[name].tools)
            else:
                keys.add(self._key(name, self._entries))
        for key in keys:
            del self._entries[key]
        for server in set(servers.values()).difference(self.servers):
            server.close()

    def clear(self) -> None:
        self.remove(*self._entries)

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
        if (held := self._entries.get(entry.tool.name)) and held.server:
            if held.tool.fn is entry.tool.fn:
                entry.server = held.server
            else:
                self._move_aside(held, held.server)
                del self._entries[entry.tool.name]
        # Neither a second name for a function nor a second registration drops its approval.
        if entry.flags.get("confirm") is None and any(
            old.tool.confirm and (name == entry.tool.name or old.tool.fn is entry.tool.fn)
            for name, old in self._entries.items()
        ):
            entry.flags["confirm"] = True
        entry.tool = entry.tool.flagged(**entry.flags)
        self._entries[entry.tool.name] = entry
        return entry.tool

    def _move_aside(self, entry: _Entry, server: McpServer) -> None:
        """In a clash it is the MCP tool that gives way, as a function's name is the user's own."""
        name = _free(f"{server.name}_{entry.tool.name}", self._entries)
        server.notes.append(f"{entry.tool.name} is taken, so the MCP tool is called {name}.")
        entry.tool = entry.tool.flagged(name=name)
        self._entries[name] = entry

    def _key(self, name: str, known: Iterable[str]) -> str:
        for candidate in (name, normalize(name)):
            if candidate in known:
                return candidate
        listed = f"The tools are: {', '.join(known)}." if known else "There are no tools yet."
        raise ConfigError(f"There is no tool {name}.{suggest(name, known)} {listed}")


def _free(name: str, taken: Container[str]) -> str:
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def look_up(namespace: Json, dotted: str) -> Any:
    first, *rest = dotted.split(".")
    if first not in namespace:
        public = [name for name in namespace if not name.startswith("_")]
        raise ConfigError(f"{first} is not defined.{suggest(first, public)}")
    value = namespace[first]
    for name in rest:
        if not hasattr(value, name):
            raise ConfigError(f"{dotted} is not defined.{suggest(name, dir(value))}")
        value = getattr(value, name)
    return value


def _source(entry: _Entry) -> Any:
    """What the entry's variable holds now, or None."""
    first, *rest = entry.variable.split(".")
    value = (entry.namespace or {}).get(first)
    for name in rest:
        value = getattr(value, name, None)
    return value


def _offered(entry: _Entry) -> bool:
    if entry.namespace is None or entry.pinned:
        return not entry.hidden
    return not entry.hidden and callable(_source(entry))


def _current(entry: _Entry) -> Tool:
    source = _source(entry)
    if not callable(source):
        return entry.tool
    code = _code(source)
    # One `def` run in a loop makes many functions, and each chat must keep its own.
    if code is entry.code and (entry.pinned or source == entry.source):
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
