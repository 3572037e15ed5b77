"""Let pydantic accept `typing.TypedDict` on Python 3.11.

There it accepts only the TypedDict of `typing_extensions`. So each of the user's TypedDicts gets a
twin of that kind, and a hook that sends pydantic to the twin. Python 3.12 needs none of this.
"""

import dataclasses
import typing
from typing import Any, get_args, get_origin

import typing_extensions

from nbtools.tools import annotations


def admit(annotation: Any, namespace: dict[str, Any], seen: set[type]) -> None:
    """Give a twin to each TypedDict in the annotation, even inside a dataclass or another one."""
    for member in get_args(annotation):
        admit(member, namespace, seen)
    if not _has_fields(annotation) or annotation in seen:
        return
    seen.add(annotation)
    hints = _field_hints(annotation, namespace)
    for hint in hints.values():
        admit(hint, namespace, seen)
    if typing.is_typeddict(annotation) and "__get_pydantic_core_schema__" not in vars(annotation):
        _attach_twin(annotation, hints)


def _has_fields(annotation: Any) -> bool:
    if not isinstance(annotation, type):
        return False
    return typing.is_typeddict(annotation) or dataclasses.is_dataclass(annotation)


def _field_hints(kind: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    # A class that was defined inside a function is in no namespace, but may refer to itself.
    scope = namespace | annotations.module_namespace(kind) | {kind.__name__: kind}
    return typing.get_type_hints(kind, localns=scope, include_extras=True)


def _attach_twin(kind: Any, hints: dict[str, Any]) -> None:
    # The twin is total, so a key that `total=False` made optional must now say so itself.
    for name in kind.__optional_keys__:
        if get_origin(hints[name]) not in (typing.Required, typing.NotRequired):
            hints[name] = typing.NotRequired[hints[name]]
    make_typed_dict: Any = typing_extensions.TypedDict
    twin = make_typed_dict(kind.__name__, hints)
    twin.__doc__ = kind.__doc__
    kind.__get_pydantic_core_schema__ = lambda _, handler: handler.generate_schema(twin)
