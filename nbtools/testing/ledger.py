"""What one provider has issued, so that it can tell its own reasoning from anyone else's."""

import itertools
import os
from dataclasses import dataclass, field
from typing import NamedTuple

from .wire import Json


class Prefix(NamedTuple):
    """What comes before a thinking block: a digest of all but thinking, and the thinking."""

    digest: bytes
    signatures: int
    last_signature: str | None


@dataclass
class Ledger:
    bind_thinking: bool
    # Messages: each signature's thinking and prefix, and the last block of each paused reply.
    thinking: dict[str, tuple[str, Prefix | None]] = field(default_factory=dict)
    pauses: set[str] = field(default_factory=set)
    # Responses: reasoning items by id, and the id of the one that led each following item.
    reasoning: dict[str, Json] = field(default_factory=dict)
    leaders: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._salt = os.urandom(8).hex()
        self._serial = itertools.count(1)

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{self._salt}{next(self._serial):08d}"
