"""Which values are tables, and the words that tell a model of their columns."""

import dataclasses
import sqlite3
from collections.abc import Mapping
from typing import Any

import numpy
import pandas

from nbtools.builtin.queries import pandas_columns, polars_columns
from nbtools.builtin.queries.columns import Column, Table
from nbtools.builtin.queries.spelling import quoted
from nbtools.util.imports import is_instance


def table_of(value: Any) -> Table | None:
    """None if the value is no table."""
    if is_instance(value, "polars", "DataFrame", "LazyFrame", "Series"):
        return polars_columns.table_of(value)
    frame = _as_pandas(value)
    if frame is None:
        return None
    return pandas_columns.table_of(frame)


def _as_pandas(value: Any) -> Any:
    if isinstance(value, pandas.DataFrame | pandas.Series):
        return value
    if is_instance(value, "pyarrow", "Table", "RecordBatch"):
        return value.to_pandas(types_mapper=pandas.ArrowDtype)
    if isinstance(value, pandas.MultiIndex):
        return pandas.DataFrame(index=value)
    if isinstance(value, pandas.Index) or _is_a_plain_vector(value):
        return pandas.Series(value, copy=False)
    if isinstance(value, list | tuple):
        return _from_rows(value)
    if isinstance(value, Mapping) and _are_columns(list(value.values())):
        return _from_columns(value)
    return None


def _is_a_plain_vector(value: Any) -> bool:
    return type(value) is numpy.ndarray and value.ndim == 1 and value.dtype.kind in "biufmMOU"


def _are_columns(values: list[Any]) -> bool:
    if not all(isinstance(value, list | tuple) for value in values):
        return False
    return len(set(map(len, values))) == 1


def _from_rows(rows: Any) -> Any:
    records = [record for record in map(_fields, rows) if record is not None]
    if not records or len(records) < len(rows):
        return _from_columns({"value": rows})
    keys = dict.fromkeys(key for record in records for key in record)
    return _from_columns({key: [record.get(key) for record in records] for key in keys})


def _fields(row: Any) -> Mapping[Any, Any] | None:
    if isinstance(row, Mapping):
        return row
    if isinstance(row, sqlite3.Row) and len(set(row.keys())) == len(row):
        return dict(zip(row.keys(), row, strict=True))
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if dataclasses.is_dataclass(row):
        shown = [field.name for field in dataclasses.fields(row) if field.repr]
        return {name: getattr(row, name) for name in shown}
    return None


def _from_columns(columns: Mapping[Any, Any]) -> Any:
    """As objects, since pandas would turn integers into floats where there is a gap."""
    return pandas.DataFrame(
        {key: pandas.Series(list(values), dtype=object) for key, values in columns.items()}
    )


def column_list(columns: list[Column], room: int) -> str:
    """The names as a query spells them, in about `room` characters."""
    listed: list[str] = []
    for column in columns:
        words = quoted(column.name)
        if column.name != str(column.label):
            words += f" (shown as {column.label})"
        room -= len(words) + 2
        if room < 0:
            listed.append(f"and {len(columns) - len(listed):,} more")
            break
        listed.append(words)
    return ", ".join(listed)
