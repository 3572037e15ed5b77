"""Across the rows of a map, a reader sees only what it could see in a plain loop."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from notebook_cells import run_cell

from nbtools import tool
from nbtools.running.overlap import Overlap, Seat
from nbtools.running.overlap.gate import Gate
from nbtools.stopping.token import CancelToken, Stopped
from nbtools.testing import call
from nbtools.tools.binding import Bound

WORLD = """
import contextlib, mimetypes, os, time
from pathlib import Path
from unittest import mock
import pandas as pd
@contextlib.contextmanager
def zone(name):
    with mock.patch.dict("os.environ", TZ=name):
        time.tzset()
        yield
    time.tzset()
def read(pause: float):
    time.sleep(pause)
    return {read}
def write():
    with {change}:
        time.sleep(0.02)
"""
# Each writer changes something for a moment, by a way that its source does not show.
CHANGES = {
    "mock.patch.dict('os.environ', SHOP='test')": "os.getenv('SHOP')",
    "mock.patch.dict('os.environ', HOME='/test')": "str(Path.home())",
    "contextlib.chdir('..')": "os.getcwd()",
    "zone('XYZ-8')": "time.localtime(0).tm_hour",
    "pd.option_context('display.precision', 1)": "str(pd.Series([1.2345]))",
    "mock.patch('mimetypes.MimeTypes.guess_type')": "str(mimetypes.guess_type('a.txt'))",
}


def rows_of(make, tools, replies):
    """Row n makes the calls of `replies[n]`."""

    def reply(request):
        return "ok" if request.results else next(pending)

    pending = iter(replies)
    chat = make(*[reply] * 2 * len(replies), tools=tools)
    return [each for turn in chat.map(["?"] * len(replies)) for each in turn.calls]


@pytest.mark.parametrize("change", CHANGES)
def test_readers_overlap_and_give_a_plain_loops_results_beside_an_unknown_writer(make, change):
    names = run_cell(WORLD.format(change=change, read=CHANGES[change]))
    names["write"]()
    in_a_loop = names["read"](0)
    reading = [call("read", pause=pause) for pause in (0.03, 0.02, 0.01)]
    calls = rows_of(make, [names["read"], names["write"]], [reading, [call("write")]] * 4)
    reads = [each for each in calls if each.name == "read"]
    assert [(each.value, each.alone) for each in reads] == [(in_a_loop, None)] * 12


def test_a_tool_that_is_marked_parallel_does_not_wait_for_one_that_runs_alone(make):
    meeting = threading.Barrier(2, timeout=5)
    tools = [tool(lambda: meeting.wait(), "a", parallel=True), tool(lambda: meeting.wait(), "b")]
    calls = rows_of(make, tools, [[call("a")], [call("b")]])
    assert {each.value for each in calls} == {0, 1}


@pytest.mark.parametrize(
    ("body", "disturbs"),
    [
        ("LOG.append(1)", False),
        ("LOG.append(1); os.chdir('..')", True),
        ("global LOG; LOG = []", True),
        ("os.environ['A'] = 'b'", True),
        ("open('x', 'w')", True),
        ("httpx.post('u')", True),
    ],
)
def test_only_a_call_that_changes_more_than_data_keeps_readers_out(body, disturbs):
    made = tool(run_cell(f"import httpx, os\nLOG = []\ndef f(): {body}")["f"])
    verdict = Overlap([made]).judge(made, Bound({}), [])
    assert verdict.alone
    assert verdict.disturbs == disturbs


def test_a_call_that_waited_is_judged_by_what_is_bound_after_the_wait():
    names = run_cell("SOURCE = 'ab'\ndef read(): return list(SOURCE)")
    made = tool(names["read"])
    overlap = Overlap([made])
    token = WatchedToken()
    with ThreadPoolExecutor(1) as pool, Seat(overlap, CancelToken()).alone():
        verdict = pool.submit(Seat(overlap, token).admit, made, Bound({}), [])
        assert token.waiting.wait(5)
        names["SOURCE"] = iter("ab")
    assert verdict.result().reason == "it uses SOURCE"


class WatchedToken(CancelToken):
    """Says when its owner has begun to wait."""

    def __init__(self):
        super().__init__()
        self.waiting = threading.Event()

    def wait(self, *args):
        self.waiting.set()
        return super().wait(*args)


def queue_up(pool, gate, disturbs, passed):
    def go():
        with gate.passing(disturbs, token):
            passed.append(disturbs)

    token = WatchedToken()
    future = pool.submit(go)
    assert token.waiting.wait(5)
    return token, future


def test_newcomers_gather_by_kind_behind_those_that_wait():
    gate, passed = Gate(), []
    with ThreadPoolExecutor(4) as pool, gate.passing(False, CancelToken()):
        for disturbs in (True, False, True, False):
            queue_up(pool, gate, disturbs, passed)
        assert passed == []
    assert passed == [True, True, False, False]


def test_a_stop_ends_the_wait_and_gives_up_the_place():
    gate, passed = Gate(), []
    with ThreadPoolExecutor(1) as pool, gate.passing(False, CancelToken()):
        token, future = queue_up(pool, gate, True, passed)
        token.cancel("failure")
        with pytest.raises(Stopped):
            future.result(5)
        with gate.passing(False, CancelToken()):
            assert passed == []
