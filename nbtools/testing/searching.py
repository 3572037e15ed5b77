"""The provider's own web search, from the server's side, on each protocol."""

from collections.abc import Iterator

from .checks import objects, one_of, refuse, required
from .ledger import Ledger
from .request import Request
from .steps import Reply, Search
from .wire import Json

NAME = "web_search"
USE = "server_tool_use"
RESULT = "web_search_tool_result"
_ERROR_CODES = [
    "invalid_tool_input",
    "unavailable",
    "max_uses_exceeded",
    "too_many_requests",
    "query_too_long",
    "request_too_large",
]


def check_script(reply: Reply, request: Request) -> None:
    """No model searches unless it may."""
    if reply.searches and (NAME not in request.tools or request.choice == "none"):
        refuse("tools", "the script has a search, but the request does not allow one")


def billed(searches: list[Search]) -> int:
    return sum(not search.error and not search.pending for search in searches)


def _cited_spans(reply: Reply) -> list[tuple[int, int, Json]]:
    """The start and the end of each cited stretch of the text, in order, with its page."""
    titles = {url: title for search in reply.searches for url, title in search.sources.items()}
    spans = []
    for words, url in reply.cites.items():
        start = reply.text.index(words)
        spans.append((start, start + len(words), {"url": url, "title": titles.get(url, "")}))
    return sorted(spans, key=lambda span: span[0])


# Messages


def blocks(reply: Reply, ledger: Ledger) -> list[Json]:
    """Each search's block, and then its result unless that is pending."""
    written = []
    for search in reply.searches:
        id = ledger.new_id("srvtoolu_")
        ledger.searches[id] = search
        written.append({"type": USE, "id": id, "name": NAME, "input": {"query": search.query}})
        if not search.pending:
            written.append(_result(id, ledger))
    return written


def late_results(request: Request, ledger: Ledger) -> list[Json]:
    """The results that open a reply, for the searches that the reply before left pending."""
    if not ledger.searches:
        return []
    waiting = []
    for _, _, block in _history(request.body["messages"]):
        if block.get("type") == USE:
            waiting.append(block["id"])
        elif block.get("type") == RESULT:
            waiting.remove(block["tool_use_id"])
    return [_result(id, ledger) for id in waiting]


def _result(id: str, ledger: Ledger) -> Json:
    search = ledger.searches[id]
    content: Json | list[Json] = {"type": f"{RESULT}_error", "error_code": search.error}
    if not search.error:
        content = [
            _sealed({"type": "web_search_result", "url": url, "title": title}, "content", ledger)
            for url, title in search.sources.items()
        ]
    return {"type": RESULT, "tool_use_id": id, "content": content}


def _sealed(entry: Json, field: str, ledger: Ledger) -> Json:
    seal = ledger.new_id("Eenc")
    ledger.sealed[seal] = entry | {f"encrypted_{field}": seal}
    return ledger.sealed[seal]


def text_blocks(reply: Reply, ledger: Ledger) -> list[Json]:
    """The text, with each cited stretch in a block of its own."""
    written: list[Json] = []
    done = 0
    for start, end, page in _cited_spans(reply):
        words = reply.text[start:end]
        citation = {"type": "web_search_result_location", **page, "cited_text": words}
        written.append({"type": "text", "text": reply.text[done:start]})
        cited = [_sealed(citation, "index", ledger)]
        written.append({"type": "text", "text": words, "citations": cited})
        done = end
    written.append({"type": "text", "text": reply.text[done:]})
    return [block for block in written if block["text"]]


def check_blocks(messages: list[Json], ledger: Ledger) -> None:
    """Refuse a search that was edited, or that anything but tool results parts from its result."""
    waiting: dict[str, str] = {}
    for where, role, block in _history(messages):
        if block["type"] == USE:
            id = required(block, "id", str, where)
            if id not in ledger.searches:
                refuse(f"{where}.id", "this provider made no such search")
            required(block, "input", dict, where)
            waiting[id] = where
        elif block["type"] == RESULT:
            if waiting.pop(required(block, "tool_use_id", str, where), None) is None:
                refuse(where, f"each `{RESULT}` must have a `{USE}` block before it")
            _check_result(block.get("content"), f"{where}.content", ledger)
        elif waiting and role == "user" and block["type"] != "tool_result":
            use = next(iter(waiting.values()))
            refuse(use, f"`{NAME}` tool use was found without a corresponding `{RESULT}`")
        elif block.get("citations"):
            _check_seals(block["citations"], "encrypted_index", f"{where}.citations", ledger)


def _check_result(content: object, where: str, ledger: Ledger) -> None:
    if isinstance(content, dict):
        one_of(content.get("error_code"), _ERROR_CODES, f"{where}.error_code")
    elif content != []:
        _check_seals(content, "encrypted_content", where, ledger)


def _check_seals(entries: object, field: str, where: str, ledger: Ledger) -> None:
    for at, entry in objects(entries, where):
        if ledger.sealed.get(required(entry, field, str, at)) != entry:
            refuse(at, f"Invalid `{field}`")


def _history(messages: list[Json]) -> Iterator[tuple[str, str, Json]]:
    """Each block, with its path and its message's role."""
    for number, message in enumerate(messages):
        content = message["content"]
        if isinstance(content, str):
            content = [{"type": "text", "text": content}]
        for index, block in enumerate(content):
            yield f"messages.{number}.content.{index}", message["role"], block


# Responses


def items(reply: Reply, request: Request, ledger: Ledger) -> list[Json]:
    """Sources are listed only if the request asks for them."""
    lists_sources = "web_search_call.action.sources" in (request.body.get("include") or ())
    written = []
    for search in reply.searches:
        id = ledger.new_id("ws_")
        ledger.searches[id] = search
        action: Json = {"type": "search", "query": search.query, "queries": [search.query]}
        if lists_sources and not search.error:
            action["sources"] = [{"type": "url", "url": url} for url in search.sources]
        status = "failed" if search.error else "completed"
        if search.pending:
            status = "searching"
        written.append({"type": "web_search_call", "id": id, "status": status, "action": action})
    return written


def annotations(reply: Reply) -> list[Json]:
    return [
        {"type": "url_citation", **page, "start_index": start, "end_index": end}
        for start, end, page in _cited_spans(reply)
    ]


def check_item(item: Json, where: str, ledger: Ledger) -> None:
    if required(item, "id", str, where) not in ledger.searches:
        refuse(f"{where}.id", "this provider made no such search")
    required(item, "status", str, where)
    required(item, "action", dict, where)


# Chat Completions, as OpenRouter extends it


def chat_annotations(reply: Reply) -> list[Json]:
    """Every page that was found, with no span."""
    found = [search for search in reply.searches if not search.error]
    spanless = {"start_index": 0, "end_index": 0}
    return [
        {"type": "url_citation", "url_citation": {"url": url, "title": title, **spanless}}
        for search in found
        for url, title in search.sources.items()
    ]
