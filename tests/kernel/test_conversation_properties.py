"""Whatever is done to a notebook, each request holds the turns of the questions above it."""

import itertools
import os
import random

import pytest
from pages import Page

from nbtools.testing import Failure, Provider, Reply

STEPS = int(os.environ.get("NBTOOLS_CASES", 130))
SEEDS = [os.environ["NBTOOLS_SEED"]] if "NBTOOLS_SEED" in os.environ else ["a", "b", "c"]
WEIGHTS = {
    "insert": 8,
    "delete": 3,
    "undo_delete": 1,
    "move": 4,
    "edit": 3,
    "run": 6,
    "run_all": 1,
    "interrupt": 1,
    "fail": 2,
    "spoil": 1,
    "save": 3,
    "restart": 1,
    "resume": 2,
}


class User:
    """Acts on a page at random, and keeps an account of its own of what each cell holds."""

    def __init__(self, page, provider, seed):
        self.page, self.provider = page, provider
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.shown = {}
        """By cell: whether it starts afresh, its question, and the start of its answer."""
        self.in_file = {}
        self.in_kernel = {}
        self.has_run = set()
        self.edited = set()
        self.bin = []
        self.requests = 0
        page.run(page.setup)

    def _source(self):
        flags = "--new" if self.random.random() < 0.1 else ""
        return f"%%ask {flags}\n问题 {next(self.numbers)}"

    def _place(self):
        return self.random.randint(1, len(self.page.cells))

    def _any(self):
        if len(self.page.cells) == 1:
            self.insert()
        return self.random.choice(self.page.cells[1:])

    def _expected(self, asking):
        messages = []
        for cell in self.page.cells[: self.page.cells.index(asking)]:
            afresh, *turn = self.in_kernel.get(cell, (False,))
            messages = turn if afresh else messages + turn
        return [] if "--new" in asking.source else messages

    def _run(self, cell, reply=None, answer=None, watch=None):
        answer = answer or f"answer {next(self.numbers)}."
        question = cell.source.partition("\n")[2]
        expected = [*self._expected(cell), question]
        self.provider.add(reply or answer)
        self.page.run(cell, watch)
        self.requests += 1
        assert len(self.provider.requests) == self.requests
        sent = [message["content"] for message in self.provider.requests[-1].body["messages"]]
        assert sent[::2] == expected[::2]
        assert all(map(str.startswith, sent[1::2], expected[1::2])), (sent, expected)
        self.shown[cell] = self.in_kernel[cell] = ("--new" in cell.source, question, answer)
        self.has_run.add(cell)

    def insert(self):
        self._run(self.page.add(self._source(), self._place()))

    def delete(self):
        self.bin.append(self._any())
        self.page.delete(self.bin[-1])

    def undo_delete(self):
        if self.bin:
            self.page.cells.insert(self._place(), self.bin.pop())

    def move(self):
        cell = self._any()
        self.page.move(cell, self.random.randint(1, len(self.page.cells) - 1))

    def edit(self):
        cell = self._any()
        first_line = cell.source.partition("\n")[0]
        cell.source = f"{first_line}\n问题 {next(self.numbers)}"

    def run(self):
        self._run(self._any())

    def run_all(self):
        self.page.run(self.page.setup)
        for cell in self.page.cells[1:]:
            self._run(cell)

    def interrupt(self):
        partial = f"half{next(self.numbers)}"
        pending = [self.page.kernel.manager.interrupt_kernel]

        def once_it_shows(kind, content):
            if kind == "update_display_data" and partial in str(content) and pending:
                pending.pop()()

        self._run(self._any(), Reply(partial, stall=True), partial, once_it_shows)

    def fail(self):
        self._run(self._any(), Failure(400, "no"), "[No answer")

    def spoil(self):
        """Run a cell with a slip that stops it before any request, and then take the slip out."""
        cell = self._any()
        source = cell.source
        cell.source += " {{undefined}}"
        assert self.page.run(cell).status == "error"
        cell.source = source
        self.shown[cell] = self.in_kernel[cell] = ("--new" in source,)
        self.has_run.add(cell)

    def save(self):
        self.page.save()
        self.in_file = {cell: self.shown[cell] for cell in self.page.cells[1:]}

    def restart(self):
        self.page.restart()
        self.page.run(self.page.setup)
        self.in_kernel = {}
        self.has_run = set()

    def resume(self):
        ran = self.page.scratch("%chat --resume")
        if all(len(held) == 1 for held in self.in_file.values()):
            assert "no saved turns" in ran.error
            return
        assert ran.status == "ok", ran.error
        self.in_kernel |= {c: held for c, held in self.in_file.items() if c not in self.has_run}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_request_holds_the_turns_above(tmp_path, cache, seed):
    with Provider() as provider:
        setup = f"%load_ext nbtools\n%chat scripted --base-url {provider.url}"
        with Page(tmp_path, setup) as page:
            user = User(page, provider, seed)
            steps = user.random.choices(list(WEIGHTS), WEIGHTS.values(), k=STEPS)
            for step in steps:
                getattr(user, step)()
        assert user.requests > STEPS / 3 and provider.refusals == []
