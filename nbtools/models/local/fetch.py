"""The child program that downloads a model, and converts it if need be, into the cache.

All work happens in `NAME.partial/`, under a lock. The last step renames the finished file to
`NAME.gguf`, so this program can be killed at any moment.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy, FileLock, Timeout
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import tqdm

from nbtools.models.local.catalog import Source
from nbtools.models.local.convert import SETTINGS, convert
from nbtools.models.local.parent import Parent

Progress = Callable[[str], None]


class Failure(Exception):
    """Ends the fetch with a message for the parent, of kind "refused", "offline" or "failed"."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind
        self.text = text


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
        fix = "Set NBTOOLS_CACHE to a folder that you can write to: `%env NBTOOLS_CACHE=PATH`."
        parent.send("failed", f"Could not save {target.stem}: {_describe(error)}. {fix}")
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
    size = _size(source)
    work = target.with_suffix(".partial")
    # An interrupted attempt's whole files are reused. Its half-written ones cannot be.
    for leftover in list(work.rglob("*.incomplete")):
        leftover.unlink()

    def downloaded(count: int) -> None:
        amount = f"{count / 1e6:,.0f} of {size / 1e6:,.0f} MB ({count / size:.0%})"
        progress(f"Downloading {target.stem}: {amount}")

    downloaded(0)
    result = _download(source, source.file, work, _bar(downloaded, size))
    if result.suffix != ".gguf":
        result = _convert(source, work, target.stem, progress)
    _publish(result, target)
    shutil.rmtree(work, ignore_errors=True)


def _convert(source: Source, work: Path, name: str, progress: Progress) -> Path:
    """Make a GGUF file from the weights in `work`, after downloading their settings."""
    for file in SETTINGS:
        _download(source, file, work)
    result = work / f"{os.getpid()}.incomplete"
    try:
        convert(work, result, lambda done: progress(f"Converting {name}: {done:.0%}"))
    except Exception as error:
        # The download may be at fault, so the next attempt must not reuse it.
        shutil.rmtree(work, ignore_errors=True)
        text = f"Could not convert {source.repo} in {work.parent}: {_describe(error)}."
        raise Failure("failed", text) from error
    return result


def _publish(result: Path, target: Path) -> None:
    """Give the file its final name, once it is on the disk and a power cut cannot shorten it."""
    with result.open("r+b") as finished:
        os.fsync(finished.fileno())
    result.replace(target)


def _size(source: Source) -> int:
    """Ask the hub for the size of the weights, in bytes.

    This is also where a refusal is told apart from having no network, since a download reports
    both as the same error.
    """
    url = hf_hub_url(source.repo, source.file, revision=source.revision)
    try:
        size = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).size
    except HfHubHTTPError as error:
        raise _http_failure(source, error.response.status_code) from error
    except (httpx.TransportError, OfflineModeIsEnabled) as error:
        text = f"Could not reach the model hub to download {source.repo}: {_describe(error)}."
        fix = (
            "Check the connection, or set HF_ENDPOINT to a mirror, as with `%env HF_ENDPOINT=URL`."
        )
        raise Failure("offline", f"{text} {fix}") from error
    if not size:
        raise Failure("failed", f"{url} did not answer like a model hub. Check HF_ENDPOINT.")
    return size


def _http_failure(source: Source, status: int) -> Failure:
    if status in (401, 403, 404):
        text = f"The model hub refused {source.repo} (HTTP {status})."
        fix = "Choose another model, or a file of your own with local/PATH.gguf."
        return Failure("refused", f"{text} {fix}")
    text = f"The model hub failed to serve {source.repo} (HTTP {status}). Try again later."
    return Failure("failed", text)


def _download(source: Source, file: str, folder: Path, bar: type[tqdm] | None = None) -> Path:
    try:
        path = hf_hub_download(
            source.repo, file, revision=source.revision, local_dir=folder, tqdm_class=bar
        )
    # The hub's client, its HTTP library and its Xet backend share no base exception.
    except Exception as error:
        text = f"Could not download {file} of {source.repo}: {_describe(error)}. Try again."
        raise Failure("failed", text) from error
    return Path(path)


def _bar(report: Callable[[int], None], size: int) -> type[tqdm]:
    """A progress bar class that reports bytes instead of drawing."""
    furthest = 0

    class Bar(tqdm):
        """Counts bytes for one stage of the download."""

        count = 0

        def update(self, n: Any = 1) -> None:
            # A Xet download has two bars, for bytes received and bytes written. Reporting the
            # one that is further on keeps the figure from going backwards.
            nonlocal furthest
            self.count += n
            furthest = max(furthest, self.count)
            report(min(furthest, size))

    return Bar


def _describe(error: Exception) -> str:
    """An error's first line with no full stop, or its type if it has no message."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line.rstrip(".") or type(error).__name__


if __name__ == "__main__":
    main()
