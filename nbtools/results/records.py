"""A `Turn`, a `Round` or a `Call` as a model should see it: what was said, and nothing else.

A tool may ask another chat and return the turn, and a question may mention an earlier one. Their
fields hold prompts, settings and what went over the wire. None of that may reach a model, which
could be another provider's, so a record is never described by its fields.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

from nbtools.record import Call, Round, Turn
from nbtools.util.imports import is_instance

RECORDS = (Turn, Round, Call)

# A turn that reached its limit of rounds has still given a whole answer.
_ENDED_WELL = ("done", "limit")


def said(value: Any) -> Any:
    """What stands for a record. Any other value is unchanged."""
    if not isinstance(value, RECORDS):
        return value
    if isinstance(value, Call):
        return value.content
    if isinstance(value, Round):
        return value.text
    return _answer(value)


def _answer(turn: Turn) -> Any:
    answer = turn.text if turn.value is None else turn.value
    if turn.status in _ENDED_WELL:
        return answer
    # The status comes first, so that half an answer is not taken for a whole one.
    return {"status": turn.status, "error": turn.error, "answer": answer}


def restored(dumped: Any, original: Any) -> Any:
    """A pydantic model's dump, with each record that it took apart put back whole.

    pydantic dumps any dataclass by its fields, so the dump is walked beside the original.
    """
    if is_instance(original, "pydantic.root_model", "RootModel"):
        return restored(dumped, original.root)
    if isinstance(dumped, dict):
        return _restored_fields(dumped, original)
    is_sequence = type(dumped) in (list, tuple, deque) and isinstance(original, type(dumped))
    # A serializer may have dropped items, and then the two can no longer be paired.
    if is_sequence and len(dumped) == len(original):
        return type(dumped)(map(restored, dumped, original))
    return dumped


def _restored_fields(dumped: dict[Any, Any], original: Any) -> Any:
    if isinstance(original, RECORDS):
        return original
    fields = dict(dumped)
    for key, item in dumped.items():
        if isinstance(item, dict | list | tuple | deque):
            fields[key] = restored(item, _member(original, key))
    return fields


def _member(original: Any, key: Any) -> Any:
    if isinstance(original, Mapping):
        return original.get(key)
    return getattr(original, str(key), None)
