"""A map survives SIGKILL. NBTOOLS_KILLED_ROWS=20000 runs this at full size."""

import os
import random
import re
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

from nbtools.testing import Provider, call

ROWS = int(os.environ.get("NBTOOLS_KILLED_ROWS", "200"))
WORKERS = 8
KILLS = 5


def test_five_kills_lose_no_row_and_repeat_no_call(tmp_path, journals):
    moments = sorted(random.Random(18).sample(range(2 * ROWS - 2 * WORKERS), KILLS))
    asked = []
    lock = threading.Lock()
    child = None

    def answer(request):
        with lock:
            asked.append(request.question)
            if moments and len(asked) > moments[0] and child not in killed:
                moments.pop(0)
                killed.append(child)
                child.kill()
        if request.results:
            return call("Receipt", number=int(request.question))
        return call("send", number=int(request.question))

    killed, printed, ends = [], "", []
    script = Path(__file__).with_name("killed_map.py")
    with Provider(default=answer, record=False) as provider:
        command = [sys.executable, script, provider.url, str(ROWS), str(WORKERS)]
        for _ in range(KILLS + 1):
            with lock:
                child = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            printed += child.communicate()[0]
            ends.append(child.returncode)
        assert provider.refusals == []

    sent = Counter(map(int, (tmp_path / "outbox").read_text().split()))
    in_doubt = set(map(int, re.findall(r"in doubt: (\d+) interrupted", printed)))
    named = set(map(int, re.findall(r"send in turns\[(\d+)\]", printed)))
    wasted = len(asked) - 2 * ROWS
    print(printed, f"{wasted} requests wasted, {ROWS - len(sent)} calls in doubt had no effect")
    assert ends == [-9] * KILLS + [0]
    assert max(sent.values()) == 1
    assert set(range(ROWS)) - set(sent) <= in_doubt == named
    assert 0 <= wasted <= KILLS * WORKERS
    assert list(journals.iterdir()) == []
