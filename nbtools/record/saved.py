"""A turn to and from its versioned JSON record. Loading one runs nothing."""

import dataclasses
import functools
import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import ValidationError, from_json, to_json

from nbtools import keys
from nbtools.errors import RecordError
from nbtools.record.turn import LOST, UNFINISHED, Json, Turn, new_id

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MIME = "application/vnd.nbtools.turn+json"
VERSION = 1


def dump(turn: Turn) -> Json:
    # The turn is one string because JupyterLab's save sorts keys and rounds numbers.
    text = to_json(_plain(turn), inf_nan_mode="null").decode()
    return {"version": VERSION, "json": keys.hide(text)}


def load(record: object) -> Turn:
    match record:
        case {"version": int(version)} if version > VERSION:
            raise RecordError(
                f"the record has version {version} and this nbtools reads up to {VERSION}; "
                "upgrade nbtools"
            )
        case {"version": 1, "json": str(text)}:
            return _checked(_parse(text))
    raise RecordError("the record is damaged: it needs a version and a json string")


def _parse(text: str) -> Turn:
    try:
        return _adapter().validate_json(text, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "json"
        raise RecordError(f"the record is damaged at {where}: {first['msg']}") from None


def _checked(turn: Turn) -> Turn:
    if not turn.chat or turn.status == "running":
        raise RecordError("the record is damaged: it holds no finished turn")
    if any(call.status in UNFINISHED or not call.content for call in turn.calls):
        raise RecordError("the record is damaged: a call has no result")
    if not all(call.problem or _is_object(call.written) for call in turn.calls):
        raise RecordError("the record is damaged: a call's arguments are not a JSON object")
    times = [turn.duration]
    for round in turn.rounds:
        times += (time or 0 for time in (round.started, round.first_token, round.ended))
        times += (time or 0 for c in round.calls for time in (c.asked, c.started, c.ended))
    if not all(map(math.isfinite, times)):
        raise RecordError("the record is damaged: a time is not a number")
    refs = [call.ref for call in turn.calls if call.ref]
    turn.objects = dict.fromkeys(turn.variables + refs, LOST)
    if answer := turn.answer:
        turn.value = answer.arguments
    return turn


def _is_object(text: str) -> bool:
    try:
        return isinstance(from_json(text), dict)
    except ValueError:
        return False


@functools.cache
def _adapter() -> "TypeAdapter[Turn]":
    from pydantic import TypeAdapter

    return TypeAdapter(Turn)


@functools.cache
def _saved_fields(kind: type) -> list[tuple[str, object]]:
    return [(field.name, field.default) for field in dataclasses.fields(kind) if field.init]


def _plain(value: Any) -> Any:
    """Dataclasses as dicts, without the fields that are at their default or live in memory."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if not hasattr(value, "__dataclass_fields__"):
        return value
    return {
        name: _plain(item)
        for name, default in _saved_fields(value.__class__)
        if (item := getattr(value, name)) != default and (item != [] or default is None)
    }


def write(path: str | os.PathLike[str], turns: list[Turn]) -> None:
    """Replace the file in one step, so that a failure leaves the old one."""
    target = Path(path).expanduser().resolve()
    if target.suffix.lower() == ".ipynb":
        raise RecordError(f"{target.name} would be a notebook; save the chat to a .json file.")
    draft = target.with_name(f".{target.name}.{new_id()}")
    try:
        draft.write_bytes(to_json({"turns": [dump(turn) for turn in turns]}, indent=1))
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise RecordError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> list[Turn]:
    match read_json(path):
        case {"turns": list(records)}:
            turns = []
            for number, saved in enumerate(records, 1):
                try:
                    turns.append(load(saved))
                except RecordError as error:
                    raise RecordError(f"Turn {number} of {path}: {error}.") from None
            return turns
    raise RecordError(f"{path} is not a saved chat. For a notebook, use %chat --resume.")


def read_json(path: str | os.PathLike[str]) -> object:
    try:
        return json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise RecordError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise RecordError(f"{path} is not valid JSON: {error}.") from None
