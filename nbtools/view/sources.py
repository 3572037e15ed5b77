"""The pages that a search found and that an answer cites. Their titles and URLs are untrusted."""

from collections.abc import Iterator, Sequence

from nbtools.record import Citation, Text, Turn
from nbtools.util import urls
from nbtools.util.text import one_line
from nbtools.view.pen import Pen, attribute, text

_TITLE_CHARACTERS = 200


def html(pen: Pen, sources: Sequence[Citation], numbered: bool = True) -> str:
    """A line for each source."""
    lines = []
    for number, source in enumerate(sources, 1):
        label = pen("span", "dim", f"[{number}] ") if numbered else ""
        lines.append(f"<div>{label}{_link(pen, source)}</div>")
    return pen("div", "sources", "".join(lines)) if lines else ""


def _link(pen: Pen, source: Citation) -> str:
    """The host stands beside a title, which could claim to be any site."""
    title = one_line(source.title, _TITLE_CHARACTERS)
    address = one_line(source.url, _TITLE_CHARACTERS)
    parts = urls.split(source.url)
    if parts is None:
        return text(f"{title} {address}".strip())
    tooltip = attribute(one_line(source.quote, 300) or address)
    opening = f'<a href="{attribute(source.url)}" rel="noopener noreferrer" target="_blank"'
    link = f'{opening} title="{tooltip}">{text(title or address)}</a>'
    if not title:
        return link
    return link + pen("span", "dim", text(f" · {parts.hostname}"))


def plain(sources: Sequence[Citation]) -> str:
    lines = []
    for number, source in enumerate(sources, 1):
        title = one_line(source.title, _TITLE_CHARACTERS)
        lines.append(" ".join([f"[{number}]", *title.split(), *source.url.split()]))
    return "\n".join(lines)


def marked(turn: Turn, answer: str) -> str:
    """The answer, with the number of each source after the words that it supports."""
    numbers = {source.url: number for number, source in enumerate(turn.citations, 1)}
    if not numbers or not answer or turn.answer:
        return answer
    at_position: dict[int, set[int]] = {}
    for position, url in _places(turn, len(answer)):
        at_position.setdefault(position, set()).add(numbers[url])

    pieces = []
    start = 0
    code_marks = 0
    for position in sorted(at_position):
        piece = answer[start:position]
        start = position
        pieces.append(piece)
        code_marks += piece.count("`") + piece.count("$$")
        # A number would change code or a formula, and would break a fence or a table's row.
        if code_marks % 2 == 0 and not piece.endswith(("```", "$$", "|")):
            pieces.append(" " + "".join(f"[{number}]" for number in sorted(at_position[position])))
    return "".join([*pieces, answer[start:]])


def _places(turn: Turn, answer_length: int) -> Iterator[tuple[int, str]]:
    """Where each cited stretch ends in the answer, which is the end of all the turn's text."""
    parts = [part for round in turn.rounds for part in round.parts if isinstance(part, Text)]
    begin = answer_length - sum(len(part.text) for part in parts)
    for part in parts:
        for citation in part.citations:
            position = begin + len(part.text[: citation.end].rstrip())
            if position > 0:
                yield position, citation.url
        begin += len(part.text)
