"""The named fields of a mapping, a dataclass, a pydantic model or a row.

A field that its class leaves out of `repr` may well be a secret, so it is left out here too.
"""

import dataclasses
from collections import deque
from collections.abc import Container, Mapping
from typing import Any

from nbtools.results import records
from nbtools.util.imports import is_instance

_SEQUENCES = (list, tuple, deque, set, frozenset)


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields that a model may see, or None if this kind of value has no fields."""
    if isinstance(value, Mapping):
        return value
    if _is_dataclass(value):
        return _dataclass_fields(value)
    if _is_model(value):
        return _model_fields(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    if is_instance(value, "sqlite3", "Row"):
        return _row_fields(value)
    return None


def unused(name: str, taken: Container[str]) -> str:
    """The name, with a number after it if it is taken."""
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def _row_fields(row: Any) -> dict[str, Any]:
    """A join can give two columns one name, and looking that up would find only the first."""
    fields: dict[str, Any] = {}
    for name, item in zip(row.keys(), row, strict=True):
        fields[unused(name, fields)] = item
    return fields


def _dataclass_fields(value: Any) -> dict[str, Any]:
    shown = [field.name for field in dataclasses.fields(value) if field.repr]
    return {name: getattr(value, name, None) for name in shown}


def _model_fields(model: Any) -> dict[str, Any]:
    hidden = _hidden_names(model)
    if not _has_serializers(type(model)):
        # Dumping would copy the whole model, however little of it fits.
        return {name: item for name, item in model if name not in hidden}
    dumped = model.model_dump(warnings=False, exclude=hidden)
    dumped = _pruned(dumped, model, _hidden_within(model))
    dumped = records.restored(dumped, model)
    if isinstance(dumped, dict):
        return dumped
    return {"root": dumped}


def _has_serializers(kind: Any) -> bool:
    """Whether a model's class has its own idea of how it should be written."""
    declared = kind.__pydantic_decorators__
    if declared.field_serializers or declared.model_serializers or declared.computed_fields:
        return True
    marks = [mark for field in kind.model_fields.values() for mark in field.metadata]
    serializers = ("pydantic.functional_serializers", "PlainSerializer", "WrapSerializer")
    return any(is_instance(mark, *serializers) for mark in marks)


def _is_model(value: Any) -> bool:
    return is_instance(value, "pydantic.main", "BaseModel")


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _hidden_names(value: Any) -> set[str]:
    """The names, and the aliases, of the fields that a model or a dataclass keeps to itself."""
    if _is_dataclass(value):
        return {field.name for field in dataclasses.fields(value) if not field.repr}
    if not _is_model(value):
        return set()
    hidden = set()
    for name, field in (type(value).model_fields | type(value).model_computed_fields).items():
        if not field.repr or getattr(field, "exclude", False):
            hidden |= {name, getattr(field, "serialization_alias", None) or field.alias or name}
    return hidden


def _members(value: Any) -> Mapping[Any, Any] | None:
    """What a dump may have taken from a value, by key. None if it has no keys."""
    if isinstance(value, Mapping):
        return value
    if _is_dataclass(value):
        return _dataclass_fields(value)
    if not _is_model(value):
        return None
    computed = type(value).model_computed_fields
    shown = [name for name, field in computed.items() if field.repr]
    return dict(value) | {name: getattr(value, name) for name in shown}


def _hidden_within(model: Any) -> set[str]:
    """The names that anything inside a model hides."""
    hidden: set[str] = set()
    # The objects are kept, since the id of one that is gone may be given to another.
    seen = {}
    waiting = [model]
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, (str, int, float, *records.RECORDS)):
            continue
        seen[id(value)] = value
        hidden |= _hidden_names(value)
        if isinstance(value, _SEQUENCES):
            waiting += value
        else:
            waiting += (_members(value) or {}).values()
    return hidden


def _pruned(dumped: Any, original: Any, suspects: set[str]) -> Any:
    """A dump without the hidden fields of what is nested in it, which pydantic writes out.

    The dump is walked beside the original. Where a serializer has changed the shape, so that the
    two cannot be paired, any key goes that is hidden somewhere in the model.
    """
    if not suspects:
        return dumped
    if isinstance(dumped, dict):
        members = _members(original)
        is_paired = members is not None and dumped.keys() <= members.keys()
        hidden = _hidden_names(original) if is_paired else suspects
        shown = [key for key in dumped if key not in hidden]
        return {key: _pruned(dumped[key], (members or {}).get(key), suspects) for key in shown}
    if type(dumped) in (list, tuple, deque):
        is_paired = isinstance(original, _SEQUENCES) and len(original) == len(dumped)
        pairs = zip(dumped, original if is_paired else [None] * len(dumped), strict=True)
        return type(dumped)(_pruned(item, source, suspects) for item, source in pairs)
    return dumped
