"""A received request, read the same way on every protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from .media import Attachment

Protocol = Literal["chat", "messages", "responses"]


class _Entry(NamedTuple):
    """A message or a tool result in a request's history. A result's role is "tool"."""

    role: str
    text: str


@dataclass(frozen=True)
class Request:
    """A request that the provider received, which a step can use to choose its reply.

        Provider(lambda request: f"You said {request.question}")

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
        for entry in self._newest_first():
            if entry.role == "user" and entry.text:
                return entry.text
        return ""

    @property
    def results(self) -> list[str]:
        """The texts of the tool results that follow the last assistant turn, in order."""
        results = []
        for entry in self._newest_first():
            if entry.role == "assistant":
                break
            if entry.role == "tool":
                results.append(entry.text)
        results.reverse()
        return results

    @property
    def attachments(self) -> list["Attachment"]:
        """The images and PDFs in the whole history, in order, each a `mime`, `data` and `name`."""
        # The checks in that module import this one.
        from . import media

        history = self.body.get("input" if self.protocol == "responses" else "messages")
        return [file for _, file in media.find(self.protocol, history)]

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        offered = self.body.get("tools") or ()
        # Chat Completions nests a name under "function", and the other protocols do not.
        return [tool.get("function", tool).get("name") or _hosted_name(tool) for tool in offered]

    @property
    def choice(self) -> str:
        """One of "auto", "none" and "required", or the name of the forced tool."""
        choice = self.body.get("tool_choice") or "auto"
        if isinstance(choice, str):
            return choice
        kind = choice["type"]
        # Messages says "any" where the other protocols say "required".
        if kind == "any":
            kind = "required"
        return str(choice.get("function", choice).get("name", kind))

    @property
    def schema(self) -> dict[str, Any] | None:
        """The schema that the reply's text must fit, if the request is in JSON schema mode."""
        # The checks in that module import this one.
        from . import schemas

        _, format = schemas.answer_format(self)
        return format.get("schema")

    def _newest_first(self) -> Iterator[_Entry]:
        """The history, read lazily because a step seldom needs more than its end."""
        key = "input" if self.protocol == "responses" else "messages"
        history = self.body.get(key) or []
        if isinstance(history, str):
            yield _Entry("user", history)
            return
        for item in reversed(history):
            yield from _entries(item)


def _hosted_name(tool: dict[str, Any]) -> str:
    """A tool that the provider runs may have only a type."""
    return str(tool.get("type")).removeprefix("openrouter:")


def _entries(item: dict[str, Any]) -> Iterator[_Entry]:
    """What one item of a history holds, newest first."""
    if item.get("type") == "function_call_output":
        yield _Entry("tool", _text(item.get("output")))
        return
    # In Responses, the model's calls and reasoning are items with no role.
    role = item.get("role", "assistant")
    content = item.get("content")
    yield _Entry(role, _text(content))
    if not isinstance(content, list):
        return
    # Messages puts results inside a user message, ahead of its text.
    for block in reversed(content):
        if block.get("type") == "tool_result":
            yield _Entry("tool", _text(block.get("content")))


def _text(content: Any) -> str:
    """The text of content that is a string, a list of parts or missing."""
    if not content:
        return ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)
