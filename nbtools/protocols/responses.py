"""Requests in OpenAI Responses. The server stores nothing, so each holds the whole history."""

from collections import deque
from collections.abc import Collection, Sequence

from nbtools.protocols import efforts, strict
from nbtools.protocols.attachments import Piece
from nbtools.protocols.base import Protocol, Quirks, Result, Use, name_and_description, names_tool
from nbtools.protocols.draft import Draft
from nbtools.protocols.responses_draft import ResponsesDraft
from nbtools.record import Definition, Image, Json, Setup


class Responses(Protocol):
    """The history is a flat list of items: messages, reasoning, calls and their outputs."""

    name = "responses"
    path = "/responses"
    history_key = "input"

    def tool(self, tool: Definition) -> Json:
        if tool.by_provider:
            return {"type": "web_search"}
        return {
            "type": "function",
            **name_and_description(tool),
            "parameters": tool.parameters,
            # Left unsaid, strict mode would make every optional parameter required.
            "strict": False,
        }

    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        reasoning = None
        if setup.effort:
            reasoning = {"effort": efforts.level(setup.effort, quirks)}
            if "no_thinking_option" not in quirks:
                reasoning["summary"] = "auto"
        include = []
        if "encrypts_on_request" in quirks:
            include.append("reasoning.encrypted_content")
        if setup.offers_search:
            include.append("web_search_call.action.sources")
        return {
            "store": False,
            "max_output_tokens": setup.max_tokens,
            "temperature": setup.temperature,
            "reasoning": reasoning,
            "include": include or None,
            "tool_choice": _tool_choice(choice),
        }

    def schema_mode(self, answer: Definition) -> Json:
        fields = strict.openai_format(answer.name, answer.parameters)
        return {"text": {"format": {"type": "json_schema", **fields}}}

    def opening(self, system: str) -> list[Json]:
        if not system:
            return []
        # There is an `instructions` field too, but the newest models leave it out of the cache.
        return [{"role": "developer", "content": system}]

    def user(
        self, results: list[Result], text: str, attached: Sequence[Piece], quirks: Quirks
    ) -> list[Json]:
        items = [_call_output(result) for result in results]
        if attached:
            items.append({"role": "user", "content": list(map(_message_part, [text, *attached]))})
        elif text:
            items.append({"role": "user", "content": text})
        return items

    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]:
        text_items: list[Json] = []
        if text.strip():
            text_items.append({"type": "message", "role": "assistant", "content": text})
        items = _with_calls(native or text_items, uses)
        # The server refuses reasoning that nothing follows.
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        # A reply may hold nothing but searches, and then its text says so.
        if not uses and not any(item.get("type") == "message" for item in items):
            items += text_items
        return items or text_items

    def draft(self, offered: Collection[str]) -> Draft:
        return ResponsesDraft(offered)


def _tool_choice(choice: str) -> Json | str:
    if names_tool(choice):
        return {"type": "function", "name": choice}
    return choice


def _with_calls(items: list[Json], uses: list[Use]) -> list[Json]:
    """The items to send. Calls fill the places that are held for them, and the rest go last."""
    calls = deque(map(_function_call, uses))
    sent = []
    for item in items:
        if item.get("type") != "function_call":
            sent.append(item)
        elif calls:
            sent.append(item | calls.popleft())
    return [*sent, *calls]


def _function_call(use: Use) -> Json:
    return {
        "type": "function_call",
        "call_id": use.id,
        "name": use.name,
        "arguments": use.arguments,
    }


def _call_output(result: Result) -> Json:
    item: Json = {"type": "function_call_output", "call_id": result.id, "output": result.text}
    if result.attachments:
        item["output"] = [_part(result.text), *map(_part, result.attachments)]
    return item


def _part(piece: Piece) -> Json:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if isinstance(piece, Image):
        return {"type": "input_image", "image_url": piece.url}
    return {"type": "input_file", "filename": piece.filename, "file_data": piece.url}


def _message_part(piece: Piece) -> Json:
    """An image in a message must state its detail, though one in a call's output need not."""
    if isinstance(piece, Image):
        return _part(piece) | {"detail": "auto"}
    return _part(piece)
