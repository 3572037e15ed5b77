"""The file that `Chat.save` writes and `Chat.load` reads."""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic_core import to_json

from nbtools.errors import RecordError
from nbtools.record import saved
from nbtools.record.turn import Turn, new_id

# Besides OSError, pathlib raises these for a null byte, an unknown ~user and a loop of links.
_PATH_ERRORS = (OSError, ValueError, RuntimeError)


def write(path: str | os.PathLike[str], turns: Sequence[Turn]) -> None:
    content = to_json({"turns": [saved.dump(turn) for turn in turns]}, indent=1)
    try:
        _replace(Path(path).expanduser().resolve(), content)
    except _PATH_ERRORS as error:
        raise RecordError(f"{path} cannot be written: {_reason(error)}.") from None


def _replace(target: Path, content: bytes) -> None:
    """Replace the file in one step, so that a failure leaves the old one."""
    if target.suffix.lower() == ".ipynb":
        raise RecordError(f"{target.name} would be a notebook; save the chat to a .json file.")
    draft = target.with_name(f".nbtools-{new_id()}")
    try:
        draft.write_bytes(content)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def read(path: str | os.PathLike[str]) -> list[Turn]:
    content = read_json(path)
    records = content.get("turns") if isinstance(content, dict) else None
    if not isinstance(records, list):
        raise RecordError(f"{path} is not a saved chat. For a notebook, use %chat --resume.")
    turns = []
    for number, record in enumerate(records, 1):
        try:
            turns.append(saved.load(record))
        except RecordError as error:
            raise RecordError(f"Turn {number} of {path}: {error}.") from None
    return turns


def read_json(path: str | os.PathLike[str]) -> object:
    try:
        content = Path(path).expanduser().read_bytes()
    except _PATH_ERRORS as error:
        raise RecordError(f"{path} cannot be read: {_reason(error)}.") from None
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"{path} is not valid JSON: {error}.") from None


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).rstrip(".")
