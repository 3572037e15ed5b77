"""Whether a class, called with an instance's own fields, makes that instance again.

It does not if it works on what it is given, as a validator that adds tax to a price does.
"""

import dataclasses
import functools
import inspect
from typing import Any

_NOT_VALIDATION = ("default", "metadata", "serialization")
_MOST_CLASSES = 256


@functools.lru_cache(_MOST_CLASSES)
def keeps_its_input(kind: Any) -> bool:
    """`kind` is a dataclass or a pydantic model."""
    if _converts(getattr(kind, "__pydantic_core_schema__", None)):
        return False
    if not hasattr(kind, "__dataclass_fields__"):
        return True
    fields = {field.name for field in dataclasses.fields(kind) if field.init}
    parameters = inspect.signature(kind).parameters
    return not hasattr(kind, "__post_init__") and fields == set(parameters)


def _converts(schema: object) -> bool:
    """Whether a pydantic schema reads other keys or encoded values, or runs the user's code."""
    if isinstance(schema, list | tuple):
        return any(map(_converts, schema))
    if not isinstance(schema, dict):
        return False
    if not isinstance(schema.get("type"), str):
        return any(map(_converts, schema.values()))
    if schema["type"] == "json" or schema.get("validation_alias") or schema.get("custom_init"):
        return True
    function = schema.get("function")
    if callable(function):
        return not str(getattr(function, "__module__", "")).startswith("pydantic._internal")
    return any(_converts(part) for key, part in schema.items() if key not in _NOT_VALIDATION)
