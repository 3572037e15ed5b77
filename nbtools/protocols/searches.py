"""What the protocols share in reading a provider's web searches and its citations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbtools.protocols import jsontext
from nbtools.protocols.arguments import read_arguments
from nbtools.record import WEB_SEARCH, Call, CallStatus, Citation, Json
from nbtools.util.text import count, one_line, valid_unicode

_NOT_RUN = "Not run: the provider gave no result for this search."


@dataclass(slots=True)
class Search:
    """What has come of one search. Views read it meanwhile, so `status` is written last."""

    id: str = ""
    opening: object = None
    """Its arguments, if they came whole."""
    pieces: list[str] = field(default_factory=list)
    """Its arguments, if they are streamed."""
    sources: tuple[Citation, ...] = ()
    summary: str = ""
    status: CallStatus = "running"

    def found(self, sources: Iterable[Citation], summary: str = "") -> None:
        self.sources = tuple({each.url: each for each in sources if each.url}.values())
        self.summary = summary or count(len(self.sources), "source")
        self.status = "ok"

    def failed(self, reason: str) -> None:
        self.summary = one_line(f"Search failed: {reason.replace('_', ' ')}", 200)
        self.status = "error"

    def abandon(self) -> None:
        """The reply has ended, so a result that has not come never will."""
        if self.status == "running":
            self.summary = _NOT_RUN
            self.status = "skipped"

    def call(self) -> Call:
        """The search as the record holds it."""
        status = self.status
        written = "".join(self.pieces) or jsontext.write(self.opening or {}).decode()
        arguments = read_arguments([valid_unicode(written)])[0]
        listed = [f"{source.title} {source.url}".strip() for source in self.sources]
        return Call(
            WEB_SEARCH,
            id=self.id,
            written_name=WEB_SEARCH,
            written=arguments.text,
            problem=arguments.problem,
            by_provider=True,
            status=status,
            content="\n".join(listed) or self.summary,
            summary=self.summary,
            sources=self.sources,
        )


def words(value: object) -> str:
    """A field that is only shown, so one of the wrong type is not worth the loss of a reply."""
    return valid_unicode(value) if isinstance(value, str) else ""


def source(fields: Json) -> Citation:
    """A page that was found or cited. Each protocol has its own name for the quoted words."""
    quote = fields.get("cited_text") or fields.get("content") or fields.get("snippet")
    return Citation(words(fields.get("url")), words(fields.get("title")), words(quote))


def citations(entries: Iterable[Any] | None, offset: int = 0) -> list[Citation]:
    """The web pages among a text's citations. `offset` is where that text begins in its part."""
    cited = []
    for entry in entries or ():
        fields = entry.get("url_citation") or entry
        page = source(fields)
        if not page.url:
            continue
        start, end = fields.get("start_index"), fields.get("end_index")
        # OpenRouter writes 0 and 0 for a source of the whole text.
        if type(start) is int and type(end) is int and 0 <= start <= end and end:
            page = Citation(page.url, page.title, page.quote, offset + start, offset + end)
        cited.append(page)
    return cited


def paragraph_break(pieces: Sequence[str]) -> str:
    """What must follow the text so far, or the words after a search would run into it."""
    last = next(filter(None, reversed(pieces)), "\n")
    return "" if last.endswith("\n") else "\n\n"


def read_item(search: Search, item: Json) -> None:
    """Take a finished `web_search_call` of Responses, which may also open or scan a page."""
    action = item.get("action") or {}
    queries = action.get("queries") or [action.get("query")]
    arguments = {"query": queries[0]} if len(queries) == 1 else {"queries": queries}
    arguments |= {"url": action.get("url"), "pattern": action.get("pattern")}
    search.opening = {name: value for name, value in arguments.items() if value}

    status = words(item.get("status")) or "completed"
    listed = [*(action.get("sources") or ()), *(item.get("results") or ())]
    if status == "failed":
        search.failed("the provider gave no reason")
    elif status != "completed":
        search.abandon()
    elif action.get("url"):
        search.found([source(action)], "read the page")
    elif listed:
        search.found(map(source, listed))
    else:
        search.found([], "searched; sources not listed")
