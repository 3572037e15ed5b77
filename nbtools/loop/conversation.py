"""A chat's turns, and the rules by which a new one joins them."""

import threading
from typing import Protocol

from nbtools.errors import ConfigError
from nbtools.loop.plan import Plan
from nbtools.loop.run import TurnRun
from nbtools.models.model import Model, Report
from nbtools.record import Turn, new_id
from nbtools.running import post_mortem
from nbtools.running.caller import Caller, Task
from nbtools.running.scope import current_scope
from nbtools.stopping.token import CancelToken
from nbtools.tools.names import ResultCounts


class Conversation:
    """The turns so far. It takes one more at a time."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.counts = ResultCounts()
        self.busy = threading.Lock()
        """Held from before a turn reads the history until it has been added."""

    def add(self, turn: Turn) -> None:
        """Add a turn that has ended, however it did."""
        self.turns = [*self.turns, turn]


class Watcher(Protocol):
    """Shows a turn. It is called on the caller's thread, where no Interrupt can cut it short."""

    def start(self, turn: Turn) -> None: ...

    def close(self, turn: Turn) -> None:
        """The turn has ended, and has joined the conversation."""


class Question(Task[Turn]):
    """The task of one turn in a conversation."""

    def __init__(
        self,
        conversation: Conversation,
        plan: Plan,
        text: str,
        watcher: Watcher | None = None,
        kind: type[TurnRun] = TurnRun,
    ) -> None:
        self._kind = kind
        self._conversation = conversation
        self._plan = plan
        self._text = text
        self._watcher = watcher
        self._admitted = False
        self._run: TurnRun | None = None

    def begin(self) -> None:
        conversation = self._conversation
        self._admitted = conversation.busy.acquire(blocking=False)
        if not self._admitted:
            raise ConfigError(
                "This chat is in the middle of a turn. Use another Chat, or chat.map."
            )
        history = conversation.turns
        chat = history[-1].chat if history else new_id()
        self._run = self._kind(self._plan, self._text, history, chat)
        # A chat inside a tool must not cost the turn around it its frames.
        if current_scope.get() is None:
            self._run.post_mortems = post_mortem.begin(self._run.turn)
        if self._watcher:
            self._watcher.start(self._run.turn)

    def run(self, caller: Caller) -> Turn:
        assert self._run is not None
        return self._run.run(caller)

    def end(self, token: CancelToken) -> None:
        if self._run is not None:
            self._run.abandon(token)
            self._conversation.add(self._run.turn)
        if self._admitted:
            self._conversation.busy.release()
        if self._run is not None and self._watcher:
            self._watcher.close(self._run.turn)


class Preparation(Task[str]):
    """The task of getting a model ready, which for a local one may mean a download."""

    def __init__(self, model: Model, report: Report) -> None:
        self._model = model
        self._report = report

    def run(self, caller: Caller) -> str:
        return self._model.prepare(self._report, caller.token)
