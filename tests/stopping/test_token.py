"""Cancel tokens, the watchdog and the two kinds of frame, with no chat."""

import contextlib
import os
import signal
import threading
from concurrent.futures import Future

import pytest

from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken, Stopped
from nbtools.util.threads import spawn


def test_a_cancel_goes_down_the_tree_and_never_up():
    root = CancelToken()
    call, sibling = CancelToken(root), CancelToken(root)
    inner = CancelToken(call)
    call.cancel("timeout")
    assert [t.cause for t in (root, sibling, call, inner)] == [None, None, "timeout", "timeout"]
    assert (call.expired, inner.expired) == (True, False)
    root.cancel()
    assert (sibling.cause, call.cause) == ("interrupt", "timeout")


def test_a_time_out_after_an_interrupt_is_not_the_cause():
    root = CancelToken()
    call = CancelToken(root)
    root.cancel()
    call.cancel("timeout")
    assert (call.cause, call.expired) == ("interrupt", False)


def test_waits_end_with_a_cancel_from_above():
    root = CancelToken()
    with root.cancel_after(0.01):
        assert CancelToken(root).wait(Future()) is False
    with pytest.raises(Stopped):
        CancelToken(root).sleep(600)


def test_a_closed_watch_never_acts():
    token, acted, later = CancelToken(), [], threading.Event()
    token.on_cancel(lambda: acted.append(1)).close()
    with token.on_cancel(later.set):
        token.cancel()
        assert later.wait(10)
    assert acted == []


def spin():
    while True:
        sum(range(10))


def test_an_interrupt_waits_for_the_end_of_a_shield():
    token, steps = CancelToken(), []

    def bookkeeping():
        os.kill(os.getpid(), signal.SIGINT)
        token.wait(Future())
        steps.append(token.cause)

    with pytest.raises(KeyboardInterrupt):
        signals.shielded(bookkeeping, token)
    assert steps == ["interrupt"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("where", ["main", "worker"])
def test_a_stop_lands_in_the_innermost_exposed_code_only(where):
    token, steps = CancelToken(), []

    def inner_turn():
        token.wait(Future())
        threading.Event().wait(0.05)
        steps.append("the shield was left alone")

    def users_tool():
        signals.shielded(inner_turn, CancelToken(token))
        spin()

    def turn():
        with token.cancel_after(0.01), pytest.raises(Stopped):
            signals.shielded(lambda: signals.exposed(users_tool, token), CancelToken())

    turn() if where == "main" else spawn(turn).result(30)
    assert steps == ["the shield was left alone"]


def test_no_injected_stop_lands_after_the_users_code():
    def race():
        for length in range(3000):
            token = CancelToken()
            with contextlib.suppress(Stopped):
                signals.exposed(lambda: (token.cancel(), sum(range(length * 7))), token)  # noqa: B023
            for _ in range(200):
                abs(0)
        return "unharmed"

    assert spawn(race).result(60) == "unharmed"
