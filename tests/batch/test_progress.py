"""What the bar and the frame say of rate, time, cost and failed calls."""

import io
import sys
from dataclasses import dataclass

import pytest

from nbtools import Chat
from nbtools.batch import batch, speed
from nbtools.batch.tally import Tally
from nbtools.frontend import progress
from nbtools.record import Round, Turn, Usage
from nbtools.testing import Provider, call


@dataclass
class Order:
    cost: str
    turn_cost: str


def look_up(key: str):
    if key == "bad":
        raise KeyError(key)


def row(cost):
    return Turn([], rounds=[Round(usage=Usage(8, 2, cost=cost))], status="done")


@pytest.mark.parametrize("most_unpacked", [0, 100])
def test_failed_calls_show_though_the_model_answers(capsys, monkeypatch, most_unpacked):
    monkeypatch.setattr(batch, "MOST_UNPACKED_ROWS", most_unpacked)

    def answer(request):
        if request.results:
            return call("Order", cost="a", turn_cost="b")
        return [call("look_up", key=request.question), call("look_up", key="good")]

    with Provider(default=answer) as provider:
        chat = Chat("m", [look_up], base_url=provider.url)
        turns = chat.map(["bad", "good", "bad"], schema=Order)
        assert "3 of 3 · 0 failed · 2 failed calls" in capsys.readouterr().err
        chat.map(["bad", "good", "bad"], schema=Order, resume=turns)
        assert "2 failed calls" in capsys.readouterr().err
    frame = turns.to_frame()
    assert (frame.calls.tolist(), frame.failed_calls.tolist()) == ([2, 2, 2], [1, 0, 1])
    assert (frame.cost[0], frame.turn_cost[0], frame.turn_turn_cost.dtype) == ("a", "b", float)


@pytest.mark.parametrize("most_unpacked", [0, 100])
def test_the_frame_has_answers_of_any_length(make, monkeypatch, most_unpacked):
    monkeypatch.setattr(batch, "MOST_UNPACKED_ROWS", most_unpacked)
    turns = make("short", "long " * 99 + "end").map(["a", "b"], concurrency=1)
    assert turns.to_frame().text.tolist() == ["short", "long " * 99 + "end"]


def test_kept_rows_do_not_count_towards_the_rate(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(speed, "monotonic", lambda: now[0])
    tally = Tally(1200, kept=1000)
    assert tally.time_left() == ""
    for _ in range(20):
        now[0] += 0.5
        tally.add(row(0.01))
    assert "1 min 30 s left · 2.0 rows/s · $0.20 · 200 tokens" in tally.words(tally.time_left())
    tally.add(row(None))
    assert "at least $0.20" in str(tally)


def test_the_rate_is_the_recent_one(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(speed, "monotonic", lambda: now[0])
    tally = Tally(10_000, kept=0)
    for seconds in [0.01] * 1000 + [5] * 70:
        now[0] += seconds
        tally.add(row(None))
    assert "12.0 rows/min" in str(tally) and "$" not in str(tally)
    now[0] += 300
    tally.pause()
    now[0] += 0.5
    tally.add(row(None))
    assert "2.0 rows/s" in str(tally)


def test_a_log_gets_few_lines(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    show = progress.ProgressBar()
    for second in range(51):
        now[0] = second
        show(second, 50, f"at {second}", second == 50, "Down." if 35 <= second < 40 else "")
    assert capsys.readouterr().err == "at 30\nat 35\nDown.\nat 40\nat 50\n"


def test_a_terminal_line_never_wraps_until_the_last(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    show = progress.ProgressBar()
    show(0, 1, "查" * 100, False)
    assert screen.getvalue().split("\r")[-1] == "查" * 39 + "…"
    show(1, 1, "查" * 100, True)
    assert screen.getvalue().split("\r")[-1] == "查" * 100 + "\n"
