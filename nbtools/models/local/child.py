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
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from nbtools.errors import LocalModelError
from nbtools.stopping.token import CancelToken
from nbtools.util.pipes import LogTail, last_lines, queue_lines

_POLL_SECONDS = 0.02
_LOG_SECONDS = 2
_LOG_LINES = 11

# Children inherit only the variables that match these, and so no provider's key.
_INHERITED = (
    *("PATH", "HOME", "USER", "LANG", "LC_*", "TMPDIR", "XDG_*", "LD_LIBRARY_PATH", "DYLD_*"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "TMP", "TEMP", "PROCESSOR_*"),
    *("USERNAME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"),
    *("PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"),
    *("GGML_*", "OMP_*", "CUDA_*", "HIP_*", "ROCR_*", "HSA_*", "VK_*"),
)

# Jupyter's Interrupt and a terminal's Ctrl-C reach the whole process group, and a server should
# survive them. So a child gets its own group: by these flags on Windows, and elsewhere by starting
# a new session.
if sys.platform == "win32":
    _FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
else:
    _FLAGS = 0

# Every child that this process has started and not yet ended.
_children: set["Child"] = set()


class Message(NamedTuple):
    """A message from a child. Its kind is "progress", "done", "refused" or "failed"."""

    kind: str
    text: str


class Stopped(LocalModelError):
    """A child was ended on purpose, before it had done its job."""


class Child:
    """One of this package's modules, run as a program that cannot outlive this process."""

    def __init__(self, module: str, inherit: tuple[str, ...] = ()) -> None:
        """Start `module`. `inherit` has patterns for further environment variables to pass on."""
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
        self._lines = queue_lines(self._process.stdout)
        self._log = LogTail(self._process.stderr)
        _children.add(self)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: dict[str, Any], token: CancelToken) -> Iterator[Message]:
        """Send the job, then yield the child's messages until it ends."""
        self._send(job)
        while True:
            token.check()
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if not line:
                return
            # Other lines are possible, as a sitecustomize can print before the child starts.
            if line.startswith(b'{"kind"'):
                yield Message(**json.loads(line))

    def failure(
        self, summary: str, secret: str | None = None, kind: type[LocalModelError] = LocalModelError
    ) -> LocalModelError:
        """The error for a child that ended too early, with the last lines of its stderr."""
        if self not in _children:
            return Stopped(f"{summary}: it was stopped.")
        self._log.wait(_LOG_SECONDS)
        code = self._process.wait()
        log = self._log.text()
        if secret:
            log = log.replace(secret, "****")
            # llama.cpp masks its key when it logs it, but leaves the last four characters.
            log = log.replace(f"****{secret[-4:]}", "****")
        message = f"{summary} (exit code {code}).\n{last_lines(log, _LOG_LINES)}"
        return kind(message.rstrip())

    def end(self) -> None:
        """Kill the child, if it is still running, and wait until it has gone."""
        _children.discard(self)
        self._process.kill()
        self._process.wait()
        self.release()

    def release(self) -> None:
        """Close this process's end of the pipe that keeps the child alive."""
        with suppress(OSError):
            self._stdin.close()

    def _send(self, job: dict[str, Any]) -> None:
        # Writing fails if the child has already ended, and then `failure` says why it did.
        with suppress(OSError, ValueError):
            self._stdin.write(json.dumps(job).encode() + b"\n")
            self._stdin.flush()


@atexit.register
def end_all() -> None:
    for child in list(_children):
        child.end()


def _disown_all() -> None:
    """In a fork, such as a multiprocessing worker, let go of the original's children.

    The fork's copies of their pipes would otherwise keep them alive after the original has gone.
    """
    while _children:
        _children.pop().release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)


def _environment(patterns: tuple[str, ...]) -> dict[str, str]:
    """A child's environment: the variables that match a pattern, and a safe PYTHONPATH."""
    environment = {}
    for name, value in os.environ.items():
        if any(fnmatchcase(name.upper(), pattern) for pattern in patterns):
            environment[name] = value
    environment["PYTHONPATH"] = _python_path()
    return environment


def _python_path() -> str:
    """PYTHONPATH without the working directory, where a user's file could shadow a library."""
    working_directory = os.path.realpath(os.curdir)
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = map(os.path.realpath, entries)
    return os.pathsep.join(folder for folder in folders if folder != working_directory)
