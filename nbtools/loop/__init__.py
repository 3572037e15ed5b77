"""The tool-calling loop, and the one way into it."""
