"""A map whose tool has effects, to be killed and run again: killed_map.py URL ROWS WORKERS."""

import os
import sys
from dataclasses import dataclass

from nbtools import Chat, tool

url, rows, workers = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
outbox = os.open("outbox", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
sent = []


@dataclass
class Receipt:
    number: int


@tool(parallel=True)
def send(number: int):
    sent.append(number)
    os.write(outbox, b"%d\n" % number)
    return f"sent {number}"


turns = Chat("m", [send], base_url=url).map(map(str, range(rows)), Receipt, workers)
assert [turn.value for turn in turns] == [Receipt(number) for number in range(rows)]
for number, turn in enumerate(turns):
    if turn.calls[0].status != "ok":
        print("in doubt:", number, turn.calls[0].status)
