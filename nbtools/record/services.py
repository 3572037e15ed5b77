"""What a record's methods need from the layers above it, which the record cannot import."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbtools.record.turn import Call, Turn


class Services:
    """The work behind `Turn.code`, `Call.rerun` and `Call.debug`. `chat.py` fills it in."""

    code: Callable[[Turn], str]
    rerun: Callable[[Call, Mapping[str, object]], Call]
    debug: Callable[[Call], None]


@dataclass(frozen=True, repr=False)
class Origin:
    """Where a call came from, which is what it takes to run it again."""

    owner: Any
    """Leads to the chat. Only `chat.py` looks inside it."""
    turn: Turn
    given: Mapping[str, object] = field(default_factory=dict)
    """The objects that the user passed to a rerun, under the names that its arguments use."""

    def __reduce__(self) -> tuple[Any, ...]:
        # A turn can be pickled or copied, and its chat's tools cannot.
        return type(None), ()
