"""Start a child process, hear from it and end it. `parent` is the other side.

The job goes down the child's stdin as one JSON line, which keeps the key out of argv and the
environment. The pipe then stays open: the system closes it however this process ends, and the
child exits when it does. Messages come back on stdout as JSON lines.
"""

import atexit
import json
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import IO, Any

from nbtools.errors import LocalModelError

# Children inherit only the variables that match these, and so no provider's key.
_INHERITED = (
    *("PATH", "HOME", "USER", "LANG", "LC_*", "TMPDIR", "XDG_*", "LD_LIBRARY_PATH", "DYLD_*"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "TMP", "TEMP", "PROCESSOR_*"),
    *("USERNAME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"),
    *("PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"),
    *("GGML_*", "OMP_*", "CUDA_*", "HIP_*", "ROCR_*", "HSA_*", "VK_*"),
)

# Jupyter's Interrupt and a terminal's Ctrl-C reach the whole process group, so leave it.
if sys.platform == "win32":
    _FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
else:
    _FLAGS = 0

_children: set["Child"] = set()


class Child:
    """One of this package's modules, run as a program that cannot outlive this process."""

    def __init__(self, module: str, inherit: tuple[str, ...] = ()) -> None:
        self._process = subprocess.Popen(
            # -P keeps the working directory off sys.path.
            [sys.executable, "-P", "-X", "utf8", "-m", f"{__package__}.{module}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_environment(_INHERITED + inherit),
            start_new_session=True,
            creationflags=_FLAGS,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin = self._process.stdin
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._log: deque[bytes] = deque(maxlen=12)
        _drain(self._process.stdout, self._lines.put)
        self._log_reader = _drain(self._process.stderr, self._log.append)
        _children.add(self)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Send the job, then yield the child's messages until it ends."""
        # If the child has already ended, `failure` says why.
        with suppress(OSError, ValueError):
            self._stdin.write(json.dumps(job).encode() + b"\n")
            self._stdin.flush()
        while True:
            try:
                # Windows delivers an Interrupt only between waits.
                line = self._lines.get(timeout=0.1)
            except queue.Empty:
                continue
            if not line:
                return
            # A sitecustomize can print before the child takes stdout over.
            if line.startswith(b'{"kind"'):
                yield json.loads(line)

    def failure(self, summary: str, secret: str | None = None) -> LocalModelError:
        """The error for a child that ended too early, with the last lines of its stderr."""
        if self not in _children:
            return LocalModelError(f"{summary}: it was stopped.")
        self._log_reader.join(timeout=2)
        code = self._process.wait()
        log = b"".join(self._log).decode(errors="replace").rstrip()
        if secret:
            # llama.cpp logs the last four characters of its key.
            log = log.replace(secret, "****").replace(f"****{secret[-4:]}", "****")
        return LocalModelError(f"{summary} (exit code {code}).\n{log}".rstrip())

    def end(self) -> None:
        _children.discard(self)
        self._process.kill()
        self._process.wait()
        self.release()

    def release(self) -> None:
        """Close this process's end of the pipe that keeps the child alive."""
        with suppress(OSError):
            self._stdin.close()


@atexit.register
def end_all() -> None:
    for child in list(_children):
        child.end()


def _disown_all() -> None:
    """In a fork, such as a multiprocessing worker, let go of the original's children."""
    while _children:
        _children.pop().release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)


def _environment(patterns: tuple[str, ...]) -> dict[str, str]:
    env = {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name.upper(), pattern) for pattern in patterns)
    }
    here = os.path.realpath(os.curdir)
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    env["PYTHONPATH"] = os.pathsep.join(
        entry for entry in map(os.path.realpath, entries) if entry != here
    )
    return env


def _drain(stream: IO[bytes], take: Callable[[bytes], None]) -> threading.Thread:
    """Pass on each line of a pipe, then b"". A child blocks if its pipe fills."""

    def read() -> None:
        with stream:
            for line in stream:
                take(line)
        take(b"")

    thread = threading.Thread(target=read, name="nbtools-local", daemon=True)
    thread.start()
    return thread
