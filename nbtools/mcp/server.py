"""A running server, as users and the toolbox see it."""

from __future__ import annotations

import re
import weakref
from typing import Any, Protocol

from nbtools.errors import ConfigError
from nbtools.mcp.target import Target
from nbtools.record import Json
from nbtools.tools.tool import Function, Tool
from nbtools.util import fixes
from nbtools.util.text import count, one_line

_NAME_LENGTH = 30


class ToolHolder(Protocol):
    """What a server needs from the toolbox that offers its tools."""

    def served_by(self, server: McpServer) -> list[Tool]:
        """The server's tools that are on offer now."""

    def detach(self, server: McpServer) -> None:
        """Stop offering the server's tools."""


class McpServer:
    """A running MCP server, as returned by `chat.tools.mcp`.

        with chat.tools.mcp("python server.py") as server:
            print(server.tools)

    Closing it removes its tools and stops its process.

    Attributes:
        name: The name that the user chose, or else one made from the server's own.
        chosen_name: The name that the user chose, or "".
        target: Where the server is.
        owner: The cell that added it, if a magic did.
        notes: Which tools were left out or renamed, and why.
    """

    def __init__(self, toolbox: ToolHolder, target: Target, name: str | None) -> None:
        try:
            from nbtools.mcp.connection import Connection
        except ImportError as error:
            fix = fixes.install(*fixes.EXTRAS["mcp"])
            raise ConfigError(
                f"MCP needs the mcp extra ({one_line(str(error), 80)}). {fix}"
            ) from None
        self.chosen_name = name or ""
        self.name = self.chosen_name
        self.target = target
        self.owner: Any = None
        self._toolbox = toolbox
        self._connection = Connection(target)
        self.notes = self._connection.listing.notes

        # Re-running `chat = Chat(...)` drops a chat without closing anything, so collecting a
        # server stops it. At exit there is no need, since its process ends with this one.
        finalizer = weakref.finalize(self, self._connection.abandon)
        finalizer.atexit = False

    def start(self, seconds: float, flags: Json) -> list[Tool]:
        """Connect within `seconds`, and make a tool with `flags` of each that the server lists."""
        self._connection.open(seconds)
        if not self.name:
            self.name = _short_name(self._connection.name)
        tools: dict[str, Tool] = {}
        for definition in self._connection.listing.tools:
            tool = self._make_tool(definition)
            # If the server lists a name twice, the first one wins.
            tools.setdefault(tool.name, tool.flagged(**flags))
        if not tools:
            self._connection.close()
            raise ConfigError(" ".join([f"The MCP server {self.name} has no tools.", *self.notes]))
        return list(tools.values())

    @property
    def tools(self) -> list[Tool]:
        """The server's tools that the chat offers now, under the names that it uses."""
        return self._toolbox.served_by(self)

    def close(self) -> None:
        """Remove the server's tools from the chat, and stop its process."""
        self._toolbox.detach(self)
        self._connection.close()

    def _make_tool(self, definition: Json) -> Tool:
        # Only the server knows what a tool touches, so calls overlap only if it says that the
        # tool changes nothing.
        read_only = definition["annotations"]["readOnlyHint"]
        tool = Tool.from_schema(definition, self._caller(definition["name"]), parallel=read_only)
        tool.remote = True
        tool.secrets = tuple(self.target.secrets)
        return tool

    def _caller(self, name: str) -> Function:
        """A function that calls the server's tool. It keeps this object from being collected."""

        async def call(**arguments: Any) -> Any:
            return await self._connection.call(name, arguments)

        return call

    def __enter__(self) -> McpServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        facts = [count(len(self.tools), "tool")]
        facts += [note.rstrip(".") for note in self.notes]
        return f"<MCP server {self.name}: {'; '.join(facts)}>"


def _short_name(own_name: str) -> str:
    """A server's name for itself, as one word that can be typed and can prefix a tool's name."""
    word = re.sub(r"[^\w-]+", "_", own_name[:_NAME_LENGTH])
    return word.strip("_").lower() or "mcp"
