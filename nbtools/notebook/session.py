"""The chat behind the magics, and all else that they keep between cells."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbtools import frontend
from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.loop import compaction
from nbtools.loop.conversation import Preparation, Question, Watcher
from nbtools.loop.plan import Options, Plan
from nbtools.models.model import Model
from nbtools.notebook.history import runs
from nbtools.notebook.history.changes import Outdated, Unresumed
from nbtools.notebook.history.page import Pages, Report
from nbtools.notebook.history.reloads import Unsaved
from nbtools.notebook.history.tracker import Tracker
from nbtools.notebook.keeping import Keeper
from nbtools.record import Call, Json, Turn
from nbtools.running.approval import Verdict
from nbtools.running.caller import run_blocking
from nbtools.tools.tool import Tool

if TYPE_CHECKING:
    from nbtools.models.replay import Recording
    from nbtools.notebook.history.spare import Spare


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
class AskCell:
    """What a %%ask cell says."""

    question: str
    options: Options
    model: str | None
    tools: Sequence[Tool] | None
    keep: bool


class Session:
    """All that the magics keep between cells."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.chat = Chat()
        self.tracker = Tracker(self.chat)
        self.last: Turn | None = None
        """The turn that was asked last, even if its cell has run again or is gone."""
        self.recording: Recording | None = None
        self.replayed_file: Path | None = None
        self.spare: Spare | None = None
        """The copy of the recording, which is looked after even once replay is off."""
        self.from_other_files: dict[Path, list[Turn]] = {}
        self.unresumed: Unresumed | None = Unresumed()
        """None once the user has said what is to become of the saved turns."""
        self.keeper = Keeper(namespace)
        self._namespace = namespace
        self._outdated = Outdated()
        self._unsaved = Unsaved()

    @property
    def path(self) -> Path | None:
        """The notebook's own file, where that is known."""
        return self.tracker.path(self._namespace)

    def before_cell(self, widget: bool) -> None:
        """Catch up with the notebook. Calling this again during one run of a cell does nothing."""
        run = runs.current()
        if run.id is not None and run.id == self.tracker.run.id:
            return
        if widget and run.in_jupyter and frontend.can_ask() and not self.tracker.pages:
            self.tracker.pages = Pages(self._on_report)
        self.tracker.enter(run)
        if self.spare:
            self.spare.release()

    def after_failed_cell(self) -> None:
        """Run All has stopped, and the next save may lose the turns that it did not reach."""
        if self.spare and self.recording:
            self.spare.keep()

    def start_model(self, name: str | None = None) -> str:
        """Start a local model if it is not running, and return which one that is."""
        model = self.chat.route.model(name)
        if not model.endpoint.is_local:
            return ""
        return run_blocking(Preparation(model, frontend.Status()))

    def ask(self, cell: AskCell, widget: bool) -> Turn:
        def question(plan: Plan, watcher: Watcher) -> Question:
            return self.chat.question(plan, cell.question, watcher)

        return self._run(cell, widget, question)

    def _run(self, cell: AskCell, widget: bool, task: Callable[[Plan, Watcher], Question]) -> Turn:
        watcher = _Watcher(self, widget, cell.keep)
        plan = self.chat.plan(cell.options, self._model(cell), cell.tools, watcher.approve)
        if not self.recording:
            # A download's progress belongs above the timeline, and outside the turn's time.
            self.start_model(cell.model)
        elif self.spare and not self.spare.exists:
            self.spare.keep()
        history = self.tracker.begin_question()
        watcher.notes = self._notes_on(history)
        return run_blocking(task(plan, watcher))

    def compact(self, widget: bool) -> list[str]:
        """Sum up the turns above the running cell. Returns notes for the user."""
        if compaction.is_needless(self.tracker.history):
            return ["There are no new turns to sum up."]
        cell = AskCell(compaction.QUESTION, Options(), model=None, tools=None, keep=False)
        self._run(cell, widget, self.chat.compaction)
        return []

    def add(self, turn: Turn) -> None:
        """Let the running cell hold a turn."""
        self.tracker.add(turn)
        self._unsaved.add(self.tracker.cell, self.tracker.run.client)
        if self.spare and self.recording and self.recording.is_used_up:
            self.spare.release(page_is_whole=self._replayed_without_a_failure())

    def _replayed_without_a_failure(self) -> bool:
        from nbtools.models.replay import is_recording

        return all(is_recording(turn) for cell in self.tracker.order.cells for turn in cell.turns)

    def _model(self, cell: AskCell) -> Model:
        chosen = functools.partial(self.chat.route.model, cell.model)
        if not self.recording:
            return chosen()
        from nbtools.models.replay import ReplayModel

        return ReplayModel(self.recording, cell.question, self.tracker.run.cell, chosen)

    def _notes_on(self, history: list[Turn]) -> list[str]:
        tracker = self.tracker
        guests = [turn for cell in tracker.order.cells for turn in cell.guests]
        notes = self._outdated.notes(history, guests)
        if self.unresumed:
            notes += self.unresumed.notes(tracker, self.path)
        if tracker.run.in_jupyter and not (tracker.pages and tracker.pages.reports):
            notes += self._unsaved.advice(tracker.run.client, history)
        return notes

    def _on_report(self, report: Report, is_first: bool) -> None:
        pages = self.tracker.pages
        if is_first and pages:
            lost = self._unsaved.hand_to(report, pages.reports.values(), self.tracker.order)
            if lost:
                pages.put_back(report.client, lost)
        for cell, turn_id in report.added.items():
            self.tracker.order.paste(cell, turn_id)
        if report.saved is not None:
            self._unsaved.note_save(report)
            if self.spare:
                self.spare.release()


class _Watcher:
    """Shows the turn of a %%ask cell, and hands it to the session once it has ended."""

    def __init__(self, session: Session, widget: bool, keep: bool) -> None:
        self.notes: list[str] = []
        """What to say below the turn."""
        self._session = session
        self._widget = widget
        self._keep = keep

    def start(self, turn: Turn) -> None:
        from nbtools.frontend import live

        self._session.last = turn
        turn.live.in_magics = True
        self._view = live.watch(turn, self._widget, self._beside_record())
        self._view.start()

    def approve(self, call: Call) -> Verdict:
        return self._view.approve(call)

    def close(self, turn: Turn) -> None:
        session = self._session
        session.add(turn)
        notes = session.chat.tools.notes() + self.notes
        if self._keep:
            notes += session.keeper.keep(turn, session.tracker.run.cell)
        self._view.close(notes)

    def _beside_record(self) -> Json:
        handle = self._session.tracker.run.handle
        return {} if handle is None else {runs.HANDLE: handle}
