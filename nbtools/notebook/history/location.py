"""Find a notebook's file. `%load_ext` uses this, so it imports nothing heavy."""

import os
from pathlib import Path
from typing import Any


def at_start(namespace: dict[str, Any]) -> Path | None:
    """The notebook that VS Code or the Jupyter server named when this kernel started."""
    told = Path(namespace.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", ""))
    # An older server gives a path from its own root. A kernel starts in its notebook's folder,
    # so the file's name alone finds it then.
    for path in (told, Path(told.name)):
        if path.suffix == ".ipynb" and os.path.isfile(path):
            return path.resolve()
    return None


def mentions_replay(path: Path) -> bool:
    """A quick look, which spares most notebooks a whole reading."""
    try:
        return b"--replay" in path.read_bytes()
    except OSError:
        return False


def typed(words: str) -> Path:
    """A path as a person gave it, who may have left out its ending."""
    path = Path(os.path.expanduser(words))
    if os.path.isfile(path) or path.suffix == ".ipynb":
        return path
    return Path(f"{path}.ipynb")


def is_same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
