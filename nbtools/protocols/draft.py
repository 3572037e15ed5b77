"""A reply while it arrives, and its conversion into a finished `Reply`.

The transport gives a draft each server-sent event through `feed`, or a whole body through
`feed_body`, and then calls `finish`. This module handles what is alike on every protocol: the
framing of events, errors that come after status 200, the stop reason and the usage. A subclass
reads the events themselves.

Reading an event mostly appends to a list. Joining text and parsing arguments wait until `finish`,
so a token costs the same however long the reply is.

Events are not validated. A field of the wrong shape raises whatever Python raises for it: a
ValueError, TypeError, AttributeError, LookupError or RecursionError. The transport reports those
as a reply that cannot be read.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nbtools.errors import RequestError
from nbtools.protocols import failures, jsontext, stops
from nbtools.protocols.searches import Search
from nbtools.protocols.slots import Slot, Slots
from nbtools.record import Call, Json, Reasoning, Reply, ReplyPart, Stop, Text, Usage
from nbtools.util.text import one_line, valid_unicode

Section = Reasoning | Text | Slot | Search
"""A stretch of a reply as it came. Its text may be empty or broken, and its calls are unparsed."""

MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
"""A draft raises one of these when a reply is not shaped as its protocol says."""

# A count beyond this is no real number of tokens.
_MAX_TOKEN_COUNT = 1e12


class Draft(ABC):
    """Reads one reply. Any thread may look at `text`, `reasoning` and `slots` meanwhile."""

    def __init__(self, offered: Collection[str]) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.slots = Slots(offered)
        self.searches: list[Search] = []
        self.reason: str | None = None
        """The server's stop reason. A stream that ends without one was cut."""
        self.explanation = ""
        """The server's words on why it refused."""
        self.over = False
        """Nothing of interest can follow."""
        self.may_end = False
        """Some healthy servers send [DONE] and no stop reason. This says if one may, here."""
        self._counts: Json = {}
        self._begun = False
        self._text_checked = 0
        self._reasoning_checked = 0

    @abstractmethod
    def read_event(self, event: Json) -> None:
        """Take one event of a stream. It is parsed, and is not an error."""

    @abstractmethod
    def read_whole(self, body: Json) -> None:
        """Take a reply that was not streamed. It is parsed, and is not an error."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """All of the reasoning, the text and the slots, in the reply's own order."""

    @abstractmethod
    def usage(self) -> Usage:
        """The counts that were given to `count`, in the record's terms."""

    @abstractmethod
    def native(self) -> list[Json] | None:
        """What this server needs back in later requests, if text and calls are not enough."""

    def resume(self, earlier: list[Json] | None) -> None:
        """Take the native blocks of the round before, whose searches may end in this reply."""
        return None

    def feed(self, data: str, name: str = "") -> None:
        """Take one server-sent event."""
        if not data.startswith("{"):
            data = data.strip()
            if name == "error" or not data.startswith("{"):
                self._feed_plain_text(data, name)
                return
        try:
            event = jsontext.parse_reply(data)
        except jsontext.TooDeepError:
            raise
        except ValueError:
            self._feed_lines(data, name)
            return
        if name == "error" or _is_error(event):
            raise failures.inside_reply(event)
        # Some servers give an event's type only as its name. "message" is the default name.
        if name != "message" and "type" not in event:
            event["type"] = name
        self.read_event(event)

    def _feed_plain_text(self, data: str, name: str) -> None:
        """Take the end of the stream or an error. Any other plain text is a keep-alive."""
        if data == "[DONE]":
            self.over = True
            if self.may_end:
                self.stop("")
        elif name == "error" or data[:8].lower().lstrip("[").startswith("error"):
            raise failures.inside_reply({"error": data})

    def _feed_lines(self, data: str, name: str) -> None:
        """Events with no blank line between them arrive as one, which is not valid JSON."""
        if "\n" not in data:
            message = f"The reply was cut or garbled at: {one_line(data, 80)}"
            raise RequestError(message, transient=True) from None
        for line in data.split("\n"):
            self.feed(line, name)

    def feed_body(self, body: str) -> None:
        """Take a reply that is one JSON document."""
        document = jsontext.parse_reply(body.strip().removesuffix("data: [DONE]"))
        if not isinstance(document, dict) or _is_error(document):
            raise failures.inside_reply(document)
        self.read_whole(document)

    def stop(self, reason: object) -> None:
        """Note a stop reason. A later one never hides that the reply was cut off or filtered."""
        earlier = self.reason or ""
        if stops.is_ordinary(earlier.lower()):
            self.reason = string(reason) or earlier

    def count(self, usage: object) -> None:
        """Note usage. It is cumulative where it repeats, and a zero or null means "not said"."""
        if isinstance(usage, dict):
            self._counts |= {name: value for name, value in usage.items() if value}

    def tokens(self, *paths: str) -> int:
        """The first of these dotted usage fields that holds a count."""
        for path in paths:
            value = _nested_field(self._counts, path)
            if isinstance(value, int | float) and 0 < value < _MAX_TOKEN_COUNT:
                return int(value)
        return 0

    @property
    def begun(self) -> bool:
        """Whether any text, reasoning, call or search has come."""
        if self._begun:
            return True
        # A stream may open with any number of empty pieces, so each is checked only once.
        text = self.text[self._text_checked :]
        reasoning = self.reasoning[self._reasoning_checked :]
        self._text_checked += len(text)
        self._reasoning_checked += len(reasoning)
        self._begun = any(text) or any(reasoning) or bool(self.slots or self.searches)
        return self._begun

    def so_far(self) -> tuple[str, str]:
        """The text and the reasoning."""
        return valid_unicode("".join(self.text)), valid_unicode("".join(self.reasoning))

    def searches_so_far(self) -> list[Call]:
        return [search.call() for search in list(self.searches)]

    def finish(self) -> Reply:
        """The whole reply. Raises if it did not end."""
        if self.reason is None:
            raise RequestError("The reply was cut off before its end.", transient=True)
        reason = self.reason.lower()
        stop = stops.meaning(reason)

        parts = _parts(self.sections())
        text = "".join([part.text for part in parts if isinstance(part, Text)])
        calls = [part for part in parts if isinstance(part, Call) and not part.by_provider]
        native = self.native()
        _check_writable(native, calls)

        if stop == "pause" and not _can_resume(text, calls, native):
            stop = "end"
        notes = []
        note = self._note(reason, stop, text, calls)
        if note:
            notes.append(note)
        return Reply(parts, stop, self.usage(), native, notes)

    def _note(self, reason: str, stop: Stop, text: str, calls: list[Call]) -> str:
        """What the user should know about how the reply ended, if anything."""
        if stop == "refused":
            return stops.refusal_note(reason, self.explanation)
        if stop == "truncated":
            return stops.truncation_note(reason)
        if stop == "pause" or calls:
            return ""
        return stops.answer_note(reason, text)


def _parts(sections: list[Section]) -> list[ReplyPart]:
    """The record's parts for these sections: calls parsed, text repaired, and nothing empty."""
    _join_surrogates(sections, Text)
    _join_surrogates(sections, Reasoning)
    parts: list[ReplyPart] = []
    for section in sections:
        if isinstance(section, Slot):
            parts += section.calls()
        elif isinstance(section, Search):
            section.abandon()
            parts.append(section.call())
        elif section.text:
            parts.append(replace(section, text=valid_unicode(section.text)))
    return parts


def _join_surrogates(sections: list[Section], kind: type[Text] | type[Reasoning]) -> None:
    """Where an emoji was cut between two sections of one kind, move it whole into the later."""
    earlier_index = 0
    earlier: Text | Reasoning = kind("")
    for index, section in enumerate(sections):
        if not isinstance(section, kind) or not section.text:
            continue
        last = earlier.text[-1:]
        if "\ud800" <= last <= "\udbff" and "\udc00" <= section.text[0] <= "\udfff":
            sections[earlier_index] = replace(earlier, text=earlier.text[:-1])
            section = replace(section, text=last + section.text)
            sections[index] = section
        earlier_index = index
        earlier = section


def _check_writable(native: list[Json] | None, calls: list[Call]) -> None:
    """All of this goes back in later requests. Failing now costs one reply, and not the chat."""
    jsontext.write([native, [(call.id, call.name, call.native) for call in calls]])


def _can_resume(text: str, calls: list[Call], native: list[Json] | None) -> bool:
    """Whether a paused reply can be handed back for the server to continue."""
    if calls:
        return False  # They need their results first.
    if text.strip():
        return True
    # A block with an id is a call that the server is running itself.
    return any("id" in block for block in native or ())


def _is_error(data: Json) -> bool:
    if data.get("error"):
        return True
    if "choices" in data:
        return False
    kinds = (data.get("type"), data.get("object"))
    if "error" in kinds:
        return True
    # Some gateways send only a code and a message.
    return "code" in data and not any(kinds)


def _nested_field(value: Any, dotted_path: str) -> Any:
    for name in dotted_path.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def reject_chat_completions(data: Json) -> None:
    """For the other protocols: some gateways answer every path in Chat Completions."""
    if "choices" in data:
        raise RequestError("The reply is in Chat Completions; use %chat --protocol chat.")


def string(value: object) -> str:
    """A field that should be text, and is often null or absent."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    raise TypeError(f"expected text, got {type(value).__name__}")
