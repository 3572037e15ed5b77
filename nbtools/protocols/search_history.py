"""How a reply that searched the web is written into later requests.

Its blocks go back unchanged to the server that wrote them. Any other server gets its text, and
then its sources in words.

On Messages a search may be left open: the reply pauses, or stops for one of the user's tools, and
the result opens the next reply. The server refuses a history in which anything else comes next.
What is encoded never changes, so such a search is not taken out. It is closed with the error
result that the server itself gives for a search that could not run.
"""

from collections.abc import Iterable

from nbtools.record import WEB_SEARCH, Json, Round, Turn

RESULT = "web_search_tool_result"
GO_ON = "Go on."
"""Stands in for a pause whose blocks cannot go back, since a request must not end with a reply."""


def is_use(block: Json) -> bool:
    return block.get("type") == "server_tool_use" and block.get("name") == WEB_SEARCH


def has_search(round: Round) -> bool:
    return any(is_use(block) or block.get("type") == RESULT for block in round.native or ())


def left_open(blocks: list[Json] | None) -> list[Json]:
    """The searches among a reply's blocks that have no result."""
    blocks = blocks or []
    answered = {_answered_id(block) for block in blocks}
    return [block for block in blocks if is_use(block) and str(block.get("id")) not in answered]


def closing(uses: Iterable[Json]) -> list[Json]:
    """An error result for each of these searches."""
    error = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    return [{"type": RESULT, "tool_use_id": use.get("id"), "content": error} for use in uses]


def paired(waiting: list[Json], blocks: list[Json]) -> list[Json]:
    """A reply's blocks, with a result for each search that is `waiting` and none for any other."""
    known = {str(use.get("id")) for use in [*waiting, *filter(is_use, blocks)]}
    kept = [
        block for block in blocks if block.get("type") != RESULT or _answered_id(block) in known
    ]
    unanswered = [use for use in left_open([*waiting, *kept]) if use in waiting]
    return [*closing(unanswered), *kept]


def _answered_id(block: Json) -> str | None:
    return str(block.get("tool_use_id")) if block.get("type") == RESULT else None


def with_sources(round: Round, turn: Turn) -> str:
    """A reply's text and the pages that it cites, under the numbers that the user sees."""
    cited = {citation.url for citation in round.citations}
    if not cited:
        return round.text
    lines = [
        f"[{number}] {source.title} {source.url}"
        for number, source in enumerate(turn.citations, 1)
        if source.url in cited
    ]
    return "\n".join([round.text.rstrip(), "", "Sources:", *lines])
