"""An MCP server's tools.

- `target` checks where a server is and what it is given.
- `server` is what users and the toolbox hold.
- `connection` keeps the session open and makes the calls.
- `transports` reaches a server over stdio, under `warden`, or over HTTP.
- `listing` fetches the tools, `content` reads their results and `failures` words the errors.

The `mcp` package is optional and slow to load. Only `connection`, `transports`, `listing` and
`failures` import it, and they are themselves imported only when a server is added.
"""
