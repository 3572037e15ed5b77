"""Fetch a server's list of tools, which may be malformed, huge or endless."""

from typing import Any

import mcp

from nbtools.record import Json
from nbtools.tools.json_signature import JsonSignature
from nbtools.util.text import one_line

MOST_PAGES = 100
MOST_TOOLS = 1000


class Listing:
    """The usable tools that a server lists.

    Attributes:
        tools: Each tool's definition, as MCP writes it.
        notes: Sentences for the user about what was left out.
    """

    def __init__(self) -> None:
        self.tools: list[Json] = []
        self.notes: list[str] = []

    async def fetch(self, client: mcp.Client) -> None:
        """Read the list page by page, until it ends or reaches one of the limits."""
        cursor = None
        seen_cursors = set()
        for _ in range(MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                self.tools.append(tool.model_dump(mode="json", by_alias=True))
            if len(self.tools) > MOST_TOOLS:
                break
            cursor = page.next_cursor
            # A cursor that comes round again would only lead to the same pages. An empty one is
            # as good as any other.
            if cursor is None or cursor in seen_cursors:
                return
            seen_cursors.add(cursor)
        del self.tools[MOST_TOOLS:]
        self.notes.append(f"The server's list was cut at {len(self.tools):,} tools.")

    async def drop_malformed(self, message: Any, send: Any) -> Any:
        """Middleware for the client, which would refuse a whole page for one malformed tool."""
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        kept = []
        for tool in result["tools"]:
            try:
                kept.append(_essentials(tool))
            except Exception as error:
                self.notes.append(f"A tool was left out. {one_line(str(error), 200)}")
        return result | {"tools": kept}


def _essentials(tool: Json) -> Json:
    """Only the fields that nbtools uses, so that a fault in any other cannot matter."""
    signature = JsonSignature(tool)
    hints = tool.get("annotations") or {}
    title = tool.get("title") or ""
    return {
        "name": signature.name,
        "description": signature.description or str(title),
        "inputSchema": signature.full,
        "annotations": {"readOnlyHint": hints.get("readOnlyHint") is True},
    }
