"""Replies in OpenAI Chat Completions, and in the dialects of the servers that copy it.

A streamed delta and a whole message have the same fields, so one method reads both. The protocol
has no place for reasoning, and servers have invented four:

- a text field, `reasoning_content` or `reasoning`;
- a list of signed entries, `reasoning_details`;
- parts of the type "thinking" in `content`;
- `<think>` tags at the start of the text, of which the first may be missing.

Nor does it order a reply's parts, so they are always the reasoning, any search, the text and
then the calls.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from nbtools.protocols import failures, searches
from nbtools.protocols.draft import Draft, Section, string
from nbtools.protocols.searches import Search
from nbtools.protocols.slots import Slot
from nbtools.record import WEB_SEARCH, Citation, Json, Reasoning, Text, Usage
from nbtools.util.text import valid_unicode

_REASONING_FIELDS = ("reasoning_content", "reasoning")

NATIVE_FIELDS = (*_REASONING_FIELDS, "reasoning_details", "extra_content", "content")
"""The fields of a message that go back, as they came, to the server that wrote them."""

# The types of entry in `reasoning_details` that are readable, and the field with their words.
_DETAIL_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}

_THINK_START = "<think>"
_THINK_END = "</think>"
_BEFORE_A_MENTION = tuple(" \"'“‘「(（")


@dataclass(slots=True)
class _Detail:
    """One entry of `reasoning_details`, which may stream in many pieces."""

    fields: Json
    pieces: list[str] = field(default_factory=list)

    def is_continued_by(self, entry: Json) -> bool:
        if self.fields.get("signature"):
            return False  # The signature comes last.
        same_type = self.fields.get("type") == entry.get("type")
        return same_type and self.fields.get("index") == entry.get("index")

    def joined(self) -> Json:
        """The entry in one piece, so that its signature covers its text."""
        if not self.pieces:
            return self.fields
        text_field = _DETAIL_TEXT_FIELDS[self.fields["type"]]
        return self.fields | {text_field: valid_unicode("".join(self.pieces))}


class ChatDraft(Draft):
    """Reads one Chat Completions reply."""

    def __init__(self, offered: Collection[str]) -> None:
        super().__init__(offered)
        self._reasoning_field = ""
        """Which of `_REASONING_FIELDS` this server uses."""
        self._thinks_in_content = False
        self._details: list[_Detail] = []
        self._extra_content: object = None
        self._citations: list[Citation] = []
        self._refused = False

    def read_whole(self, body: Json) -> None:
        if not body.get("choices"):
            raise failures.inside_reply(body)
        self.read_event(body)
        self.stop("")

    def read_event(self, event: Json) -> None:
        if event.get("usage") or "x_groq" in event:
            self._read_usage(event)
        # Only one answer is ever asked for, but some gateways put its calls in a second choice.
        for choice in event.get("choices") or ():
            self.may_end = True
            delta = choice.get("delta")
            if delta:
                content = delta.get("content")
                # Nearly every event is a piece of text and nothing else, so that has a short cut.
                if type(content) is str and len(delta) == 1:
                    self.text.append(content)
                else:
                    self._read_message(delta, streamed=True)
            elif choice.get("message"):
                self._read_message(self._without_repeats(choice["message"]), streamed=False)
            if choice.get("error"):
                raise failures.inside_reply(choice)
            if choice.get("finish_reason"):
                self.stop(choice["finish_reason"])

    def stop(self, reason: object) -> None:
        # A refusal has a field of its own, and ends with an ordinary reason.
        if self._refused:
            reason = "refusal"
        super().stop(reason)

    def _read_usage(self, event: Json) -> None:
        if event.get("usage"):
            self.count(event["usage"])
        else:
            self.count(event["x_groq"].get("usage"))

    def _without_repeats(self, message: Json) -> Json:
        """Some streams end by repeating the whole message. Only what has not come yet counts."""
        received = {
            "content": any(self.text),
            "reasoning": self.reasoning,
            "reasoning_content": self.reasoning,
            "reasoning_details": self._details,
            "annotations": self._citations,
            "tool_calls": self.slots,
            "function_call": self.slots,
        }
        return {name: value for name, value in message.items() if not received.get(name)}

    def _read_message(self, message: Json, streamed: bool) -> None:
        content = message.get("content")
        if content:
            self._read_content(content)
        if "reasoning_content" in message or "reasoning" in message:
            self._read_reasoning(message)
        for entry in message.get("reasoning_details") or ():
            self._read_detail(entry)
        if message.get("refusal"):
            self._refused = True
            self.text.append(string(message["refusal"]))
        if message.get("annotations"):
            self._citations += searches.citations(message["annotations"])
            self._note_searches()
        if message.get("extra_content"):
            self._extra_content = message["extra_content"]
        for fragment in message.get("tool_calls") or _legacy_calls(message):
            self._read_call(fragment, streamed)

    def _note_searches(self) -> None:
        """OpenRouter tells neither its queries nor which found what, so one row stands for all."""
        counted = self._searches_counted()
        if not counted and not (self._citations and WEB_SEARCH in self.slots.offered):
            return
        pages = [Citation(each.url, each.title, each.quote) for each in self._citations]
        search = Search()
        search.found(pages)
        if counted > 1:
            search.summary += f" from {counted} searches"
        self.searches = [search]

    def _searches_counted(self) -> int:
        return self.tokens(
            "server_tool_use_details.web_search_requests", "server_tool_use.web_search_requests"
        )

    def _read_content(self, content: Any) -> None:
        """Content is text, one part or a list of parts."""
        if isinstance(content, str):
            self.text.append(content)
        elif isinstance(content, dict):
            self._read_content_part(content)
        else:
            for part in content:
                self._read_content_part(part)

    def _read_content_part(self, part: Json) -> None:
        if part.get("type") != "thinking":
            self.text.append(string(part.get("text")))
            return
        self._thinks_in_content = True
        thinking = part.get("thinking") or ()
        if isinstance(thinking, str):
            self.reasoning.append(thinking)
            return
        for piece in thinking:
            self.reasoning.append(string(piece.get("text")))

    def _read_reasoning(self, message: Json) -> None:
        """Some servers send the same words in both fields, so only the first counts."""
        for name in _REASONING_FIELDS:
            reasoning = message.get(name)
            if reasoning and isinstance(reasoning, str):
                self._reasoning_field = name
                self.reasoning.append(reasoning)
                return

    def _read_detail(self, entry: Json) -> None:
        text_field = _DETAIL_TEXT_FIELDS.get(entry.get("type", ""))
        if text_field and self._details and self._details[-1].is_continued_by(entry):
            detail = self._details[-1]
            detail.fields |= {name: value for name, value in entry.items() if value}
        else:
            detail = _Detail(dict(entry))
            self._details.append(detail)
        if text_field and entry.get(text_field):
            detail.pieces.append(string(entry[text_field]))

    def _read_call(self, fragment: Json, streamed: bool) -> None:
        function = fragment.get("function") or {}
        id = str(fragment.get("id") or "")
        name = string(function.get("name"))
        arguments = function.get("arguments")
        if streamed:
            slot = self.slots.at(fragment.get("index"), id, name, arguments)
        else:
            slot = Slot(id, name)
            self.slots.append(slot)
        slot.add(arguments)
        if fragment.get("extra_content"):
            slot.native = {"extra_content": fragment["extra_content"]}

    def so_far(self) -> tuple[str, str]:
        text, reasoning = super().so_far()
        if not reasoning:
            reasoning = "".join(["".join(detail.pieces) for detail in self._details])
        if reasoning or not _has_tagged_reasoning(text):
            return text, reasoning
        tagged = text.lstrip().removeprefix(_THINK_START)
        reasoning, _, text = tagged.partition(_THINK_END)
        return text.lstrip(), reasoning.strip()

    def sections(self) -> list[Section]:
        text, reasoning = self.so_far()
        self._note_searches()
        cited = Text(text, tuple(self._citations))
        return [Reasoning(reasoning), *self.searches, cited, *self.slots]

    def usage(self) -> Usage:
        input = self.tokens("prompt_tokens")
        output = self.tokens("completion_tokens")
        # Gemini and xAI count reasoning in the total only.
        unlisted = 0
        if input:
            unlisted = max(self.tokens("total_tokens") - input - output, 0)
        return Usage(
            input=input,
            output=output + unlisted,
            cached=self.tokens(
                "prompt_tokens_details.cached_tokens",
                "prompt_cache_hit_tokens",
                "cached_tokens",
                "num_cached_tokens",
                "cache_read_input_tokens",
            ),
            cache_write=self.tokens(
                "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens"
            ),
            reasoning=self.tokens("completion_tokens_details.reasoning_tokens") or unlisted,
            searches=self._searches_counted() or len(self.searches),
        )

    def native(self) -> list[Json] | None:
        text_with_tags, reasoning = super().so_far()
        fields: Json = {}
        if self._reasoning_field:
            fields[self._reasoning_field] = reasoning
        elif self._thinks_in_content and reasoning:
            fields["content"] = _content_with_thinking(reasoning, text_with_tags)
        elif _has_tagged_reasoning(text_with_tags):
            fields["content"] = text_with_tags
        if self._details:
            fields["reasoning_details"] = [detail.joined() for detail in self._details]
        if self._extra_content:
            fields["extra_content"] = self._extra_content
        if not fields:
            return None
        return [fields]


def _content_with_thinking(reasoning: str, text: str) -> list[Json]:
    """Content as Mistral writes it, and wants it back."""
    parts: list[Json] = [{"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}]
    if text:
        parts.append({"type": "text", "text": text})
    return parts


def _legacy_calls(message: Json) -> list[Json]:
    """`function_call` came before `tool_calls`. Some servers still send it, at times blank."""
    function = message.get("function_call")
    if function and any(function.values()):
        return [{"function": function}]
    return []


def _has_tagged_reasoning(text: str) -> bool:
    """Some chat templates write the opening tag themselves, so a reply has only the closing one."""
    if text.lstrip().startswith(_THINK_START):
        return True
    before, closed, _ = text.partition(_THINK_END)
    if not closed or _THINK_START in before:
        return False
    # An answer that speaks of the tag has it in code, in quotation marks or as a word.
    in_code = before.count("`") % 2 == 1
    return not in_code and not before.endswith(_BEFORE_A_MENTION)
