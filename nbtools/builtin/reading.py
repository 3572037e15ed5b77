"""The `read` tool, with which a model gets past a cut.

A place in a text is a line and an offset within it, so one huge line is paged like any other text.
Every answer fits `max_result`, and ends by saying where the next one begins.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Annotated, Any

from nbtools.builtin import pages
from nbtools.builtin.pages import Lines
from nbtools.errors import ConfigError, ToolError
from nbtools.record.turn import Review
from nbtools.running.scope import Scope, current_scope
from nbtools.tools.names import OUTPUT, VERBATIM, Names, identifier
from nbtools.tools.tool import tool
from nbtools.util.text import count, one_line

# The first line and the last of an answer fit in this, whatever their numbers.
_ROOM_FOR_NOTES = 110
_MOST_MATCHES = 50
_LONGEST_SEARCH = 1000
_AROUND_A_MATCH = 100


def _read(
    name: Annotated[str, VERBATIM],
    line: int = 1,
    offset: int = 0,
    search: Annotated[str, VERBATIM] = "",
) -> str:
    """Read a page of a result or a variable that was cut, or search it.

    Args:
        name: The name of the result or the variable.
        line: The line to start at, from 1. A table has its header and then a line for each row.
        offset: How many characters of that line to skip.
        search: List the places from there on that hold this exact text, in any case. No regex.
    """
    scope = current_scope.get()
    if scope is None:
        raise ConfigError('read is for a model, within a turn. Your own way is chat.results["…"].')
    lines = _lines_named(name, scope.names)
    # Models often count from 0.
    line = line or 1
    if not 1 <= line <= lines.count:
        raise ToolError(f"There is no line {line}: it has {count(lines.count, 'line')}.")
    length = len(next(lines.starting_at(line), ""))
    if not 0 <= offset <= length:
        raise ToolError(f"There is no offset {offset}: line {line} has {length} characters.")
    room = scope.max_result - _ROOM_FOR_NOTES
    if search:
        return _matches(lines, search, line, offset, room)
    return _page(lines, line, offset, room)


def _review(scope: Scope, arguments: dict[str, Any]) -> Review:
    if len(arguments["search"]) > _LONGEST_SEARCH:
        raise ValueError(f"search takes at most {_LONGEST_SEARCH} characters")
    name, _ = _resolved(arguments["name"], scope.names)
    scope.names.look_up(name)
    return Review()


def _resolved(written: str, names: Names) -> tuple[str, bool]:
    """The known name that is meant, and whether it is the output of its call that is wanted."""
    written = written.strip().removeprefix("{{").removesuffix("}}").strip()
    spellings = {identifier(name): name for name in names.known()}
    spellings |= {name: name for name in names.known()}
    if written in spellings:
        return spellings[written], False
    if written.removesuffix(OUTPUT) in spellings:
        return spellings[written.removesuffix(OUTPUT)], True
    raise ValueError(f"There is nothing named {one_line(written, 80)}; {names.options()}")


def _lines_named(written: str, names: Names) -> Lines:
    name, wants_output = _resolved(written, names)
    value = names.peek(name)
    if value is not None and not wants_output:
        return pages.lines_of(value)
    for turn in reversed(names.turns):
        for call in turn.calls:
            if call.ref == name and (call.live.output or call.output):
                return pages.lines_of_all(call.live.output or [call.output])
    if wants_output:
        raise ToolError(f"{name} has no output to read.")
    return pages.lines_of(value)


def _numbered(lines: Lines, first: int, offset: int) -> Iterator[tuple[int, int, str]]:
    """Each line's number, the offset from which it counts, and its whole text."""
    for number, text in enumerate(lines.starting_at(first), first):
        yield number, offset if number == first else 0, text


def _page(lines: Lines, first: int, offset: int, room: int) -> str:
    shown = []
    if first > 1 and not offset and 0 < len(lines.heading) < room // 2:
        shown.append(lines.heading)
        room -= len(lines.heading) + 1
    ending = "[End.]"
    for number, start, text in _numbered(lines, first, offset):
        if len(text) - start <= room:
            shown.append(text[start:])
            room -= len(text) - start + 1
            continue
        # A line is divided only if a page of its own could not hold it.
        if number == first:
            shown.append(text[start : start + room])
            start += room
        ending = f"[Next: {_place(number, start)}]"
        break
    return "\n".join([f"[From {_place(first, offset)} of {lines.count} lines]", *shown, ending])


def _matches(lines: Lines, search: str, first: int, offset: int, room: int) -> str:
    if "\n" in search.strip("\n"):
        raise ToolError("A search looks within one line. Search for one line of that text.")
    pattern = re.compile(re.escape(search.strip("\n") or search), re.IGNORECASE)
    around = min(_AROUND_A_MATCH, room // 8)
    found: list[str] = []
    for number, start, text in itertools.islice(
        _numbered(lines, first, offset), lines.searched_at_once
    ):
        for match in pattern.finditer(text, start):
            excerpt = f"{_place(number, match.start())}: {_excerpt(text, match, around)}"
            room -= len(excerpt) + 1
            if found and (room < 0 or len(found) == _MOST_MATCHES):
                return "\n".join([*found, _search_on(number, match.start())])
            found.append(excerpt)
    after = first + lines.searched_at_once
    if after <= lines.count:
        return "\n".join([*(found or ["No match so far."]), _search_on(after, 0)])
    return "\n".join([*(found or ["No match."]), "[End.]"])


def _excerpt(text: str, match: re.Match[str], around: int) -> str:
    start = max(match.start() - around, 0)
    end = min(match.end() + around, start + 4 * around)
    before = "…" if start else ""
    after = "…" if end < len(text) else ""
    return before + text[start:end] + after


def _search_on(line: int, offset: int) -> str:
    return f"[Search on from: {_place(line, offset)}]"


def _place(line: int, offset: int) -> str:
    return f"line={line}, offset={offset}" if offset else f"line={line}"


# It reads the user's objects, so it must not overlap with a tool that may be changing them.
read = tool(_read, "read", parallel=False)
read.builtin = "read"
read.review = _review
