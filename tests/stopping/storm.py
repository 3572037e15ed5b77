"""Interrupt turns at seeded random moments, and check each one: storm.py INTERRUPTS [SEED]

It is a program of its own because it needs the main thread, and because a hang must not take the
test run with it. The signals come from another process, as Jupyter's do, so that they can land
while any thread holds the interpreter's lock.
"""

import asyncio
import collections
import faulthandler
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time

from nbtools import Chat, tool
from nbtools.testing import Provider, Reply, call

HANG_SECONDS = 30
GUNNER = """
import os, signal, sys, time
for line in sys.stdin:
    for delay in line.split():
        time.sleep(float(delay))
        os.kill(os.getppid(), signal.SIGINT)
    print(flush=True)
"""

began, finished = [], []
numbers = itertools.count()


def work(n: int):
    began.append(n)
    print("working on", n)
    time.sleep(0.001)
    sum(range(2000))
    finished.append(n)
    return n


async def work_async(n: int):
    began.append(n)
    await asyncio.sleep(0.001)
    finished.append(n)
    return n


TOOLS = [
    tool(work, "alone", parallel=False),
    tool(work, "overlapping", parallel=True),
    tool(work, "timed", parallel=False, timeout=20),
    tool(work, "approved", parallel=True, confirm=True),
    tool(work_async, "awaited", parallel=True),
    tool(work_async, "awaited_alone", parallel=False),
]
ROUNDS = [
    ["overlapping", "awaited", "overlapping", "alone", "awaited", "approved"],
    ["overlapping"],
    ["awaited_alone", "timed"],
]


def model(request):
    """Three rounds of calls, each call with a number of its own, and then an answer."""
    if request.question == "Still there?":
        return "Yes."
    done = request.raw[request.raw.rindex(b"Go.") :]
    rounds = sum(name in done for name in (b'"approved"', b"Round 2", b'"timed"'))
    if rounds == len(ROUNDS):
        return Reply("All done. " * 20)
    calls = [call(name, n=next(numbers)) for name in ROUNDS[rounds]]
    return Reply(f"Round {rounds + 1}", calls)


class Trigger:
    """Stands in for Python's own handler, and raises only while a turn is meant to be running."""

    def __init__(self):
        self.armed = False
        signal.signal(signal.SIGINT, self.handle)

    def handle(self, *_):
        if self.armed:
            raise KeyboardInterrupt


def ask_under_fire(chat, gunner, trigger, delays):
    """Returns whether the turn was interrupted."""
    try:
        try:
            trigger.armed = True
            gunner.stdin.write(" ".join(map(str, delays)) + "\n")
            gunner.stdin.flush()
            chat.ask("Go.")
        finally:
            trigger.armed = False
    except KeyboardInterrupt:
        return True
    finally:
        trigger.armed = False
    return False


def wait_for_workers():
    while any(thread.name == "nbtools" for thread in threading.enumerate()):
        time.sleep(0.001)


def check(turn, snapshot, statuses):
    """Every status is true, and nothing has changed or started since the turn ended."""
    assert turn.status in ("done", "interrupted"), turn.error
    assert [(c.status, c.content) for c in turn.calls] == snapshot
    assert len(began) == len(set(began)), "a call ran twice"
    for made in turn.calls:
        n = made.arguments["n"]
        statuses[made.status] += 1
        if made.status == "ok":
            assert (n in finished, made.content) == (True, str(n))
        elif made.status == "skipped":
            assert n not in began, made
        else:
            assert made.status == "interrupted", made
    assert set(began) <= {made.arguments["n"] for made in turn.calls}


def main(wanted, seed):
    rng, trigger = random.Random(seed), Trigger()
    statuses = collections.Counter()
    pipe = subprocess.PIPE
    gunner = subprocess.Popen([sys.executable, "-c", GUNNER], stdin=pipe, stdout=pipe, text=True)
    with (
        gunner,
        Provider(default=model, record=False) as provider,
        tempfile.TemporaryDirectory() as folder,
    ):
        chat = Chat("m", TOOLS, base_url=provider.url, approve=lambda _: True)
        length = min(chat.ask("Go.").duration for _ in range(5))
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGURG)
        while statuses["interrupted turns"] < wanted:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            chat.protocol = rng.choice(["chat", "messages", "responses"])
            chat.reset()
            began.clear(), finished.clear()
            # One time in four, a second Interrupt comes while the first is being dealt with.
            delays = [rng.uniform(0, length * 1.3)] + [rng.uniform(0, 0.002)] * (
                rng.random() < 0.25
            )
            statuses["interrupted turns"] += ask_under_fire(chat, gunner, trigger, delays)
            snapshot = [(c.status, c.content) for turn in chat.turns for c in turn.calls]
            started = len(began)
            gunner.stdout.readline()
            wait_for_workers()
            if not any("still be running" in content for _, content in snapshot):
                assert len(began) == started, "a call started after its turn had ended"
            for turn in chat.turns:
                check(turn, snapshot, statuses)
            assert "write" not in vars(sys.stdout) | vars(sys.stderr)
            assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGURG)) == handlers

            path = os.path.join(folder, "chat.json")
            chat.save(path)
            assert [t.digest for t in Chat.load(path).turns] == [t.digest for t in chat.turns]
            assert chat.ask("Still there?").text == "Yes."
        assert provider.refusals == []
    print(dict(statuses))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
