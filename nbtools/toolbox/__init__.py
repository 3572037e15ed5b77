"""The set of tools that a chat offers."""
