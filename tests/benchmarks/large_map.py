"""The peak memory of a process that runs one large map: python large_map.py [ROWS] [--tool].

It then runs the same call again from the saved file, in a process of its own.
"""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from nbtools import Chat
from nbtools.testing import Provider, call


@dataclass
class Rating:
    number: int
    reason: str


def look_up(number: int):
    return f"Order {number} was delivered."


def answer(request):
    number = int(request.question.split()[-1])
    if "look_up" in request.tools and not request.results:
        return call("look_up", number=number)
    return call("Rating", number=number, reason=f"Order {number} came on time.")


def run_map(url, rows, tools, path):
    began = time.process_time()
    prompts = [f"Rate the review of order {number}" for number in range(rows)]
    turns = Chat("m", tools, base_url=url, stream=False).map(prompts, Rating, 4, save=path)
    assert all(turn.value.number == number for number, turn in enumerate(turns))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{rows:,} rows: peak {peak:.0f} MB, {time.process_time() - began:.0f} s of CPU")


def main():
    with_tool = "--tool" in sys.argv
    arguments = [argument for argument in sys.argv[1:] if argument != "--tool"]
    if len(arguments) == 3:
        url, rows, path = arguments
        run_map(url, int(rows), [look_up] if with_tool else [], path)
        return
    rows = arguments[0] if arguments else "200000"
    provider = Provider(default=answer, record=False, strict=False)
    with provider, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, provider.url, rows, f"{folder}/rows.jsonl"]
        for _ in range(2):
            subprocess.run(command + (["--tool"] if with_tool else []), check=True)


if __name__ == "__main__":
    main()
