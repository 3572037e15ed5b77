"""Numbers, folds, the budget and nesting, on records that are built here."""

import dataclasses
import re

import pytest

from nbtools import Call, Round, Turn
from nbtools.record import Text, saved
from nbtools.testing import call
from nbtools.view import bundle, folds, html, outline, rows, text
from nbtools.view.patches import Patches


def made(number, **fields):
    usual = {"status": "ok", "content": f"result-{number}.", "started": 1.0, "ended": 2.0}
    return Call("step", written=f'{{"n": {number}}}', **usual | fields)


def turn_of(calls, per_round=10, answer="Done.", **fields):
    times = {"started": 0.0, "ended": 1.0, "stop": "end"}
    starts = range(0, len(calls), per_round)
    rounds = [Round(parts=calls[start : start + per_round], **times) for start in starts]
    rounds.append(Round(parts=[Text(answer)], **times))
    usual = {"status": "done", "duration": 10.0, "chat": "c"}
    return Turn([Text("Why?")], rounds=rounds, **usual | fields)


def numbered(size):
    return [made(number) for number in range(1, size + 1)]


def keys_of(items):
    return [item.key for item in items]


@pytest.mark.parametrize("per_round", [1, 7, 5000])
@pytest.mark.parametrize("size", [0, 20, 69, 200, 201, 4100])
def test_folds_hold_every_row_once_and_in_order(size, per_round):
    turn = turn_of(numbered(size), per_round)
    shown = folds.tree(turn)
    assert keys_of(folds.leaves(shown)) == keys_of(outline.items(turn))
    assert len(shown) <= folds.UNFOLDED_ROWS + 20


def test_every_call_has_its_number_and_its_details():
    page = html.page(turn_of(numbered(200)))
    pairs = re.findall(r"<small>(\d+)</small> <b>step</b>\(n=(\d+)\)", page)
    assert pairs == [(str(n), str(n)) for n in range(1, 201)]
    assert all(f"result-{n}.</pre>" in page for n in range(1, 201))
    assert "too large" not in page
    assert " 12 step(n=12)" in text.page(turn_of(numbered(12)))


def test_a_large_turn_keeps_failures_and_points_to_the_rest():
    calls = numbered(1000)
    calls[299] = made(300, status="error", traceback="the traceback")
    turn = turn_of(calls)
    own = bundle(turn)
    assert "the traceback" in own["text/html"] and "too large" in own["text/html"]
    assert "See turn.calls[99]<" in own["text/html"] and "%call" not in str(own)
    assert "300 step(n=300)" in own["text/plain"]
    turn.live.in_magics = True
    assert f"See %call {turn.tag}.100<" in html.page(turn)
    assert "result-100.</pre>" in html.page(turn, opened={"r10c10"})


def test_long_results_stop_at_the_budget():
    page = html.page(turn_of([made(n, content="x" * 20_000) for n in range(300)]))
    assert len(page) < 1_300_000 and "See turn.calls[200]<" in page


def test_what_was_opened_stays_in_sight_as_the_turn_grows():
    opened = {"g81-100", "r15c5"}
    for size in (150, 200, 450, 4100):
        turn = turn_of(numbered(size))
        assert {"g81-100", "r10c10", "r15c5"} <= set(keys_of(folds.live(turn, opened)))
    # The two, the fold around the row, and the folds of 200 and of 2,000 calls around those.
    assert html.page(turn, opened).count("<details open>") == 5


def nested(innermost):
    deep = turn_of([innermost], answer="Deep answer.", offset=0.5)
    inner = turn_of([made(1), made(2, turns=[deep])], answer="Inner answer.", offset=3.0)
    return turn_of([made(1, turns=[inner]), made(2)])


def test_inner_turns_are_indented_numbered_and_on_the_outer_axis():
    turn = saved.load(saved.dump(nested(made(7))))
    (deepest,) = [item for item in outline.items(turn) if item.call and item.scope.depth == 2]
    assert rows.line(deepest).span == (4.5, 5.5)
    page = bundle(turn)
    assert "left:45.0%;width:10.0%" in page["text/html"]
    assert "<p>Deep answer.</p>" in page["text/html"]
    assert "✓   │   │   1 step(n=7)" in page["text/plain"]
    assert "  │ Answer  Inner answer." in page["text/plain"]


def test_an_inner_call_is_put_for_approval_even_from_inside_a_fold():
    waiting = made(7, status="waiting", started=None, ended=None, asked=1.0)
    calls = numbered(200)
    calls[4] = made(5, status="running", turns=[turn_of([waiting, *numbered(99)])])
    turn = dataclasses.replace(turn_of(calls), status="running")
    patch = Patches(turn).next(())
    key = next(item.key for item in outline.items(turn) if item.call is waiting)
    assert "data-do='allow'" in patch["rows"][key] and "waiting for you" in patch["head"]
    assert len(set(patch["order"])) == len(patch["order"])


def test_an_inner_turn_has_its_own_folds_and_no_call_command():
    turn = turn_of([made(1, turns=[turn_of(numbered(600))])])
    turn.live.in_magics = True
    page = html.page(turn)
    assert "Calls 1–200" in page and "See turn.calls[0].turns[0].calls[99]<" in page
    assert "%call" not in page


@pytest.mark.parametrize(("drawn", "shown"), [(60, 60), (103, 100)])
def test_one_call_shows_its_figures_or_says_how_many_are_missing(kernel, provider, drawn, shown):
    kernel.ok(
        "%%tools\nimport PIL.Image\ndef draw(n: int):\n"
        "    for shade in range(n): display(PIL.Image.new('L', (9, 9), shade))"
    )
    provider.add(call("draw", n=drawn), "Drawn.")
    ran = kernel.ok("%%ask\n?")
    assert ran.html.count("<img") == shown
    assert ("3 displays not kept" in ran.html) == (drawn > shown)
    assert f"{shown - 4} more images not saved" in html.page(ran.turn)


def test_a_result_that_no_request_carried_is_not_said_to_be_received():
    whole = turn_of(numbered(1))
    stopped = dataclasses.replace(whole, rounds=whole.rounds[:1], status="interrupted")
    assert "The model received" in html.page(whole)
    assert "The model received" not in html.page(stopped)
