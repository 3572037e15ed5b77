"""Models often write a tool's source as they would in an answer, inside a Markdown fence."""

import re

_FENCED = re.compile(r"(\s*)(`{3,}|~{3,})[ \t]*\w*[ \t]*(\r?\n.*?)\2", re.DOTALL)


def unfenced(source: str) -> str:
    """The source without a fence around it. Its lines keep their numbers."""
    fenced = _FENCED.fullmatch(source.rstrip())
    if fenced is None:
        return source
    return fenced[1] + fenced[3]
