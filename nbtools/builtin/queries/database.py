"""Run a query in a DuckDB of its own, which can reach nothing but the tables that it is given."""

import contextlib
import functools
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb

from nbtools.builtin.queries import fetching, statement, zones
from nbtools.builtin.queries.columns import Table
from nbtools.builtin.queries.spelling import literal, quoted
from nbtools.builtin.queries.views import NOT_CARRIED, View
from nbtools.errors import ToolError
from nbtools.running.queries import interruptible
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken, current_token

_LOCKED_DOWN: dict[str, Any] = {
    "enable_external_access": False,
    "python_enable_replacements": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}

# DuckDB's own limit is 80% of the memory. Each query gets a share of it, and only a few run at
# once, so that a `map` cannot multiply the limit.
_MEMORY_SHARE = 1 / 4
_places = threading.BoundedSemaphore(3)
_WAIT_SECONDS = 0.02

# With one of these, a query takes columns, or their types, without naming them.
_TAKES_EVERY_COLUMN = re.compile(
    r"(select|distinct|[,.])\s*\*|^\W*from\b"
    r"|\b(columns|describe|desc\s+\w+\s*;?\s*$|show|summarize|typeof|information_schema)\b"
    r"|\b(pg|duckdb|pragma|sqlite)_",
    re.IGNORECASE,
)


def run(query: str, tables: Mapping[str, Table]) -> Any:
    """The result as a pandas frame. Raises ToolError."""
    token = current_token.get() or CancelToken()
    try:
        # A stop must not land in the cleaning up, or a place would be lost for good.
        return signals.shielded(lambda: _run_on_fewest_columns(query, tables, token), token)
    except duckdb.OutOfMemoryException:
        raise ToolError(
            "The query needs too much memory. Check its joins, and filter or aggregate sooner."
        ) from None
    except duckdb.Error as error:
        raise ToolError(_reason(error, query)) from None


def _run_on_fewest_columns(query: str, tables: Mapping[str, Table], token: CancelToken) -> Any:
    """Checking a column of objects takes long, so at first only the named columns are carried.

    Each of the others raises an error if it is read after all, as by a NATURAL JOIN.
    """
    if not _TAKES_EVERY_COLUMN.search(query):
        try:
            return _run(query, tables, token, every_column=False)
        except duckdb.Error as error:
            if NOT_CARRIED not in str(error) and not isinstance(error, duckdb.BinderException):
                raise
    return _run(query, tables, token, every_column=True)


def _run(query: str, tables: Mapping[str, Table], token: CancelToken, every_column: bool) -> Any:
    def work() -> Any:
        subquery = statement.as_subquery(connection, query)
        views = [View(name, table, query, every_column) for name, table in tables.items()]
        _set_zone(connection, query, [each for view in views for each in view.zoned])
        _lock(connection)
        for view in views:
            view.create(connection)
        return _fetch(connection, subquery, views)

    with (
        _a_place(token),
        duckdb.connect(":memory:", config=_LOCKED_DOWN) as connection,
        interruptible([connection], token),
    ):
        return signals.exposed(work, token)


def _fetch(connection: duckdb.DuckDBPyConnection, subquery: str, views: list[View]) -> Any:
    try:
        return fetching.fetch(connection, subquery)
    except duckdb.BinderException as error:
        # A refused column passes for text, so `sum(x)` fails on its type before it can say why.
        refusals = [refusal for view in views for refusal in view.refusals]
        if refusals and "VARCHAR" in str(error):
            raise ToolError(f"{refusals[0]}\n{error}") from None
        raise


@contextlib.contextmanager
def _a_place(token: CancelToken) -> Iterator[None]:
    while not _places.acquire(timeout=_WAIT_SECONDS):
        token.check()
    try:
        yield
    finally:
        _places.release()


def _set_zone(
    connection: duckdb.DuckDBPyConnection, query: str, zoned: list[tuple[str, str]]
) -> None:
    if not zoned:
        return
    known = set()
    for zone in {zone for _, zone in zoned}:
        with contextlib.suppress(duckdb.NotImplementedException):
            connection.execute(f"SET TimeZone = {literal(zone)}")
            known.add(zone)
    connection.execute(f"SET TimeZone = {literal(zones.choose(query, zoned, known))}")


def _lock(connection: duckdb.DuckDBPyConnection) -> None:
    ((limit,),) = connection.execute("SELECT current_setting('memory_limit')").fetchall()
    amount, unit = limit.split()
    connection.execute(
        f"SET memory_limit = '{float(amount) * _MEMORY_SHARE} {unit}';"
        "SET enable_progress_bar = false;"
        "SET lock_configuration = true"
    )


def _reason(error: duckdb.Error, query: str) -> str:
    if isinstance(error, duckdb.PermissionException):
        return "A query cannot reach files or the network."
    # The line's number would count the brackets around the query, DuckDB's guess at a missing
    # table is usually one of its own, and its list of a function's forms is long.
    reason = re.sub(r"\n+LINE \d+: (.*)\n *\^+", r"\nIn: \1", str(error))
    if isinstance(error, duckdb.CatalogException) and "Table with name" in reason:
        reason = re.sub(r"\nDid you mean .*", "", reason)
    reason = re.sub(r"\n\tCandidate functions:(\n\t.*)*", "", reason)
    if "(BOOLEAN)" in reason:
        reason += '\nCast a boolean to a number, as in avg("paid"::INT).'
    if re.search(r"[\s(,]\[[^\W\d]", query):
        reason += '\nA name goes in double quotes, as in "unit price".'
    return reason


def as_typed(name: str) -> str:
    """A name with quotes only if it needs them, as `order` and `unit price` do."""
    if name.isidentifier() and name.lower() not in _reserved_words():
        return name
    return quoted(name)


@functools.cache
def _reserved_words() -> frozenset[str]:
    with duckdb.connect(":memory:", config=_LOCKED_DOWN) as connection:
        words = connection.execute(
            "SELECT keyword_name FROM duckdb_keywords() "
            "WHERE keyword_category IN ('reserved', 'type_function')"
        ).fetchall()
    return frozenset(word for (word,) in words)
