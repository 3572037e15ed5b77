"""The named fields of a mapping, a dataclass, a pydantic model or a row.

A field that its class leaves out of `repr` may well be a secret, so it is left out here too.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from nbtools.results import records
from nbtools.util.imports import is_instance


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields that a model may see, or None if this kind of value has no fields."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return _dataclass_fields(value)
    if is_instance(value, "pydantic.main", "BaseModel"):
        return _model_fields(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    if is_instance(value, "sqlite3", "Row"):
        return dict(value)
    return None


def _dataclass_fields(value: Any) -> dict[str, Any]:
    shown = [field.name for field in dataclasses.fields(value) if field.repr]
    return {name: getattr(value, name, None) for name in shown}


def _model_fields(model: Any) -> dict[str, Any]:
    declared = type(model).model_fields
    hidden = {name for name, field in declared.items() if field.exclude or not field.repr}
    if not _has_serializers(type(model)):
        # Dumping would copy the whole model, however little of it fits.
        return {name: item for name, item in model if name not in hidden}
    dumped = model.model_dump(warnings=False, exclude=hidden)
    dumped = records.restored(dumped, model)
    if isinstance(dumped, dict):
        return dumped
    return {"root": dumped}


def _has_serializers(kind: Any) -> bool:
    """Whether a model's class has its own idea of how it should be written."""
    declared = kind.__pydantic_decorators__
    return any((declared.field_serializers, declared.model_serializers, declared.computed_fields))
