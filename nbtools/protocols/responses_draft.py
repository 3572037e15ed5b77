"""Replies in OpenAI Responses.

A reply is a list of items, and a stream tells each of them up to three times: in deltas, whole
when the item is done, and again in the list that the last event holds. Servers that copy the
protocol leave out any of the three.

The deltas feed the live view. At the end the finished items decide, and the deltas fill in
whatever those lack.
"""

from collections import deque
from collections.abc import Collection
from typing import Any

from nbtools.protocols import failures, searches
from nbtools.protocols.draft import Draft, Section, reject_chat_completions, string
from nbtools.protocols.searches import Search
from nbtools.protocols.slots import Slot, as_text
from nbtools.record import Citation, Json, Reasoning, Reply, Text, Usage

# For each type of item, the fields that are not kept for later requests. The server refuses a
# status on reasoning, and the history writes a call's own fields afresh.
_UNKEPT_FIELDS = {
    "function_call": ("status", "call_id", "name", "arguments"),
    "reasoning": ("status",),
}


class ResponsesDraft(Draft):
    """Reads one Responses reply."""

    def __init__(self, offered: Collection[str]) -> None:
        super().__init__(offered)
        self._done: dict[object, Json] = {}
        """The items that events reported as done, each once however often it was reported."""
        self._items: list[Json] = []
        """The list in the last event, until `finish` settles which items count."""
        self._streaming: dict[object, Slot] = {}
        """Each call under both its index and its item's id, since a delta may have either."""
        self._searching: dict[object, Search] = {}
        self._refused = False

    def read_whole(self, body: Json) -> None:
        if body.get("output") is None:
            reject_chat_completions(body)
            raise failures.inside_reply(body)
        self._read_response(body, "completed")

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self.text.append(string(event.get("delta")))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.reasoning.append(string(event.get("delta")))
            case "response.function_call_arguments.delta":
                self._slot_of(event).add(event.get("delta"))
            case "response.function_call_arguments.done":
                self._slot_of(event).restate(event.get("arguments"))
            case "response.refusal.delta":
                self._refused = True
                self.text.append(string(event.get("delta")))
            case _:
                self._read_milestone(event)

    def _read_milestone(self, event: Json) -> None:
        """Take an event that starts or ends an item, or ends the response."""
        match event.get("type"):
            case "response.output_item.added":
                self._item_added(event.get("output_index"), event["item"])
            case "response.output_item.done":
                self._item_done(event.get("output_index"), event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                outcome = event["type"].removeprefix("response.")
                self._read_response(event.get("response") or {}, outcome)
            case _:
                reject_chat_completions(event)

    def _item_added(self, index: object, item: Json) -> None:
        self.may_end = False
        if _is_search(item):
            self._search_at(index, item)
        if not _is_call(item):
            return
        slot = self.slots.at(index, _call_id(item), string(item.get("name")))
        slot.opening = as_text(item.get("arguments"))
        self._track(slot, index, item.get("id"))

    def _item_done(self, index: object, item: Json) -> None:
        self.may_end = True
        item_id = item.get("id")
        self._done[index, item_id, item.get("call_id")] = item
        if _is_search(item):
            searches.read_item(self._search_at(index, item), item)
        if not _is_call(item):
            return
        name = string(item.get("name"))
        if index not in self._streaming and item_id in self._streaming:
            slot = self._streaming[item_id]
        else:
            slot = self.slots.at(index, _call_id(item), name)
        slot.restate(item.get("arguments"))
        self._track(slot, index)
        # A later call may come under the same item id.
        self._streaming.pop(item_id, None)

    def _search_at(self, index: object, item: Json) -> Search:
        """The search as the live view shows it."""
        key = item.get("id") or index
        if key not in self._searching:
            self._searching[key] = Search(string(item.get("id")))
            self.searches.append(self._searching[key])
            self.text.append(searches.paragraph_break(self.text))
        return self._searching[key]

    def _track(self, slot: Slot, *keys: object) -> None:
        for key in keys:
            if key is not None:
                self._streaming[key] = slot

    def _slot_of(self, event: Json) -> Slot:
        index = event.get("output_index")
        slot = self._streaming.get(index) or self._streaming.get(event.get("item_id"))
        return slot or self.slots.at(index)

    def _read_response(self, response: Json, outcome: str) -> None:
        if response.get("error"):
            raise failures.inside_reply(response)
        self.count(response.get("usage"))
        self._items = list(response.get("output") or ())
        self.over = True

        status = outcome
        if outcome == "completed":
            status = string(response.get("status"))
        if status in ("queued", "in_progress"):
            return  # With no stop reason, the reply counts as cut off.
        details = response.get("incomplete_details") or {}
        self.stop(details.get("reason") or status)

    def finish(self) -> Reply:
        self._settle_calls()
        if len(self._done) >= len(self._items):
            self._items = list(self._done.values())
        self._settle_words()
        if self.reason is not None:
            self._settle_reason()
        return super().finish()

    def _settle_calls(self) -> None:
        """The last event's list of calls replaces the streamed ones, unless it leaves some out."""
        listed = [item for item in self._items if _is_call(item)]
        if len(listed) < len(self.slots):
            return
        streamed = list(self.slots)
        self.slots.clear()
        for item in listed:
            slot = Slot(_call_id(item), string(item.get("name")))
            twin = _streamed_twin(slot, streamed)
            if twin:
                streamed.remove(twin)
                slot.pieces = twin.pieces
                slot.opening = twin.opening
            slot.restate(item.get("arguments"))
            self.slots.append(slot)

    def _settle_words(self) -> None:
        """The items' text and reasoning replace the streamed ones, where there are any."""
        text = self._item_text()
        if any(text):
            self.text = text
        reasoning = self._item_reasoning()
        if reasoning:
            self.reasoning = ["\n\n".join(reasoning)]

    def _settle_reason(self) -> None:
        """An item may be cut off, or be a refusal, in a response that calls itself completed."""
        if any(item.get("status") == "incomplete" for item in self._items):
            self.stop("incomplete")
        if self._refused or any(map(_is_refusal, self._items_of("message"))):
            self.stop("refusal")

    def _items_of(self, kind: str) -> list[Json]:
        return [item for item in self._items if item.get("type") == kind]

    def _item_text(self) -> list[str]:
        return [_message_text(item) for item in self._items_of("message")]

    def _item_reasoning(self) -> list[str]:
        return [text for item in self._items_of("reasoning") for text in _paragraphs(item)]

    def sections(self) -> list[Section]:
        sections = self._item_sections()
        # What came only as deltas has no item to give it a place, so it takes its usual one.
        if not any(self._item_text()):
            sections.insert(_first_call(sections), Text("".join(self.text)))
        if not self._item_reasoning():
            sections.insert(0, Reasoning("".join(self.reasoning)))
        return sections

    def _item_sections(self) -> list[Section]:
        """A section for each item, and then the calls that have no item."""
        slots = deque(self.slots)
        sections: list[Section] = []
        said: list[str] = []
        for item in self._items:
            match item.get("type"):
                case "message":
                    said.append(_message_text(item))
                    sections.append(Text(said[-1], _citations(item)))
                case "web_search_call":
                    said.append(searches.paragraph_break(said))
                    search = Search(string(item.get("id")))
                    searches.read_item(search, item)
                    sections += [Text(said[-1]), search]
                case "reasoning":
                    sections.append(Reasoning("\n\n".join(_paragraphs(item))))
                case "function_call" if slots:
                    sections.append(slots.popleft())
        return [*sections, *slots]

    def usage(self) -> Usage:
        return Usage(
            input=self.tokens("input_tokens"),
            output=self.tokens("output_tokens"),
            cached=self.tokens("input_tokens_details.cached_tokens"),
            cache_write=self.tokens("input_tokens_details.cache_write_tokens"),
            reasoning=self.tokens("output_tokens_details.reasoning_tokens"),
            searches=sum(map(_is_billed, self._items_of("web_search_call"))),
        )

    def native(self) -> list[Json] | None:
        reasoning = self._items_of("reasoning")
        can_go_back = all(map(_is_self_contained, reasoning))
        if reasoning and can_go_back:
            return [_kept_fields(item) for item in self._items]

        items = self._items
        if not can_go_back:
            items = _without_reasoning(items)
        # Apart from reasoning, only these cannot be rebuilt from the record.
        if any(item.get("phase") or _is_search(item) for item in items):
            return [_kept_fields(item) for item in items]
        return None


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


def _is_search(item: Json) -> bool:
    return item.get("type") == "web_search_call"


def _is_billed(search: Json) -> bool:
    """Opening a page, or looking within one, is no search."""
    action = search.get("action") or {}
    return search.get("status") == "completed" and action.get("type", "search") == "search"


def _citations(message: Json) -> tuple[Citation, ...]:
    cited = []
    offset = 0
    for part in _content(message):
        cited += searches.citations(part.get("annotations"), offset)
        offset += len(string(part.get("text")))
    return tuple(cited)


def _call_id(item: Json) -> str:
    return str(item.get("call_id") or item.get("id") or "")


def _streamed_twin(listed: Slot, streamed: list[Slot]) -> Slot | None:
    """The streamed call that a listed one repeats. It may lack a name, or have another id."""
    for slot in streamed:
        if slot.name in (listed.name, "") and slot.id in (listed.id, ""):
            return slot
    for slot in streamed:
        if slot.name == listed.name:
            return slot
    return None


def _first_call(sections: list[Section]) -> int:
    """The position of the first call, or the end if there is none."""
    for position, section in enumerate(sections):
        if isinstance(section, Slot):
            return position
    return len(sections)


def _content(item: Json) -> Any:
    """An item's content as a list of parts. Some servers send plain text in its place."""
    content = item.get("content") or ()
    if isinstance(content, str):
        return [{"text": content}]
    return content


def _message_text(item: Json) -> str:
    return "".join([string(part.get("text") or part.get("refusal")) for part in _content(item)])


def _is_refusal(message: Json) -> bool:
    return any(part.get("refusal") for part in _content(message))


def _paragraphs(reasoning: Json) -> list[str]:
    """The summary of a reasoning item or, where it has none, its full text."""
    parts = reasoning.get("summary") or _content(reasoning)
    return [string(part.get("text")) for part in parts]


def _is_self_contained(reasoning: Json) -> bool:
    """The server stores nothing, so reasoning that is only an id would be "not found"."""
    return bool(reasoning.get("encrypted_content") or reasoning.get("content"))


def _without_reasoning(items: list[Json]) -> list[Json]:
    """The ids go too: an item that keeps its id is refused without the reasoning before it."""
    # A search cannot do without its id.
    dropped = ("reasoning", "web_search_call")
    return [item | {"id": None} for item in items if item.get("type") not in dropped]


def _kept_fields(item: Json) -> Json:
    unkept = _UNKEPT_FIELDS.get(str(item.get("type")), ())
    return {name: value for name, value in item.items() if name not in unkept and value is not None}
