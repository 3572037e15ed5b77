"""Download a model's files from the hub, going on from where an earlier attempt stopped.

The hub's own `hf_hub_download` throws half-written files away, so this module appends to them.
They grow in a folder that is named after their versions, which keeps the start of one version from
being joined to the end of another. A file is whole once it has the size that the hub gives.
"""

import hashlib
import io
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, httpx  # type: ignore[attr-defined]

from nbtools.models.local.catalog import Source
from nbtools.models.local.parent import Failure, describe
from nbtools.util.text import fingerprint

_SHA256 = re.compile(r"[0-9a-f]{64}")


class _Remote(NamedTuple):
    """A file on the hub. The ETag of a large one is its SHA-256."""

    name: str
    url: str
    size: int
    etag: str


class _GrowingFile(io.BufferedWriter):
    """A file that is appended to, and that reports its size after each write."""

    def __init__(self, path: Path, report: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path, "a"))
        self._report = report

    def write(self, data: Any) -> int:
        count = super().write(data)
        self._report(self.tell())
        return count


def download(
    source: Source, names: Sequence[str], work: Path, progress: Callable[[int, int], None]
) -> Path:
    """Put the named files in a folder inside `work`, and return that folder.

    `progress` is given the bytes that are on the disk and the bytes in all.
    """
    remotes = [_look_up(source, name) for name in names]
    total = sum(remote.size for remote in remotes)
    folder = work / fingerprint(*(remote.etag for remote in remotes))
    if not folder.exists():
        # Whatever is there belongs to another version.
        shutil.rmtree(work, ignore_errors=True)
        folder.mkdir(parents=True)

    earlier = 0

    def report(size: int) -> None:
        progress(earlier + size, total)

    for remote in remotes:
        _complete(source, remote, folder / remote.name, report)
        earlier += remote.size
    return folder


def _complete(source: Source, remote: _Remote, path: Path, report: Callable[[int], None]) -> None:
    """Finish one file. A crash may have damaged what was kept, and then it is fetched afresh."""
    path.touch()
    kept = path.stat().st_size
    if kept <= remote.size:
        _append(source, remote, path, report)
    if kept and not _is_intact(remote, path):
        path.unlink()
        _append(source, remote, path, report)


def _is_intact(remote: _Remote, path: Path) -> bool:
    if path.stat().st_size != remote.size:
        return False
    if not _SHA256.fullmatch(remote.etag):
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == remote.etag


def _append(source: Source, remote: _Remote, path: Path, report: Callable[[int], None]) -> None:
    """Ask for the bytes that the file lacks. The hub's client retries a connection that drops."""
    with _GrowingFile(path, report) as file:
        kept = file.tell()
        report(kept)
        headers = build_hf_headers()
        try:
            http_get(remote.url, file, resume_size=kept, headers=headers, expected_size=remote.size)
        except HfHubHTTPError as error:
            raise _refusal(source, error) from error
        except (httpx.HTTPError, OSError) as error:
            # The disk's errors have a number. The client's, for a file of the wrong size, has none.
            if isinstance(error, OSError) and error.errno:
                raise
            text = f"Could not download {remote.name} of {source.repo}: {describe(error)}."
            raise Failure("failed", f"{text} Try again to go on from there.") from error


def _look_up(source: Source, name: str) -> _Remote:
    url = hf_hub_url(source.repo, name, revision=source.revision)
    try:
        metadata = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except HfHubHTTPError as error:
        raise _refusal(source, error) from error
    except (httpx.TransportError, OfflineModeIsEnabled) as error:
        text = f"Could not reach the model hub to download {source.repo}: {describe(error)}."
        fix = (
            "Check the connection, or set HF_ENDPOINT to a mirror, as with `%env HF_ENDPOINT=URL`."
        )
        raise Failure("failed", f"{text} {fix}") from error
    if not (metadata.size and metadata.etag and metadata.commit_hash):
        raise Failure("failed", f"{url} did not answer like a model hub. Check HF_ENDPOINT.")
    return _Remote(name, url, metadata.size, metadata.etag)


def _refusal(source: Source, error: HfHubHTTPError) -> Failure:
    status = error.response.status_code
    if status in (401, 403, 404):
        text = f"The model hub refused {source.repo} (HTTP {status})."
        fix = "Choose another model, or a file of your own with local/PATH.gguf."
        return Failure("refused", f"{text} {fix}")
    text = f"The model hub failed to serve {source.repo} (HTTP {status}). Try again later."
    return Failure("refused", text)
