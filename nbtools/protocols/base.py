"""What each protocol must be able to write, and the parts of a request that all of them share.

The order of the keys in every message matters. Saved rounds hold digests of the bytes that were
sent, and a model's reasoning goes back only while those bytes stay the same.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Literal

from nbtools.protocols import jsontext
from nbtools.protocols.attachments import Piece
from nbtools.protocols.draft import Draft
from nbtools.record import CHOICES, WEB_SEARCH, Attachment, Definition, Json, Setup

Quirk = Literal[
    "max_completion_tokens",  # The output cap has this name, not max_tokens.
    "no_stream_options",  # It refuses to be asked for the usage of a stream.
    "no_cache_control",  # It refuses to be asked to cache the prompt.
    "no_thinking_option",  # It refuses to be asked to show the reasoning.
    "no_reasoning_back",  # It refuses the vendor fields that it wrote itself.
    "needs_reasoning",  # It refuses an assistant message with no reasoning_content.
    "null_content",  # It refuses empty text beside calls, and wants null.
    "effort_none",  # It takes tools only with reasoning off.
    "no_images",  # It refuses images, so it gets a note in their place.
    "no_pdfs",  # It refuses PDFs, so it gets their text.
    "no_forcing",  # It refuses a forced choice, so the model is told to call in words.
    "no_named_choice",  # A choice is made by offering only that tool, or none.
    "nine_character_ids",  # A call's id must be exactly nine letters and digits.
    "no_user_after_tool",  # It refuses a user message straight after a result.
    "no_additional_properties",  # It refuses that keyword in a tool's schema.
    "no_added_version",  # Its base URL works as it was pasted, with no /v1 added.
    "no_keep_alive",  # Each request needs a new connection.
    "no_schema_mode",  # It refuses to be given the schema of the answer's text.
    "schema_mode_blocks_calls",  # A model that is held to a schema cannot call a tool.
    "output_cap_8k",  # It refuses the usual output cap of Messages.
    "output_cap_4k",  # It refuses the lower one too.
    "cache_on_request",  # On Chat Completions, it caches only what has cache_control.
    "needs_signature",  # It refuses a reply's first call unless that has a thought signature.
    "reasoning_in_tags",  # It takes reasoning back only as text between <think> tags.
    "encrypts_on_request",  # It returns encrypted reasoning only if `include` asks for it.
    "thinking_budget",  # It takes a number of tokens in place of an effort.
    "thinking_switch",  # It has no levels of effort, only thinking.type.
    "off_by_thinking_type",  # It has levels, but thinking.type turns thinking off.
    "off_by_reasoning_enabled",  # It has levels, but reasoning.enabled turns thinking off.
    "efforts_low_high_max",  # This and the next four name the only levels that it takes.
    "efforts_low_to_high",
    "efforts_none_to_high",
    "efforts_minimal_to_high",
    "efforts_none_or_high",
]
"""A way in which a server departs from its protocol."""

Quirks = frozenset[Quirk]

# The lists to which `extra_body` adds. To replace them would take the user's tools away.
_EXTENDED = ("tools", "include")


@dataclass(slots=True)
class Use:
    """A call in the history, with an id, a name and arguments that the server will accept."""

    id: str
    name: str
    arguments: str
    native: Json | None


@dataclass(slots=True)
class Result:
    """A call's result, with its id as the request spells it."""

    id: str
    text: str
    failed: bool
    attachments: Sequence[Attachment]


class Protocol(ABC):
    """The path, the headers and the body of one API's requests. It holds no state."""

    name: str
    path: str
    """What follows the base URL."""
    headers: Mapping[str, str] = MappingProxyType({})
    """The headers that every request needs, apart from the key."""
    key_headers: tuple[str, ...] = ("authorization",)
    """The headers that carry the key."""
    history_key = "messages"
    """The field of the body that holds the history."""
    binds_reasoning = False
    """Whether reasoning is valid only after the very system prompt, tools and history it saw."""
    keeps_own_ids = False
    """Whether a server gets its own call ids back as it wrote them, however odd they are."""
    names_search = False
    """Whether a choice can name the provider's web search, as it names a function."""

    @abstractmethod
    def tool(self, tool: Definition) -> Json:
        """A tool's entry in the request."""

    @abstractmethod
    def options(self, setup: Setup, choice: str, stream: bool, quirks: Quirks) -> Json:
        """The request's fields besides model, stream, tools and history. None is not sent."""

    @abstractmethod
    def schema_mode(self, answer: Definition) -> Json:
        """The fields that ask for text in the answer's schema. May raise `InexpressibleError`."""

    @abstractmethod
    def opening(self, system: str) -> list[Json]:
        """The messages that precede the first question."""

    @abstractmethod
    def user(
        self, results: list[Result], text: str, attached: Sequence[Piece], quirks: Quirks
    ) -> list[Json]:
        """The messages that stand between two replies. `attached` follows the text."""

    @abstractmethod
    def assistant(
        self, text: str, uses: list[Use], native: list[Json] | None, quirks: Quirks
    ) -> list[Json]:
        """An earlier reply. `native` is given only if this server wrote it and takes it back."""

    @abstractmethod
    def draft(self, offered: Collection[str]) -> Draft:
        """A reader for one reply. `offered` holds the names of the request's tools."""

    def narrows(self, setup: Setup, choice: str, quirks: Quirks) -> bool:
        """Whether the choice has to be made by `choose_by_offer`."""
        if "no_named_choice" in quirks:
            return True
        return choice == WEB_SEARCH and setup.offers_search and not self.names_search

    def head(
        self,
        model: str,
        setup: Setup,
        choice: str,
        stream: bool,
        quirks: Quirks,
        extra_body: Json,
        schema_mode: bool = False,
    ) -> bytes:
        """The body up to and including the opening bracket of the history.

        A field in `extra_body` replaces ours, and None there removes it. Its tools join ours.
        """
        answer_fields = self.schema_mode(setup.answer) if schema_mode else {}
        if self.narrows(setup, choice, quirks):
            setup, choice = choose_by_offer(setup, choice)

        body: Json = {"model": model, "stream": stream}
        body |= self.options(setup, choice, stream, quirks)
        if choice == "auto" or not setup.tools:
            del body["tool_choice"]
        body["tools"] = [self.tool(tool) for tool in setup.tools] or None
        if "no_additional_properties" in quirks:
            body["tools"] = _without_additional_properties(body["tools"])
        for name, value in extra_body.items():
            if name in _EXTENDED and isinstance(value, list | tuple):
                value = [*(body.get(name) or ()), *value] or None
            body[name] = value
        for name, fields in answer_fields.items():
            # The schema shares its object with other settings, such as the effort.
            others = body.get(name)
            body[name] = others | fields if isinstance(others, dict) else fields

        sent = {name: value for name, value in body.items() if value is not None}
        unclosed = jsontext.write(sent).removesuffix(b"}")
        return unclosed + f',"{self.history_key}":['.encode()


def _without_additional_properties(part: object) -> object:
    if isinstance(part, list):
        return list(map(_without_additional_properties, part))
    if not isinstance(part, dict):
        return part
    kept = [key for key in part if key != "additionalProperties"]
    return {key: _without_additional_properties(part[key]) for key in kept}


def choose_by_offer(setup: Setup, choice: str) -> tuple[Setup, str]:
    """Make a choice by narrowing the tools on offer, for a server that cannot be told it."""
    if names_tool(choice):
        chosen = tuple(tool for tool in setup.tools if tool.name == choice)
        return replace(setup, tools=chosen), "required"
    if choice == "none":
        # A model that still saw the tools would write its call as text.
        return replace(setup, tools=()), choice
    return setup, choice


def choice_in_schema_mode(choice: str) -> str:
    """What is sent for a forced choice when the answer is to come as text in its schema.

    The answer's tool stays on offer. Repairs are its results, and caches and reasoning are bound to
    the list of tools.
    """
    return "none" if names_tool(choice) else "auto"


def name_and_description(tool: Definition) -> Json:
    """The fields of a tool that all protocols spell alike."""
    if tool.description:
        return {"name": tool.name, "description": tool.description}
    return {"name": tool.name}


def forces(choice: str) -> bool:
    """Whether the model must call a tool."""
    return choice not in ("auto", "none")


def names_tool(choice: str) -> bool:
    """Whether the choice is one tool's name, and not a mode such as "auto"."""
    return choice not in CHOICES


def demand(choice: str) -> str:
    """A forced choice in words, for a server that refuses it or a model that ignored it."""
    tool = f"the tool {choice}" if names_tool(choice) else "one of the tools"
    return f"You must call {tool} now. Do not answer in text."
