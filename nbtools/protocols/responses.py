"""OpenAI Responses, stateless."""

from nbtools.protocols import failures
from nbtools.protocols.base import Protocol, Quirks, Result, Use, described, names_tool
from nbtools.protocols.draft import Draft, foreign, string
from nbtools.protocols.slots import Slot, as_text
from nbtools.record import Definition, Json, Round, Setup, Usage


class Responses(Protocol):
    name = "responses"
    path = "/responses"
    history_key = "input"

    def tool(self, tool: Definition) -> Json:
        # Left unsaid, strict mode would make every optional parameter required.
        fields = {"parameters": tool.parameters, "strict": False}
        return {"type": "function"} | described(tool) | fields

    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        summary = {} if "no_thinking_option" in quirks else {"summary": "auto"}
        return {
            "store": False,
            "max_output_tokens": setup.max_tokens,
            "temperature": setup.temperature,
            "reasoning": {"effort": setup.effort} | summary if setup.effort else None,
            "tool_choice": {"type": "function", "name": choice} if names_tool(choice) else choice,
        }

    def opening(self, system: str) -> list[Json]:
        # The newest models leave `instructions` out of the cache.
        return [{"role": "developer", "content": system}] if system else []

    def user(self, results: list[Result], text: str, quirks: Quirks) -> list[Json]:
        items: list[Json] = []
        for result in results:
            images = [{"type": "input_image", "image_url": image.url} for image in result.images]
            output = [{"type": "input_text", "text": result.text}, *images] if images else None
            items.append(
                {
                    "type": "function_call_output",
                    "call_id": result.id,
                    "output": output or result.text,
                }
            )
        return [*items, {"role": "user", "content": text}] if text else items

    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]:
        calls = (
            {"type": "function_call", "call_id": u.id, "name": u.name, "arguments": u.arguments}
            for u in uses
        )
        message = (
            [{"type": "message", "role": "assistant", "content": text}] if text.strip() else []
        )
        items: list[Json] = []
        for item in native or message:
            if item.get("type") != "function_call":
                items.append(item)
            elif call := next(calls, None):
                items.append(item | call)
        items += calls
        while items and items[-1].get("type") == "reasoning":
            items.pop()  # The server refuses reasoning that nothing follows.
        return items or message

    def draft(self) -> Draft:
        return ResponsesDraft()


class ResponsesDraft(Draft):
    """Deltas feed the live view; the finished items, where the server sends them, decide."""

    def __init__(self) -> None:
        super().__init__()
        self._done: dict[object, Json] = {}
        self._items: list[Json] = []
        self._open: dict[object, Slot] = {}
        self._refused = False

    def whole(self, data: Json) -> None:
        if data.get("output") is None:
            foreign(data)
            raise failures.inside_reply(data)
        self._end(data, "completed")

    def event(self, data: Json) -> None:
        match data.get("type"):
            case "response.output_text.delta":
                self.text.append(string(data.get("delta")))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.reasoning.append(string(data.get("delta")))
            case "response.function_call_arguments.delta":
                self._streaming(data).add(data.get("delta"))
            case "response.function_call_arguments.done":
                self._streaming(data).restate(data.get("arguments"))
            case "response.refusal.delta":
                self._refused = True
                self.text.append(string(data.get("delta")))
            case "response.output_item.added" | "response.output_item.done" as kind:
                self.may_end = kind.endswith("done")
                self._item(data.get("output_index"), data["item"], self.may_end)
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._end(data.get("response") or {}, kind.removeprefix("response."))
            case _:
                foreign(data)

    def _item(self, index: object, item: Json, done: bool) -> None:
        if done:
            self._done[index, item.get("id"), item.get("call_id")] = item
        if item.get("type") != "function_call":
            return
        id, name = str(item.get("call_id") or item.get("id") or ""), string(item.get("name"))
        slot = self._open.get(item.get("id")) if done and index not in self._open else None
        slot = slot or self.slots.at(index, id, name)
        self._open |= {key: slot for key in (index, item.get("id")) if key is not None}
        if done:
            self._open.pop(item.get("id"), None)
            slot.restate(item.get("arguments"))
        else:
            slot.opening = as_text(item.get("arguments"))

    def _streaming(self, data: Json) -> Slot:
        index = data.get("output_index")
        return self._open.get(index) or self._open.get(data.get("item_id")) or self.slots.at(index)

    def _end(self, response: Json, kind: str) -> None:
        if response.get("error"):
            raise failures.inside_reply(response)
        self.count(response.get("usage"))
        self._items, self.over = list(response.get("output") or ()), True
        status = string(response.get("status")) if kind == "completed" else kind
        if status not in ("queued", "in_progress"):
            self.stop((response.get("incomplete_details") or {}).get("reason") or status)

    def finish(self, round: Round) -> None:
        self._settle_calls([item for item in self._items if item.get("type") == "function_call"])
        if len(self._done) >= len(self._items):
            self._items = list(self._done.values())
        text: list[str] = []
        reasoning: list[str] = []
        for item in self._items:
            content = item.get("content") or ()
            parts = [{"text": content}] if isinstance(content, str) else content
            if item.get("type") == "message":
                text += (string(part.get("text") or part.get("refusal")) for part in parts)
                self._refused |= any(part.get("refusal") for part in parts)
            elif item.get("type") == "reasoning":
                reasoning += (string(part.get("text")) for part in item.get("summary") or parts)
            if item.get("status") == "incomplete" and self.reason is not None:
                self.stop("incomplete")
        if self._refused and self.reason is not None:
            self.stop("refusal")
        self.text = text if any(text) else self.text
        self.reasoning = ["\n\n".join(reasoning)] if reasoning else self.reasoning
        super().finish(round)

    def _settle_calls(self, listed: list[Json]) -> None:
        """The last event lists the calls again, unless the server leaves some out."""
        if len(listed) < len(self.slots):
            return
        streamed = list(self.slots)
        self.slots.clear()
        for item in listed:
            id, name = str(item.get("call_id") or item.get("id") or ""), string(item.get("name"))
            same = next((s for s in streamed if s.name in (name, "") and s.id in (id, "")), None)
            same = same or next((s for s in streamed if s.name == name), None)
            if same:
                streamed.remove(same)
            slot = Slot(id, name, same.pieces if same else [], same.opening if same else "")
            slot.restate(item.get("arguments"))
            self.slots.append(slot)

    def usage(self) -> Usage:
        return Usage(
            self.tokens("input_tokens"),
            self.tokens("output_tokens"),
            self.tokens("input_tokens_details.cached_tokens"),
            self.tokens("input_tokens_details.cache_write_tokens"),
            self.tokens("output_tokens_details.reasoning_tokens"),
        )

    def native(self) -> list[Json] | None:
        # With store off, a reasoning item that is only an id is "not found", and an item that
        # keeps its id is refused without the reasoning before it.
        reasoning = [item for item in self._items if item.get("type") == "reasoning"]
        whole = all(item.get("encrypted_content") or item.get("content") for item in reasoning)
        items: list[Json] = []
        for item in self._items:
            dropped = [] if whole else ["id"]
            if item.get("type") == "function_call":
                dropped += "status", "call_id", "name", "arguments"
            elif item.get("type") == "reasoning":
                dropped.append("status")
            if whole or item.get("type") != "reasoning":
                items.append({k: v for k, v in item.items() if k not in dropped and v is not None})
        special = (reasoning and whole) or any(item.get("phase") for item in items)
        return items if special else None
