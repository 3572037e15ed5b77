"""A mentioned database connection, as its tables and columns.

The user may be in a transaction, or halfway through a cursor's rows, so nothing here commits, rolls
back or uses their cursor. No part of a URL is shown, nor a driver's message, which may quote one.
"""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from nbtools.util.imports import is_instance
from nbtools.util.text import clip
from nbtools.util.threads import spawn

_SECONDS = 3.0
_ROOM_FOR_A_NOTE = 100

_SQLITE_TABLES = r"""SELECT name FROM {}.sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"""
_DUCKDB_COLUMNS = """SELECT database_name, schema_name, table_name, column_name, data_type
FROM duckdb_columns() WHERE NOT internal ORDER BY 1, 2, 3, column_index"""


class _Listing:
    """One line for each table, for as long as there is room and time."""

    def __init__(self, limit: int) -> None:
        self.lines: list[str] = []
        self._room = limit - 2 * _ROOM_FOR_A_NOTE
        self._deadline = time.monotonic() + _SECONDS

    def read(self, tables: Iterator[str]) -> None:
        widest = max(self._room // 3, _ROOM_FOR_A_NOTE)
        try:
            for line in tables:
                shown = clip(line, widest)
                self._room -= len(shown) + 1
                if self._room < 0 or time.monotonic() > self._deadline:
                    self.lines.append("[… more tables not shown]")
                    return
                self.lines.append(shown)
        except Exception as error:
            self.lines.append(f"[Its tables could not be read: {type(error).__name__}]")

    def read_on_a_thread(self, tables: Iterator[str]) -> None:
        """A server may never answer, and its driver cannot be stopped."""
        try:
            spawn(lambda: self.read(tables)).result(_SECONDS)
        except TimeoutError:
            self.lines.append(f"[It did not list all its tables within {_SECONDS:g} seconds]")


def as_schema(value: Any, limit: int) -> Any:
    """The text that stands for a connection. Any other value stays."""
    listing = _Listing(limit)
    if is_instance(value, "sqlite3", "Connection"):
        kind = "sqlite3 connection"
        listing.read(_sqlite_tables(value))
    elif is_instance(value, "duckdb", "DuckDBPyConnection"):
        kind = "DuckDB connection (temporary and uncommitted tables are not listed)"
        listing.read_on_a_thread(_duckdb_tables(value))
    elif is_instance(value, "sqlalchemy.engine", "Engine", "Connection"):
        kind = f"SQLAlchemy {type(value).__name__} for {value.dialect.name}"
        _read_sqlalchemy(value, listing)
    else:
        return value
    if not listing.lines:
        return f"a {kind}, with no tables"
    return "\n".join([f"a {kind}, with these tables:", *listing.lines])


def _line(table: str, columns: list[tuple[str, str]]) -> str:
    typed = [f"{_spelled(name)} {sql_type}".rstrip() for name, sql_type in columns]
    return f"{table}({', '.join(typed)})"


def _spelled(*parts: str) -> str:
    return ".".join(part if part.isidentifier() else _quoted(part) for part in parts)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _sqlite_tables(connection: Any) -> Iterator[str]:
    for _, schema, _ in _sqlite_rows(connection, "PRAGMA database_list"):
        for (table,) in _sqlite_rows(connection, _SQLITE_TABLES.format(_quoted(schema))):
            name = _spelled(table) if schema in ("main", "temp") else _spelled(schema, table)
            query = "SELECT name, type FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1"
            try:
                yield _line(name, _sqlite_rows(connection, query, table, schema))
            except sys.modules["sqlite3"].OperationalError:
                # A view may have outlived its table.
                yield f"{name} [its columns could not be read]"


def _sqlite_rows(connection: Any, query: str, *parameters: str) -> list[Any]:
    """Tuples of text, whatever factories the user has set."""
    with contextlib.closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        rows = cursor.execute(query, parameters).fetchall()
    return [tuple(v.decode() if isinstance(v, bytes) else v for v in row) for row in rows]


def _duckdb_tables(connection: Any) -> Iterator[str]:
    # A query on the connection itself would discard the rows that the user has yet to fetch.
    with connection.cursor() as cursor:
        (home,) = cursor.execute("SELECT current_database(), current_schema()").fetchall()
        rows = iter(cursor.execute(_DUCKDB_COLUMNS).fetchone, None)
        for path, columns in itertools.groupby(rows, lambda row: row[:3]):
            name = _spelled(path[2]) if path[:2] == home else _spelled(*path)
            yield _line(name, [row[3:] for row in columns])


def _read_sqlalchemy(value: Any, listing: _Listing) -> None:
    engine = value.engine
    is_shared = is_instance(engine.pool, "sqlalchemy.pool", "StaticPool", "SingletonThreadPool")
    if engine.driver == "pysqlite" and (is_shared or value is not engine):
        listing.read(_through_driver(value, _sqlite_tables))
    elif is_shared:
        listing.lines.append("[They are not listed, as that could end an open transaction]")
    else:
        listing.read_on_a_thread(_inspected_tables(engine))


def _through_driver(value: Any, tables: Callable[[Any], Iterator[str]]) -> Iterator[str]:
    """An engine in memory has one connection for all, which an inspector would roll back."""
    if value is not value.engine:
        yield from tables(value.connection.driver_connection)
    elif is_instance(value.pool, "sqlalchemy.pool", "StaticPool"):
        yield from tables(value.pool.connection.driver_connection)
    else:
        # This pool counts its loans, and rolls back only when the last one is returned.
        with contextlib.closing(value.raw_connection()) as loan:
            yield from tables(loan.driver_connection)


def _inspected_tables(engine: Any) -> Iterator[str]:
    with engine.connect() as connection:
        inspector = sys.modules["sqlalchemy"].inspect(connection)
        for table in [*inspector.get_table_names(), *inspector.get_view_names()]:
            columns = [(each["name"], str(each["type"])) for each in inspector.get_columns(table)]
            yield _line(_spelled(table), columns)
