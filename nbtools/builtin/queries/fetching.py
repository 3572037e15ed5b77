"""Fetch a result as a pandas frame, in chunks, with every value exact.

DuckDB's own frames have floats for HUGEINT and DECIMAL, 30 days for a month, and NaN for both NaN
and NULL. So each column is asked for as one or two plainer ones, and put together here.
"""

import datetime
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import duckdb
import pandas

from nbtools.builtin.queries.spelling import quoted
from nbtools.errors import ToolError

MOST_BYTES = 500_000_000

_CHUNK_BYTES = 16_000_000
_MOST_VECTORS = 256
# A Decimal, or an item of a list, takes about this many times the room of its text.
_GROWTH_AS_OBJECTS = {"decimal": 8, "list": 6, "array": 6, "struct": 6, "map": 6}

_INTEGERS = {"tinyint", "smallint", "integer", "bigint"}
_INTEGERS |= {f"u{name}" for name in _INTEGERS}
_HUGE_INTEGERS = {"hugeint", "uhugeint", "bignum"}
_TIMESTAMPS = {"timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"}
_TIMES = _TIMESTAMPS | {"date", "timestamp with time zone"}
_EXACT_AS_THEY_ARE = _INTEGERS | {"boolean", "varchar", "enum", "time", "uuid", "null"}

_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(_INTEGERS | _HUGE_INTEGERS, int),
    **dict.fromkeys(_TIMES, pandas.Timestamp),
    "date": datetime.date.fromisoformat,
    "float": float,
    "double": float,
    "decimal": Decimal,
    "boolean": lambda text: text == "true",
}


class _Reading(NamedTuple):
    """The expressions to ask for, and the function that makes one column of their values."""

    expressions: list[str]
    combine: Callable[..., Any] = lambda values: values


def fetch(connection: duckdb.DuckDBPyConnection, subquery: str) -> Any:
    described = connection.execute(f"SELECT * FROM {subquery} LIMIT 0")
    names = [column[0] for column in described.description]
    types = [column[1] for column in described.description]
    described.fetchall()
    readings = [_reading(f"#{place}", each) for place, each in enumerate(types, 1)]

    expressions = [expression for reading in readings for expression in reading.expressions]
    growth = [
        _GROWTH_AS_OBJECTS.get(each.id, 1)
        for each, reading in zip(types, readings, strict=True)
        for _ in reading.expressions
    ]
    listed = ", ".join(f"{sql} AS _{place}" for place, sql in enumerate(expressions))
    connection.execute(f"SELECT {listed} FROM {subquery}")
    fetched = (values for _, values in _all_chunks(connection, growth).items())

    columns = [
        reading.combine(*(next(fetched) for _ in reading.expressions)) for reading in readings
    ]
    return pandas.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _all_chunks(connection: duckdb.DuckDBPyConnection, growth: list[int]) -> Any:
    chunks = []
    total = 0
    vectors = 1
    while len(chunk := connection.fetch_df_chunk(vectors)):
        chunks.append(chunk)
        size = int((chunk.memory_usage(index=False, deep=True) * growth).sum())
        total += size
        if total > MOST_BYTES:
            raise ToolError(
                f"The result is over {MOST_BYTES // 1_000_000} MB. "
                "Aggregate it, select fewer columns, or add a LIMIT."
            )
        vectors = max(1, min(vectors * _CHUNK_BYTES // size, vectors * 4, _MOST_VECTORS))
    if not chunks:
        return chunk
    return pandas.concat(chunks, ignore_index=True)


def _reading(column: str, sql_type: Any) -> _Reading:
    kind = sql_type.id
    if kind in _EXACT_AS_THEY_ARE:
        return _Reading([column])
    if kind in ("float", "double"):
        return _Reading([column, f"coalesce(isnan({column}), false)"], _floats)
    if kind in _HUGE_INTEGERS:
        small = f"try_cast({column} AS BIGINT)"
        if kind == "bignum":
            small = f"try_cast({column}::VARCHAR AS BIGINT)"
        return _Reading([small, f"if({small} IS NULL, {column}::VARCHAR, NULL)"], _integers)
    if kind in _TIMES:
        refusal = "error('The result has an infinite date. Cast it to VARCHAR.')"
        return _Reading([f"if(isinf({column}), {refusal}, {column})"])
    if kind == "interval":
        months = f"coalesce(year({column}) <> 0 OR month({column}) <> 0, false)"
        return _Reading([column, f"if({months}, {column}::VARCHAR, NULL)"], _intervals)
    if kind == "blob":
        return _Reading([column], lambda values: _each(values, bytes))
    return _reading_as_text(column, sql_type)


def _reading_as_text(column: str, sql_type: Any) -> _Reading:
    """A type that Python has no match for stays text."""
    text_type = _with_text_leaves(sql_type)
    if text_type != "VARCHAR":
        return _Reading(
            [f"to_json({column}::{text_type})::VARCHAR"],
            lambda texts: _each(texts, lambda text: _restored(json.loads(text), sql_type)),
        )
    if sql_type.id == "decimal":
        return _Reading([f"{column}::VARCHAR"], lambda texts: _each(texts, Decimal))
    return _Reading([f"{column}::VARCHAR"])


def _each(values: Any, convert: Callable[[Any], Any]) -> Any:
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return pandas.Series([None if gap else convert(value) for value, gap in pairs], dtype=object)


def _floats(values: Any, nans: Any) -> Any:
    """Only pandas' nullable floats can keep a NaN apart from a gap."""
    if not nans.any():
        return values
    gaps = values.isna() & ~nans
    return pandas.Series(pandas.arrays.FloatingArray(values.to_numpy(), gaps.to_numpy()))


def _integers(small: Any, large: Any) -> Any:
    if large.isna().all():
        return small
    return _either(_each(large, int), _each(small, int))


def _intervals(durations: Any, with_months: Any) -> Any:
    """A month is no fixed length of time, so an interval that has one stays text."""
    if with_months.isna().all():
        return durations
    return _either(_each(with_months, str), _each(durations, str))


def _either(first: Any, second: Any) -> Any:
    pairs = zip(first, second, strict=True)
    return pandas.Series([other if one is None else one for one, other in pairs], dtype=object)


def _with_text_leaves(sql_type: Any) -> str:
    """The type of the same shape that has VARCHAR for every value."""
    if sql_type.id in ("list", "array"):
        return _with_text_leaves(sql_type.children[0][1]) + "[]"
    if sql_type.id == "map":
        return f"MAP(VARCHAR, {_with_text_leaves(sql_type.children[1][1])})"
    if sql_type.id == "struct" and all(name for name, _ in sql_type.children):
        fields = [f"{quoted(name)} {_with_text_leaves(each)}" for name, each in sql_type.children]
        return f"STRUCT({', '.join(fields)})"
    return "VARCHAR"


def _restored(value: Any, sql_type: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, str):
        try:
            return _FROM_TEXT.get(sql_type.id, str)(value)
        except ValueError:
            return value  # It is a date that Python cannot hold, such as infinity.
    inner = [each for _, each in sql_type.children]
    if isinstance(value, list):
        return [_restored(item, inner[0]) for item in value]
    if sql_type.id == "map":
        return {_restored(key, inner[0]): _restored(item, inner[1]) for key, item in value.items()}
    return {name: _restored(value[name], each) for name, each in sql_type.children}
