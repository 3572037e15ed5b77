"""The `sql` tool."""
