"""Which calls overlap, what the others are promised, and how a call is stopped."""

import asyncio
import dataclasses
import decimal
import itertools
import logging
import sqlite3
import sys
import threading
import time
import types

import duckdb
import pytest

from nbtools import formatter, tool
from nbtools.results import formatters
from nbtools.testing import call


@pytest.fixture(params=["ask", "ask_async", "map"])
def ask(request, make):
    def go(calls, *tools):
        chat = make(calls, "ok", tools=tools)
        if request.param == "map":
            return chat.map(["?"])[0].calls
        return (chat.ask("?") if request.param == "ask" else asyncio.run(chat.ask_async("?"))).calls

    return go


def wait(seconds: float):
    print("waiting", seconds)
    time.sleep(seconds)
    return seconds


async def nap(seconds: float):
    print("waiting", seconds)
    await asyncio.sleep(seconds)
    return seconds


def test_safe_calls_overlap_and_keep_their_order_and_prints(ask, provider):
    waits = [0.5 - n / 100 for n in range(16)]
    calls = ask(
        [call(name, seconds=s) for name, s in zip(itertools.cycle(["wait", "nap"]), waits)],
        wait,
        nap,
    )
    assert max(c.started for c in calls) < min(c.ended for c in calls)
    assert provider.requests[1].results == [str(s) for s in waits]
    assert [c.output for c in calls] == [f"waiting {s}\n" for s in waits]


def test_a_lone_call_is_a_barrier_on_the_callers_thread(ask):
    def where():
        return threading.get_ident()

    pause = call("wait", seconds=0.05)
    before, _, middle, after = ask([pause, pause, call("where"), pause], wait, where)
    assert middle.value == threading.get_ident()
    assert before.ended <= middle.started <= middle.ended <= after.started


def test_shared_state_gives_what_a_plain_loop_would(ask):
    hidden = types.ModuleType("hidden")
    hidden.con, duck, state = sqlite3.connect(":memory:"), duckdb.connect(), {"n": 0}

    def lite(n: int):
        return hidden.con.execute("select ?", [n])

    def quack(n: int):
        return duck.execute("select ?", [n]).fetchone()[0]

    async def bump(n: int):
        seen = state["n"]
        await asyncio.sleep(0.001)
        state["n"] = seen + 1
        return seen

    calls = ask(
        [call(name, n=n) for n in range(8) for name in ("lite", "quack", "bump")], lite, quack, bump
    )
    assert [c.value for c in calls] == [value for n in range(8) for value in ([(n,)], n, n)]
    hidden.con.close()


def test_the_flags_overrule(ask):
    meeting = threading.Barrier(2, timeout=5)
    calls = [call("meet")] * 2 + [call("wait", seconds=0.02)] * 2
    a, b, c, d = ask(
        calls, tool(lambda: meeting.wait(), "meet", parallel=True), tool(wait, parallel=False)
    )
    assert {a.value, b.value} == {0, 1}
    assert c.ended <= d.started


def test_workers_keep_the_callers_context_and_log_lines(ask):
    logger = logging.Logger("tools")
    logger.addHandler(logging.StreamHandler(sys.stderr))

    def third(n: int):
        logger.warning("call %s", n)
        return str(decimal.Decimal(1) / 3)

    with decimal.localcontext(prec=3):
        calls = ask([call("third", n=n) for n in range(4)], tool(third, parallel=True))
    assert [(c.value, c.output) for c in calls] == [("0.333", f"call {n}\n") for n in range(4)]


@pytest.mark.parametrize("parallel", [True, False])
def test_system_exit_is_a_tool_error(ask, parallel):
    async def leave_later():
        sys.exit(3)

    tools = (
        tool(lambda: sys.exit(3), "leave", parallel=parallel),
        tool(leave_later, parallel=parallel),
    )
    calls = ask([call("leave"), call("leave_later")], *tools)
    assert [(c.status, c.content) for c in calls] == [("error", "SystemExit: 3")] * 2


@pytest.mark.parametrize("parallel", [True, False])
def test_time_outs(ask, parallel):
    def spin():
        while True:
            try:
                sum(range(10))
            except Exception:
                continue

    tools = [tool(fn, timeout=0.2, parallel=parallel) for fn in (wait, nap, spin)]
    calls = [
        call("wait", seconds=20),
        call("nap", seconds=20),
        call("spin"),
        call("wait", seconds=0),
    ]
    asleep, *others, quick = ask(calls, *tools)
    assert [c.status for c in (asleep, *others, quick)] == ["timeout"] * 3 + ["ok"]
    assert asleep.output == "waiting 20.0\n"
    # Only a sleep on a worker thread is out of reach.
    assert ("still be running" in asleep.content) == parallel


def test_a_time_out_reaches_into_sqlite(ask):
    con = sqlite3.connect(":memory:")

    def forever():
        return con.execute(
            "with recursive c(n) as (select 1 union all select n from c) select count(*) from c"
        ).fetchone()

    assert ask([call("forever")], tool(forever, timeout=0.1))[0].status == "timeout"
    assert con.execute("select 1").fetchone() == (1,)
    con.close()


def test_what_a_tool_builds_and_a_formatter_reads_go_as_in_a_plain_loop(ask, monkeypatch):
    monkeypatch.setattr(formatters, "_formatters", {})
    numbers = itertools.count()
    con = sqlite3.connect(":memory:")

    @dataclasses.dataclass
    class Ticket:
        id: int = dataclasses.field(default_factory=lambda: next(numbers))

    @dataclasses.dataclass
    class Row:
        n: int

    formatter(Row)(lambda row: con.execute("select ? * 2", [row.n]).fetchone()[0])

    def ticket(seconds: float):
        time.sleep(seconds)
        return Ticket().id

    def row(n: int):
        return Row(n)

    tickets = [call("ticket", seconds=s) for s in (0.06, 0.03, 0)]
    calls = ask([*tickets, call("row", n=4), call("row", n=5)], ticket, row)
    assert [c.content for c in calls] == ["0", "1", "2", "row_1: 8", "row_2: 10"]
    con.close()


@pytest.mark.parametrize("store", ["dict", "file", "global"])
def test_no_row_of_a_map_sees_another_rows_change_half_done(make, tmp_path, store):
    path = tmp_path / "state"
    path.write_text("whole")
    state = {"is": "whole"}
    word = "whole"

    def write():
        nonlocal word
        for word in ("half", "whole"):
            state["is"] = word
            path.write_text(word)
            time.sleep(0.02)

    readers = {
        "dict": lambda: state["is"],
        "file": lambda: path.read_text(),
        "global": lambda: word,
    }
    both = [call("write"), call("read"), call("read")]
    chat = make(
        *[lambda request: "ok" if request.results else both] * 12,
        tools=[write, tool(readers[store], "read")],
    )
    reads = [c for turn in chat.map(["?"] * 6) for c in turn.calls if c.name == "read"]
    assert [c.value for c in reads] == ["whole"] * 12
    assert (reads[0].alone is not None) == (store == "dict")
