"""OpenAI Responses, stateless."""

from nbtools.protocols import failures
from nbtools.protocols.base import Protocol, Quirks, Result, Use, described, names_tool
from nbtools.protocols.draft import Draft, Slot, string
from nbtools.turn import Definition, Json, Setup, Usage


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
        self._items: list[Json] = []
        self._open: dict[object, Slot] = {}

    def whole(self, data: Json) -> None:
        if data.get("output") is None:
            raise failures.inside_reply(data)
        self._end(data, "completed")

    def event(self, data: Json) -> None:
        match data.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.text.append(string(data.get("delta")))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.reasoning.append(string(data.get("delta")))
            case "response.function_call_arguments.delta":
                self._streaming(data).add(data.get("delta"))
            case "response.function_call_arguments.done" if data.get("arguments"):
                slot = self._streaming(data)
                slot.pieces = []
                slot.add(data["arguments"])
            case "response.output_item.added" if data["item"].get("type") == "function_call":
                slot = _slot(data["item"])
                self._open[data.get("output_index")] = self._open[data["item"].get("id")] = slot
                self.slots.append(slot)
            case "response.output_item.done":
                self._items.append(data["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._end(data.get("response") or {}, kind.removeprefix("response."))

    def _streaming(self, data: Json) -> Slot:
        for key in ("item_id", "output_index"):
            if data.get(key) is not None and data[key] in self._open:
                return self._open[data[key]]
        return self.slots[-1]

    def _end(self, response: Json, kind: str) -> None:
        if response.get("error"):
            raise failures.inside_reply(response)
        self.count(response.get("usage"))
        output = response.get("output") or []
        self._items = output if len(output) > len(self._items) else self._items
        status = string(response.get("status")) if kind == "completed" else kind
        reason = string((response.get("incomplete_details") or {}).get("reason")) or status
        self.reason, self.over = None if status in ("queued", "in_progress") else reason, True

        text: list[str] = []
        reasoning: list[str] = []
        streamed = {slot.id: slot for slot in self.slots}
        slots: list[Slot] = []
        for item in self._items:
            match item.get("type"):
                case "message":
                    for part in item.get("content") or ():
                        text.append(string(part.get("text") or part.get("refusal")))
                        self.reason = "refusal" if part.get("refusal") else self.reason
                case "reasoning":
                    parts = item.get("summary") or item.get("content") or ()
                    reasoning += (string(part.get("text")) for part in parts)
                case "function_call":
                    slot = _slot(item)
                    earlier = streamed.pop(slot.id, slot)
                    slots.append(slot if slot.pieces else earlier)
            if item.get("status") == "incomplete" and self.reason == "completed":
                self.reason = "incomplete"
        # Calls that were streamed but never closed are still calls.
        self.slots = slots if len(slots) >= len(self.slots) else self.slots
        self.text = text if any(text) else self.text
        self.reasoning = ["\n\n".join(reasoning)] if reasoning else self.reasoning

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


def _slot(item: Json) -> Slot:
    slot = Slot(str(item.get("call_id") or item.get("id") or ""), string(item.get("name")))
    slot.add(item.get("arguments"))
    return slot
