"""A program that runs a server and ends its whole process group: warden.py KERNEL_PID COMMAND...

A killed kernel cleans nothing up, a stuck server never sees its stdin close, and a wrapper such
as `sh -c` passes no signal on. The server inherits the pipes, so no message goes through here.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

POLL = 0.05
# Under the two seconds after which the `mcp` package follows its SIGTERM with a SIGKILL.
GRACE = 1.0


def main(kernel: int, command: list[str]) -> None:
    told: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: told.append(number))
    try:
        server = subprocess.Popen(command, process_group=0)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    while not told and os.getppid() == kernel and server.poll() is None:
        time.sleep(POLL)
    code = server.returncode
    with contextlib.suppress(OSError):  # Raised once the group is empty.
        os.killpg(server.pid, signal.SIGTERM)
        for _ in range(int(GRACE / POLL)):
            time.sleep(POLL)
            server.poll()
            os.killpg(server.pid, 0)
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
    if code:
        print(f"[exit code {code}]" if code > 0 else f"[ended by signal {-code}]", file=sys.stderr)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
