"""A map waits for a server that is down, and not for a row that is bad."""

import collections
import itertools
import os
import signal
import threading
import time

import pytest

import nbtools
from nbtools import Chat, tool
from nbtools.models import outage, waits
from nbtools.testing import Failure, Provider, Reply, call

FASTER = 100


def clock():
    return time.monotonic() * FASTER


@pytest.fixture(autouse=True)
def quick_time(monkeypatch):
    monkeypatch.setattr(outage, "monotonic", clock)
    monkeypatch.setattr(waits, "_AFTER_A_FAULT", (0.001, 0.001))
    monkeypatch.setattr(waits, "_AFTER_A_RATE_LIMIT", (0.001, 0.001))
    # Only the tests that are about the limits should meet them on a busy machine.
    monkeypatch.setattr(outage, "PATIENCE_SECONDS", 6000)
    monkeypatch.setattr(outage, "_PATIENCE_WITH_FEW_SECONDS", 100)


def rows(number):
    return [str(row) for row in range(number)]


def echo(request):
    return request.question


def down(failure, after, requests, otherwise=echo):
    """A server that fails so many requests, after answering so many."""
    numbers = itertools.count()

    def answer(request):
        return failure if after <= next(numbers) < after + requests else otherwise(request)

    return answer


@pytest.mark.parametrize(
    ("failure", "concurrency"),
    [(Failure(500), 1), (Failure(503), 4), (Failure(429), 4), (Reply("Hal", cut=True), 2)],
    ids=["500", "503", "429", "dropped"],
)
def test_an_outage_fails_no_row_and_repeats_no_call(failure, concurrency):
    mailed, running, most = [], [], []

    def mail(to: str):
        running.append(to)
        most.append(len(running))
        mailed.append(to)
        time.sleep(0.002)
        running.remove(to)

    def answer(request):
        return request.question if request.results else call("mail", to=request.question)

    with Provider(default=down(failure, 9, 3 * concurrency + 6, answer)) as provider:
        chat = Chat("m", [tool(mail, parallel=True)], base_url=provider.url)
        turns = chat.map(rows(20), concurrency=concurrency)
    assert [turn.text for turn in turns] == rows(20)
    assert sorted(mailed, key=int) == rows(20)
    assert max(most) <= concurrency


def test_many_workers_do_not_each_spend_their_retries():
    def answer(request):
        if clock() < back_at[0]:
            refused.append(request)
            return Failure(503)
        return "ok"

    def go_down():
        back_at[0] = clock() + 100

    back_at, refused = [0], []
    with Provider(call("go_down"), default=answer) as provider:
        turns = Chat("m", [go_down], base_url=provider.url, retries=9).map(rows(99), concurrency=32)
    assert [turn.status for turn in turns] == ["done"] * 99
    assert 0 < len(refused) <= 32 + 16 + 12


def test_time_outs_are_an_outage():
    with Provider(default=down(Reply("Hal", stall=True), 2, 5)) as provider:
        chat = Chat("m", base_url=provider.url, timeout=0.2, retries=0)
        assert [turn.text for turn in chat.map(rows(8), concurrency=2)] == rows(8)


def test_the_last_row_waits_for_an_overloaded_server():
    with Provider(default=down(Failure(503), 2, 7)) as provider:
        turns = Chat("m", base_url=provider.url).map(rows(3), concurrency=1)
    assert [turn.text for turn in turns] == rows(3)


@pytest.mark.parametrize(
    ("bad", "concurrency"),
    [({0}, 1), ({28, 29}, 1), ({3, 9, 20, 29}, 4), (set(range(5, 17)), 1)],
)
def test_bad_rows_fail_and_the_rest_go_on(bad, concurrency):
    def answer(request):
        return Failure(500, "cannot read it") if int(request.question) in bad else "ok"

    with Provider(default=answer) as provider:
        turns = Chat("m", base_url=provider.url).map(rows(30), concurrency=concurrency)
    assert {row for row, turn in enumerate(turns) if turn.status != "done"} == bad
    assert all("cannot read it" in turns[row].error for row in bad)
    asked = collections.Counter(int(request.question) for request in provider.requests)
    assert all(asked[row] == 1 for row in set(range(30)) - bad)


@pytest.mark.parametrize("bad", ["2", "9"])
def test_one_bad_row_never_pauses_the_map(bad, monkeypatch):
    monkeypatch.setattr(outage.Outage, "_begin", lambda _: pytest.fail("it paused"))
    with Provider(default=lambda r: Failure(500) if r.question == bad else "ok") as provider:
        turns = Chat("m", base_url=provider.url).map(rows(10), concurrency=1)
    assert [turn.question for turn in turns if turn.status == "failed"] == [bad]
    assert len(provider.requests) <= 9 + 5


def test_asking_only_the_bad_rows_again_is_no_outage():
    with Provider(default=lambda r: Failure(500) if int(r.question) % 2 else "ok") as provider:
        chat = Chat("m", base_url=provider.url)
        first = chat.map(rows(13), concurrency=1)
        before = len(provider.requests)
        chat.map(rows(13), resume=first)
    assert len(provider.requests) - before == 6 * 3


def test_a_long_outage_stops_the_map_and_the_same_call_finishes_it(monkeypatch):
    monkeypatch.setattr(outage, "PATIENCE_SECONDS", 120)
    back = threading.Event()
    failing = down(Failure(503, "Down for repairs"), 10, 10**9)
    with Provider(default=lambda r: echo(r) if back.is_set() else failing(r)) as provider:
        chat = Chat("m", base_url=provider.url)
        with pytest.raises(nbtools.RequestError, match=r"(?s)repairs.*2 minutes.*same call"):
            chat.map(rows(200), concurrency=4)
        statuses = collections.Counter(turn.status for turn in chat.last_map)
        assert statuses == {"done": 10, "interrupted": 190}
        # Each worker's own retries, and then a probe every few seconds.
        before = len(provider.requests)
        assert before <= 10 + 5 * 3 + 14
        back.set()
        assert [turn.text for turn in chat.map(rows(200))] == rows(200)
        assert len(provider.requests) - before == 190


def test_a_server_that_has_gone_is_an_outage(monkeypatch):
    monkeypatch.setattr(outage, "PATIENCE_SECONDS", 50)

    def switch_off():
        provider.close()

    with Provider("ok", call("switch_off")) as provider:
        chat = Chat("m", [switch_off], base_url=provider.url)
        with pytest.raises(nbtools.RequestError, match="map has stopped"):
            chat.map(rows(9), concurrency=1)
    assert [turn.status for turn in chat.last_map] == ["done"] + ["interrupted"] * 8


def test_a_wait_of_hours_is_not_begun():
    limit = Failure(429, headers={"retry-after": "36000"})
    with Provider(default=down(limit, 3, 10**9)) as provider:
        chat = Chat("m", base_url=provider.url)
        with pytest.raises(nbtools.RequestError, match="asks for a wait of 600 minutes"):
            chat.map(rows(50), concurrency=1)
    assert len(provider.requests) == 4


def test_an_outage_is_shown_and_can_be_interrupted(monkeypatch):
    lines = []

    def show(done, total, words, last, notice):
        if notice and not lines:
            lines.extend([words, notice])
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(nbtools.frontend, "ProgressBar", lambda: show)
    with Provider(default=down(Failure(503, "Busy"), 5, 10**9)) as provider:
        chat = Chat("m", base_url=provider.url)
        with pytest.raises(KeyboardInterrupt):
            chat.map(rows(50), concurrency=2)
    assert "5 of 50 · 0 failed · paused for" in lines[0]
    assert "answered 503: Busy. Waiting up to" in lines[1]
    assert collections.Counter(t.status for t in chat.last_map) == {"done": 5, "interrupted": 45}


def test_rpm_paces_every_round_and_retry():
    def now():
        return "noon"

    def answer(request):
        return "ok" if request.results else call("now")

    with Provider(default=down(Failure(500), 2, 4, answer)) as provider:
        chat = Chat("m", [now], base_url=provider.url, retries=4)
        chat.map(["warm up"])
        began = time.monotonic()
        turns = chat.map(rows(4), rpm=1200)
        seconds = time.monotonic() - began
    assert [turn.status for turn in turns] == ["done"] * 4 and len(provider.requests) == 14
    assert seconds >= 11 * 0.05


@pytest.mark.parametrize("rpm", [0, -1, "60", True, float("nan")])
def test_a_wrong_rpm_is_refused(make, rpm):
    with pytest.raises(nbtools.ConfigError, match="rpm must be a positive number"):
        make().map(["?"], rpm=rpm)
