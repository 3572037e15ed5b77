"""A chat that is asked inside a tool belongs to that tool's call.

It finds the call through a context variable, as its cancel token finds the call's. Its turns go
into the call's record, it reaches the user through the turn around it, and it spends within that
turn's budget. While that turn is replayed, so is it.
"""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from nbtools.errors import ConfigError
from nbtools.models.budget import Budget
from nbtools.models.model import Model
from nbtools.record import Call
from nbtools.record.recorder import Recorder
from nbtools.running.approval import Approve
from nbtools.running.capture import current_sink
from nbtools.running.scope import Host, Scope, current_scope
from nbtools.stopping.token import current_token

if TYPE_CHECKING:
    from nbtools.loop.plan import User

T = TypeVar("T")

MOST_DEPTH = 5
"""How many calls a chat may be inside. It is what ends a chat that is offered to itself."""


@dataclasses.dataclass(frozen=True)
class Terms:
    """What a turn imposes on the chats inside its tools."""

    budget: Budget
    outer: OuterCall | None
    """The call that the turn is itself inside."""
    model: Model | None = None
    """The turn's model, which may be replaying. A rerun has none."""


class OuterCall:
    """The call whose tool is asking a chat, as that chat sees it."""

    def __init__(self, scope: Scope, host: Host) -> None:
        self._scope = scope
        self._host = host
        self.terms: Terms = host.terms
        above = self.terms.outer
        self.depth: int = above.depth + 1 if above else 1

    def check_depth(self) -> None:
        if self.depth > MOST_DEPTH:
            raise ConfigError(
                f"Chats may be nested {MOST_DEPTH} deep inside tools, and this would be deeper. "
                "Answer without asking another chat."
            )

    def take(self, inner: Recorder) -> None:
        """Make a turn that has just been opened one of the call's."""
        self._host.recorder.inner_turn_started(self._scope.call, inner)

    def model(self, own: Callable[[], Model]) -> Model:
        """The inner chat's own model, unless its replies are to come from a saved turn."""
        if self.terms.model is None:
            return own()
        return self.terms.model.inside(self._scope.call, self._host.recorder.turn, own)

    def lend(self, user: User, own_approve: Approve | None) -> User:
        """The inner chat's ways to its user, none of which may end in the tool's output."""
        approve = own_approve or self._host.approve

        def ask_approval(call: Call) -> object:
            return self._with_the_user(lambda: approve(call))

        def ask_key(prompt: str) -> str | None:
            return self._with_the_user(lambda: user.ask_key(prompt))

        def report(text: str, transient: bool) -> None:
            outside_the_call(lambda: user.report(text, transient))

        return dataclasses.replace(
            user, approve=ask_approval, ask_key=ask_key, report=report, outer=self
        )

    def _with_the_user(self, dialogue: Callable[[], T]) -> T:
        """Put a question to the user, one at a time, and on the outer caller's thread if it can."""
        caller = self._host.caller
        token = current_token.get() or caller.token

        def outside() -> T:
            return outside_the_call(dialogue)

        call = self._scope.call
        # A call that runs alone has kept all others out, and one that has ended has no caller.
        if caller.is_this_thread() or call.alone or call.status != "running":
            return outside()
        with caller.exclusively(token):
            # Under `ask` that thread is waiting for this very call, and an async tool may block it.
            if caller.direct or self._scope.is_async:
                return outside()
            return caller.call_user(outside, token)


def outer_call() -> OuterCall | None:
    """The call in whose tool this code runs, if any."""
    scope = current_scope.get()
    # A task that a tool started keeps its context after the call has ended.
    if scope is None or scope.host is None or scope.call.status != "running":
        return None
    return OuterCall(scope, scope.host)


def outside_the_call(work: Callable[[], T]) -> T:
    """Run `work` so that what it prints or displays is for the user, and is no tool's output."""
    context = contextvars.copy_context()
    context.run(current_sink.set, None)
    context.run(current_scope.set, None)
    return context.run(work)
