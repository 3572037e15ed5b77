"""Read a child process's output in the background.

A child blocks as soon as one of its pipes is full, so each pipe needs a reader for as long as the
child lives, even if no one wants what it writes. Each reader here is a daemon thread that owns its
pipe, and closes it when the child's end closes.
"""

import os
import queue
import threading
from collections.abc import Callable
from typing import IO

_READ_BYTES = 65536
_TAIL_BYTES = 16_000


class LogTail:
    """The end of what a child writes to a pipe, kept to explain a failure.

    The text may start in the middle of a word. So hide secrets in all of it first, and only then
    take the `last_lines` to show.
    """

    def __init__(self, pipe: IO[bytes]) -> None:
        self._tail = b""
        self._reader = _drain(pipe, _read_available, self._append)

    def text(self) -> str:
        """The end of the log so far."""
        return self._tail.decode(errors="replace")

    def wait(self, seconds: float) -> None:
        """Wait until the whole log has been read, but no longer than this."""
        self._reader.join(seconds)

    def _append(self, piece: bytes) -> None:
        # The value is replaced and never changed, so other threads can read it without a lock.
        self._tail = (self._tail + piece)[-_TAIL_BYTES:]


def last_lines(log: str, count: int) -> str:
    """The last `count` lines of a log, ignoring blank space at its ends."""
    lines = log.strip().splitlines()
    return "\n".join(lines[-count:])


def queue_lines(pipe: IO[bytes]) -> queue.SimpleQueue[bytes]:
    """A queue that gets each line of a pipe, and then b"" when the pipe has closed."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    _drain(pipe, _read_line, lines.put)
    return lines


def _drain(
    pipe: IO[bytes], read: Callable[[IO[bytes]], bytes], take: Callable[[bytes], None]
) -> threading.Thread:
    """Start a thread that gives `take` each piece that it reads, and finally b""."""

    def run() -> None:
        with pipe:
            while piece := read(pipe):
                take(piece)
        take(b"")

    thread = threading.Thread(target=run, name="nbtools-pipe", daemon=True)
    thread.start()
    return thread


def _read_line(pipe: IO[bytes]) -> bytes:
    return pipe.readline()


def _read_available(pipe: IO[bytes]) -> bytes:
    """Read without waiting for a line to end, since a log's line may be endless."""
    return os.read(pipe.fileno(), _READ_BYTES)
