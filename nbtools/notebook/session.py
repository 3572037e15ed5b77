"""The chat behind the magics, and which cell owns each of its turns.

A cell that runs again replaces its own turn, and the turns after it leave the context. To do that,
the session keeps a log: the turns that `--new` left behind, and then the chat's own.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nbtools import frontend
from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.loop.conversation import Preparation
from nbtools.loop.plan import Options
from nbtools.models.model import Model
from nbtools.notebook import cells
from nbtools.record import Call, Turn
from nbtools.running.caller import run_blocking
from nbtools.tools.tool import Tool
from nbtools.util.text import count

if TYPE_CHECKING:
    from nbtools.models.replay import Recording


def current_chat() -> Chat:
    """The Chat behind the magics.

    current_chat().turns[-1].calls
    """
    magics = getattr(frontend.shell(), "magics_manager", None)
    if magics is None or "NBTools" not in magics.registry:
        raise ConfigError("There is no current chat: run %load_ext nbtools in IPython first.")
    chat: Chat = magics.registry["NBTools"].session.chat
    return chat


@dataclass(frozen=True)
class Owner:
    """The run of a cell that asked a turn."""

    cell: str | None = None
    """The cell's id, where the front end sends one."""
    run: str | None = None
    source: str = ""


@dataclass(frozen=True)
class AskCell:
    """What a %%ask cell says."""

    question: str
    source: str
    options: Options
    model: str | None
    tools: Sequence[Tool] | None
    new: bool


class Session:
    """All that the magics keep between cells."""

    def __init__(self) -> None:
        self.chat = Chat()
        self.recording: Recording | None = None
        self.last: Turn | None = None
        """The turn that was asked last, even if it did not enter the chat."""
        self.behind: list[Turn] = []
        """What `--new` left behind. Re-running one of those cells goes back there."""
        self.owners: weakref.WeakKeyDictionary[Turn, Owner] = weakref.WeakKeyDictionary()

    def reset(self) -> None:
        self.chat.reset()
        self.behind = []
        self.last = None

    def resume(self, turns: list[Turn], owners: dict[Turn, str | None]) -> None:
        self.reset()
        self.chat.restore(turns, owners)
        for turn in turns:
            self.owners[turn] = Owner(owners[turn])

    def start_model(self, name: str | None = None) -> str:
        """Start a local model if it is not running, and return which one that is."""
        model = self.chat.route.model(name)
        if not model.endpoint.is_local:
            return ""
        return run_blocking(Preparation(model, frontend.Status()))

    def ask(self, cell: AskCell, widget: bool) -> Turn:
        owner = Owner(*cells.identity(), cell.source)
        run = _CellRun(self, owner, cell.new, widget)
        model = self._model(cell, owner)
        plan = self.chat.plan(cell.options, model, cell.tools, run.approve)
        if not self.recording:
            # A download's progress belongs above the timeline, and outside the turn's time.
            self.start_model(cell.model)
        return run_blocking(self.chat.question(plan, cell.question, run.history, run))

    def _model(self, cell: AskCell, owner: Owner) -> Model:
        chosen = functools.partial(self.chat.route.model, cell.model)
        if not self.recording:
            return chosen()
        from nbtools.models.replay import ReplayModel

        return ReplayModel(self.recording, cell.question, owner.cell, chosen)


class _CellRun:
    """One run of a %%ask cell: where its turn goes in the log, and the view that shows it."""

    def __init__(self, session: Session, owner: Owner, new: bool, widget: bool) -> None:
        self._session = session
        self._owner = owner
        self._widget = widget
        log = []
        if session.chat.turns:
            log = session.behind + session.chat.turns
        place = self._own_place(log)
        start = place if new else _start_of_chat(log, place)
        self._behind = log[:start]
        self.history = log[start:place]
        self._later = log[place + 1 :]

    def start(self, turn: Turn) -> None:
        from nbtools.notebook import live

        self._session.last = turn
        self._session.owners[turn] = self._owner
        self._view = live.watch(turn, self._widget)
        self._view.start()

    def approve(self, call: Call) -> bool | str:
        return self._view.approve(call)

    def close(self, turn: Turn) -> None:
        chat = self._session.chat
        notes = chat.tools.notes()
        if chat.turns[-1:] == [turn]:
            self._session.behind = self._behind
            if self._later:
                left = count(len(self._later), "later turn")
                notes.append(f"This cell ran again, so {left} left the context.")
        self._view.close(notes)

    def _own_place(self, log: list[Turn]) -> int:
        """Where in `log` this cell's earlier turn is, or the end if it has none."""
        owner = self._owner
        earlier = [self._session.owners.get(turn, Owner()) for turn in log]
        if owner.cell:
            for index, was in enumerate(earlier):
                if was.cell == owner.cell and was.run != owner.run:
                    return index
        elif earlier and self._repeats(earlier[-1]):
            return len(log) - 1
        return len(log)

    def _repeats(self, was: Owner) -> bool:
        """With no cell ids, only the same text twice in a row from a person is surely a re-run."""
        if not self._owner.run or not frontend.can_ask():
            return False
        return was.source == self._owner.source and was.run != self._owner.run


def _start_of_chat(log: list[Turn], end: int) -> int:
    """Where the conversation begins that reaches up to `end`."""
    start = end
    while start and log[start - 1].chat == log[end - 1].chat:
        start -= 1
    return start
