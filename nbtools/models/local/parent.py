"""A child's link to the process that started it. `child` is the other side."""

import json
import os
import threading
import time
from typing import Any

_PROGRESS_SECONDS = 0.3


class Failure(Exception):
    """Ends a child's job with a message for the parent, of kind "refused" or "failed"."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind
        self.text = text


def describe(error: Exception) -> str:
    """An error's first line with no full stop, or its type if it has no message."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line.rstrip(".") or type(error).__name__


class Parent:
    """Reads the job, sends messages, and exits this process as soon as the parent has gone.

    Attributes:
        job: What the parent passed to `Child.run`.
    """

    def __init__(self) -> None:
        # Both pipes move to private descriptors: libraries print to stdout, and on Windows a
        # pending read of stdin blocks the loading of DLLs.
        self._input = os.fdopen(os.dup(0), "rb", buffering=0)
        self._output = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._quiet_until = 0.0
        self.job: dict[str, Any] = json.loads(self._input.readline())
        threading.Thread(target=self._exit_with_parent, daemon=True).start()

    def send(self, kind: str, text: str = "") -> None:
        """Send a message, which the parent gets from `Child.run`."""
        line = json.dumps({"kind": kind, "text": text}) + "\n"
        os.write(self._output, line.encode())

    def progress(self, text: str) -> None:
        """Send a progress line, unless one has only just gone."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _PROGRESS_SECONDS
            self.send("progress", text)

    def _exit_with_parent(self) -> None:
        # The parent writes nothing after the job, so this returns only when its end closes.
        self._input.read()
        os._exit(0)
