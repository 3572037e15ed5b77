"""What a ready-made tool, or a chat that a tool asks, can learn of the turn that calls it."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from nbtools.record import Call
from nbtools.record.recorder import Recorder
from nbtools.running.approval import Approve
from nbtools.running.caller import Caller
from nbtools.tools.names import Names


@dataclass(frozen=True)
class Host:
    """A turn, as the chats inside its tools need it. `loop/nesting.py` is their side."""

    recorder: Recorder
    caller: Caller
    approve: Approve
    terms: Any
    """Its `nesting.Terms`, which belong to a layer above this one."""


@dataclass(frozen=True)
class Scope:
    """The call that is running, and the objects that it may reach."""

    call: Call
    names: Names
    max_result: int
    host: Host | None = None
    is_async: bool = False
    """Its tool runs on an event loop."""


current_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
"""It is set while a tool's own code runs, and is None outside a call."""
