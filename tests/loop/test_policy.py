"""The loop's rules alone, with no model, tool or thread."""

import pytest

from nbtools.loop.policy import OUT_OF_ROUNDS, Policy, Verdict
from nbtools.record import Call, Definition, Setup


def policy(*tools, choice="auto", rounds=10):
    definitions = tuple(Definition(name, "", {}) for name in tools)
    answer_tool = "Answer" if "Answer" in tools else ""
    return Policy(Setup(tools=definitions, answer_tool=answer_tool), choice, rounds)


def made(name, status="ok", written="{}"):
    return Call(name, written_name=name, status=status, written=written, summary="Why.")


@pytest.mark.parametrize(
    ("tools", "choice"), [(["f"], "auto"), (["Answer"], "Answer"), (["f", "Answer"], "required")]
)
def test_the_first_choice(tools, choice):
    assert policy(*tools).choice == choice


@pytest.mark.parametrize("stop", ["truncated", "refused"])
def test_a_broken_reply_runs_nothing(stop):
    call = made("f")
    verdict = policy("f").judge(stop, [call])
    assert (verdict.end, verdict.run, list(verdict.skip)) == (stop, False, [call])


def test_forcing_ends_once_it_is_obeyed():
    rules = policy("f", "g", choice="f")
    assert rules.judge("end", [made("g"), made("f")]) == Verdict(run=True)
    assert (rules.review(), rules.choice) == (Verdict(), "auto")
    assert rules.judge("end", []).end == "done"


def test_a_model_is_reminded_once():
    rules, other = policy("f", "g", choice="f"), made("g")
    assert list(rules.judge("end", [other]).skip) == [other]
    assert (rules.choice, "must call the tool f" in rules.instruction) == ("f", True)
    assert "ignored this twice" in rules.judge("end", []).failure


def test_the_last_round_takes_no_calls():
    rules, late = policy("f", rounds=1), made("f")
    rules.judge("end", [made("f")]), rules.review()
    assert (rules.choice, rules.instruction) == ("none", OUT_OF_ROUNDS)
    verdict = rules.judge("end", [late])
    assert (verdict.end, list(verdict.skip)) == ("limit", [late])


def test_pauses_use_up_rounds():
    rules = policy(rounds=2)
    assert [rules.judge("pause", []).end for _ in range(3)] == [None, None, "limit"]


def test_repairs_cost_no_rounds_and_are_bounded():
    rules, failures = policy("Answer", rounds=1), []
    for _ in range(3):
        assert rules.instruction == ""
        rules.judge("end", [made("Answer", "invalid")])
        failures.append(rules.review().failure)
    assert failures == ["", "", "No valid Answer in 3 tries. Why."]


def test_an_answer_must_stand_alone():
    rules, answer = policy("f", "Answer", rounds=1), made("Answer")
    assert list(rules.judge("end", [made("f"), answer]).skip) == [answer]
    assert rules.review().end is None
    # With no rounds left, it is the other call that gives way.
    other = made("f")
    assert list(rules.judge("end", [other, answer]).skip) == [other]
    assert rules.review().end == "limit"


def test_answers_must_agree():
    same = [made("Answer", written='{"n":1}'), made("Answer", written='{"n": 1}')]
    assert policy("Answer").judge("end", same).skip == {}
    differing = [*same, made("Answer", written='{"n":2}')]
    assert list(policy("Answer").judge("end", differing).skip) == differing
