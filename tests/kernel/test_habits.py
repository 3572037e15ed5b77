"""Editing, re-running and interrupting, in a real kernel."""

import random
import socket
import threading
import time

import pytest
from pages import questions

from nbtools.testing import Failure, Reply, call


def test_a_tool_follows_its_name(kernel, provider):
    kernel.ok("%%tools --timeout 9\ndef f(): return 'old'\ndef g(): ...\ndef h(): ...", cell="t")
    kernel.ok("import nbtools; mine = nbtools.Chat(tools=[f])")
    kernel.ok("def f(n: int): return 'new'\ndel g")
    provider.add(call("f", n=1), "ok", "ok")
    assert kernel.ok("%%ask\n?").turn.calls[0].content == "new"
    assert kernel.value(
        "(current_chat().tools['f'].timeout, mine.tools['f'].schema['required'])"
    ) == (9, ["n"])
    assert "No longer offered: g, h" in kernel.ok("%%tools\ndef f(): ...", cell="t").text
    kernel.ok("%%ask\n?")
    assert [request.tools for request in provider.requests] == [["f", "h"], ["f", "h"], ["f"]]


def test_flags_add_up_and_methods_and_renames_are_followed(kernel):
    kernel.ok("%%tools --serial --timeout 5\ndef f(): ...", "t")
    kernel.ok("%tools add f --confirm")
    assert kernel.value("list(current_chat().tools['f'].flags.values())[:4]") == [
        True,
        False,
        5,
        None,
    ]
    for word in ("old", "new"):
        kernel.ok(f"class Db:\n  def q(self): return '{word}'\ndb = Db()")
        kernel.ok("%tools add db.q" if word == "old" else "pass")
        kernel.ok(f"%%tools\nimport nbtools\n@nbtools.tool(name='{word}')\ndef g(): ...", "t")
    assert kernel.value("current_chat().tools.names()") == ["q", "new"]
    assert kernel.value("current_chat().tools['q']()") == "new"


def test_forgotten_turns_stay_forgotten(kernel, provider):
    provider.add(*"abc")
    kernel.ok("%%ask\nA", "A")
    kernel.ok("%%ask --new\nB", "B")
    kernel.value("current_chat().reset()")
    kernel.ok("%%ask\nC", "C")
    assert questions(provider.requests[-1]) == ["C"]


def test_confirm_is_never_lost_by_accident(kernel):
    kernel.ok("%%tools\ndef drop(): ...", cell="t")
    for source, cell in [
        ("%%tools --confirm\ndef drop(): return 1\n1 / 0", "t"),
        ("def drop(n): ...", None),
        ("%%tools\ndef drop(): ...", "t"),
        ("%%tools\ndef other(): ...", "t"),
        ("del drop", None),
        ("%%tools\ndef drop(): ...", "u"),
        ("%tools add drop", None),
        ("import nbtools\n@nbtools.tool(timeout=3)\ndef drop(): ...", None),
        ("%reload_ext nbtools", None),
        ("alias = drop.fn\n%tools add alias", None),
    ]:
        kernel.run(source, cell)
        assert kernel.value("all(t.confirm for t in current_chat().tools if t.name != 'other')"), (
            source
        )
    kernel.ok("%tools add drop --no-confirm")
    assert not kernel.value("current_chat().tools['drop'].confirm")


def test_a_re_run_cell_replaces_its_own_turn(kernel, provider):
    provider.add(*"abc", Failure(400), *"defghi")
    for cell in "ABC":
        kernel.ok(f"%%ask\n{cell}", cell)
    assert kernel.run("%%ask\nB?", "B").status == "error"
    assert kernel.value("[t.question for t in current_chat().turns]") == ["A", "B?", "C"]
    kernel.ok("%%ask\nB2", "B")
    assert questions(provider.requests[-1]) == ["A", "B2"]
    kernel.ok("%%ask\nC", "C")
    assert questions(provider.requests[-1]) == ["A", "B2", "C"]
    kernel.ok("%%ask --new\nN", "N")
    kernel.ok("%%ask\nM", "M")
    assert questions(provider.requests[-1]) == ["N", "M"]
    kernel.ok("%%ask\nM2", "M")
    assert questions(provider.requests[-1]) == ["N", "M2"]
    kernel.ok("%%ask\nC2", "C")
    assert questions(provider.requests[-1]) == ["A", "B2", "C2"]


def test_several_turns_from_one_cell(kernel, provider):
    provider.add(*"abcd")
    for _ in range(2):
        kernel.ok("for q in 'xy': get_ipython().run_cell_magic('ask', '', q)", "loop")
        assert questions(provider.requests[-1]) == ["x", "y"]


def test_without_cell_ids(kernel, provider):
    provider.add(*"abcd")
    for answers in ([], [], None, None):  # Someone is there, then nobody is, as under nbclient.
        kernel.ok("%%ask\nGo on", answers=answers)
    assert [len(questions(request)) for request in provider.requests] == [1, 1, 2, 3]


TOOLS = """%%tools
import asyncio, sqlite3, time, duckdb
began, ended = [], []
lite, duck = sqlite3.connect(":memory:"), duckdb.connect()
def effect(id: int, seconds: float):
    began.append(id); time.sleep(seconds); ended.append(id)
    return id
def spin(seconds: float):
    end = time.time() + seconds
    while time.time() < end: time.sleep(0.001)
async def nap(seconds: float): await asyncio.sleep(seconds)
def stubborn():
    try: began.append(0); time.sleep(30)
    except: return "swallowed"
def count(): return lite.execute("with recursive c(n) as (select 1 union all select n from c) select count(*) from c").fetchall()
def query(): return duck.execute("select sum(hash(range)) from range(100000000000)").fetchall()
"""


def interrupted(kernel, provider, after=0.3, source="%%ask\nFirst"):
    """Run a turn and a cell queued behind it, and interrupt once the request has arrived."""
    seen = len(provider.requests)

    def interrupt():
        while len(provider.requests) == seen:
            time.sleep(0.002)
        time.sleep(after)
        kernel.manager.interrupt_kernel()

    asked = kernel.send(source, stdin=True)
    queued = kernel.send("import time; time.sleep(0.05)")
    thread = threading.Thread(target=interrupt)
    thread.start()
    kernel.finish(asked, timeout=20)
    kernel.finish(queued)
    thread.join()
    return asked, queued


@pytest.mark.parametrize(
    ("step", "statuses"),
    [
        (Reply("x", delay=30), []),
        (Reply("Hal", [call("nap", seconds=0)], stall=True), []),
        (Failure(429, headers={"retry-after": "60"}), []),
        ([call("effect", id=n, seconds=s) for n, s in enumerate([0, 30, 0])], ["ok", "interrupted", "skipped"]),
        ([call("nap", seconds=0), call("nap", seconds=30), call("spin", seconds=30)], ["ok", "interrupted", "interrupted"]),
        ([call("stubborn"), call("nap", seconds=0)], ["ok", "skipped"]),
        ([call("query")], ["interrupted"]),
        ([call("count")], ["interrupted"]),
    ],
)  # fmt: skip
def test_an_interrupt_at_each_kind_of_wait(kernel, provider, step, statuses):
    kernel.ok(TOOLS)
    provider.add(step, "Back.")
    asked, queued = interrupted(kernel, provider, after=0.6)
    assert (asked.error, queued.status) == ("KeyboardInterrupt", "aborted")
    assert (asked.turn.status, [c.status for c in asked.turn.calls]) == ("interrupted", statuses)
    assert "still be running" not in asked.html
    assert kernel.ok("%%ask\nNext").turn.text == "Back."
    assert (provider.hangups, provider.refusals) == (isinstance(step, Reply), [])


def test_an_interrupt_while_connecting(kernel, provider):
    # Once a listener's queue is full, a further connection waits.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        kernel.ok(f"%chat --base-url 127.0.0.1:{full.getsockname()[1]}")
        timer = threading.Timer(0.7, kernel.manager.interrupt_kernel)
        ran = kernel.run("%%ask\n?", watch=lambda kind, _: kind == "display_data" and timer.start())
    assert (ran.turn.status, ran.turn.rounds[0].retries) == ("interrupted", [])
    provider.add("Back.")
    kernel.ok(f"%chat --base-url {provider.url}")
    assert kernel.ok("%%ask\nNext").turn.text == "Back."


def test_an_interrupt_during_ask_async(kernel, provider):
    kernel.ok(TOOLS)
    provider.add([call("nap", seconds=0), call("nap", seconds=30)], "Back.")
    source = "import nbtools; await nbtools.current_chat().ask_async('?')"
    assert interrupted(kernel, provider, source=source)[0].status == "error"
    assert kernel.ok("%%ask\nNext").turn.text == "Back."
    statuses = kernel.value("[c.status for c in current_chat().turns[0].calls]")
    assert statuses == ["ok", "interrupted"]


def test_an_interrupt_at_the_approval_prompt(kernel, provider):
    kernel.ok("%config NBTools.widget = False")
    kernel.ok("%%tools --confirm\ndef drop(): ...")
    provider.add(call("drop"), "Back.")
    ran = kernel.run("%%ask\n?", answers=[KeyboardInterrupt])
    assert (ran.turn.status, ran.turn.calls[0].status) == ("interrupted", "skipped")
    assert kernel.ok("%%ask\nNext").turn.text == "Back."


def test_interrupts_at_seeded_random_moments(kernel, provider, protocol):
    kernel.ok(TOOLS)
    kernel.ok(f"%chat --protocol {protocol}")
    rng = random.Random(protocol)
    ids = iter(range(10**6))

    def endless(request):
        if request.question == "Next":
            return "Back."
        calls = [call("effect", id=next(ids), seconds=rng.choice([0, 0.01])) for _ in range(2)]
        calls += call("nap", seconds=0.005), call("spin", seconds=0.005)
        return Reply("On.", rng.sample(calls, 4), reasoning="hm", pace=rng.choice([0, 0.0005]))

    provider.add(*[endless] * 5000)
    kernel.ok("%config NBTools.max_rounds = 1000")
    for _ in range(20):
        asked, _ = interrupted(kernel, provider, after=rng.uniform(0, 0.2))
        assert (asked.error, asked.turn.status) == ("KeyboardInterrupt", "interrupted")
        began, ended = kernel.value("(began, ended)")
        assert len(began) == len(set(began))
        for done in (c for c in asked.turn.calls if c.name == "effect"):
            if done.status == "ok":
                assert done.arguments["id"] in ended
            if done.status == "skipped":
                assert done.arguments["id"] not in began
        assert kernel.ok("%%ask\nNext").turn.text == "Back."
    # A request that was cut while it was being sent is not a history that was refused.
    assert [why for why in provider.refusals if "JSON" not in why] == []
    assert kernel.ok("print('streams are back')").text == "streams are back\n"


def test_an_import_that_takes_a_tools_name_withdraws_it(kernel, provider):
    kernel.ok("%%tools\ndef remove(item: str): return 'gone'\ndef keep(): pass")
    kernel.ok("from os import remove")
    provider.add("Hi.")
    for source in ("%%ask\n?", "%tools"):
        assert "remove is no longer offered" in kernel.ok(source).html
    assert provider.requests[0].tools == ["keep"]


def test_an_object_as_a_set_of_tools(kernel, provider):
    shop = "class Shop:\n  def stock(self): return 'x' * 9000\n  def hours(self): return HOURS\nshop = Shop()"
    kernel.ok(shop.replace("HOURS", "9"))
    assert "pass an instance" in kernel.run("%tools add Shop").error
    kernel.ok("%tools add shop --max-result 2,000")
    kernel.ok(shop.replace("HOURS", "10"))
    provider.add([call("stock"), call("hours")], "Done.")
    stock, hours = kernel.ok("%%ask\n?").turn.calls
    assert (1900 < len(stock.content) < 2100, hours.content) == (True, "10")
    assert "0 tools left" in kernel.ok("%tools remove shop").text


def test_a_variable_that_was_bound_anew_is_not_used(kernel, provider):
    kernel.ok("%%tools\nrows = [1, 2]\ndef total(rows: list): return sum(rows)")
    provider.add("Hi.", *[call("total", rows="rows"), "Done."] * 2)
    kernel.ok("%%ask\nLook at {{rows}}")
    kernel.ok("rows = [10, 20]")
    assert "mention it again" in kernel.ok("%%ask\nTotal?").text
    assert kernel.ok("%%ask\nTotal of {{rows}}?").turn.calls[0].content == "30"
