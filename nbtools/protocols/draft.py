"""A reply while it arrives, and its conversion into a finished round."""

import re
from abc import ABC, abstractmethod
from typing import Any

from nbtools import keys
from nbtools.errors import RequestError
from nbtools.protocols import failures, jsontext
from nbtools.protocols.slots import Slots
from nbtools.record import Call, Json, Round, Stop, Usage
from nbtools.util.text import one_line, valid_unicode

_WANTS_CALLS = ("tool_calls", "tool_call", "function_call", "tool_use")
# Gateways pass on their upstream's words, so one table serves all three protocols.
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("", "stop", "end_turn", "stop_sequence", "completed", "complete"), "end"),
    **dict.fromkeys(("eos", "eos_token", "end", "normal", *_WANTS_CALLS), "end"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "sensitive", "recitation"), "refused"),
    **dict.fromkeys(("prohibited_content", "content_filtered", "guardrail_intervened"), "refused"),
    "pause_turn": "pause",
}
_LIMITS = ("length", "max_tokens", "max_output_tokens")
_BROKEN = ("error", "failed", "cancelled", "network_error", "insufficient_system_resource")
_CALL_AS_TEXT = re.compile(
    r"<tool_call>|<function[=_]|\[TOOL_CALLS\]|<\|python_tag\|>|<｜tool.calls?.begin"
    r'|\A[\s`\[]*(?:json\s*)?\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"(?:arguments|parameters)"'
)


class Draft(ABC):
    """Takes a reply's events, or its whole body. A view may read the three lists at any time."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.slots = Slots()
        self.reason: str | None = None
        """The server's stop reason. A stream that ends without one was cut."""
        self.explanation = ""
        self.counts: Json = {}
        self.over = False
        """Nothing of interest can follow."""
        self.may_end = False
        """Some healthy servers send [DONE] and no stop reason. This says if one may, here."""

    @abstractmethod
    def event(self, data: Json) -> None: ...

    @abstractmethod
    def whole(self, data: Json) -> None: ...

    @abstractmethod
    def usage(self) -> Usage: ...

    @abstractmethod
    def native(self) -> list[Json] | None: ...

    def stop(self, reason: object) -> None:
        """A later good reason must not hide that the reply was cut off or filtered."""
        if _STOPS.get((self.reason or "").lower()) == "end":
            self.reason = string(reason) or self.reason or ""

    def feed(self, data: str, name: str = "") -> None:
        """Take one server-sent event."""
        if not data.startswith("{"):
            data = data.strip()
            if data == "[DONE]":
                self.over = True
                if self.may_end:
                    self.stop("")
                return
            if name == "error" or data[:8].lower().lstrip("[").startswith("error"):
                raise failures.inside_reply({"error": data})
            if not data.startswith("{"):
                return  # a keep-alive
        try:
            event = jsontext.parse(data)
        except jsontext.TooDeepError:
            raise
        except ValueError:
            if "\n" not in data:
                raise RequestError(
                    f"The reply was cut or garbled at: {one_line(data, 80)}", transient=True
                ) from None
            for line in data.split("\n"):  # events with no blank line between them
                self.feed(line, name)
            return
        if name == "error" or _is_error(event):
            raise failures.inside_reply(event)
        if name != "message" and "type" not in event:
            event["type"] = name
        self.event(event)

    def feed_body(self, body: str) -> None:
        """Take a reply that is one JSON document."""
        data = jsontext.parse(body.strip().removesuffix("data: [DONE]"))
        if not isinstance(data, dict) or _is_error(data):
            raise failures.inside_reply(data)
        self.whole(data)

    def count(self, usage: object) -> None:
        """Usage is cumulative wherever it repeats, and a later zero or null means "not said"."""
        if isinstance(usage, dict):
            self.counts.update((name, value) for name, value in usage.items() if value)

    def tokens(self, *paths: str) -> int:
        """The first of these dotted usage fields that holds a count."""
        for path in paths:
            value: Any = self.counts
            for name in path.split("."):
                value = value.get(name) if isinstance(value, dict) else None
            if isinstance(value, int | float) and 0 < value < 1e12:
                return int(value)
        return 0

    def so_far(self) -> tuple[str, str]:
        """The text and the reasoning."""
        return keys.hide(valid_unicode("".join(self.text))), keys.hide(
            valid_unicode("".join(self.reasoning))
        )

    def finish(self, round: Round) -> None:
        """Fill in `round`, or raise if the reply did not end."""
        if self.reason is None:
            raise RequestError("The reply was cut off before its end.", transient=True)
        reason = self.reason.lower()
        if reason in _BROKEN:
            raise RequestError(f"The server gave up on the reply ({reason}).", transient=True)
        stop = _STOPS.get(reason, "truncated")
        calls = [
            Call(slot.name, value, id=slot.id, written_name=slot.name, written=text,
                 problem=problem, native=slot.native)
            for slot in self.slots if slot.name or slot.pieces
            for text, value, problem in slot.arguments()
        ]  # fmt: skip
        text, reasoning = self.so_far()
        native, usage = self.native(), self.usage()
        # All of this goes back in later requests, so it must be writable.
        jsontext.write([native, [(c.id, c.name, c.native) for c in calls]])
        begun = text.strip() or any("id" in block for block in native or ())
        if stop == "pause" and (calls or not begun):
            stop = "end"  # There is nothing to hand back for the server to continue.
        if note := self._note(reason, stop, text, calls):
            round.notes.append(note)
        round.text, round.reasoning, round.usage, round.native = text, reasoning, usage, native
        round.calls = calls
        round.stop = stop

    def _note(self, reason: str, stop: Stop, text: str, calls: list[Call]) -> str:
        if stop == "refused":
            return one_line(f"The model refused ({reason}). {self.explanation}", 300)
        if reason in _LIMITS:
            return "The reply was cut off at the token limit. Raise max_tokens, or ask for less."
        if stop == "truncated":
            return f"The reply was cut off: the server stopped with {one_line(reason, 60)}."
        if calls or stop == "pause":
            return ""
        if reason in _WANTS_CALLS:
            return "The server announced a call but sent none. Ask again, or try another protocol."
        if _CALL_AS_TEXT.search(text):
            return (
                "The model seems to have written a call as text, so nothing ran. "
                "Check the server's tool-call parser and chat template, or try another model."
            )
        return "" if text.strip() else "The model's reply was empty."


def _is_error(data: Json) -> bool:
    if "choices" in data:
        return bool(data.get("error"))
    kinds = (data.get("type"), data.get("object"))
    return bool(data.get("error")) or "error" in kinds or ("code" in data and not any(kinds))


def foreign(data: Json) -> None:
    """For the other protocols: some gateways answer every path in Chat Completions."""
    if "choices" in data:
        raise RequestError("The reply is in Chat Completions; use --protocol chat.")


def string(value: object) -> str:
    """A field that should be text, and is often null or absent."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    raise TypeError(f"expected text, got {type(value).__name__}")
