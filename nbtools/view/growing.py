"""A streaming answer for the widget, in pieces, so that what is finished is sent only once."""

from typing import NamedTuple

from nbtools.view import formulas, markdown

# HTML that begins with this carries on the table or code before it. answer.js joins the two.
CONTINUED = "<!--continued-->"
# The tail is rendered again on every update, so a block longer than this is cut in two.
_MOST_UNSETTLED = 1500
# A larger burst is too fast to read and goes as plain text. The final page parses it.
_MOST_PARSED = 20_000
_DECIDED_LINE = 200


class Rendered(NamedTuple):
    """The HTML of a streaming text since it was last rendered."""

    settled: str
    """The blocks that have been finished since then."""
    tail: str
    """The rest, which may still change."""


class _Cut(NamedTuple):
    """Where a text is cut, and the lines that open the block again if the cut is inside one."""

    position: int
    opening: str = ""


class Growing:
    """Renders a text that comes in pieces."""

    def __init__(self) -> None:
        self._unsettled = ""
        self._continued = False

    def add(self, more: str) -> Rendered:
        source = markdown.cleaned(self._unsettled + more)
        cut = _cut(source)
        settled = ""
        if cut.position:
            settled = self._html(source[: cut.position])
            self._continued = bool(cut.opening)
        self._unsettled = cut.opening + source[cut.position :]
        return Rendered(settled, self._html(self._unsettled))

    def _html(self, source: str) -> str:
        html = formulas.for_widget(markdown.render(source, most=_MOST_PARSED))
        return CONTINUED + html if self._continued else html


def _cut(source: str) -> _Cut:
    if len(source) > _MOST_PARSED * 10:
        return _Cut(_break_near_end(source))
    finished = markdown.end_of_finished_blocks(source)
    if len(source) - finished <= _MOST_UNSETTLED:
        return _Cut(finished)
    inside = _cut_long_block(source[finished:])
    return _Cut(finished + inside.position, inside.opening)


def _cut_long_block(source: str) -> _Cut:
    """Cut code and tables between lines, a list between items, and anything else near its end."""
    from nbtools.view import dialect

    *lines, partial = source.split("\n")
    # The start of a line does not yet show which block it belongs to.
    undecided = len(partial) if len(partial) < _DECIDED_LINE else 0
    tokens = dialect.blocks(source[: len(source) - undecided])
    starts = [token for token in tokens if token.level == 0 or token.type == "list_item_open"]
    places = [(token.type, token.map[0]) for token in starts if token.map and token.level <= 1]
    kind, first = places[-1] if places else ("", 0)

    opening = lines[first : first + {"fence": 1, "table": 2}.get(kind, 0)]
    # The last whole line stays unsettled, since it may be the one that closes the block.
    if opening and len(lines) - 1 > first + len(opening):
        if sum(map(len, opening)) <= _MOST_UNSETTLED:
            return _Cut(_length(lines[:-1]), "\n".join(opening) + "\n")
    elif first:
        return _Cut(_length(lines[:first]))
    elif len(source) <= _MOST_UNSETTLED * 3:
        # A long formula or row is given time to end.
        return _Cut(0)
    return _Cut(_break_near_end(source), opening[0][:80] + "\n" if kind == "fence" else "")


def _length(lines: list[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def _break_near_end(source: str) -> int:
    """A place to cut a long block, 200 to 800 characters before its end.

    Spaces are looked for only in the earlier half of that range, so a late line break wins.
    """
    earliest = len(source) - 800
    halfway = len(source) - 500
    latest = len(source) - 200
    line_break = source.rfind("\n", earliest, latest)
    space = source.rfind(" ", earliest, halfway)
    found = max(line_break, space)
    if found < 0:
        return latest
    return found + 1
