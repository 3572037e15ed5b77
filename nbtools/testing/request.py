"""A received request, read the same way on every protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

Protocol = Literal["chat", "messages", "responses"]


@dataclass(frozen=True)
class Request:
    """`Provider(lambda request: f"You said {request.question}")` answers from the request.

    `headers` has lower-case keys. `body` is `raw` parsed, or empty if that is not a JSON object.
    """

    protocol: Protocol
    path: str
    headers: dict[str, str] = field(repr=False)
    raw: bytes = field(repr=False)
    body: dict[str, Any]

    @property
    def question(self) -> str:
        """The text of the last user message that has any, tool results aside."""
        return next((text for role, text in self._backwards() if role == "user" and text), "")

    @property
    def results(self) -> list[str]:
        """The texts of the tool results that follow the last assistant turn, in order."""
        recent = takewhile(lambda entry: entry[0] != "assistant", self._backwards())
        return [text for role, text in recent if role == "tool"][::-1]

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or ()]

    @property
    def choice(self) -> str:
        """One of "auto", "none" and "required", or the name of the forced tool."""
        choice = self.body.get("tool_choice") or "auto"
        if isinstance(choice, str):
            return choice
        kind = "required" if choice["type"] == "any" else choice["type"]
        return str(choice.get("function", choice).get("name", kind))

    def _backwards(self) -> Iterator[tuple[str, str]]:
        """The history as (role, text), newest first, with "tool" as the role of each result."""
        history = self.body.get("input" if self.protocol == "responses" else "messages") or []
        if isinstance(history, str):
            history = [{"role": "user", "content": history}]
        for entry in reversed(history):
            if entry.get("type") == "function_call_output":
                yield "tool", _text(entry.get("output"))
                continue
            content = entry.get("content")
            yield entry.get("role", "assistant"), _text(content)
            for block in reversed(content if isinstance(content, list) else []):
                if block.get("type") == "tool_result":
                    yield "tool", _text(block.get("content"))


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if "text" in part)
