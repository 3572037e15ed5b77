"""The one writer of a turn: its transitions, its listeners, and that nobody else can write."""

import dataclasses
import pickle

import pytest

from nbtools.loop.plan import Options
from nbtools.record import Call, Reply, Text, Turn
from nbtools.record.call_results import CallResult
from nbtools.record.recorder import Recorder, TransitionError
from nbtools.record.turn import LiveTurn
from nbtools.running.caller import run_blocking
from nbtools.stopping.token import Stopped
from nbtools.testing import Failure, call
from nbtools.testing import Reply as Scripted

OK = CallResult("ok", "fine")


def with_calls(count):
    recorder = Recorder(Turn([Text("?")]), LiveTurn())
    recorder.round_started("auto", "")
    recorder.reply_received(Reply([Call("f") for _ in range(count)], "end"))
    return recorder, *recorder.round.calls


def test_a_call_starts_once_and_ends_once():
    recorder, made = with_calls(1)
    recorder.call_started(made, None)
    with pytest.raises(TransitionError, match="running to running"):
        recorder.call_started(made, None)
    recorder.call_ended(made, OK)
    with pytest.raises(TransitionError, match="ok to error"):
        recorder.call_ended(made, CallResult("error", "late"))
    assert (made.status, made.content) == ("ok", "fine")


def test_what_cannot_follow_is_refused():
    recorder, made = with_calls(1)
    recorder.approval_requested(made, {})
    for event in (
        lambda: recorder.call_started(made, None),
        lambda: recorder.call_ended(made, OK),
        lambda: recorder.round_started("auto", ""),
        lambda: recorder.reply_received(Reply([], "end")),
    ):
        with pytest.raises(TransitionError):
            event()
    assert (made.status, len(recorder.turn.rounds)) == ("waiting", 1)


def test_the_end_settles_every_call_and_nothing_follows_it():
    recorder, done, running, waiting, pending = with_calls(4)
    for made in (done, running):
        recorder.call_started(made, None)
    recorder.call_ended(done, OK)
    recorder.approval_requested(waiting, {})
    recorder.turn_ended("interrupted")
    for event in (
        lambda: recorder.call_ended(running, OK),
        lambda: recorder.call_started(pending, None),
    ):
        with pytest.raises(Stopped):
            event()
    recorder.turn_ended("done")
    assert recorder.turn.status == "interrupted"
    assert [c.status for c in recorder.turn.calls] == ["ok", "interrupted", "skipped", "skipped"]
    assert "may still be running" in running.content


def listened(chat, *listeners):
    plan = dataclasses.replace(chat.plan(Options()), listeners=listeners)
    return run_blocking(chat.question(plan, "?"))


def test_listeners_hear_all_in_order(make, protocol, stream, no_backoff):
    steps = (
        Failure(500),
        call("len", obj="ab"),
        Scripted("北京是晴天。" * 9, reasoning="Let me see."),
    )
    events = []
    turn = listened(make(*steps, tools=[len], protocol=protocol, stream=stream), events.append)
    assert [event.kind for event in events if "streamed" not in event.kind] == [
        *("turn_started", "round_started", "round_addressed"),
        *("request_sent", "response_ended", "request_retried"),
        *("request_sent", "response_ended", "reply_received", "call_started", "call_ended"),
        *("round_started", "round_addressed", "request_sent", "response_ended", "reply_received"),
        "turn_ended",
    ]
    pieces = [event.text for event in events if event.kind == "text_streamed"]
    assert ("".join(pieces), len(pieces) > 1) == (turn.text, stream)
    assert "".join(e.text for e in events if e.kind == "reasoning_streamed") == "Let me see."


def test_a_listener_that_raises_spoils_nothing(make, caplog):
    events = []
    turn = listened(make("Hi."), lambda _: 1 / 0, events.append)
    assert (turn.text, events[-1].kind, len(caplog.records)) == ("Hi.", "turn_ended", 1)


@pytest.mark.parametrize(
    "edit",
    [
        "turn.calls[0].content = '[removed]'",
        "turn.rounds[1].text = 'other'",
        "turn.question = 'other'",
        "del turn.rounds[0]",
        "turn.rounds[0].calls.clear()",
        "turn.calls[0].images.append(None)",
    ],
)
def test_an_edit_is_refused(make, edit):
    chat = make(call("len", obj="ab"), "Two.", tools=[len])
    turn, before = chat.ask("?"), chat.export()
    for copy in (turn, pickle.loads(pickle.dumps(turn))):
        with pytest.raises(dataclasses.FrozenInstanceError):
            exec(edit, {"turn": copy})
    turn.calls[0].arguments["obj"] = "other"
    assert (chat.export(), turn.calls[0].arguments) == (before, {"obj": "ab"})
