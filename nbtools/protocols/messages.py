"""Requests in Anthropic Messages."""

from collections import deque
from collections.abc import Collection, Sequence
from types import MappingProxyType

from nbtools.protocols import efforts, jsontext, strict
from nbtools.protocols.attachments import Piece
from nbtools.protocols.base import Protocol, Quirks, Result, Use, name_and_description, names_tool
from nbtools.protocols.draft import Draft
from nbtools.protocols.messages_draft import MessagesDraft
from nbtools.record import Definition, Image, Json, Setup

_THINKING = ("thinking", "redacted_thinking")


class Messages(Protocol):
    """User and assistant messages alternate, and calls and results are blocks within them."""

    name = "messages"
    path = "/messages"
    headers = MappingProxyType({"anthropic-version": "2023-06-01"})
    # Gateways differ in which of the two they read.
    key_headers = ("authorization", "x-api-key")
    binds_reasoning = True
    names_search = True

    def tool(self, tool: Definition) -> Json:
        if tool.by_provider:
            # Later versions filter results by running code, which only the newest models can.
            return {"type": "web_search_20250305", "name": tool.name}
        entry = name_and_description(tool)
        entry["input_schema"] = tool.parameters
        return entry

    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        max_tokens = setup.max_tokens or _usual_cap(stream, quirks)
        return {
            "max_tokens": max_tokens,
            "temperature": setup.temperature,
            **efforts.for_messages(setup.effort, max_tokens, quirks),
            "cache_control": None if "no_cache_control" in quirks else {"type": "ephemeral"},
            "system": setup.system or None,
            "tool_choice": _tool_choice(choice),
        }

    def schema_mode(self, answer: Definition) -> Json:
        schema = strict.strict(answer.parameters, strict.ANTHROPIC)
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def opening(self, system: str) -> list[Json]:
        return []  # The system prompt is one of the options.

    def user(
        self, results: list[Result], text: str, attached: Sequence[Piece], quirks: Quirks
    ) -> list[Json]:
        if results or attached:
            blocks = [_tool_result(result) for result in results]
            if text:
                blocks.append(_text(text))
            blocks += map(_block, attached)
            return [{"role": "user", "content": blocks}]
        if text:
            return [{"role": "user", "content": text}]
        return []

    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]:
        blocks = _with_calls(native or [_text(text)], uses)
        # The server refuses a message that is empty, or that ends with thinking.
        if not blocks or blocks[-1].get("type") in _THINKING:
            blocks.append(_text(text if text.strip() else "…"))
        return [{"role": "assistant", "content": blocks}]

    def draft(self, offered: Collection[str]) -> Draft:
        return MessagesDraft(offered)


def _usual_cap(stream: bool, quirks: Quirks) -> int:
    """This protocol requires an output cap, and thinking counts towards it."""
    if "output_cap_4k" in quirks:
        return 4096
    # A long reply that is not streamed can outlast its connection.
    if "output_cap_8k" in quirks or not stream:
        return 8192
    return 32_000


def _tool_choice(choice: str) -> Json:
    if names_tool(choice):
        return {"type": "tool", "name": choice}
    if choice == "required":
        return {"type": "any"}
    return {"type": choice}


def _with_calls(blocks: list[Json], uses: list[Use]) -> list[Json]:
    """The blocks to send. Calls fill the places that are held for them, and the rest go last."""
    calls = deque(map(_tool_use, uses))
    sent = []
    for block in blocks:
        if block.get("type") == "tool_use":
            if calls:
                sent.append(calls.popleft())
        elif not _is_blank_text(block):
            sent.append(block)
    return [*sent, *calls]


def _is_blank_text(block: Json) -> bool:
    """The server refuses such a block, even one that it wrote."""
    return block.get("type") == "text" and not str(block.get("text", "")).strip()


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _block(piece: Piece) -> Json:
    if isinstance(piece, str):
        return _text(piece)
    source = {"type": "base64", "media_type": piece.mime, "data": piece.data}
    if isinstance(piece, Image):
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": piece.name}


def _tool_use(use: Use) -> Json:
    input = jsontext.parse(use.arguments)
    return {"type": "tool_use", "id": use.id, "name": use.name, "input": input}


def _tool_result(result: Result) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": result.id, "content": result.text}
    if result.failed:
        block["is_error"] = True  # The server takes only text with this, so files are left out.
    elif result.attachments:
        block["content"] = [_text(result.text), *map(_block, result.attachments)]
    return block
