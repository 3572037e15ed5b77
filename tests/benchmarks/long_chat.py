"""Run a chat with large results on a local model, and print how its history was shortened.

python tests/benchmarks/long_chat.py local/smollm2-135m 30 2048

The arguments are the model, the number of turns and the size of the context.
"""

import dataclasses
import random
import sys

from nbtools import Chat
from nbtools.models.local import catalog
from nbtools.view.shortening import left_out

KINDS = [
    ["sales", "rose", "in", "the", "north", "while", "returns", "fell"],
    ["1048576", "3.14159", "2026-01-04", "99"],
    ["销售额", "上升了", "北方地区", "退货"],
]
choices = random.Random(0)


def main(model, turns, context):
    def report() -> str:
        """The latest report."""
        return " ".join(choices.choices(choices.choice(KINDS), k=context // 36))

    catalog.KNOWN[model] = dataclasses.replace(catalog.KNOWN[model], context=context)
    chat = Chat(model, tools=[report], max_tokens=24, temperature=0)
    for number in range(1, turns + 1):
        aside = " ".join(choices.choices(KINDS[0], k=context // 100))
        turn = chat.ask(f"{aside}\nWhat is in report {number}?", choice="report", max_rounds=1)
        tokens = [f"{round.purpose} {round.usage.input}" for round in turn.rounds]
        retries = sum(len(round.retries) for round in turn.rounds)
        shortened = left_out(turn.rounds[-1].shortening)
        print(number, turn.status, len(turn.calls), tokens, f"{retries} retries", shortened)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
