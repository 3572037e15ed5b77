"""The only loop, and the only door into it: ask the model, run the calls, repeat.

The magics, `ask`, `ask_async` and each row of a `map` all make a `TurnRun` and call its `run`. The
loop decides nothing itself. `Policy` says what comes next, a `Model` gives
replies, a `Runner` runs calls, and the `Recorder` writes it all down.
"""

import dataclasses
from collections.abc import Sequence

from nbtools.errors import ConfigError, Error, ModelError
from nbtools.loop import half_done, suspects, text_answers
from nbtools.loop.fitting import Fitter
from nbtools.loop.nesting import Terms
from nbtools.loop.plan import Plan
from nbtools.loop.policy import Policy
from nbtools.models.model import Context, EndedAsSaved
from nbtools.protocols import failures
from nbtools.record import Text, Turn, TurnStatus, call_results, history_digest
from nbtools.record.events import Listener
from nbtools.record.frozen import FrozenList
from nbtools.record.recorder import Recorder
from nbtools.record.turn import LiveTurn
from nbtools.running.caller import Caller
from nbtools.running.post_mortem import PostMortems
from nbtools.running.runner import Equipment, Runner
from nbtools.stopping.token import CancelToken
from nbtools.tools.names import Names
from nbtools.util.text import one_line


class TurnRun:
    """One turn, from its question to its end."""

    is_compaction = False

    def __init__(self, plan: Plan, question: object, history: Sequence[Turn], chat: str) -> None:
        """Open the turn. Nothing is sent until `run`. `chat` is the id of its conversation."""
        if not isinstance(question, str):
            raise ConfigError(f"The question must be text, not {type(question).__name__}.")
        if not question.strip():
            raise ConfigError("The question is empty.")
        seen = [turn for turn in history if turn.digest]
        # A small model loses hold of a question that a table follows. With the table first, a
        # server can also use its cache of that table for another question, as in a map.
        asked = Turn(
            FrozenList([*plan.variables, Text(question), *plan.attachments]),
            plan.setup,
            chat=chat,
            parent=seen[-1].id if seen else None,
            history_digest=history_digest(seen),
            context_tokens=plan.context_tokens,
            compaction=self.is_compaction,
        )
        self._plan = plan
        self.history = list(history)
        live = LiveTurn(objects=dict(plan.objects), followed=plan.followed)
        live.conversation = self.history
        self._recorder = Recorder(asked, live, plan.listeners)
        self.turn = self._recorder.turn
        if plan.outer:
            plan.outer.take(self._recorder)
            self._plan = dataclasses.replace(plan, model=plan.model.for_turn(question))
        self.post_mortems: PostMortems | None = None
        """Where to keep the frames of failed calls. The rows of a map keep none."""

    def take_over(self, earlier: Turn, journal: Listener) -> None:
        """Go on from the last finished call of an earlier attempt, and write all to a journal."""
        self._recorder.journal = journal
        rounds = half_done.rounds_to_keep(earlier)
        if not rounds:
            return
        names = [call.ref for round in rounds for call in round.calls if call.ref]
        for name in names:
            self._plan.counts.reserve(name)
        self._recorder.rounds_taken_over(
            rounds, {name: earlier.live.objects[name] for name in names}
        )

    def run(self, caller: Caller) -> Turn:
        """Carry the turn to its end. However that comes, it is closed and whole."""
        try:
            return self._run(caller)
        finally:
            self._recorder.calls_handed_to(self._plan.user.owner)

    def _run(self, caller: Caller) -> Turn:
        try:
            status = self._rounds(caller)
        except EndedAsSaved:
            return self.turn
        except Error as error:
            suspects.point_out(error, self.history, self.turn)
            # What did not fit would make every later request fail too.
            self._fail(str(error), withheld=failures.is_oversized(error))
            error.turn = self.turn
            raise
        except Exception as error:
            self._fail(one_line(f"{type(error).__name__}: {error}", 300))
            raise
        except BaseException:
            self.abandon(caller.token)
            raise
        self._recorder.turn_ended(status)
        return self.turn

    def abandon(self, token: CancelToken) -> None:
        """End the turn as interrupted, unless it has ended. Any thread may."""
        cause = token.cause or "interrupt"
        replaying = self._plan.model.is_replaying
        self._recorder.turn_ended("interrupted", cause=cause, replay_failed=replaying)
        self._recorder.calls_handed_to(self._plan.user.owner)

    def _fail(self, error: str, withheld: bool = False) -> None:
        replaying = self._plan.model.is_replaying
        self._recorder.turn_ended("failed", error, withheld=withheld, replay_failed=replaying)

    def _rounds(self, caller: Caller) -> TurnStatus:
        plan = self._plan
        recorder = self._recorder
        policy = Policy(plan.setup, plan.choice, plan.settings.max_rounds)
        context = self._context(caller)
        runner = self._runner(caller)
        ending = half_done.catch_up(policy, recorder, runner)
        if ending:
            return ending
        fitter = Fitter(plan.model, context)
        while True:
            caller.token.check()
            recorder.round_started(policy.choice, policy.instruction)
            reply = text_answers.as_call(fitter.reply(), plan.setup, recorder.round)
            reply = runner.identify(reply)
            recorder.reply_received(reply)

            verdict = policy.judge(reply.stop, recorder.round.calls)
            for call, reason in verdict.skip.items():
                recorder.call_ended(call, call_results.skipped(reason))
            if verdict.run:
                self._run_calls(runner, context)
                verdict = policy.review()
            plan.model.round_settled(context)
            if verdict.failure:
                raise ModelError(verdict.failure)
            if verdict.end:
                return verdict.end

    def _run_calls(self, runner: Runner, context: Context) -> None:
        saved_results = self._plan.model.saved_results(context)
        for call, saved in saved_results.items():
            self._recorder.call_replayed(call, saved)
        runner.run([call for call in self._recorder.round.own_calls if call not in saved_results])

    def _context(self, caller: Caller) -> Context:
        plan = self._plan

        def ask_key(prompt: str) -> str | None:
            return caller.call_user(lambda: plan.user.ask_key(prompt), caller.token)

        return Context(
            self.history,
            self._recorder,
            plan.settings,
            caller.token,
            ask_key,
            plan.user.report,
            plan.throttle,
            plan.kept_reply_bytes,
            budget=plan.budget,
        )

    def _runner(self, caller: Caller) -> Runner:
        plan = self._plan
        equipment = Equipment(
            plan.tools,
            plan.overlap,
            plan.user.approve,
            plan.max_result,
            plan.user.detours,
            self.post_mortems,
            terms=Terms(plan.budget, plan.outer, plan.model),
        )
        names = Names([*self.history, self.turn], plan.counts, plan.user.namespace)
        return Runner(equipment, names, self._recorder, caller)
