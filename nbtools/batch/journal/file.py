"""A file of JSON lines that one map at a time appends to."""

import contextlib
import errno
import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from nbtools import keys
from nbtools.record import Json
from nbtools.util.text import valid_unicode

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode

# The system's lock belongs to a whole process, so it does not keep out this one's other threads.
_open_here: set[Path] = set()
_opening = threading.Lock()


class BusyError(Exception):
    """Another map has the file open."""

    def __init__(self, here: bool) -> None:
        self.here = here
        """That map runs in this process."""


class JournalFile:
    """An open, locked file. Any thread may append to it."""

    def __init__(self, path: Path) -> None:
        """Raises BusyError or OSError."""
        self.path = path
        self.failure: OSError | None = None
        """Once a write has failed nothing more is written, so that the file has no gaps."""
        with _opening:
            if path in _open_here:
                raise BusyError(here=True)
            self._descriptor = _open_locked(path)
            _open_here.add(path)
        self._is_open = True

    def stat(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    def starts_like(self, opening: bytes) -> bool:
        """Whether the file starts with these bytes, or was cut off within them."""
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return opening.startswith(os.read(self._descriptor, len(opening)))

    def lines(self) -> Iterator[bytes]:
        """Each whole line. A last one that was cut off is removed, so that more can follow."""
        whole = 0
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            for line in file:
                if not line.endswith(b"\n"):
                    os.ftruncate(self._descriptor, whole)
                    return
                whole += len(line)
                yield line

    def append(self, entry: Json) -> None:
        """Once this returns, the entry outlives the process, unless `failure` is set."""
        line = keys.hide(valid_unicode(_encode(entry))).encode() + b"\n"
        # The system appends each line in one step. A lock here would make the workers queue.
        try:
            while line and self._is_open and not self.failure:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            self.failure = error

    def clear(self) -> None:
        os.ftruncate(self._descriptor, 0)

    def close(self, delete: bool = False) -> None:
        with _opening:
            if not self._is_open:
                return
            self._is_open = False
            if delete:
                # Windows deletes no open file, but an empty journal is as good as none.
                with contextlib.suppress(OSError):
                    self.clear()
                    self.path.unlink()
            os.close(self._descriptor)
            _open_here.discard(self.path)


def _open_locked(path: Path) -> int:
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
    while True:
        descriptor = os.open(path, flags, 0o600)
        try:
            _lock(descriptor)
        except OSError as error:
            # Any other error means that the file system has no locks, as some shared ones do not.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                os.close(descriptor)
                raise BusyError(here=False) from None
        # The map that had the lock may have finished and deleted the file in the meantime.
        if os.fstat(descriptor).st_nlink or path.exists():
            return descriptor
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Unlike flock, this does not pass to a forked worker, which could outlive the kernel.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
