"""A running server, as users and the toolbox see it."""

from __future__ import annotations

import re
import weakref
from typing import TYPE_CHECKING, Any

from nbtools.errors import ConfigError
from nbtools.mcp.target import Target
from nbtools.record import Json
from nbtools.tools.tool import Function, Tool
from nbtools.util.text import count, one_line

if TYPE_CHECKING:
    from nbtools.toolbox.toolbox import Toolbox


class McpServer:
    """with chat.tools.mcp("python server.py") as server:
        print(server.tools)

    Made by `chat.tools.mcp`. Closing it removes its tools and stops its process.
    """

    def __init__(self, toolbox: Toolbox, target: Target, name: str | None) -> None:
        try:
            from nbtools.mcp.connection import Connection
        except ImportError as error:
            raise ConfigError(
                f"MCP needs the mcp extra ({one_line(str(error), 80)}): "
                'run pip install ".[mcp]" in the nbtools checkout.'
            ) from None
        self.name = self.chosen_name = name or ""
        self.target, self._toolbox, self._connection = target, toolbox, Connection(target)
        self.owner: Any = None
        """For the magics: which cell added it."""
        self.notes = self._connection.notes
        """Which tools were left out or renamed, and why."""
        # Re-running `chat = Chat(...)` drops a chat without closing anything.
        weakref.finalize(self, self._connection.abandon).atexit = False

    def start(self, seconds: float, flags: Json) -> list[Tool]:
        """Connect, and make a tool of each that the server lists."""
        self._connection.open(seconds)
        own = re.sub(r"[^\w-]+", "_", self._connection.name[:30]).strip("_").lower()
        self.name = self.name or own or "mcp"
        made: dict[str, Tool] = {}
        for listed in self._connection.listed:
            # Only the server knows what its tools touch, so only its word lets calls overlap.
            tool = Tool.from_schema(
                listed, self._caller(listed["name"]), parallel=listed["annotations"]["readOnlyHint"]
            )
            made.setdefault(tool.name, tool.flagged(**flags))
        if not made:
            self._connection.close()
            raise ConfigError(" ".join([f"The MCP server {self.name} has no tools.", *self.notes]))
        return list(made.values())

    @property
    def tools(self) -> list[Tool]:
        """Those that the chat offers now, under the names that it uses."""
        return self._toolbox.served_by(self)

    def close(self) -> None:
        self._toolbox.detach(self)
        self._connection.close()

    def _caller(self, name: str) -> Function:
        async def call(**arguments: Any) -> Any:
            return await self._connection.call(name, arguments)

        vars(call)["runs_elsewhere"] = True
        return call

    def __enter__(self) -> McpServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        held = "".join(
            [count(len(self.tools), "tool"), *(f"; {n.rstrip('.')}" for n in self.notes)]
        )
        return f"<MCP server {self.name}: {held}>"
