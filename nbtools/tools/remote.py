"""An object that was passed by name, as JSON for a tool in another program."""

import datetime
import math
import os
from collections.abc import Mapping
from typing import Any

from nbtools.tools.binding import InvalidArgumentsError, Problem
from nbtools.tools.reading import quoted
from nbtools.util.imports import is_instance


def as_json(value: Any, path: tuple[object, ...] = ()) -> Any:
    """Raises InvalidArgumentsError if JSON cannot say the same."""
    value = _plain(value)
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [as_json(item, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        raise _refusal(quoted(value), path)
    if not all(isinstance(key, str) for key in value):
        raise _refusal("a dict whose keys are not strings", path)
    return {key: as_json(item, (*path, key)) for key, item in value.items()}


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    # numpy would give its dates and durations as bare counts of nanoseconds.
    if is_instance(value, "numpy", "ndarray", "generic") and value.dtype.kind not in "mM":
        return value.tolist()
    return value


def _refusal(what: str, path: tuple[object, ...]) -> InvalidArgumentsError:
    words = f"this tool runs in another program and takes only JSON, which {what} is not"
    return InvalidArgumentsError([Problem(path, words)])
