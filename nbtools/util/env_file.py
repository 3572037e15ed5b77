"""The user's `.env` file, which supplies the variables that the environment lacks.

It is read afresh whenever it is needed, and nothing of it goes into `os.environ`.
"""

import functools
import io
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from nbtools import keys
from nbtools.errors import ConfigError

NAME = ".env"
_MOST_BYTES = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class EnvFile:
    """The variables of one file, as it was at one moment."""

    path: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    """Each value is here under its name as written, and under that name in capitals."""
    garbled: frozenset[str] = frozenset()
    """The words, in capitals, of the lines that could not be read."""
    ignored: str = ""
    """Why the whole file was left unread, if it was."""

    def get(self, name: str) -> str:
        """A variable's value, or "" if the file has none."""
        value = self.values.get(name) or self.values.get(name.upper(), "")
        # To pass over the line of a base URL would send its key to the provider's usual host.
        if not value and name.upper() in self.garbled:
            raise ConfigError(
                f"The line for {name} in {self.path} cannot be read. Write it as {name}=value."
            )
        return value


_NO_FILE = EnvFile()


def variable(name: str) -> str | None:
    """A variable from the environment, or else from the nearest file."""
    return os.environ.get(name, "").strip() or nearest().get(name) or None


def nearest() -> EnvFile:
    """The file in the working directory, or the nearest one above it. It may be an empty one."""
    try:
        folder = os.getcwd()
    except OSError:
        return _NO_FILE
    for path in _candidates(folder, NAME):
        # `access` is the quickest test. A folder of this name is somebody's virtual environment.
        if os.access(path, os.F_OK) and os.path.isfile(path):
            return read(path)
    return _NO_FILE


def read(path: str) -> EnvFile:
    try:
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            # In a shared folder, somebody else's file could name a host of theirs.
            if hasattr(os, "geteuid") and status.st_uid != os.geteuid():
                return _ignored(path, "another user owns it")
            if status.st_size > _MOST_BYTES:
                return _ignored(path, "it is larger than 1 MB")
            return _parsed(path, file.read())
    except OSError as error:
        return _ignored(path, f"it cannot be read ({error.strerror})")


@functools.lru_cache(maxsize=8)
def _candidates(folder: str, name: str) -> tuple[str, ...]:
    here = os.path.join(folder, name)
    parent = os.path.dirname(folder)
    if parent == folder:
        return (here,)
    return (here, *_candidates(parent, name))


@functools.lru_cache(maxsize=8)
def _ignored(path: str, reason: str) -> EnvFile:
    return EnvFile(path, ignored=f"{path} is ignored, because {reason}.")


@functools.lru_cache(maxsize=8)
def _parsed(path: str, data: bytes) -> EnvFile:
    """The same bytes give the same object, by which callers tell that nothing has changed."""
    from dotenv.parser import parse_stream

    # Windows PowerShell writes UTF-16, and Notepad may write a byte order mark.
    text = data.decode(json.detect_encoding(data), errors="replace")
    values = {}
    garbled = set()
    for line in parse_stream(io.StringIO(text, newline=None)):
        if line.key and line.key.isidentifier() and line.value is not None:
            values[line.key] = line.value.strip()
        elif line.error or (line.key and not line.key.isidentifier()):
            garbled.update(re.findall(r"\w+", line.original.string.upper(), re.ASCII))
    for name, value in values.items():
        if keys.is_secret(name, value) and keys.may_be_key(value):
            keys.remember(value)
    in_capitals = {name.upper(): value for name, value in values.items()}
    return EnvFile(path, in_capitals | values, frozenset(garbled))
