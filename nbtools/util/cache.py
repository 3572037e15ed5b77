"""The user's cache folder, and files in it that only their owner can read."""

import os
import tempfile
from pathlib import Path


def folder() -> Path:
    import platformdirs

    chosen = os.environ.get("NBTOOLS_CACHE") or platformdirs.user_cache_dir(
        "nbtools", appauthor=False
    )
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def write_private(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a failure leaves the old one."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file is for its owner only, and keeps that mode under its new name.
    descriptor, name = tempfile.mkstemp(dir=path.parent, suffix=".draft")
    draft = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
