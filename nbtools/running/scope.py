"""What a ready-made tool can learn of the turn that calls it."""

from contextvars import ContextVar
from dataclasses import dataclass

from nbtools.record import Call
from nbtools.tools.names import Names


@dataclass(frozen=True)
class Scope:
    """The call that is running, and the objects that it may reach."""

    call: Call
    names: Names
    max_result: int


current_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
"""It is set while a tool's own code runs, and is None outside a call."""
