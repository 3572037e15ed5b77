"""OpenAI Chat Completions, and the many servers that copy it."""

from typing import Any

from nbtools.protocols import failures
from nbtools.protocols.base import Protocol, Quirks, Result, Use, described, names_tool
from nbtools.protocols.draft import Draft, string
from nbtools.protocols.slots import Slot
from nbtools.record import Definition, Json, Setup, Usage


class ChatCompletions(Protocol):
    name = "chat"
    path = "/chat/completions"

    def tool(self, tool: Definition) -> Json:
        return {"type": "function", "function": described(tool) | {"parameters": tool.parameters}}

    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        cap = "max_completion_tokens" if "max_completion_tokens" in quirks else "max_tokens"
        named = {"type": "function", "function": {"name": choice}}
        counted = stream and "no_stream_options" not in quirks
        return {
            "stream_options": {"include_usage": True} if counted else None,
            cap: setup.max_tokens,
            "temperature": setup.temperature,
            "reasoning_effort": "none" if "effort_none" in quirks and setup.tools else setup.effort,
            "tool_choice": named if names_tool(choice) else choice,
        }

    def opening(self, system: str) -> list[Json]:
        return [{"role": "system", "content": system}] if system else []

    def user(self, results: list[Result], text: str, quirks: Quirks) -> list[Json]:
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": result.id, "content": result.text}
            for result in results
        ]
        # A tool message is text only, so images follow all of the results.
        parts: list[Json] = []
        for result in results:
            if result.images:
                parts.append({"type": "text", "text": f"From the result of call {result.id}:"})
                parts += ({"type": "image_url", "image_url": {"url": i.url}} for i in result.images)
        if parts and text:
            parts.append({"type": "text", "text": text})
        if parts or text:
            if results and "no_user_after_tool" in quirks:
                messages.append({"role": "assistant", "content": "OK."})
            messages.append({"role": "user", "content": parts or text})
        return messages

    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]:
        content = text if text.strip() else None if "null_content" in quirks else ""
        message: Json = {"role": "assistant", "content": content}
        if uses and "needs_reasoning" in quirks:
            message["reasoning_content"] = ""
        for fields in native or ():
            message |= {name: fields[name] for name in _VENDOR_FIELDS if name in fields}
        if uses:
            message["tool_calls"] = [
                (use.native or {})
                | {
                    "id": use.id,
                    "type": "function",
                    "function": {"name": use.name, "arguments": use.arguments},
                }
                for use in uses
            ]
        return [message]

    def draft(self) -> Draft:
        return ChatDraft()


_REASONING_FIELDS = ("reasoning_content", "reasoning")
_VENDOR_FIELDS = (*_REASONING_FIELDS, "reasoning_details", "extra_content", "content")


class ChatDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._reasoning_field = ""
        self._details: list[tuple[Json, list[str]]] = []
        self._extra: object = None
        self._refused = False

    def whole(self, data: Json) -> None:
        if not data.get("choices"):
            raise failures.inside_reply(data)
        self.event(data)
        self.stop("")

    def event(self, data: Json) -> None:
        if usage := data.get("usage") or ("x_groq" in data and data["x_groq"].get("usage")):
            self.count(usage)
        # Only one answer is ever asked for; some gateways put its calls in a second choice.
        for choice in data.get("choices") or ():
            self.may_end = True
            if delta := choice.get("delta"):
                content = delta.get("content")
                if type(content) is str and len(delta) == 1:
                    self.text.append(content)
                else:
                    self._message(delta, streamed=True)
            elif message := choice.get("message"):
                self._message(self._news(message), streamed=False)
            if choice.get("error"):
                raise failures.inside_reply(choice)
            if reason := choice.get("finish_reason"):
                self.stop(reason)

    def stop(self, reason: object) -> None:
        super().stop("refusal" if self._refused else reason)

    def _news(self, message: Json) -> Json:
        """Some streams end by repeating the whole message; only what has not come yet counts."""
        known = {
            "content": any(self.text), "tool_calls": self.slots, "function_call": self.slots,
            "reasoning_details": self._details, **dict.fromkeys(_REASONING_FIELDS, self.reasoning),
        }  # fmt: skip
        return {name: value for name, value in message.items() if not known.get(name)}

    def _message(self, message: Json, streamed: bool) -> None:
        if content := message.get("content"):
            self._content(content)
        for name in _REASONING_FIELDS:
            if isinstance(reasoning := message.get(name), str) and reasoning:
                self._reasoning_field = name
                self.reasoning.append(reasoning)
                break
        for detail in message.get("reasoning_details") or ():
            self._detail(detail)
        if refusal := message.get("refusal"):
            self._refused = True
            self.text.append(string(refusal))
        self._extra = message.get("extra_content") or self._extra
        fragments = message.get("tool_calls") or []
        if not fragments and (legacy := message.get("function_call")) and any(legacy.values()):
            fragments = [{"function": legacy}]
        for fragment in fragments:
            self._fragment(fragment, streamed)

    def _content(self, content: Any) -> None:
        if isinstance(content, str):
            self.text.append(content)
            return
        for part in [content] if isinstance(content, dict) else content:
            if part.get("type") == "thinking":
                thinking = part.get("thinking") or ()
                if isinstance(thinking, str):
                    self.reasoning.append(thinking)
                else:
                    self.reasoning += (string(piece.get("text")) for piece in thinking)
            else:
                self.text.append(string(part.get("text")))

    def _detail(self, detail: Json) -> None:
        """Streamed pieces of one entry are joined, so that its signature covers its text."""
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        last = self._details[-1][0] if self._details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if key and same and not last.get("signature"):
            last.update((name, value) for name, value in detail.items() if value)
        else:
            self._details.append((dict(detail), []))
        if key and detail.get(key):
            self._details[-1][1].append(string(detail[key]))

    def _fragment(self, fragment: Json, streamed: bool) -> None:
        function = fragment.get("function") or {}
        index, id = fragment.get("index"), str(fragment.get("id") or "")
        name, arguments = string(function.get("name")), function.get("arguments")
        if streamed:
            slot = self.slots.at(index, id, name, arguments)
        else:
            self.slots.append(slot := Slot(id, name))
        slot.add(arguments)
        if extra := fragment.get("extra_content"):
            slot.native = {"extra_content": extra}

    def so_far(self) -> tuple[str, str]:
        text, reasoning = super().so_far()
        if not reasoning:
            reasoning = "".join(piece for _, pieces in self._details for piece in pieces)
        if not reasoning and text.lstrip().startswith("<think>"):
            reasoning, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
            return text.lstrip(), reasoning.strip()
        return text, reasoning

    def usage(self) -> Usage:
        input, output = self.tokens("prompt_tokens"), self.tokens("completion_tokens")
        # Gemini and xAI count reasoning in the total only.
        hidden = max(self.tokens("total_tokens") - input - output, 0) if input else 0
        cached = self.tokens(
            "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens",
            "num_cached_tokens", "cache_read_input_tokens",
        )  # fmt: skip
        written = self.tokens(
            "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens"
        )
        reasoning = self.tokens("completion_tokens_details.reasoning_tokens") or hidden
        return Usage(input, output + hidden, cached, written, reasoning)

    def native(self) -> list[Json] | None:
        text, reasoning = super().so_far()
        fields: Json = {}
        if self._reasoning_field:
            fields[self._reasoning_field] = reasoning
        elif text.lstrip().startswith("<think>"):
            fields["content"] = text
        for detail, pieces in self._details:
            if pieces:
                detail[detail["type"].removeprefix("reasoning.")] = "".join(pieces)
            fields.setdefault("reasoning_details", []).append(detail)
        if self._extra:
            fields["extra_content"] = self._extra
        return [fields] if fields else None
