"""Find and open the journal of a `map`."""

import contextlib
import os
import re
import time
from pathlib import Path

from nbtools.batch.journal.entries import OPENING
from nbtools.batch.journal.file import BusyError, JournalFile
from nbtools.errors import ConfigError, RecordError
from nbtools.record import new_id
from nbtools.util import cache
from nbtools.util.text import fingerprint

_KEPT_SECONDS = 30 * 24 * 3600
# The folder may be one that the user chose, and hold other files.
_NAME = re.compile(r"[0-9a-f]{12,}(-[0-9a-f]{16}){1,2}")


def usual_path(prompts: str, basis: str) -> Path:
    """A journal's path in the cache, given the digests of its prompts and of how they are asked."""
    folder = Path(os.environ.get("NBTOOLS_JOURNALS") or cache.folder() / "maps")
    name = f"{fingerprint(ascii(os.getcwd()), prompts)}-{basis}.jsonl"
    return folder.expanduser().resolve() / name


def open_usual(path: Path, afresh: bool) -> JournalFile:
    """The journal that these prompts left, or else a new one. Raises OSError."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _delete_old(path.parent)
    left = open_left(path)
    if left:
        return left
    try:
        return JournalFile(path)
    except BusyError as busy:
        if not (busy.here or afresh):
            raise ConfigError(
                "Another kernel is running this same map, so nothing was asked. Wait for it or "
                "stop it; resume=False asks everything here as well."
            ) from None
    return JournalFile(path.with_stem(f"{path.stem}-{new_id()}"))


def open_left(path: Path) -> JournalFile | None:
    """A journal of the same prompts that no map is using, if possible one of the same call."""
    prompts = path.stem.partition("-")[0]
    same_call = sorted(path.parent.glob(f"{path.stem}*.jsonl"))
    for found in same_call or sorted(path.parent.glob(f"{prompts}-*.jsonl")):
        with contextlib.suppress(BusyError):
            return JournalFile(found)
    return None


def open_saved(save: object) -> JournalFile:
    """The file that the user named. One that holds anything else is left as it is."""
    if not isinstance(save, str | os.PathLike):
        raise ConfigError(f"save takes the path of a file, not a {type(save).__name__}.")
    try:
        path = Path(save).expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        file = JournalFile(path)
    except BusyError:
        raise ConfigError(f"Another map is writing to {save}. Save to another file.") from None
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise RecordError(f"{save} cannot be written: {reason}.") from None
    if not path.is_file() or not file.starts_like(OPENING):
        file.close()
        raise ConfigError(f"{save} exists, and map did not write it. Save to another file.")
    return file


def _delete_old(folder: Path) -> None:
    for path in folder.glob("*.jsonl"):
        with contextlib.suppress(OSError, BusyError):
            if _NAME.fullmatch(path.stem) and time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                JournalFile(path).close(delete=True)
