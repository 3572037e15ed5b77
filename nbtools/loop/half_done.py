"""The rounds of an unfinished turn from which another can go on, with no call run twice."""

import dataclasses

from nbtools.errors import ModelError
from nbtools.loop.policy import Policy, Verdict
from nbtools.record import Call, ReplyPart, Round, Turn, TurnStatus, call_results
from nbtools.record.frozen import FrozenList
from nbtools.record.recorder import Recorder
from nbtools.running.runner import Runner


def rounds_to_keep(turn: Turn) -> list[Round]:
    """Copies of the rounds, in which each call that has yet to run is pending again."""
    rounds = [round for round in turn.rounds if round.stop is not None]
    if rounds and _ended_on_its_replies(turn):
        # The same replies would lead to the same end, so only those that had effects are kept.
        while rounds and not any(call.started is not None for call in rounds[-1].own_calls):
            rounds.pop()
    return [_copy(round, turn, is_last=round is rounds[-1]) for round in rounds]


def catch_up(policy: Policy, recorder: Recorder, runner: Runner) -> TurnStatus | None:
    """Show the policy the rounds that were taken over, and run the calls that are still due.

    Returns the turn's status, if that ends it.
    """
    verdict = Verdict()
    for round in recorder.turn.rounds:
        if round.purpose != "reply" or round.stop is None:
            continue
        verdict = policy.judge(round.stop, round.calls)
        for call, reason in verdict.skip.items():
            if call.status == "pending":
                recorder.call_ended(call, call_results.skipped(reason))
        if verdict.run:
            runner.run([call for call in round.own_calls if call.status == "pending"])
            verdict = policy.review()
    if verdict.failure:
        raise ModelError(verdict.failure)
    return verdict.end


def _ended_on_its_replies(turn: Turn) -> bool:
    last = turn.rounds[-1]
    was_cut_short = last.stop is None or any(map(_never_started, last.own_calls))
    return turn.status != "interrupted" and not was_cut_short


def _copy(round: Round, turn: Turn, is_last: bool) -> Round:
    parts = [_reopened(part, turn) if is_last else part for part in round.parts]
    copy = dataclasses.replace(round, parts=FrozenList(parts))
    copy.live.exchange = round.live.exchange
    return copy


def _reopened(part: ReplyPart, turn: Turn) -> ReplyPart:
    if not isinstance(part, Call) or part.by_provider:
        return part
    # An answer has no effects, and checking it again makes its value.
    is_answer = part.written_name == turn.setup.answer_tool and part.status == "ok"
    if is_answer or _never_started(part):
        return dataclasses.replace(
            part, status="pending", content="", summary="", asked=None, ended=None
        )
    return part


def _never_started(call: Call) -> bool:
    return call.status == "skipped" and call.content.startswith(call_results.NOT_STARTED)
