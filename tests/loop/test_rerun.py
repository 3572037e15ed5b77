"""Running a call again, and the frames that a failed call keeps."""

import asyncio
import copy
import datetime
import gc
import io
import json
import pickle
import sqlite3
import sys
import time
import traceback
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pytest

from nbtools import Chat, ConfigError, tool
from nbtools.builtin import python, sql
from nbtools.running import post_mortem
from nbtools.testing import call


def echo(self: str, n: int = 1, extra=None):
    return [self, n, extra]


def fails(n: int):
    doubled = n * 2
    return json.loads(f"not json {doubled}")


def frames_of(failed):
    tb = post_mortem.failure_of(failed).__traceback__
    return [frame for frame, _ in traceback.walk_tb(tb)]


def test_a_rerun_takes_any_objects_and_leaves_the_chat_alone(make):
    chat = make(call("echo", {"self": "a", "n": 2}), "Done.", tools=[echo])
    old = chat.ask("Go").calls[0]
    before = chat.export()
    marker = object()
    new = old.rerun(self="北京", extra=marker)
    assert new.value == ["北京", 2, marker]
    assert new.rerun(n=...).value == ["北京", 1, marker]
    assert old.rerun().value == ["a", 2, None]
    assert old.rerun(n="many").status == "invalid"
    for value in [(1, 2), {1: 2}, datetime.date(2020, 1, 2), float("inf"), 10**30, b"x"]:
        assert old.rerun(extra=value).value[2] == value
    assert chat.export() == before


def test_invalid_denied_and_slow_calls(make):
    def nap(seconds: float):
        time.sleep(seconds)

    verdicts = [False, False, True]
    tools = [echo, tool(nap, confirm=True, timeout=0.05)]
    calls = [call("echo", {"me": "a"}), call("nap", {"seconds": 5})]
    chat = make(calls, "Done.", tools=tools, approve=lambda _: verdicts.pop(0))
    invalid, denied = chat.ask("Go").calls
    assert invalid.rerun(me=..., self="b").value == ["b", 1, None]
    assert [denied.rerun().status, denied.rerun().status] == ["denied", "timeout"]
    with pytest.raises(ConfigError, match="never ran"):
        denied.debug()


def test_sql_and_python_keep_their_names(make):
    chat = make(tools=[sql, python], approve=lambda _: True)
    make(
        call("sql", {"query": "select sum(x) s from t"}),
        call("python", {"code": "seen = [1]\ndef add(): seen.append(2)"}),
        "Done.",
        call("python", {"code": "(seen, 'new' in globals())"}),
        call("sql", {"query": "select 1"}),
        "Done.",
    )
    query, code = chat.ask("Go", variables={"t": pd.DataFrame({"x": [1, 2]})}).calls
    assert query.rerun(query="select s + 1 from sql_1").value.iloc[0, 0] == 4
    for _ in range(2):
        assert code.rerun(code="add(); new = 1; seen").value == [1, 2]
    assert list(chat.results) == ["sql_1"]
    later = chat.ask("Again").calls
    assert (later[0].value, later[1].ref) == (([1], False), "sql_2")


def test_a_loaded_or_orphaned_call_runs_again(make, tmp_path):
    chat = make(call("fails", {"n": 1}), "Done.", tools=[fails])
    turn = chat.ask("Go")
    chat.save(tmp_path / "chat.json")
    del chat
    gc.collect()
    assert turn.calls[0].rerun().status == "error"
    for duplicate in (copy.deepcopy(turn), pickle.loads(pickle.dumps(turn))):
        with pytest.raises(ConfigError, match="no chat"):
            duplicate.calls[0].rerun()
    loaded = Chat.load(tmp_path / "chat.json", tools=[tool(lambda n: n + 1, "fails")])
    assert loaded.turns[0].calls[0].rerun().value == 2
    with pytest.raises(ConfigError, match="saved turn"):
        loaded.turns[0].calls[0].debug()


def test_frames_are_the_tools_own_wherever_it_ran(make, monkeypatch, capsys):
    async def waits(n: int):
        doubled = n * 2
        await asyncio.sleep(0)
        raise ValueError(doubled)

    with ThreadPoolExecutor(1) as pool:
        tools = [tool(fails, parallel=True), waits, tool(fails, "pooled", executor=pool)]
        calls = [call(name, {"n": 21}) for name in ("fails", "waits", "pooled")]
        turn = make(calls, "Done.", tools=tools).ask("Go")
    for failed in turn.calls:
        assert frames_of(failed)[-1].f_locals == {"n": 21, "doubled": 42}
    monkeypatch.setattr(sys, "stdin", io.StringIO("p doubled + 1\nq\n"))
    turn.calls[0].debug()
    assert "43" in capsys.readouterr().out


def test_another_process_has_no_frames(make):
    with ProcessPoolExecutor(1) as pool:
        chat = make(call("fails", {"n": 1}), "Done.", tools=[tool(fails, executor=pool)])
        with pytest.raises(ConfigError, match="another process"):
            chat.ask("Go").calls[0].debug()


def test_only_the_latest_turn_keeps_frames_and_a_map_keeps_none(make):
    class Big:
        pass

    made = []

    def leaks():
        big = Big()
        made.append(weakref.ref(big))
        raise ValueError

    chat = make(call("leaks"), "Done.", "Hello.", call("leaks"), "Done.", tools=[leaks])
    failed = chat.ask("Go").calls[0]
    held_by_a_debugger = frames_of(failed)[0]
    gc.collect()
    assert held_by_a_debugger.f_locals["big"] is made[0]()
    sys.last_value = later = KeyError()
    chat.ask("Hi")
    rows = chat.map(["Go"])
    gc.collect()
    assert [reference() for reference in made] == [None, None]
    assert sys.last_value is later
    for old in (failed, rows[0].calls[0]):
        with pytest.raises(ConfigError, match="latest turn"):
            old.debug()


@pytest.mark.parametrize("parallel", [False, True])
def test_kept_frames_hold_no_lock_and_no_unwritten_file(make, tmp_path, parallel):
    def write(fail: bool):
        held = {"connection": sqlite3.connect(tmp_path / "db", timeout=0)}
        held["connection"].execute("create table if not exists t(x)")
        held["connection"].execute("insert into t values (1)")
        if not fail:
            return (tmp_path / "log").read_text()
        log = open(tmp_path / "log", "w")  # noqa: SIM115
        log.write("begun")
        try:
            return {}["key"]
        except KeyError as error:
            raise ValueError from error

    steps = [call("write", {"fail": True}), call("write", {"fail": False}), "Done."]
    chat = make(*steps, tools=[tool(write, parallel=parallel)])
    gc.disable()
    try:
        failed, later = asyncio.run(chat.ask_async("Go")).calls
    finally:
        gc.enable()
    assert later.content == "begun"
    kept = frames_of(failed)[0].f_locals
    assert kept["fail"] is True
    assert "not kept" in repr(kept["log"])


def test_the_locals_of_whoever_asked_are_not_kept(make, tmp_path):
    def report():
        file = open(tmp_path / "out", "w")  # noqa: SIM115
        file.write(make(call("fails", {"n": 1}), "Done.", tools=[fails]).ask("Go").text)

    report()
    assert (tmp_path / "out").read_text() == "Done."
