"""What every request of a turn holds, apart from the history."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

CHOICES = ("auto", "none", "required")
"""The tool choices that are modes. Any other choice is the name of a tool."""

WEB_SEARCH = "web_search"
"""The name of the one tool that the provider runs."""


@dataclass(frozen=True, slots=True)
class Definition:
    """A tool as the model sees it, on any protocol."""

    name: str
    description: str
    parameters: Json
    by_provider: bool = False
    """It stands for the provider's own web search, which each protocol asks for in its way."""


@dataclass(frozen=True, slots=True)
class Setup:
    """The system prompt, the tools and the sampling settings of one turn."""

    system: str = ""
    tools: tuple[Definition, ...] = ()
    answer_tool: str = ""
    """The name of the tool through which structured output comes, if any was asked for."""
    max_tokens: int | None = None
    temperature: float | None = None
    effort: str | None = None
    extra_body_digest: str = ""
    """Only a digest is kept, because the fields themselves may be secret."""

    @property
    def offers_search(self) -> bool:
        return any(tool.by_provider for tool in self.tools)

    @property
    def answer(self) -> Definition:
        """The tool that `answer_tool` names."""
        return next(tool for tool in self.tools if tool.name == self.answer_tool)
