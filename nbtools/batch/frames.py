"""The rows of a `map` as a pandas frame."""

import dataclasses
import importlib
import math
from collections.abc import Sequence
from typing import Any

from nbtools.batch.gist import Gist, gist_of
from nbtools.errors import ConfigError
from nbtools.record import Json, Turn
from nbtools.util import fixes
from nbtools.util.imports import is_instance


def to_frame(turns: Sequence[Turn], labels: Any) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise ConfigError(f"to_frame needs pandas. {fixes.install('pandas')}") from None
    gists = [gist_of(turn) for turn in turns]
    rows = [_fields(turn, gist) for turn, gist in zip(turns, gists, strict=True)]
    names = list(dict.fromkeys(name for row in rows for name in row))
    frame = pandas.DataFrame(rows, columns=names, index=labels)
    for name in names:
        column = [row.get(name) for row in rows]
        # With a row missing, pandas would turn integers into floats and round large ones.
        if set(map(type, column)) == {int, type(None)}:
            frame[name] = pandas.array(column)
    for name, column in _about(turns, gists).items():
        while name in names:
            name = f"turn_{name}"
        frame[name] = column
    return frame


def _fields(turn: Turn, gist: Gist) -> Json:
    """The columns that a row's answer gives. A row that was not asked gives none."""
    if not gist.was_asked:
        return {}
    if not turn.ended_well:
        return {} if gist.is_structured else {"text": None}
    if not gist.is_structured:
        return {"text": turn.text if gist.short_text is None else gist.short_text}
    value = gist.value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict) or is_instance(value, "pydantic.main", "BaseModel"):
        return dict(value)
    return {"value": value}


def _about(turns: Sequence[Turn], gists: Sequence[Gist]) -> dict[str, list[Any]]:
    usages = [turn.usage for turn in turns]
    return {
        "status": [turn.status for turn in turns],
        "error": [turn.error or None for turn in turns],
        "input_tokens": [usage.input for usage in usages],
        "output_tokens": [usage.output for usage in usages],
        "calls": [gist.calls for gist in gists],
        "failed_calls": [gist.failed_calls for gist in gists],
        # NaN keeps the column numeric even if no price is known.
        "cost": [math.nan if usage.cost is None else usage.cost for usage in usages],
    }
