"""A chat's turns, and the rules by which a new one joins them."""

import threading
from collections.abc import Sequence
from typing import Protocol

from nbtools.errors import ConfigError
from nbtools.loop.plan import Plan
from nbtools.loop.run import TurnRun
from nbtools.models.model import Model, Report
from nbtools.record import Turn, new_id
from nbtools.running.caller import Caller, Task
from nbtools.stopping.token import CancelToken
from nbtools.tools.names import ResultCounts


class Conversation:
    """The turns so far. It takes one more at a time."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.counts = ResultCounts()
        self._latest: Turn | None = None
        """The turn that was admitted last. While it runs, the conversation is busy."""
        self._admitting = threading.Lock()

    def admit(self, turn: Turn) -> None:
        with self._admitting:
            if self._latest is not None and self._latest.status == "running":
                raise ConfigError(
                    "This chat is in the middle of a turn. Use another Chat, or chat.map."
                )
            self._latest = turn

    def add(self, turn: Turn, history: list[Turn]) -> None:
        """Add a turn that has ended. If it rewinds the chat, that holds only with a good reply."""
        if history == self.turns or any(round.stop for round in turn.rounds):
            self.turns = [*history, turn]


class Watcher(Protocol):
    """Shows a turn. It is called on the caller's thread, where no Interrupt can cut it short."""

    def start(self, turn: Turn) -> None: ...

    def close(self, turn: Turn) -> None:
        """The turn has ended, and has joined the conversation if it is going to."""


class Question(Task[Turn]):
    """The task of one turn in a conversation."""

    def __init__(
        self,
        conversation: Conversation,
        plan: Plan,
        text: str,
        history: Sequence[Turn],
        watcher: Watcher | None = None,
    ) -> None:
        self._conversation = conversation
        self._history = list(history)
        chat = history[-1].chat if history else new_id()
        self._run = TurnRun(plan, text, history, chat)
        self._watcher = watcher
        self._admitted = False

    def begin(self) -> None:
        self._conversation.admit(self._run.turn)
        self._admitted = True
        if self._watcher:
            self._watcher.start(self._run.turn)

    def run(self, caller: Caller) -> Turn:
        return self._run.run(caller)

    def end(self, token: CancelToken) -> None:
        if not self._admitted:
            return
        self._run.abandon(token)
        self._conversation.add(self._run.turn, self._history)
        if self._watcher:
            self._watcher.close(self._run.turn)


class Preparation(Task[str]):
    """The task of getting a model ready, which for a local one may mean a download."""

    def __init__(self, model: Model, report: Report) -> None:
        self._model = model
        self._report = report

    def run(self, caller: Caller) -> str:
        return self._model.prepare(self._report, caller.token)
