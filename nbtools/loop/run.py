"""The only loop, and the only door into it: ask the model, run the calls, repeat.

The magics, `ask`, `ask_async` and each row of a `map` all make a `TurnRun` and call its `run`. The
loop decides nothing itself. `Policy` says what comes next, a `Model` gives
replies, a `Runner` runs calls, and the `Recorder` writes it all down.
"""

from collections.abc import Sequence

from nbtools.errors import ConfigError, Error, ModelError
from nbtools.loop import text_answers
from nbtools.loop.plan import Plan
from nbtools.loop.policy import Policy, Verdict
from nbtools.models.model import Context
from nbtools.record import Text, Turn, TurnStatus, call_results
from nbtools.record.frozen import FrozenList
from nbtools.record.recorder import Recorder
from nbtools.record.turn import LiveTurn
from nbtools.running.caller import Caller
from nbtools.running.runner import Equipment, Runner
from nbtools.stopping.token import CancelToken
from nbtools.tools.names import Names
from nbtools.util.text import fingerprint, one_line


class TurnRun:
    """One turn, from its question to its end."""

    def __init__(self, plan: Plan, question: object, history: Sequence[Turn], chat: str) -> None:
        """Open the turn. Nothing is sent until `run`. `chat` is the id of its conversation."""
        if not isinstance(question, str):
            raise ConfigError(f"The question must be text, not {type(question).__name__}.")
        if not question.strip():
            raise ConfigError("The question is empty.")
        # A turn that got no reply is in no request, so deleting its cell breaks no link.
        seen = [turn for turn in history if turn.digest]
        asked = Turn(
            FrozenList([Text(question), *plan.variables]),
            plan.setup,
            chat=chat,
            parent=seen[-1].id if seen else None,
            history_digest=fingerprint(*(turn.digest for turn in seen)),
            context_tokens=plan.model.context_tokens,
        )
        self._plan = plan
        self.history = list(history)
        live = LiveTurn(objects=dict(plan.objects), followed=plan.followed)
        self._recorder = Recorder(asked, live, plan.listeners)
        self.turn = self._recorder.turn

    def run(self, caller: Caller) -> Turn:
        """Carry the turn to its end. However that comes, it is closed and whole."""
        try:
            status = self._rounds(caller)
        except Error as error:
            self._recorder.turn_ended("failed", str(error))
            error.turn = self.turn
            raise
        except Exception as error:
            self._recorder.turn_ended("failed", one_line(f"{type(error).__name__}: {error}", 300))
            raise
        except BaseException:
            self.abandon(caller.token)
            raise
        self._recorder.turn_ended(status)
        return self.turn

    def abandon(self, token: CancelToken) -> None:
        """End the turn as interrupted, unless it has ended. Any thread may."""
        self._recorder.turn_ended("interrupted", cause=token.cause or "interrupt")

    def _rounds(self, caller: Caller) -> TurnStatus:
        plan = self._plan
        recorder = self._recorder
        policy = Policy(plan.setup, plan.choice, plan.settings.max_rounds)
        context = self._context(caller)
        runner = self._runner(caller)
        while True:
            caller.token.check()
            recorder.round_started(policy.choice, policy.instruction)
            reply = text_answers.as_call(plan.model.reply(context), plan.setup, policy.choice)
            reply = runner.identify(reply)
            recorder.reply_received(reply)

            calls = recorder.round.calls
            verdict = policy.judge(reply.stop, calls)
            self._apply(verdict)
            if verdict.run:
                runner.run(calls)
                verdict = policy.review()
                self._apply(verdict)
            if verdict.end:
                return verdict.end

    def _apply(self, verdict: Verdict) -> None:
        for call, reason in verdict.skip.items():
            self._recorder.call_ended(call, call_results.skipped(reason))
        if verdict.failure:
            raise ModelError(verdict.failure)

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
        )

    def _runner(self, caller: Caller) -> Runner:
        plan = self._plan
        equipment = Equipment(
            plan.tools, plan.overlap, plan.user.approve, plan.max_result, plan.user.detours
        )
        names = Names([*self.history, self.turn], plan.counts, plan.user.namespace)
        return Runner(equipment, names, self._recorder, caller)
