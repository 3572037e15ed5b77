"""Replies in Anthropic Messages.

A reply is a list of blocks. In a stream each block starts, grows by deltas that name its index,
and stops. Gateways that translate from other protocols leave out starts, repeat them and get
indexes wrong, so a delta that fits no block opens one, or joins the latest call.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

from nbtools.protocols import failures, jsontext, search_history, searches
from nbtools.protocols.draft import Draft, Section, reject_chat_completions, string
from nbtools.protocols.searches import Search
from nbtools.protocols.slots import Slot, as_text
from nbtools.record import Json, Reasoning, Text, Usage
from nbtools.util.text import valid_unicode

# Any server can be sent these kinds of block, rebuilt from the record's text and calls.
_PORTABLE_KINDS = ("text", "tool_use")


@dataclass(slots=True)
class _Block:
    """What has come of one content block."""

    kind: str
    start: Json
    """The fields with which it opened."""
    words: list[str] = field(default_factory=list)
    """The pieces of its text or its thinking."""
    input: list[str] = field(default_factory=list)
    """The pieces of its arguments, if it is a call that the server runs itself."""
    slot: Slot | None = None
    """Its call, if it is one for us to run."""
    search: Search | None = None
    citations: list[Json] = field(default_factory=list)

    def native(self) -> Json:
        """The block as it goes back to the server."""
        if self.kind == "tool_use":
            return {"type": "tool_use"}  # This only holds the call's place.
        words = valid_unicode("".join(self.words))
        if self.kind == "text" and self.citations:
            return {"type": "text", "text": words, "citations": self.citations}
        if self.kind == "text":
            return {"type": "text", "text": words}
        if self.kind == "thinking":
            return self.start | {"thinking": words}
        if self.search:
            return self.start | {"input": self.search.call().arguments}
        if self.input:
            return self.start | {"input": jsontext.parse(valid_unicode("".join(self.input)))}
        return self.start


class MessagesDraft(Draft):
    """Reads one Messages reply."""

    def __init__(self, offered: Collection[str]) -> None:
        super().__init__(offered)
        self._blocks: list[_Block] = []
        self._by_index: dict[object, _Block] = {}
        self._earlier: list[Json] | None = None
        self._resumed: list[Search] = []

    def resume(self, earlier: list[Json] | None) -> None:
        self._earlier = earlier
        uses = search_history.left_open(earlier)
        self._resumed = [Search(str(use.get("id")), use.get("input")) for use in uses]
        self.searches += self._resumed

    def read_whole(self, body: Json) -> None:
        if body.get("content") is None and not body.get("stop_reason"):
            reject_chat_completions(body)
            raise failures.inside_reply(body)
        self._read_message(body)
        self._read_ending(body)
        self.stop("")

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(event.get("index"), event["delta"])
            case "content_block_start":
                self.may_end = False
                self._open(event.get("index"), event["content_block"])
            case "content_block_stop":
                self.may_end = True
            case "message_start":
                self._start_over()
                self._read_message(event.get("message") or {})
            case "message_delta":
                self._read_ending(event.get("delta") or {})
                self.count(event.get("usage"))
            case "message_stop":
                self.stop("")
                self.over = True
            case _:
                reject_chat_completions(event)

    def _start_over(self) -> None:
        """Forget all that has come. A gateway that retries its upstream sends it all again."""
        earlier = self._earlier
        MessagesDraft.__init__(self, self.slots.offered)
        self.resume(earlier)

    def _read_message(self, message: Json) -> None:
        content = message.get("content") or []
        if isinstance(content, str):
            content = [{"type": "text", "text": content}]
        for index, start in enumerate(content):
            self._open(index, start)
        self.count(message.get("usage"))

    def _read_ending(self, fields: Json) -> None:
        if fields.get("stop_reason"):
            self.stop(fields["stop_reason"])
        details = fields.get("stop_details")
        if details:
            self.explanation = string(details.get("explanation") or details.get("category"))

    def _open(self, index: object, start: Json) -> _Block:
        block = _Block(string(start["type"]), start)
        self._by_index[index] = block
        if block.kind == "tool_use":
            self._open_call(index, block)
            return block
        self._blocks.append(block)
        if block.kind == "text":
            self._add_words(index, "text", start, self.text)
            block.citations += start.get("citations") or ()
        elif block.kind == "thinking":
            self._add_words(index, "thinking", start, self.reasoning)
        elif search_history.is_use(start):
            self._open_search(block)
        elif block.kind == search_history.RESULT:
            self._end_search(start)
        return block

    def _open_search(self, block: _Block) -> None:
        block.search = Search(string(block.start["id"]), block.start.get("input"), block.input)
        self.searches.append(block.search)
        block.words.append(searches.paragraph_break(self.text))
        self.text += block.words

    def _end_search(self, result: Json) -> None:
        id = result.get("tool_use_id")
        search = next((each for each in reversed(self.searches) if each.id == id), None)
        if search is None:
            return
        content = result.get("content") or []
        if isinstance(content, dict):
            search.failed(searches.words(content.get("error_code")))
        else:
            search.found(map(searches.source, content))

    def _open_call(self, index: object, block: _Block) -> None:
        start = block.start
        calls_before = len(self.slots)
        id = str(start.get("id") or f"#{calls_before}")
        block.slot = self.slots.at(index, id, string(start.get("name")))
        if start.get("input"):
            block.slot.opening = as_text(start["input"])
        # A start that is repeated finds its old slot, which already has its place in the reply.
        if len(self.slots) > calls_before:
            self._blocks.append(block)

    def _read_delta(self, index: object, delta: Json) -> None:
        block = self._by_index.get(index)
        match delta.get("type"):
            case "text_delta":
                self._add_words(index, "text", delta, self.text)
            case "thinking_delta":
                self._add_words(index, "thinking", delta, self.reasoning)
            case "input_json_delta":
                self._add_input(block, as_text(delta.get("partial_json")))
            case "signature_delta":
                self._add_signature(block, delta)
            case "citations_delta" if block:
                block.citations.append(delta["citation"])

    def _add_words(self, index: object, kind: str, fields: Json, shown: list[str]) -> None:
        """Add a piece of text or of thinking to its block, and to the list that views read."""
        block = self._by_index.get(index)
        if block is None or block.kind != kind:
            block = self._open(index, {"type": kind})
        piece = string(fields.get(kind))
        block.words.append(piece)
        shown.append(piece)

    def _add_input(self, block: _Block | None, piece: str) -> None:
        if not piece:
            return
        if block and block.slot:
            block.slot.pieces.append(piece)
        elif block and "input" in block.start:
            block.input.append(piece)
        else:
            self.slots[-1].pieces.append(piece)

    def _add_signature(self, block: _Block | None, delta: Json) -> None:
        if block:
            earlier = string(block.start.get("signature"))
            block.start["signature"] = earlier + string(delta.get("signature"))

    def sections(self) -> list[Section]:
        # Each block takes its share of the pieces in the order in which they came. So the parts
        # add up to what the user watched, even if a gateway gave some delta an earlier index.
        text = iter(self.text)
        reasoning = iter(self.reasoning)
        sections: list[Section] = [*self._resumed]
        for block in self._blocks:
            if block.slot:
                sections.append(block.slot)
            elif block.kind == "text":
                cited = tuple(searches.citations(block.citations))
                sections.append(Text("".join(islice(text, len(block.words))), cited))
            elif block.search:
                sections.append(Text("".join(islice(text, len(block.words)))))
                if not self._is_deferred(block.search):
                    sections.append(block.search)
            elif block.kind == "thinking":
                sections.append(Reasoning("".join(islice(reasoning, len(block.words)))))
        return sections

    def _is_deferred(self, search: Search) -> bool:
        """Whether the server will run it at the start of its next reply, where it gets its row."""
        goes_on = self.reason == "pause_turn" or (self.reason == "tool_use" and bool(self.slots))
        return goes_on and search.status == "running"

    def usage(self) -> Usage:
        cached = self.tokens("cache_read_input_tokens")
        cache_write = self.tokens("cache_creation_input_tokens")
        succeeded = sum(search.status == "ok" for search in self.searches)
        return Usage(
            # Unlike the record, this protocol leaves the cache out of its count of the input.
            input=self.tokens("input_tokens") + cached + cache_write,
            output=self.tokens("output_tokens"),
            cached=cached,
            cache_write=cache_write,
            searches=self.tokens("server_tool_use.web_search_requests") or succeeded,
            reasoning=self.tokens("output_tokens_details.thinking_tokens"),
        )

    def native(self) -> list[Json] | None:
        if all(block.kind in _PORTABLE_KINDS and not block.citations for block in self._blocks):
            return None
        return [block.native() for block in self._blocks]
