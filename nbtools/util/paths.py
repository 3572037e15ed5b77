"""A path as people type or paste it."""

import os
from pathlib import Path

_QUOTES = "\"'“”‘’「」"


def located(typed: str) -> Path | None:
    """What a path names, if anything. The path just as it is written always comes first."""
    bare = typed.strip().strip(_QUOTES)
    spellings = [
        typed,
        bare,
        # A terminal escapes the spaces of a file that is dropped on it.
        bare.replace("\\ ", " "),
        # A notebook that was written on Windows may run elsewhere.
        bare.replace("\\", "/"),
    ]
    for spelling in spellings:
        path = os.path.expanduser(spelling)
        if os.path.exists(path):
            return Path(path)
    return None
