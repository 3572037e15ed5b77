"""The child program that downloads a model, and converts it if need be, into the cache.

All work happens in `NAME.partial/`, under a lock. The last step renames the finished file to
`NAME.gguf`, so this program can be killed at any moment, and the next run goes on from there.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from nbtools.models.local.catalog import Source
from nbtools.models.local.convert import SETTINGS, convert
from nbtools.models.local.download import download
from nbtools.models.local.parent import Failure, Parent, describe

Progress = Callable[[str], None]


def main() -> None:
    """Do the parent's job, and end with one message that says how it went."""
    parent = Parent()
    source = Source(**parent.job["source"])
    target = Path(parent.job["path"])
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _lock(target, parent.progress):
            # The process that held the lock before may have fetched the model.
            if not target.exists():
                _fetch(source, target, parent.progress)
    except Failure as failure:
        parent.send(failure.kind, failure.text)
    except OSError as error:
        fix = "Set NBTOOLS_CACHE to a writable folder with room: `%env NBTOOLS_CACHE=PATH`."
        parent.send("failed", f"Could not save {target.stem}: {describe(error)}. {fix}")
    else:
        parent.send("done")


def _lock(target: Path, progress: Progress) -> AcquireReturnProxy[FileLock]:
    """Wait, however long it takes, until no other process is fetching this model."""
    lock = FileLock(target.with_suffix(".lock"))
    while True:
        try:
            return lock.acquire(timeout=1)
        except Timeout:
            progress(f"Waiting for another process that is fetching {target.stem}")


def _fetch(source: Source, target: Path, progress: Progress) -> None:
    def downloaded(count: int, size: int) -> None:
        amount = f"{count / 1e6:,.0f} of {size / 1e6:,.0f} MB ({count / size:.0%})"
        progress(f"Downloading {target.stem}: {amount}")

    work = target.with_suffix(".partial")
    first = source.files[0]
    if first.endswith(".gguf"):
        result = download(source, [first], work, downloaded) / first
    else:
        folder = download(source, [*source.files, *SETTINGS], work, downloaded)
        result = _convert(source, folder, target, progress)
    _publish(result, target)
    shutil.rmtree(work, ignore_errors=True)


def _convert(source: Source, folder: Path, target: Path, progress: Progress) -> Path:
    """Make a GGUF file from the weights and settings in `folder`."""
    result = folder / "converted.incomplete"
    try:
        convert(folder, result, lambda done: progress(f"Converting {target.stem}: {done:.0%}"))
    except OSError:
        # The disk is probably full. The download is sound, so it stays for the next attempt.
        result.unlink(missing_ok=True)
        raise
    except Exception as error:
        # The download may be at fault, so the next attempt must not reuse it.
        shutil.rmtree(folder.parent, ignore_errors=True)
        text = f"Could not convert {source.repo} in {target.parent}: {describe(error)}."
        raise Failure("failed", text) from error
    return result


def _publish(result: Path, target: Path) -> None:
    """Give the file its final name, once it is on the disk and a power cut cannot shorten it."""
    with result.open("r+b") as finished:
        os.fsync(finished.fileno())
    result.replace(target)


if __name__ == "__main__":
    main()
