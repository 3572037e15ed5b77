"""Run a map through an outage in real time, and count what it cost.

python tests/benchmarks/outage.py --rows 400 --seconds 20 --status 503
"""

import argparse
import collections
import time

from nbtools import Chat, tool
from nbtools.testing import Failure, Provider, Reply, call


class Server:
    """Goes down when a quarter of the rows have been asked."""

    def __init__(self, options):
        self.options = options
        self.answered = 0
        self.refused = 0
        self.back_at = None
        self.noticed_after = None

    def answer(self, request):
        now = time.monotonic()
        if self.back_at is None and self.answered >= self.options.rows // 2:
            self.back_at = now + self.options.seconds
        if self.back_at is not None and now < self.back_at:
            self.refused += 1
            return Failure(self.options.status, "The server is overloaded.")
        if self.back_at is not None and self.noticed_after is None:
            self.noticed_after = now - self.back_at
        self.answered += 1
        if request.results:
            return Reply(request.question, delay=0.05)
        return Reply(calls=[call("mail", to=request.question)], delay=0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--status", type=int, default=503)
    parser.add_argument("--concurrency", type=int, default=8)
    options = parser.parse_args()
    mailed = []

    def mail(to: str):
        mailed.append(to)

    server = Server(options)
    prompts = [str(row) for row in range(options.rows)]
    with Provider(default=server.answer) as provider:
        chat = Chat("scripted", [tool(mail, parallel=True)], base_url=provider.url)
        turns = chat.map(prompts, concurrency=options.concurrency, resume=False)
    print("rows:", dict(collections.Counter(turn.status for turn in turns)))
    print("right answers:", [turn.text for turn in turns] == prompts)
    print("calls repeated:", len(mailed) - len(set(mailed)))
    print("requests during the outage:", server.refused)
    print(f"seconds until its end was noticed: {server.noticed_after:.1f}")


if __name__ == "__main__":
    main()
