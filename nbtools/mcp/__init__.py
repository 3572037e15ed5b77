"""An MCP server's tools. Only `connection` imports the `mcp` package, which is slow to load."""
