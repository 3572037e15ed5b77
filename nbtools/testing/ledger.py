"""What one provider has issued, so that it can tell its own reasoning from anyone else's."""

import itertools
import os
from dataclasses import dataclass, field
from typing import NamedTuple

from .steps import Search
from .wire import Json


class Prefix(NamedTuple):
    """What comes before a thinking block in a conversation.

    Attributes:
        digest: A hash of the system prompt, the tools and every earlier block but thinking.
        signatures: How many thinking blocks come earlier.
        last_signature: The signature of the latest of those.
    """

    digest: bytes
    signatures: int
    last_signature: str | None


class Thought(NamedTuple):
    """A thinking block as it was issued. It has a prefix only if thinking is bound."""

    text: str
    prefix: Prefix | None


@dataclass
class Ledger:
    """The ids, thinking and reasoning that one provider has sent out.

    Attributes:
        bind_thinking: Whether a thinking block is valid only after the prefix it was issued for.
        thinking: For Messages, each thinking block by its signature.
        pauses: For Messages, what identifies the last block of each paused reply.
        reasoning: For Responses, each reasoning item by its id.
        leaders: For Responses, the id of the reasoning that led an item, by that item's id.
        searches: Each web search by its id.
        sealed: For Messages, each search result and citation by its encrypted field.
    """

    bind_thinking: bool
    thinking: dict[str, Thought] = field(default_factory=dict)
    pauses: set[str] = field(default_factory=set)
    reasoning: dict[str, Json] = field(default_factory=dict)
    leaders: dict[str, str] = field(default_factory=dict)
    searches: dict[str, Search] = field(default_factory=dict)
    sealed: dict[str, Json] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._salt = os.urandom(8).hex()
        self._serial = itertools.count(1)

    def new_id(self, prefix: str) -> str:
        """An id that neither this provider nor any other has issued."""
        return f"{prefix}{self._salt}{next(self._serial):08d}"
