"""What %chat --curl does."""

import shlex
from typing import Any

from nbtools.notebook import addresses
from nbtools.notebook.session import Session
from nbtools.record.curl import Command
from nbtools.record.exchange import Exchange
from nbtools.util import cache
from nbtools.view import raw

# A longer command would weigh down the notebook, and take a terminal minutes to paste.
_MOST_SHOWN_CHARACTERS = 500_000


def show(shell: Any, session: Session, typed: str) -> None:
    turn, number = addresses.find(session, typed, "round")
    exchange = turn.rounds[number - 1].exchange()
    command = exchange.curl()
    notes = _notes(exchange, command)
    shown = command.text
    if len(shown) > _MOST_SHOWN_CHARACTERS:
        path = cache.folder() / "curl" / f"{turn.id}-{number}.sh"
        cache.write_private(path, f"{shown}\n".encode())
        notes.insert(0, f"It has {len(shown):,} characters, so it is in a file beside the kernel.")
        shown = f"sh {shlex.quote(str(path))}"
    shell.display_pub.publish(raw.curl_bundle(f"Round {number}", shown, notes, exchange))


def _notes(exchange: Exchange, command: Command) -> list[str]:
    notes = []
    for name, meaning in command.variables.items():
        notes.append(f"Before you run it, export {name} with {meaning}.")
    if exchange.key_file:
        notes.append("It works on the kernel's computer, for as long as the local model runs.")
    if exchange.key_command:
        notes.append("It reads the key from your .env file, so run it on the kernel's computer.")
    if exchange.text().encode() != exchange.body.joined():
        notes.append("The request's text held a key, which the command leaves out.")
    return notes
