"""Anthropic Messages."""

from dataclasses import dataclass, field

from nbtools.protocols import failures, jsontext
from nbtools.protocols.base import Protocol, Quirks, Result, Use, described, names_tool
from nbtools.protocols.draft import Draft, foreign, string
from nbtools.protocols.slots import Slot, as_text
from nbtools.record import Definition, Json, Setup, Usage
from nbtools.util.text import valid_unicode

MAX_TOKENS = 8192
_THINKING = ("thinking", "redacted_thinking")


class Messages(Protocol):
    name = "messages"
    path = "/messages"
    binds_reasoning = True

    def tool(self, tool: Definition) -> Json:
        return described(tool) | {"input_schema": tool.parameters}

    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        thinks = setup.effort and "no_thinking_option" not in quirks
        kind = {"type": "any" if choice == "required" else choice}
        return {
            "max_tokens": setup.max_tokens or MAX_TOKENS,
            "temperature": setup.temperature,
            "thinking": {"type": "adaptive", "display": "summarized"} if thinks else None,
            "output_config": {"effort": setup.effort} if setup.effort else None,
            "cache_control": None if "no_cache_control" in quirks else {"type": "ephemeral"},
            "system": setup.system or None,
            "tool_choice": {"type": "tool", "name": choice} if names_tool(choice) else kind,
        }

    def opening(self, system: str) -> list[Json]:
        return []

    def user(self, results: list[Result], text: str, quirks: Quirks) -> list[Json]:
        if not results:
            return [{"role": "user", "content": text}] if text else []
        blocks = [_result(result) for result in results]
        if text:
            blocks.append({"type": "text", "text": text})
        return [{"role": "user", "content": blocks}]

    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]:
        calls = (
            {"type": "tool_use", "id": u.id, "name": u.name, "input": jsontext.parse(u.arguments)}
            for u in uses
        )
        blocks: list[Json] = []
        for block in native or [{"type": "text", "text": text}]:
            if block.get("type") == "tool_use":
                blocks += filter(None, [next(calls, None)])
            elif block.get("type") != "text" or str(block.get("text", "")).strip():
                blocks.append(block)
        blocks += calls
        if not blocks or blocks[-1].get("type") in _THINKING:
            blocks.append({"type": "text", "text": text if text.strip() else "…"})
        return [{"role": "assistant", "content": blocks}]

    def draft(self) -> Draft:
        return MessagesDraft()


def _result(result: Result) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": result.id, "content": result.text}
    if result.failed:
        block["is_error"] = True
    elif result.images:
        block["content"] = [{"type": "text", "text": result.text}] + [
            {"type": "image", "source": {"type": "base64", "media_type": i.mime, "data": i.data}}
            for i in result.images
        ]
    return block


@dataclass(slots=True)
class _Block:
    start: Json
    pieces: list[str] = field(default_factory=list)
    slot: Slot | None = None


class MessagesDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_Block] = []
        self._by_index: dict[object, _Block] = {}

    def whole(self, data: Json) -> None:
        if data.get("content") is None and not data.get("stop_reason"):
            foreign(data)
            raise failures.inside_reply(data)
        self._message(data)
        self._ending(data)
        self.stop("")

    def event(self, data: Json) -> None:
        match data.get("type"):
            case "content_block_delta":
                self._delta(data.get("index"), data["delta"])
            case "content_block_start":
                self.may_end = False
                self._open(data.get("index"), data["content_block"])
            case "content_block_stop":
                self.may_end = True
            case "message_start":
                # A gateway that retries its upstream starts the same stream over.
                offered = self.slots.offered
                MessagesDraft.__init__(self)
                self.slots.offered = offered
                self._message(data.get("message") or {})
            case "message_delta":
                self._ending(data.get("delta") or {})
                self.count(data.get("usage"))
            case "message_stop":
                self.stop("")
                self.over = True
            case _:
                foreign(data)

    def _message(self, message: Json) -> None:
        content = message.get("content") or []
        if isinstance(content, str):
            content = [{"type": "text", "text": content}]
        for index, block in enumerate(content):
            self._open(index, block)
        self.count(message.get("usage"))

    def _ending(self, fields: Json) -> None:
        if reason := fields.get("stop_reason"):
            self.stop(reason)
        if details := fields.get("stop_details"):
            self.explanation = string(details.get("explanation") or details.get("category"))

    def _open(self, index: object, start: Json) -> _Block:
        block = _Block(start)
        match string(start["type"]):
            case "tool_use":
                known = len(self.slots)
                id = str(start.get("id") or f"#{known}")
                block.slot = self.slots.at(index, id, string(start.get("name")))
                block.slot.opening = as_text(start.get("input") or None) or block.slot.opening
                if len(self.slots) == known:  # It was opened before.
                    self._by_index[index] = block
                    return block
            case "text" | "thinking" as kind:
                self._write(block, kind, string(start.get(kind)))
        self._by_index[index] = block
        self._blocks.append(block)
        return block

    def _write(self, block: _Block, kind: str, piece: str) -> None:
        block.pieces.append(piece)
        (self.text if kind == "text" else self.reasoning).append(piece)

    def _delta(self, index: object, delta: Json) -> None:
        block = self._by_index.get(index)
        match delta.get("type"):
            case "text_delta" | "thinking_delta" as name:
                kind = "text" if name == "text_delta" else "thinking"
                if block is None or block.start["type"] != kind:
                    block = self._open(index, {"type": kind})
                self._write(block, kind, string(delta.get(kind)))
            case "input_json_delta" if piece := as_text(delta.get("partial_json")):
                if block and block.slot:
                    block.slot.add(piece)
                elif block and "input" in block.start:  # a tool that the server runs itself
                    block.pieces.append(piece)
                else:
                    self.slots[-1].add(piece)
            case "signature_delta" if block:
                signed = string(block.start.get("signature"))
                block.start["signature"] = signed + string(delta.get("signature"))

    def usage(self) -> Usage:
        cached = self.tokens("cache_read_input_tokens")
        written = self.tokens("cache_creation_input_tokens")
        input = self.tokens("input_tokens") + cached + written
        return Usage(input, self.tokens("output_tokens"), cached, written)

    def native(self) -> list[Json] | None:
        if all(block.start["type"] in ("text", "tool_use") for block in self._blocks):
            return None
        blocks: list[Json] = []
        for block in self._blocks:
            kind, written = block.start["type"], valid_unicode("".join(block.pieces))
            if kind == "tool_use":
                blocks.append({"type": kind})  # holds the call's place
            elif kind == "text":
                blocks.append({"type": kind, "text": written})
            elif kind == "thinking":
                blocks.append(block.start | {kind: written})
            else:
                blocks.append(block.start | ({"input": jsontext.parse(written)} if written else {}))
        return blocks
