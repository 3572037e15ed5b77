"""Write a cell that repeats a turn's calls. What is named here is what such a cell may import."""

from nbtools.repeat.helpers import call_as_written, collected

__all__ = ["call_as_written", "collected"]
