"""Time-outs and Interrupts in the corners: inner chats, other threads, event loops and forks."""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import signal
import socket
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
import pytest

from nbtools import Chat, ConfigError, tool
from nbtools.running import runner
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken
from nbtools.stopping.watchdog import Watch
from nbtools.testing import Provider, Reply, call
from nbtools.util.threads import spawn


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


running = []


@pytest.fixture
def expire_when(monkeypatch):
    """Have time-outs fall due when a condition holds, since a loaded machine keeps no time."""

    def patch(condition):
        def cancel_after(token, _):
            return Watch(condition, lambda: token.cancel("timeout"))

        monkeypatch.setattr(CancelToken, "cancel_after", cancel_after)

    running.clear()
    return patch


def spin():
    running.append(1)
    while True:
        time.sleep(0.01)


async def nap():
    running.append(1)
    await asyncio.sleep(600)


async def quick():
    return "quick"


INNER_STEPS = {
    "alone": call("spin_alone"),
    "overlapping": [call("spin"), call("spin")],
    "async": call("nap"),
    "streaming": Reply("Hal", stall=True),
}


@pytest.mark.parametrize("outer", ["alone", "overlapping", "async", "awaiting"])
@pytest.mark.parametrize("inner", INNER_STEPS)
def test_a_time_out_stops_an_inner_chat(make, outer, inner, tmp_path, expire_when):
    with Provider(INNER_STEPS[inner], "Back.") as other:
        under_way = {"alone": 1, "overlapping": 2, "async": 1, "streaming": 0}[inner]
        expire_when(lambda: bool(other.requests) and len(running) >= under_way)
        tools = [tool(spin, "spin_alone", parallel=False), tool(spin, parallel=True), nap]
        helper = Chat("m", tools, base_url=other.url)

        def blocking():
            return helper.ask("?").text

        async def blocking_a_loop():
            return helper.ask("?").text

        async def awaiting():
            return (await helper.ask_async("?")).text

        fn = {"async": blocking_a_loop, "awaiting": awaiting}.get(outer, blocking)
        consult = tool(fn, "consult", timeout=1, parallel=outer != "alone")
        turn = make([call("consult"), call("quick")], "Done.", tools=[consult, quick]).ask("?")
        assert ([c.status for c in turn.calls], turn.status) == (["timeout", "ok"], "done")

        while not helper.turns:
            time.sleep(0.01)
        (stopped,) = helper.turns
        assert (stopped.status, len(other.requests)) == ("interrupted", 1)
        for made in stopped.calls:
            assert made.status == "interrupted" and "timed out" in made.content
        helper.save(tmp_path / "inner.json")
        assert Chat.load(tmp_path / "inner.json").turns[0].status == "interrupted"
        assert (helper.ask("Again?").text, other.refusals) == ("Back.", [])


def test_an_inner_chats_own_time_out_leaves_the_outer_call_alone(make):
    helper = make(tools=[tool(spin, timeout=0.05, parallel=False)])
    consult = tool(lambda: helper.ask("?").calls[0].status, "consult", timeout=60)
    turn = make(call("consult"), call("spin"), "a", "b", tools=[consult]).ask("?")
    assert (turn.calls[0].status, turn.calls[0].value) == ("ok", "timeout")


def test_an_interrupt_in_an_inner_chat_ends_both_turns(make):
    helper = make(tools=[tool(lambda: (interrupt(), spin()), "press", parallel=False)])
    chat = make(call("consult"), call("press"), tools=[tool(lambda: helper.ask("?"), "consult")])
    with pytest.raises(KeyboardInterrupt):
        chat.ask("?")
    turns = chat.turns + helper.turns
    assert [(t.status, t.calls[0].status) for t in turns] == [("interrupted", "interrupted")] * 2


@pytest.mark.parametrize("calls", [1, 2])
@pytest.mark.parametrize("where", ["main", "thread", "no SIGURG"])
def test_a_time_out_does_not_wait_for_a_sleep(make, monkeypatch, calls, where):
    def sleep():
        time.sleep(40)

    chat = make([call("sleep")] * calls, "Done.", tools=[tool(sleep, timeout=0.1)])
    if where == "no SIGURG":
        monkeypatch.setattr(signals, "WAKE", None)
    turn = spawn(lambda: chat.ask("?")).result(20) if where == "thread" else chat.ask("?")
    assert [c.status for c in turn.calls] == ["timeout"] * calls and turn.duration < 20


@pytest.mark.parametrize("parallel", [True, False])
def test_a_time_out_is_sent_again_to_a_tool_that_swallows_it(make, parallel):
    def stubborn():
        try:
            spin()
        except BaseException:
            spin()
        finally:
            ended.set()

    ended = threading.Event()
    tools = [tool(stubborn, timeout=0.05, parallel=parallel)]
    turn = make([call("stubborn"), call("unknown")], "Done.", tools=tools).ask("?")
    assert turn.calls[0].status == "timeout" and ended.wait(10)


def test_a_tool_cleans_up_in_peace_after_an_interrupt(make):
    steps = []

    def careful():
        try:
            interrupt()
            spin()
        except KeyboardInterrupt:
            time.sleep(0.4)
            steps.append("cleaned up")
            raise

    chat = make(call("careful"), tools=[careful])
    with pytest.raises(KeyboardInterrupt):
        chat.ask("?")
    assert (steps, chat.turns[0].calls[0].summary) == (["cleaned up"], "Interrupted")


@pytest.mark.parametrize("how", ["spinning", "stuck"])
def test_an_async_tool_that_blocks_its_loop_holds_up_no_other(make, how):
    release = threading.Event()

    async def hog():
        spin() if how == "spinning" else release.wait(60)

    tools = [tool(hog, timeout=0.1, parallel=True), quick]
    hogged, queued = make([call("hog"), call("quick")], "Done.", tools=tools).ask("?").calls
    assert (hogged.status, queued.status) == ("timeout", "ok")
    assert ("still be running" in hogged.content) == (how == "stuck")
    assert make(call("quick"), "Done.", tools=[quick]).ask("?").calls[0].value == "quick"
    release.set()


def test_a_queued_async_call_never_starts_after_an_interrupt(make):
    hogging, release, started, loops = threading.Event(), threading.Event(), [], []

    async def hog():
        loops.append(asyncio.get_running_loop())
        hogging.set()
        time.sleep(0.1)
        interrupt()
        release.wait(60)

    async def send():
        started.append(1)

    tools = [tool(hog, parallel=True), tool(send, parallel=True, confirm=True)]
    chat = make([call("hog"), call("send")], tools=tools, approve=lambda _: hogging.wait(10))
    with pytest.raises(KeyboardInterrupt):
        chat.ask("?")
    release.set()
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0.05), loops[0]).result(10)
    assert (started, [c.status for c in chat.turns[0].calls]) == ([], ["interrupted", "skipped"])


def test_a_lookup_that_cannot_be_stopped_is_left_behind(make, provider, monkeypatch):
    release, connect = threading.Event(), socket.create_connection

    def slow_lookup(*args, **kwargs):
        monkeypatch.undo()
        interrupt()
        release.wait(60)
        return connect(*args, **kwargs)

    chat = make("Only this.")
    monkeypatch.setattr(socket, "create_connection", slow_lookup)
    with pytest.raises(KeyboardInterrupt):
        chat.ask("first")
    release.set()
    assert chat.ask("second").text == "Only this."
    assert [t.status for t in chat.turns] == ["interrupted", "done"]
    assert [request.question for request in provider.requests] == ["second"]


def test_a_failing_approval_stops_the_calls_under_way(make):
    started = threading.Event()

    def approve(_):
        started.wait(10)
        raise ValueError("no screen")

    tools = [
        tool(lambda: (started.set(), spin()), "busy", parallel=True),
        tool(quick, confirm=True),
    ]
    chat = make([call("busy"), call("quick")], tools=tools, approve=approve)
    with pytest.raises(ValueError, match="no screen"):
        chat.ask("?")
    busy, unapproved = chat.turns[0].calls
    assert (busy.status, unapproved.status) == ("interrupted", "skipped")
    assert "by the user" not in busy.content


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_async_tools_and_time_outs_work_in_a_fork(make):
    script = [call("quick"), call("nap")], "Done."
    chat = make(*script, *script, tools=[quick, tool(nap, timeout=0.05)])

    def ask():
        assert [c.status for c in chat.ask("?").calls] == ["ok", "timeout"]

    ask()
    child = multiprocessing.get_context("fork").Process(target=ask, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_no_more_than_the_cap_run_at_once(make):
    meeting = threading.Barrier(runner.MOST_AT_ONCE, timeout=20)
    meet = tool(lambda: (meeting.wait(), time.sleep(0.05)), "meet", parallel=True)
    calls = make([call("meet")] * 128, "Done.", tools=[meet]).ask("?").calls
    assert {c.status for c in calls} == {"ok"}
    assert max(sum(o.started <= c.started < o.ended for o in calls) for c in calls) == 64


def test_dropped_chats_close_their_sockets():
    def connected():
        ours = psutil.Process().net_connections()
        return [c for c in ours if c.raddr and c.raddr.port in ports and c.status == "ESTABLISHED"]

    servers = [Provider(call("quick"), "Hi.") for _ in range(20)]
    ports = {int(server.url.split(":")[2].split("/")[0]) for server in servers}
    chats = [Chat("m", [quick], base_url=server.url) for server in servers]
    turns = [chat.ask("?") for chat in chats]
    assert len(connected()) == 20
    del chats
    gc.collect()
    assert (connected(), turns[0].rounds[0].request["model"]) == ([], "m")
    for server in servers:
        server.close()


def test_an_interrupt_does_not_disarm_a_time_out(make, expire_when):
    def deaf():
        try:
            interrupt()
            time.sleep(60)
        except KeyboardInterrupt:
            spin()

    expire_when(lambda: bool(running))
    chat = make(call("deaf"), tools=[tool(deaf, timeout=1)])
    with pytest.raises(KeyboardInterrupt):
        chat.ask("?")
    assert chat.turns[0].calls[0].status == "interrupted"


def test_a_value_from_a_swallowed_time_out_is_no_success(make, expire_when):
    expire_when(lambda: bool(running))

    def partial():
        try:
            spin()
        except BaseException:
            return "partial"

    helper = make(tools=[partial])
    consult = tool(lambda: helper.ask("?"), "consult", timeout=0.2)
    make(call("consult"), call("partial"), "Done.", tools=[consult]).ask("?")
    assert helper.turns[0].calls[0].status == "interrupted"


def test_an_interrupt_in_an_async_tool_on_a_bare_loop(make):
    async def press():
        interrupt()
        spin()

    chat = make(call("press"), tools=[press])
    with pytest.raises(KeyboardInterrupt), contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(chat.ask_async("?"))
    assert [(t.status, t.calls[0].status) for t in chat.turns] == [("interrupted", "interrupted")]


def test_a_chat_is_busy_until_its_turn_has_been_added(make, provider):
    async def main():
        first = asyncio.create_task(chat.ask_async("a"))
        await asyncio.sleep(0)
        while provider.connections == 0 or any(
            t.name == "nbtools" and t not in others for t in threading.enumerate()
        ):
            time.sleep(0.01)
        with pytest.raises(ConfigError, match="middle of a turn"):
            await chat.ask_async("b")
        await first

    chat, others = make("A"), [t for t in threading.enumerate() if t.name == "nbtools"]
    asyncio.run(main())
    assert [turn.text for turn in chat.turns] == ["A"]


def touch(path: str):
    with open(path, "x"):
        time.sleep(1)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_call_that_a_pool_had_prefetched_never_starts(make, tmp_path, expire_when):
    expire_when(lambda: any(tmp_path.iterdir()) and is_full(pool))
    both = threading.Event()

    def is_full(pool):
        if len(pool._pending_work_items) == 2:
            both.set()
        return both.is_set()

    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(int).result()
        calls = [call("touch", path=str(tmp_path / name)) for name in "ab"]
        turn = make(calls, "Done.", tools=[tool(touch, executor=pool, timeout=0.5)]).ask("?")
    assert sorted("did not run" in c.content for c in turn.calls) == [False, True]
    assert len(list(tmp_path.iterdir())) == 1
