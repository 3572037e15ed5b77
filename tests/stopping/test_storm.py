"""Interrupts at random moments. `storm.py` says what is checked after each."""

import ast
import os
import subprocess
import sys
from pathlib import Path

INTERRUPTS = 3000 if os.environ.get("CI") else 300


def test_no_interrupt_hangs_a_chat_or_makes_its_record_untrue():
    script = Path(__file__).with_name("storm.py")
    ran = subprocess.run([sys.executable, script, str(INTERRUPTS)], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    seen = ast.literal_eval(ran.stdout)
    assert seen["interrupted turns"] == INTERRUPTS
    assert all(seen[status] for status in ("ok", "skipped", "interrupted"))
