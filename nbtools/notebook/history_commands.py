"""The flags of %chat that forget, resume, replay and show turns."""

from argparse import Namespace
from typing import Any

from nbtools.errors import ConfigError
from nbtools.notebook import lines
from nbtools.notebook.session import Session
from nbtools.record import Turn
from nbtools.util.text import count
from nbtools.view import bundle


def change(shell: Any, session: Session, options: Namespace) -> list[str]:
    """Apply the flags that forget, resume or replay turns, and return notes for the user."""
    notes = []
    if options.reset:
        session.reset()
        notes.append("The turns are forgotten; the settings and the tools stay.")
    if options.no_replay:
        session.recording = None
    if options.resume is not None:
        notes += _resume(shell, session, options.resume)
    if options.replay is not None:
        notes += _replay(shell, session, options.replay, options.live)
    return notes


def _resume(shell: Any, session: Session, path: str) -> list[str]:
    from nbtools.notebook import ipynb

    notebook = ipynb.read(ipynb.find(path, shell.user_ns, "--resume"))
    turns, notes = notebook.chain()
    session.recording = None
    session.resume(turns, notebook.cells)
    return [f"Resumed {count(len(turns), 'turn')} from {notebook.path.name}.", *notes]


def _replay(shell: Any, session: Session, path: str, live: bool) -> list[str]:
    from nbtools.models.replay import Recording
    from nbtools.notebook import ipynb

    notebook = ipynb.read(ipynb.find(path, shell.user_ns, "--replay"))
    session.reset()
    session.recording = Recording(notebook.cells, live)
    found = f"{count(len(notebook.cells), 'saved turn')} in {notebook.path.name}"
    return [f"Replies come from the {found}; tools run for real.", *notebook.problems]


def show(shell: Any, session: Session, number: int) -> None:
    shell.display_pub.publish(bundle(_numbered_turn(session, number)))


def _numbered_turn(session: Session, number: int) -> Turn:
    """The turn for --show. Numbers count from 1, or from the end if they are negative."""
    if number == lines.LAST_TURN and session.last:
        # This one may have failed, and so be missing from the chat.
        return session.last
    turns = session.chat.turns
    if number == 0 or abs(number) > len(turns):
        raise ConfigError(f"The chat has {count(len(turns), 'turn')}; they count from 1.")
    if number > 0:
        return turns[number - 1]
    return turns[number]
