"""A program that runs a server, and ends its whole process group when the server should stop.

    python warden.py KERNEL_PID COMMAND...

Nothing else can be relied on to do that. A killed kernel cleans nothing up, a stuck server never
sees its stdin close, and a wrapper such as `sh -c` passes no signal on.

The server's output passes through here, because the `mcp` package would hold a line of any length
in the kernel's memory. The warden runs without site-packages, so it can import only the standard
library.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import IO

POLL = 0.05
# The seconds that the server has to exit. The `mcp` package kills the warden two seconds after
# asking it to stop, so this must be less.
GRACE = 1.0

LINE_BYTES = 64_000_000
# A null byte is valid nowhere in JSON, so a cut line can never pass for a whole message.
CUT = b"\0[nbtools cut this line]"
# The ends of a line that is too long are kept, since one of them says which call it answers.
_KEPT_BYTES = 300


def main(kernel: int, command: list[str]) -> None:
    # The handler is set first, so that no SIGTERM can end the warden and leave the server behind.
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    try:
        server = subprocess.Popen(command, process_group=0, stdout=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")

    relay = threading.Thread(target=_relay, args=[server.stdout], daemon=True)
    relay.start()
    while not signals and _both_alive(kernel, server):
        time.sleep(POLL)
    # This is None unless the server ended by itself, which is the only ending worth reporting.
    code = server.returncode
    _end_group(server)
    relay.join(GRACE / 2)
    if code:
        print(_describe_exit(code), file=sys.stderr)


def _relay(source: IO[bytes]) -> None:
    # When the kernel has gone there is nobody to write to, and the server is about to be ended.
    with contextlib.suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as kernel:
        while line := source.readline(LINE_BYTES):
            if len(line) == LINE_BYTES and not line.endswith(b"\n"):
                line = line[:_KEPT_BYTES] + CUT + _end_of_line(source, line[-_KEPT_BYTES:])
            kernel.write(line)
            kernel.flush()


def _end_of_line(source: IO[bytes], end: bytes) -> bytes:
    while not end.endswith(b"\n") and (more := source.readline(1 << 20)):
        end = (end + more)[-_KEPT_BYTES:]
    return end


def _both_alive(kernel: int, server: subprocess.Popen[bytes]) -> bool:
    # When the kernel dies, the system gives the warden another parent.
    return os.getppid() == kernel and server.poll() is None


def _end_group(server: subprocess.Popen[bytes]) -> None:
    """Ask the server's process group to exit, and kill whatever is left of it after `GRACE`."""
    # Signalling a group raises OSError once the group is empty, which ends the wait early.
    with contextlib.suppress(OSError):
        os.killpg(server.pid, signal.SIGTERM)
        for _ in range(int(GRACE / POLL)):
            time.sleep(POLL)
            # A dead server counts as one of the group until it is reaped.
            server.poll()
            os.killpg(server.pid, 0)
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()


def _describe_exit(code: int) -> str:
    if code < 0:
        return f"[ended by signal {-code}]"
    return f"[exit code {code}]"


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
