"""A chat's tools. In a notebook each follows its name, so editing the function edits the tool."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, overload

from nbtools.errors import ConfigError
from nbtools.record import Json
from nbtools.toolbox.entry import Entry
from nbtools.toolbox.members import public_functions
from nbtools.toolbox.variables import Variable, full_name, look_up
from nbtools.tools.json_signature import JsonSignature
from nbtools.tools.tool import Function, Tool, check_max_result, check_timeout, tool
from nbtools.util.text import normalize, suggest

if TYPE_CHECKING:
    from nbtools.mcp.server import McpServer
    from nbtools.mcp.target import Command


class Toolbox:
    """The tools that a chat offers.

    chat.tools.add(get_weather, confirm=True)
    chat.tools.remove("get_weather")
    """

    def __init__(self, tools: Iterable[object] = (), namespace: Json | None = None) -> None:
        """`namespace` holds the globals of the user's cells, where functions get redefined."""
        self._namespace = namespace
        self._entries: dict[str, Entry] = {}
        for fn in itertools.chain.from_iterable(map(_functions_of, tools)):
            before = len(self._entries)
            added = self.add(fn)
            if len(self._entries) == before:
                raise ConfigError(
                    f'Two tools are named {added.name}; rename one with tool(fn, name="...").'
                )

    @overload
    def add(self, fn: Function, **flags: Any) -> Tool: ...
    @overload
    def add(self, fn: object, **flags: Any) -> Tool | list[Tool]: ...
    def add(self, fn: object, **flags: Any) -> Tool | list[Tool]:
        """Add a function or a Tool, in the place of any other of its name.

            chat.tools.add(get_weather, confirm=True)

        An object or a module gives all of its public functions. An MCP tool of the same name is
        renamed rather than replaced.
        """
        if not callable(fn):
            return self._add_members(fn, flags)
        made = tool(fn, flags.pop("name", None))
        variable = self._variable_holding(fn, made)
        source = variable.value() if variable else fn
        return self._put(Entry(made, source, flags, variable, pinned=True))

    def follow(
        self, namespace: Json, name: str, owner: object = None, member: bool = False, **flags: Any
    ) -> Tool:
        """Add whatever the variable `name` holds, now and after each redefinition.

        A `member` was not named by the user, but came with its object or module.
        """
        source = look_up(namespace, name)
        # A Tool has a name of its own.
        made = tool(source, None if isinstance(source, Tool) else name.rpartition(".")[2])
        entry = Entry(made, source, flags, Variable(namespace, name), owner=owner)
        if member:
            self._require_no_clash(made)
        for old in list(self._entries.values()):
            if old.variable_name == name and old.variable and old.variable.is_same(entry.variable):
                self._inherit(entry, old)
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
        max_result: int | None = None,
    ) -> McpServer:
        """Add an MCP server's tools, in the place of those from the same command or URL.

            server = chat.tools.mcp("python server.py", env={"TOKEN": os.environ["TOKEN"]})

        `timeout` limits each call. `name` tells two copies of a server apart, and prefixes its
        tools where names clash.
        """
        from nbtools.mcp import target
        from nbtools.mcp.server import McpServer

        # These come first, because a bad value must stop no server.
        check_timeout(timeout)
        check_timeout(start_timeout)
        check_max_result(max_result)
        server = McpServer(self, target.resolve(command_or_url, headers or {}, env or {}), name)
        # The old one goes first: it may hold a lock or a port that the new one needs.
        for old in self.servers:
            if old.chosen_name == server.chosen_name and (name or old.target == server.target):
                old.close()
        flags = {"confirm": confirm is not False, "parallel": parallel, "timeout": timeout}
        flags["max_result"] = max_result
        self._attach(server, server.start(start_timeout, flags))
        return server

    @property
    def servers(self) -> list[McpServer]:
        """The MCP servers that this toolbox started and still has tools from."""
        servers = [entry.server for entry in self._entries.values() if entry.server]
        return list(dict.fromkeys(servers))

    def without_servers(self) -> Toolbox:
        """A toolbox of the other tools, which keeps no MCP server running."""
        others = Toolbox((), self._namespace)
        others._entries = {name: entry for name, entry in self._entries.items() if not entry.server}
        return others

    def served_by(self, server: McpServer) -> list[Tool]:
        return [entry.tool for entry in self._entries.values() if entry.server is server]

    def detach(self, server: McpServer) -> None:
        for served in self.served_by(server):
            del self._entries[served.name]

    def guard(self, variables: Collection[str]) -> None:
        """Require approval for those of these variables that are tools already."""
        for entry in self._entries.values():
            if entry.variable_name in variables:
                entry.flags["confirm"] = True
                entry.tool = entry.tool.flagged(confirm=True)

    def withdraw(self, owner: object, keep: Collection[str]) -> list[str]:
        """Stop offering what `owner` added, apart from the variables in `keep`."""
        gone = []
        for name, entry in self._entries.items():
            if entry.owner == owner and entry.variable_name not in keep and not entry.withdrawn:
                entry.withdrawn = True
                gone.append(name)
        return gone

    def hide(self, owners: Container[object]) -> None:
        """Stop offering what these owners added, and offer again what any others did."""
        for entry in self._entries.values():
            entry.hidden = entry.owner in owners

    def notes(self) -> list[str]:
        """A sentence for each tool that is not offered because an import has taken its name."""
        notes = []
        for name, entry in self._entries.items():
            if entry.displaced_by:
                notes.append(
                    f"{name} is no longer offered, because that name now means "
                    f"{entry.displaced_by}. Define your function again to bring it back."
                )
        return notes

    def remove(self, *names: str) -> None:
        """Remove tools by their names, or by that of their object or MCP server.

        A server stops with its last tool.
        """
        servers = {server.name: server for server in self.servers}
        doomed: set[str] = set()
        for name in names:
            if name in servers and name not in self._entries:
                doomed.update(served.name for served in servers[name].tools)
            else:
                doomed.update(self._members_of(name) or [_matching(name, self._entries)])
        for name in doomed:
            del self._entries[name]
        for server in set(servers.values()).difference(self.servers):
            server.close()

    def clear(self) -> None:
        self.remove(*self._entries)

    def names(self) -> list[str]:
        return [name for name, entry in self._entries.items() if entry.offered]

    def __getitem__(self, name: str) -> Tool:
        return self._current(self._entries[_matching(name, self.names())])

    def __iter__(self) -> Iterator[Tool]:
        return iter([self._current(entry) for entry in self._entries.values() if entry.offered])

    def __len__(self) -> int:
        return len(self.names())

    def __contains__(self, name: object) -> bool:
        return name in self.names()

    def __repr__(self) -> str:
        return f"<Toolbox {', '.join(self.names())}>"

    def _add_members(self, holder: object, flags: Json) -> list[Tool]:
        """Add all of them, or raise and add none."""
        if flags.keys() & {"name", "description"}:
            raise ConfigError("An object gives several tools, so it takes no name or description.")
        members = [tool(member) for member in _functions_of(holder)]
        for member in members:
            self._require_no_clash(member)
        return [self.add(member, **flags) for member in members]

    def _require_no_clash(self, member: Tool) -> None:
        """Nobody named this function, so it must not silently replace one that somebody did."""
        held = self._entries.get(member.name)
        if held is None or held.server or not held.offered:
            return
        if full_name(held.tool) != full_name(member):
            raise ConfigError(
                f"{full_name(member)} was not added, as {full_name(held.tool)} has that name. "
                f'Remove that one, or rename this with tool(fn, name="...").'
            )

    def _variable_holding(self, fn: Function, made: Tool) -> Variable | None:
        """The variable of a function that was defined in a cell, under its own name."""
        namespace: Json = getattr(made.fn, "__globals__", {})
        if namespace is not self._namespace:
            return None
        if isinstance(made.signature, JsonSignature):
            return None  # Its schema was written by hand, and a new `def` would lose that.
        variable = Variable(namespace, made.fn.__name__)
        value = variable.value()
        return variable if value is fn or value is made.fn else None

    def _members_of(self, holder: str) -> list[str]:
        if holder in self._entries:
            return []
        entries = self._entries.items()
        return [name for name, entry in entries if entry.variable_name.startswith(f"{holder}.")]

    def _current(self, entry: Entry) -> Tool:
        earlier = entry.tool
        if entry.refresh() is not earlier and self._needed_approval(entry.tool):
            # The name may now be a second one for a function that needs approval.
            entry.tool = entry.tool.flagged(confirm=entry.flags.get("confirm") is not False)
        return entry.tool

    def _inherit(self, entry: Entry, old: Entry) -> None:
        """Carry over from an earlier registration of the same variable."""
        # Only a tool's own cell states all of its flags. Elsewhere they add up.
        if entry.owner is None or entry.owner != old.owner:
            given = {flag: value for flag, value in entry.flags.items() if value is not None}
            entry.flags = old.flags | given
            if not old.hidden:
                entry.owner = entry.owner or old.owner
        if old.tool.name != entry.tool.name:
            # It was renamed through @tool(name=...).
            if old.tool.confirm and entry.flags.get("confirm") is None:
                entry.flags["confirm"] = True
            del self._entries[old.tool.name]

    def _put(self, entry: Entry) -> Tool:
        name = entry.tool.name
        held = self._entries.get(name)
        if held and held.server:
            if held.tool.fn is entry.tool.fn:
                entry.server = held.server
            else:
                self._move_aside(held, held.server)
                del self._entries[name]
        if entry.flags.get("confirm") is None and self._needed_approval(entry.tool):
            entry.flags["confirm"] = True
        entry.tool = entry.tool.flagged(**entry.flags)
        self._entries[name] = entry
        return entry.tool

    def _needed_approval(self, new: Tool) -> bool:
        """Neither a second name for a function nor a second registration drops its approval."""
        for name, old in self._entries.items():
            if old.tool.confirm and (name == new.name or old.tool.fn is new.fn):
                return True
        return False

    def _attach(self, server: McpServer, tools: list[Tool]) -> None:
        server.name = _free_name(server.name, [other.name for other in self.servers])
        # Those that clash go last, or a prefixed name could take one that the server uses itself.
        for served in sorted(tools, key=lambda served: served.name in self._entries):
            entry = Entry(served, served, server=server)
            if served.name in self._entries:
                self._move_aside(entry, server)
            else:
                self._entries[served.name] = entry

    def _move_aside(self, entry: Entry, server: McpServer) -> None:
        """In a clash it is the MCP tool that gives way, as a function's name is the user's own."""
        name = _free_name(f"{server.name}_{entry.tool.name}", self._entries)
        server.notes.append(f"{entry.tool.name} is taken, so the MCP tool is called {name}.")
        entry.tool = entry.tool.flagged(name=name)
        self._entries[name] = entry


def _functions_of(given: object) -> list[Function]:
    if callable(given):
        return [given]
    return [_member(given, name) for name in public_functions(given, "What was given as a tool")]


def _member(holder: object, name: str) -> Tool:
    function = getattr(holder, name)
    return function if isinstance(function, Tool) else tool(function, name)


def _matching(name: str, known: Collection[str]) -> str:
    """The known name that was meant. Raises ConfigError if there is none."""
    for candidate in (name, normalize(name)):
        if candidate in known:
            return candidate
    listed = f"The tools are: {', '.join(known)}." if known else "There are no tools yet."
    raise ConfigError(f"There is no tool {name}.{suggest(name, known)} {listed}")


def _free_name(name: str, taken: Container[str]) -> str:
    free = name
    numbers = itertools.count(2)
    while free in taken:
        free = f"{name}_{next(numbers)}"
    return free
