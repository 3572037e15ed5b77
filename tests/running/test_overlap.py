"""Which calls overlap, what the others are promised, and how a call is stopped."""

import asyncio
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

from nbtools import tool
from nbtools.running import overlap
from nbtools.testing import call
from nbtools.tools.names import Names, ResultCounts

PRELUDE = """
import asyncio, datetime, enum, functools, json, math, os, random, re, time, urllib.parse
import httpx, requests
from dataclasses import dataclass
from pathlib import Path
from time import sleep
from requests import post
from pydantic import BaseModel
from nbtools import ToolError
RATE, NAMES, TABLE, LOG, CLIENT = 1.5, ("a", ("b",)), {"a": 1}, [], object()
WORD, add = re.compile("a"), LOG.append
class Unit(enum.Enum):
    C = 1
@dataclass
class Point:
    x: int
    def double(self): return self.x * 2
class Order(BaseModel):
    n: int
class Counter:
    seen = []
@dataclass
class Logged:
    x: int
    def __post_init__(self): LOG.append(self.x)
def pure(n): return n if n < 1 else pure(n - 1)
def impure(): LOG.append(1)
def logged(fn):
    @functools.wraps(fn)
    def wrapper(): LOG.append(1); return fn()
    return wrapper
"""
SAFE = [
    "def f(): time.sleep(0); sleep(0); print(RATE, NAMES); return [math.sqrt(n) for n in range(3)]",
    "def f(): return json.dumps({'at': datetime.datetime.now().isoformat()}), WORD.match('a')",
    "def f(): d = {}; d['a'] = pure(3); raise ToolError(urllib.parse.quote(str(d)))",
    "def f():\n  import time\n  try: time.sleep(0)\n  except ValueError: pass",
    "async def f(): await asyncio.sleep(0)",
    "def f(): return httpx.get('u').json(), requests.get('u').text",
    "async def f():\n  async with httpx.AsyncClient() as c: return await c.get('u')",
    "def f(): return Point(1).double(), Unit.C, Order(n=1)",
    "def f(p: Point = None, o: Order = None, u: Unit = Unit.C): return p",
    "f = functools.partial(pure, 2)",
]
ALONE = {
    "def f(): return TABLE['a']": "TABLE",
    "def f(): global RATE; RATE += 1": "RATE",
    "def f(): return [impure() for _ in 'a']": "LOG, through impure",
    "def f(): add(1)": "add",
    "def f(): return open('x').read()": "open",
    "def f(): return random.random()": "random",
    "def f(): os.remove('x')": "os",
    "def f(): import sqlite3": "sqlite3",
    "def f(): return json.codecs.open('x')": "json",
    "def f(): httpx.post('u')": "post",
    "def f(): post('u')": "post",
    "def f(): requests.Session().delete('u')": "delete",
    "def f(): getattr(httpx, 'post')('u')": "getattr",
    "def f(): import httpx; httpx.request('POST', 'u')": "request",
    "async def f(): await asyncio.create_subprocess_shell('x')": "create_subprocess_shell",
    "def f(): Counter.seen.append(1)": "Counter",
    "def f(): Logged(1)": "LOG",
    "def f(): f.n = 1": "attribute n",
    "def f(): pure.__globals__['LOG'].append(1)": "__globals__",
    "def f(seen=[]): seen.append(1)": "default",
    "def f(path: Path = None): path.write_text('')": "path",
    "def make():\n  n = 0\n  def f():\n    nonlocal n; n += 1\n  return f\nf = make()": "changes n",
    "@logged\ndef f(): pass": "LOG",
    "@functools.cache\ndef f(): pass": "not a plain function",
    "f = Point(1).double": "method",
}


def why_alone(source, monkeypatch):
    module = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", module)
    exec(PRELUDE + source, vars(module))
    made = tool(module.f)
    given = {"p": {"x": 1}, "o": {"n": 1}, "path": "x"}
    arguments = {name: given[name] for name in made.schema["properties"] if name in given}
    return overlap.why_alone(made, made.signature.bind(arguments, Names([], ResultCounts())), [])


@pytest.mark.parametrize("source", SAFE)
def test_safe_tools_may_overlap(source, monkeypatch):
    assert why_alone(source, monkeypatch) == ""


@pytest.mark.parametrize("source", ALONE)
def test_anything_else_runs_alone_and_says_why(source, monkeypatch):
    assert ALONE[source] in why_alone(source, monkeypatch)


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
