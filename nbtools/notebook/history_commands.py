"""The flags of %chat that forget, resume, replay and show turns."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbtools import frontend
from nbtools.errors import ConfigError
from nbtools.notebook import addresses
from nbtools.notebook.history import location, runs
from nbtools.notebook.history.order import all_turns, seen
from nbtools.notebook.session import Session
from nbtools.record import saved
from nbtools.util.text import count
from nbtools.view import bundle

if TYPE_CHECKING:
    from nbtools.notebook.history.ipynb import SavedNotebook

_MOST_NAMED_CELLS = 5


def change(session: Session, options: Namespace) -> list[str]:
    """Apply the flags that forget, resume or replay turns, and return notes for the user."""
    session.tracker.take_changes()
    notes = []
    if options.no_replay:
        session.recording = None
    if options.resume is not None:
        notes += _resume(session, _find(session, options.resume, "--resume"), options.reset)
    elif options.reset:
        notes += _reset(session)
    if options.replay is not None:
        notes += _replay(session, _find(session, options.replay, "--replay"), options.live)
    return notes


def _find(session: Session, given: str, flag: str) -> Path:
    """The given path or, if that is empty, the path of the notebook that is running."""
    if given:
        return location.typed(given)
    session.tracker.wait_for_page()
    if session.path:
        return session.path
    if frontend.can_ask():
        # A path that is copied from a file manager often comes in quotes.
        given = input("The path of this notebook: ").strip(" \"'")
    if not given:
        raise ConfigError(
            f"This notebook's file is not known here. Name it: %chat {flag} PATH.ipynb"
        )
    return location.typed(given)


def _is_another_notebook(session: Session, path: Path) -> bool:
    """Where the running notebook's file is not known, any file may be it."""
    if session.path and location.is_same(path, session.path):
        return False
    # The notebook may have been renamed since the kernel started.
    session.tracker.wait_for_page()
    return session.path is not None and not location.is_same(path, session.path)


def _reset(session: Session) -> list[str]:
    session.tracker.reset()
    session.chat.route.forget_lessons()
    session.last = None
    note = "The turns above this cell are forgotten; the settings and the tools stay."
    below = len(seen(session.tracker.order.cells))
    if below:
        note += f" The chat still has {count(below, 'turn')} from the cells below this one."
    return [note]


def _resume(session: Session, path: Path, afresh: bool) -> list[str]:
    from nbtools.notebook.history import ipynb

    if _would_double_the_turns(session, path):
        return ["Replay is on, so the turns come back as their cells run."]
    notebook = ipynb.read(path)
    if not notebook.turns:
        raise notebook.without_turns()
    order = session.tracker.order
    if afresh:
        order.forget(all_turns(order.cells))
    if _is_another_notebook(session, path):
        notes = _resume_another(session, notebook)
    else:
        notes = _resume_own(session, notebook)
    system = session.chat.system
    session.chat.restore(session.chat.turns, notebook.turns)
    if _is_replayed(session, path):
        # The turns run again from the first, which may have had another system prompt.
        session.chat.system = system
    return notes + notebook.problems


def _is_replayed(session: Session, path: Path) -> bool:
    return session.recording is not None and session.replayed_file == path.resolve()


def _would_double_the_turns(session: Session, path: Path) -> bool:
    """Without cell ids, a turn that is replayed could not take the place of its resumed self."""
    return _is_replayed(session, path) and session.tracker.run.cell is None


def _resume_another(session: Session, notebook: "SavedNotebook") -> list[str]:
    """Its turns have no cells here. Resuming it again replaces them."""
    from nbtools.notebook.history import resuming

    tracker = session.tracker
    turns = resuming.last_chat(notebook)
    path = notebook.path.resolve()
    tracker.order.forget(session.from_other_files.get(path, []))
    session.from_other_files[path] = turns
    tracker.cell.add_guests(turns)
    tracker.give()
    return [_resumed(len(turns), len(notebook.turns) - len(turns), notebook)]


def _resume_own(session: Session, notebook: "SavedNotebook") -> list[str]:
    from nbtools.notebook.history import resuming

    tracker = session.tracker
    session.unresumed = None
    for cell in tracker.order.cells:
        cell.ran = cell.ran and not cell.forgotten
    tracker.waiting = resuming.place(tracker.order, notebook.cells, tracker.page)
    tracker.view_all()

    shown = [saved_cell for saved_cell, cell in tracker.waiting.items() if not cell.deleted]
    saved_ids = {turn.id for turn in notebook.turns}
    in_chat = [turn for turn in session.chat.turns if turn.id in saved_ids]
    left_behind = {turn for saved_cell in shown for turn in saved_cell.turns}.difference(in_chat)
    notes = [_resumed(len(in_chat), len(left_behind), notebook)]
    newer = len(session.chat.turns) - len(in_chat)
    if newer:
        notes.append(f"The chat also keeps {count(newer, 'turn')} that the file does not have.")
    empty = [cell.place for cell in shown if cell.is_question and not cell.records]
    if empty:
        notes.append(f"There is no saved turn in {', '.join(empty[:_MOST_NAMED_CELLS])}.")
    return notes


def _resumed(in_chat: int, left_behind: int, notebook: "SavedNotebook") -> str:
    note = f"Resumed {count(in_chat, 'turn')} from {notebook.path.name}."
    if left_behind:
        note += f" It has {left_behind:,} more above the last --new or %chat --reset."
    return note


def _replay(session: Session, path: Path, live: bool) -> list[str]:
    from nbtools.models.replay import Recording
    from nbtools.notebook.history import ipynb, spare

    notebook = ipynb.read(path)
    notes: list[str] = []
    if _is_another_notebook(session, path):
        # Nothing that happens here can erase that file's outputs.
        recorded = spare.recorded(notebook)
    else:
        session.spare = spare.of(path)
        recorded, notes = session.spare.recording(notebook)
    cells = {turn: key for key, turns in recorded.items() for turn in turns}
    if not cells and not live:
        raise notebook.without_turns()

    if session.tracker.run.cell is None:
        _start_afresh(session)
    session.recording = Recording(cells, live)
    session.replayed_file = path.resolve()
    found = f"{count(len(cells), 'saved turn')} in {path.name}"
    return [f"Replies come from the {found}; tools run for real.", *notes, *notebook.problems]


def _start_afresh(session: Session) -> None:
    """Without cell ids, forget what replay will ask again. That is all but other files' turns."""
    order = session.tracker.order
    kept = {turn for turns in session.from_other_files.values() for turn in turns}
    order.forget(set(all_turns(order.cells)) - kept)
    session.tracker.give()
    session.last = None


def show(shell: Any, session: Session, number: int) -> None:
    """Draw a turn with its record, so that it is saved even if its own cell has lost it."""
    turn = addresses.numbered_turn(session, number)
    record = saved.dump(turn)
    cells = session.tracker.order.cells
    holders = [cell for cell in cells if turn in cell.guests + cell.turns]
    # A pasted copy holds the same turn as its original, which may since have been deleted.
    holder = min(holders, key=lambda cell: cell.deleted, default=None)
    if holder is None or (holder.deleted and turn in holder.turns):
        # The turn has no other cell any more, so this one takes it.
        session.tracker.order.forget([turn])
        session.add(turn)
    else:
        record[runs.SHOWN_FOR] = holder.id if holder.id and turn in holder.turns else ""
    turn.live.in_magics = True
    shell.display_pub.publish({**bundle(turn), saved.MIME: record})


def insert_code(shell: Any, session: Session, number: int) -> None:
    """Put a turn's code in a new cell below, or at a terminal's prompt. It is not run."""
    turn = addresses.numbered_turn(session, number)
    ran_here = [call for call in turn.calls if not call.by_provider]
    if not any(call.status == "ok" and call is not turn.answer for call in ran_here):
        raise ConfigError("That turn has no successful calls to repeat. %chat lists the turns.")
    shell.set_next_input(turn.code().rstrip("\n"), replace=False)
