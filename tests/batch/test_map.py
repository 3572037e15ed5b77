"""chat.map: many independent turns."""

import asyncio
import os
import pickle
import signal
import threading
from dataclasses import dataclass

import pandas as pd
import pytest

import nbtools
from nbtools import Chat, tool
from nbtools.models.throttle import Throttle
from nbtools.stopping.token import CancelToken
from nbtools.testing import Failure, Provider, Reply, call


@dataclass
class Length:
    n: int
    status: str = "mine"


def test_rows_come_back_in_order_with_their_index():
    def answer(request):
        if request.question.startswith("bad"):
            return Failure(400, "no good")
        return Reply(
            calls=[call("Length", n=2**60 + len(request.question))],
            delay=0.05 / len(request.question),
            usage=(7, 2, 0),
        )

    prompts = pd.Series(["a", "bad", None, "北京", "abc"], index=list("vwxyz"))
    with Provider(default=answer) as provider:
        chat = Chat("m", base_url=provider.url)
        frame = chat.map(prompts, schema=Length).to_frame()
    assert list(frame.index) == list("vwxyz")
    assert frame.n.dropna().tolist() == [2**60 + 1, 2**60 + 2, 2**60 + 3]
    assert frame.turn_status.tolist() == ["done", "failed", "failed", "done", "done"]
    assert "no good" in frame.error["w"] and "blank" in frame.error["x"]
    assert (frame.input_tokens.sum(), chat.turns, provider.refusals) == (21, [], [])


def test_concurrency_is_reached_and_not_passed():
    meeting = threading.Barrier(4, timeout=10)
    with Provider(default=lambda r: (meeting.wait(), r.question)[1]) as provider:
        turns = Chat("m", base_url=provider.url).map((str(n) for n in range(12)), concurrency=4)
    assert ([turn.text for turn in turns], provider.connections) == ([str(n) for n in range(12)], 4)


def test_a_wrong_key_stops_at_once():
    with Provider(key="right", default="ok") as provider:
        with pytest.raises(nbtools.AuthError):
            Chat("m", base_url=provider.url, api_key="wrong").map(["?"] * 500, concurrency=4)
        assert len(provider.requests) <= 4


def test_a_rate_limit_slows_everyone_and_sinks_no_row():
    room = threading.Semaphore(2)

    def answer(_):
        if not room.acquire(blocking=False):
            return Failure(429, headers={"retry-after-ms": "20"})
        threading.Event().wait(0.01)
        room.release()
        return "ok"

    with Provider(default=answer) as provider:
        turns = Chat("m", base_url=provider.url).map(["?"] * 60, concurrency=16)
    assert [turn.status for turn in turns] == ["done"] * 60
    assert len(provider.requests) < 120


def test_an_interrupt_keeps_finished_rows_and_the_next_call_does_the_rest():
    interrupts = [signal.SIGINT]

    def answer(request):
        if request.question == "20" and interrupts:
            os.kill(os.getpid(), interrupts.pop())
            return Reply("Hal", stall=True)
        return Reply(request.question, delay=0.01)

    prompts = [str(n) for n in range(40)]
    with Provider(default=answer) as provider:
        chat = Chat("m", base_url=provider.url)
        with pytest.raises(KeyboardInterrupt):
            chat.map(prompts, concurrency=3)
        kept = [turn for turn in chat.last_map if turn.status == "done"]
        assert 15 <= len(kept) < 40 and chat.last_map[20].status == "interrupted"
        turns = chat.map(prompts, concurrency=3)
        assert [turn.text for turn in turns] == prompts and set(kept) < set(turns)
        assert not set(chat.map(prompts)) & set(turns)


def test_failed_rows_can_be_asked_again(make, provider):
    chat = make("A", Failure(400), "B")
    first = chat.map(["a", "b"], concurrency=1)
    assert [turn.text for turn in chat.map(["a", "b"], resume=first)] == ["A", "B"]


def test_lanes_and_approval_hold_across_rows():
    state, askers = {"n": 0}, set()

    async def bump():
        seen = state["n"]
        await asyncio.sleep(0.002)
        state["n"] = seen + 1

    def approve(_):
        askers.add(threading.current_thread())
        return True

    with Provider(default=lambda r: "ok" if r.results else call("bump")) as provider:
        Chat("m", [tool(bump, confirm=True)], base_url=provider.url, approve=approve).map(
            ["?"] * 20
        )
    assert (state["n"], askers) == (20, {threading.current_thread()})


def test_odd_input(make):
    assert len(make().map([]).to_frame()) == 0
    for wrong in ("one prompt", pd.DataFrame({"a": ["?"]})):
        with pytest.raises(nbtools.ConfigError, match="list or a Series"):
            make().map(wrong)


def test_one_blocked_row_is_not_a_wrong_model():
    with Provider(default=lambda r: Failure(404) if r.question == "bad" else "ok") as provider:
        chat = Chat("m", base_url=provider.url, api_key="made-up-key-0123456789")
        turns = chat.map(["bad", "a", "bad", "bad", "b"], concurrency=1)
        assert [turn.status for turn in turns].count("done") == 2
        assert b"made-up-key" not in pickle.dumps(turns)
        with pytest.raises(nbtools.NotFoundError):
            chat.map(["bad"] * 99, concurrency=1)
        assert len(provider.requests) == 8


def test_successes_win_back_what_a_rate_limit_took():
    throttle = Throttle(8)
    throttle.slow(0), throttle.slow(0)
    widths = []
    for _ in range(60):
        widths.append(throttle.allowed)
        with throttle.slot(CancelToken()):
            pass
    assert widths == sorted(widths) and (widths[0], widths[-1]) == (2, 8)
