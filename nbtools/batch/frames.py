"""The rows of a `map` as a pandas frame."""

import dataclasses
import importlib
import math
from collections.abc import Sequence
from typing import Any

from nbtools.batch.counts import count_calls
from nbtools.errors import ConfigError
from nbtools.record import Json, Turn
from nbtools.util import fixes
from nbtools.util.imports import is_instance


def to_frame(turns: Sequence[Turn], labels: Any) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise ConfigError(f"to_frame needs pandas. {fixes.install('pandas')}") from None
    rows = [_fields(turn) for turn in turns]
    names = list(dict.fromkeys(name for row in rows for name in row))
    frame = pandas.DataFrame(rows, columns=names, index=labels)
    for name in names:
        column = [row.get(name) for row in rows]
        # With a row missing, pandas would turn integers into floats and round large ones.
        if set(map(type, column)) == {int, type(None)}:
            frame[name] = pandas.array(column)
    for name, column in _about(turns).items():
        frame[f"turn_{name}" if name in names else name] = column
    return frame


def _fields(turn: Turn) -> Json:
    """The columns that a row's answer gives. A row that was not asked gives none."""
    if not turn.rounds:
        return {}
    if not turn.setup.answer_tool:
        return {"text": turn.text if turn.ended_well else None}
    if not turn.ended_well:
        return {}
    value = turn.value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict) or is_instance(value, "pydantic.main", "BaseModel"):
        return dict(value)
    return {"value": value}


def _about(turns: Sequence[Turn]) -> dict[str, list[Any]]:
    usages = [turn.usage for turn in turns]
    counts = [count_calls(turn) for turn in turns]
    return {
        "status": [turn.status for turn in turns],
        "error": [turn.error or None for turn in turns],
        "input_tokens": [usage.input for usage in usages],
        "output_tokens": [usage.output for usage in usages],
        "calls": [calls for calls, _ in counts],
        "failed_calls": [failed for _, failed in counts],
        # NaN keeps the column numeric even if no price is known.
        "cost": [math.nan if usage.cost is None else usage.cost for usage in usages],
    }
