"""The chat behind the magics, and which cell owns each of its turns."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nbtools import frontend
from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.notebook import cells
from nbtools.record import Turn
from nbtools.running.threads import Home, uninterrupted
from nbtools.util.text import count

if TYPE_CHECKING:
    from nbtools.loop.plan import Plan, Reply
    from nbtools.models.replay import Recording


def current_chat() -> Chat:
    """current_chat().turns[-1].calls

    The Chat behind the magics.
    """
    magics = getattr(frontend.shell(), "magics_manager", None)
    if magics is None or "NBTools" not in magics.registry:
        raise ConfigError("There is no current chat: run %load_ext nbtools in IPython first.")
    chat: Chat = magics.registry["NBTools"].session.chat
    return chat


@dataclass(frozen=True)
class Owner:
    cell: str | None
    run: str | None = None
    source: str = ""


class Session:
    def __init__(self) -> None:
        self.chat = Chat()
        self.recording: Recording | None = None
        self.last: Turn | None = None
        """The turn that was asked last, even if it did not enter the chat."""
        self._behind: list[Turn] = []
        """What `--new` left behind. Re-running one of those cells goes back there."""
        self._owners: weakref.WeakKeyDictionary[Turn, Owner] = weakref.WeakKeyDictionary()

    def reset(self) -> None:
        self.chat.reset()
        self._behind, self.last = [], None

    def resume(self, turns: list[Turn], owners: dict[Turn, str | None]) -> None:
        self.reset()
        self.chat.restore(turns, owners)
        self._owners.update({turn: Owner(owners[turn]) for turn in turns})

    def ask(self, plan: Plan, question: str, source: str, new: bool, widget: bool) -> Turn:
        from nbtools.notebook import live

        owner = Owner(*cells.identity(), source)
        log = self._behind + self.chat.turns if self.chat.turns else []
        kept = self._own_turn(log, owner)
        start = kept
        while start and not new and log[start - 1].chat == log[kept - 1].chat:
            start -= 1

        def through(turn: Turn, reply: Reply) -> Reply:
            from nbtools.models.replay import Replay

            return (
                Replay(self.recording, turn, owner.cell, reply).reply if self.recording else reply
            )

        if not self.recording:
            plan.link().ready(plan.sending.report)
        view = turn = None
        try:
            with self.chat.taking_turn(plan, question, log[start:kept]) as (turn, before):
                self.last, self._owners[turn] = turn, owner
                with uninterrupted():
                    view = live.watch(turn, widget)
                    view.start()
                plan.approve = self.chat.approve or view.approve
                return plan.run(turn, before, Home(), through if self.recording else None)
        finally:
            with uninterrupted():
                if turn and self.chat.turns[-1:] == [turn]:
                    self._behind = log[:start]
                    if (later := len(log) - kept - 1) > 0:
                        left = f"{count(later, 'later turn')} left the context"
                        turn.notes.append(f"This cell ran again, so {left}.")
                if view:
                    view.close()

    def _own_turn(self, log: list[Turn], owner: Owner) -> int:
        """Where in `log` this cell's earlier turn is; the end, if it has none."""
        nobody = Owner(None)
        if owner.cell:
            for index, turn in enumerate(log):
                was = self._owners.get(turn, nobody)
                if was.cell == owner.cell and was.run != owner.run:
                    return index
        elif log and owner.run and frontend.can_ask():
            # With no cell ids, only the same text twice in a row is surely a re-run.
            was = self._owners.get(log[-1], nobody)
            if was.source == owner.source and was.run != owner.run:
                return len(log) - 1
        return len(log)
