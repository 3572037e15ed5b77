"""Stop a running sqlite or duckdb query, which no signal or injected exception reaches."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken
from nbtools.util.imports import is_instance

# An interrupt does nothing between two statements, so it is sent again until the tool has ended.
_REPEAT_SECONDS = 0.25


@contextlib.contextmanager
def interruptible(values: Iterable[object], token: CancelToken) -> Iterator[None]:
    """If `token` is cancelled, interrupt those of `values` that are connections."""
    connections = [value for value in values if _may_interrupt(value)]
    if not connections:
        yield
        return

    def interrupt() -> None:
        for connection in connections:
            _interrupt(connection)

    with signals.hearing_interrupts(token), token.on_cancel(interrupt, _REPEAT_SECONDS):
        yield


def _may_interrupt(value: Any) -> bool:
    """This must be asked before the query. During it, sqlite would deadlock."""
    if is_instance(value, "duckdb", "DuckDBPyConnection"):
        return True
    if not is_instance(value, "sqlite3", "Connection"):
        return False
    try:
        # sqlite would roll back an open transaction, with the user's own uncommitted work.
        return not value.in_transaction
    except Exception:
        return False  # It is closed, which is for the tool to find.


def _interrupt(connection: Any) -> None:
    # The tool may have closed it.
    with contextlib.suppress(Exception):
        connection.interrupt()
