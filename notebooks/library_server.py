"""A tiny MCP server for a made-up lending library."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("library", log_level="ERROR")
shelves = {"frankenstein": "B4", "middlemarch": "A2", "moby-dick": "C7"}
reserved = set()


@server.tool(structured_output=False)
def find_book(title: str) -> str:
    """Find which shelf a book is on."""
    if title.lower() not in shelves:
        return f"The library does not have {title}."
    return f"{title} is on shelf {shelves[title.lower()]}."


@server.tool(structured_output=False)
def reserve_book(title: str) -> str:
    """Reserve a book, so that nobody else can borrow it."""
    if title.lower() not in shelves or title.lower() in reserved:
        return f"{title} is not available."
    reserved.add(title.lower())
    return f"{title} is reserved for you."


if __name__ == "__main__":
    server.run()
