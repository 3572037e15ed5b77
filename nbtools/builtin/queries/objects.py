"""Python objects as text, and the SQL type that reads the text back exactly.

DuckDB would guess a type from a sample, and round or stringify what did not fit it. Here every
value has a say.
"""

import datetime
import json
import uuid
from decimal import Decimal
from typing import Any

import numpy
import pandas

from nbtools.builtin.queries.columns import InexactError
from nbtools.builtin.queries.spelling import folded, quoted

_MOST_DIGITS = 38
_MOST_FIELDS = 500
_DEEPEST = 20
_LARGEST_EXACT_IN_A_FLOAT = 2**53

# The order matters: a bool is an int, a datetime is a date, and numpy's duration is an integer.
_KINDS: dict[str, Any] = {
    "text": str,
    "bool": bool | numpy.bool_,
    "timedelta": datetime.timedelta | numpy.timedelta64,
    "int": int | numpy.integer,
    "float": float | numpy.float32 | numpy.float16,
    "Decimal": Decimal,
    "datetime": datetime.datetime | numpy.datetime64,
    "date": datetime.date,
    "time": datetime.time,
    "UUID": uuid.UUID,
    "bytes": bytes | bytearray,
    "list": list | tuple | numpy.ndarray,
    "dict": dict,
}
_PLAIN_TYPES = {
    "text": "VARCHAR",
    "bool": "BOOLEAN",
    "date": "DATE",
    "UUID": "UUID",
    "bytes": "BLOB",
}


def kinds_among(values: Any) -> set[str]:
    return set(map(_kind_of, set(map(type, values))))


def _kind_of(cls: type) -> str:
    for kind, classes in _KINDS.items():
        if issubclass(cls, classes):
            return kind
    return cls.__name__


def carry(values: list[Any]) -> tuple[list[str | None], str]:
    """Each value's text, and the cast for it. Raises InexactError."""
    sql_type = _type_of(values, depth=0)
    texts = [_texts_in(value) for value in values]
    if not sql_type.endswith("]") and not sql_type.startswith("STRUCT"):
        return texts, sql_type
    return [None if text is None else json.dumps(text) for text in texts], f"JSON::{sql_type}"


def _is_gap(value: Any) -> bool:
    if isinstance(value, float | numpy.floating):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or value is pandas.NA or value is pandas.NaT


def _type_of(values: list[Any], depth: int) -> str:
    if depth > _DEEPEST:
        raise InexactError("values that are nested too deeply")
    present = [value for value in values if not _is_gap(value)]
    kinds = kinds_among(present) or {"text"}
    if kinds <= {"int", "float"} or kinds <= {"int", "Decimal"}:
        return _number_type(present, kinds)
    if len(kinds) > 1:
        raise InexactError(f"values of mixed types ({', '.join(sorted(kinds))})")
    (kind,) = kinds
    if kind == "list":
        if any(getattr(value, "ndim", 1) == 0 for value in present):
            raise InexactError("arrays of no dimensions")
        return _type_of([item for value in present for item in value], depth + 1) + "[]"
    if kind == "dict":
        return _struct_type(present, depth)
    return _scalar_type(present, kind)


def _scalar_type(values: list[Any], kind: str) -> str:
    if kind in _PLAIN_TYPES:
        return _PLAIN_TYPES[kind]
    if kind not in ("time", "datetime"):
        raise InexactError(f"{kind} objects")
    if any(getattr(value, "tzinfo", None) for value in values):
        raise InexactError("times that each have a zone of their own")
    if kind == "time":
        return "TIME"
    if any(pandas.Timestamp(value).nanosecond for value in values):
        return "TIMESTAMP_NS"
    return "TIMESTAMP"


def _number_type(values: list[Any], kinds: set[str]) -> str:
    if "Decimal" in kinds:
        return _decimal_type(values)
    integers = (abs(int(value)) for value in values if isinstance(value, _KINDS["int"]))
    largest = max(integers, default=0)
    if "float" in kinds:
        if largest > _LARGEST_EXACT_IN_A_FLOAT:
            raise InexactError("floats, and integers that a float would round")
        return "DOUBLE"
    if largest < 2**63:
        return "BIGINT"
    if largest < 2**127:
        return "HUGEINT"
    raise InexactError("integers of more than 128 bits")


def _decimal_type(values: list[Any]) -> str:
    whole_digits, places = 1, 0
    for value in values:
        number = value if isinstance(value, Decimal) else Decimal(int(value))
        if not number.is_finite():
            raise InexactError("an infinite Decimal")
        whole_digits = max(whole_digits, number.adjusted() + 1)
        places = max(places, -int(number.as_tuple().exponent))
    if whole_digits + places > _MOST_DIGITS:
        raise InexactError(f"decimals that need more than {_MOST_DIGITS} digits")
    # With all the digits, no arithmetic or comparison overflows sooner than it must.
    return f"DECIMAL({_MOST_DIGITS}, {places})"


def _struct_type(values: list[dict[Any, Any]], depth: int) -> str:
    fields: dict[Any, list[Any]] = {}
    for value in values:
        for key, item in value.items():
            fields.setdefault(key, []).append(item)
    names = {folded(key) for key in fields if isinstance(key, str) and key}
    if len(names) != len(fields) or not 0 < len(fields) <= _MOST_FIELDS:
        raise InexactError("dicts whose keys cannot be the names of fields")
    typed = [f"{quoted(key)} {_type_of(items, depth + 1)}" for key, items in fields.items()]
    return f"STRUCT({', '.join(typed)})"


def _texts_in(value: Any) -> Any:
    """A value's text. A list or a dict keeps its shape, with the text of each item."""
    if _is_gap(value):
        return None
    if isinstance(value, dict):
        return {key: _texts_in(item) for key, item in value.items()}
    if isinstance(value, _KINDS["list"]):
        return [_texts_in(item) for item in value]
    return _text_of(value)


def _text_of(value: Any) -> str:
    # A member of an enum is written as its value, which `str` would not do.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, _KINDS["bool"]):
        return str(value).lower()
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, _KINDS["float"]):
        return repr(float(value))
    if isinstance(value, bytes | bytearray):
        return "".join(f"\\x{byte:02x}" for byte in value)
    return str(value)
