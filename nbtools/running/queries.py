"""Stop a running sqlite or duckdb query, which no signal reliably reaches."""

import contextlib
import os
import signal
import socket
from collections.abc import Iterable, Iterator
from typing import Any

from nbtools.running.threads import on_main_thread, spawn
from nbtools.util.imports import is_instance


def connections(values: Iterable[object]) -> list[Any]:
    """Those that may be interrupted. Ask before the query: during it, sqlite would deadlock."""
    found: list[Any] = [
        value
        for value in values
        if is_instance(value, "sqlite3", "Connection")
        or is_instance(value, "duckdb", "DuckDBPyConnection")
    ]
    try:
        # sqlite would roll back an open transaction, with the user's own uncommitted work.
        return [each for each in found if not getattr(each, "in_transaction", False)]
    except Exception:  # One is closed, which is for the tool to find.
        return []


def interrupt(open_connections: list[Any]) -> None:
    for connection in open_connections:
        with contextlib.suppress(Exception):  # The tool may have closed it.
            connection.interrupt()


@contextlib.contextmanager
def interruptible(open_connections: list[Any]) -> Iterator[None]:
    """Pass an Interrupt on to these connections, while the main thread is too deep in C to."""
    if not open_connections or not on_main_thread():
        yield
        return
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    previous = signal.set_wakeup_fd(theirs.fileno())

    def watch() -> None:
        with ours:
            while numbers := ours.recv(64):
                if signal.SIGINT in numbers:
                    interrupt(open_connections)
                if previous != -1:  # An event loop was listening for signals too.
                    with contextlib.suppress(OSError):
                        os.write(previous, numbers)

    try:
        spawn(watch)
        yield
    finally:
        signal.set_wakeup_fd(previous)
        theirs.close()
