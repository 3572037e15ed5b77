"""What each protocol must be able to write and read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from nbtools.protocols.draft import Draft
from nbtools.record import CHOICES, Definition, Image, Json, Setup

Quirk = Literal[
    "max_completion_tokens",  # the name of the output cap
    "no_stream_options",
    "no_cache_control",
    "no_thinking_option",  # nothing may ask to see the reasoning
    "no_reasoning_back",  # refuses the vendor fields that it wrote
    "needs_reasoning",  # refuses a message with calls and no reasoning_content
    "null_content",  # refuses "" beside calls
    "effort_none",  # takes tools only with reasoning off
    "no_images",
    "no_forcing",
    "no_named_choice",  # a choice is made by offering only that tool, or none
    "nine_character_ids",
    "no_user_after_tool",
    "no_keep_alive",
]
Quirks = frozenset[Quirk]


@dataclass(slots=True)
class Result:
    """A call's result, with its id as the request spells it."""

    id: str
    text: str
    failed: bool
    images: list[Image]


@dataclass(slots=True)
class Use:
    """A call in the history, with an id, a name and arguments that the server will accept."""

    id: str
    name: str
    arguments: str
    native: Json | None


class Protocol(ABC):
    name: str
    path: str
    history_key = "messages"
    binds_reasoning = False

    @abstractmethod
    def tool(self, tool: Definition) -> Json: ...

    @abstractmethod
    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        """The request's fields besides model, stream, tools and history. None is not sent."""

    @abstractmethod
    def opening(self, system: str) -> list[Json]:
        """The messages that precede the first question."""

    @abstractmethod
    def user(self, results: list[Result], text: str, quirks: Quirks) -> list[Json]:
        """All that stands between two replies."""

    @abstractmethod
    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]: ...

    @abstractmethod
    def draft(self) -> Draft: ...


def described(tool: Definition) -> Json:
    return {"name": tool.name} | ({"description": tool.description} if tool.description else {})


def forces(choice: str) -> bool:
    return choice not in ("auto", "none")


def names_tool(choice: str) -> bool:
    return choice not in CHOICES


def demand(choice: str) -> str:
    """Forcing by words."""
    tool = f"the tool {choice}" if names_tool(choice) else "one of the tools"
    return f"You must call {tool} now. Do not answer in text."
