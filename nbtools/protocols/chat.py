"""Requests in OpenAI Chat Completions, which many other servers copy."""

from collections.abc import Collection, Sequence

from nbtools.protocols import efforts, strict
from nbtools.protocols.attachments import Piece
from nbtools.protocols.base import Protocol, Quirks, Result, Use, name_and_description, names_tool
from nbtools.protocols.chat_draft import NATIVE_FIELDS, ChatDraft
from nbtools.protocols.draft import Draft
from nbtools.record import Definition, Image, Json, Setup

# Google documents this value for calls that Gemini did not write itself.
_STAND_IN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatCompletions(Protocol):
    """A reply is one assistant message, and each result is a message of its own."""

    name = "chat"
    path = "/chat/completions"
    # Some servers depend on ids of their own making, such as "functions.f:0".
    keeps_own_ids = True

    def tool(self, tool: Definition) -> Json:
        if tool.by_provider:
            # The protocol has no search of its own, and only OpenRouter is offered this one.
            return {"type": "openrouter:web_search"}
        function = name_and_description(tool)
        function["parameters"] = tool.parameters
        return {"type": "function", "function": function}

    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        stream_options = None
        if stream and "no_stream_options" not in quirks:
            stream_options = {"include_usage": True}

        effort = efforts.for_chat(setup.effort, quirks)
        if setup.tools and "effort_none" in quirks:
            effort = {"reasoning_effort": "none"}

        cache_control = None
        if "cache_on_request" in quirks and "no_cache_control" not in quirks:
            cache_control = {"type": "ephemeral"}

        cap = "max_completion_tokens" if "max_completion_tokens" in quirks else "max_tokens"
        return {
            "stream_options": stream_options,
            cap: setup.max_tokens,
            "temperature": setup.temperature,
            **effort,
            "cache_control": cache_control,
            "tool_choice": _tool_choice(choice),
        }

    def schema_mode(self, answer: Definition) -> Json:
        fields = strict.openai_format(answer.name, answer.parameters)
        return {"response_format": {"type": "json_schema", "json_schema": fields}}

    def opening(self, system: str) -> list[Json]:
        if not system:
            return []
        return [{"role": "system", "content": system}]

    def user(
        self, results: list[Result], text: str, attached: Sequence[Piece], quirks: Quirks
    ) -> list[Json]:
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": result.id, "content": result.text}
            for result in results
        ]
        content = _user_content(results, text, attached)
        if not content:
            return messages
        if results and "no_user_after_tool" in quirks:
            messages.append({"role": "assistant", "content": "OK."})
        messages.append({"role": "user", "content": content})
        return messages

    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]:
        message: Json = {"role": "assistant", "content": _assistant_content(text, quirks)}
        if "needs_reasoning" in quirks:
            message["reasoning_content"] = " "  # Kimi counts empty text as missing.
        for fields in native or ():
            message |= {name: fields[name] for name in NATIVE_FIELDS if name in fields}
        if "reasoning_in_tags" in quirks and "reasoning" in message:
            message["content"] = f"<think>{message.pop('reasoning')}</think>{text}"
        if uses:
            message["tool_calls"] = [_tool_call(use) for use in uses]
            if "needs_signature" in quirks and "no_reasoning_back" not in quirks:
                message["tool_calls"][0].setdefault("extra_content", _STAND_IN_SIGNATURE)
        return [message]

    def draft(self, offered: Collection[str]) -> Draft:
        return ChatDraft(offered)


def _tool_choice(choice: str) -> Json | str:
    if names_tool(choice):
        return {"type": "function", "function": {"name": choice}}
    return choice


def _user_content(results: list[Result], text: str, attached: Sequence[Piece]) -> list[Json] | str:
    """The user's text and files, after the results' files, which a tool message cannot hold."""
    pieces: list[Piece] = []
    for result in results:
        if result.attachments:
            pieces += [f"From the result of call {result.id}:", *result.attachments]
    if not pieces and not attached:
        return text
    if text:
        pieces.append(text)
    return [_part(piece) for piece in (*pieces, *attached)]


def _part(piece: Piece) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if isinstance(piece, Image):
        return {"type": "image_url", "image_url": {"url": piece.url}}
    return {"type": "file", "file": {"filename": piece.filename, "file_data": piece.url}}


def _assistant_content(text: str, quirks: Quirks) -> str | None:
    if text.strip():
        return text
    if "null_content" in quirks:
        return None
    return ""


def _tool_call(use: Use) -> Json:
    call = {
        "id": use.id,
        "type": "function",
        "function": {"name": use.name, "arguments": use.arguments},
    }
    if use.native:
        return use.native | call
    return call
