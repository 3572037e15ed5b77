"""Run a call again, as the only call of a turn that joins no conversation.

That turn follows the call's own, so it can take the same names. It is dropped at the end, and
takes along whatever `python` bound in it, as the turn of a deleted cell does.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from nbtools.errors import ConfigError
from nbtools.loop.changes import Changed
from nbtools.loop.nesting import Terms
from nbtools.loop.plan import User
from nbtools.models.budget import Budget
from nbtools.protocols.arguments import read_arguments
from nbtools.record import Call, Reply, Turn, Variable
from nbtools.record.frozen import FrozenList
from nbtools.record.recorder import Recorder
from nbtools.record.services import Origin
from nbtools.record.turn import LiveTurn
from nbtools.running import post_mortem
from nbtools.running.caller import Caller, Task
from nbtools.running.overlap import Overlap
from nbtools.running.runner import Equipment, Runner
from nbtools.running.validation import OfferedTools
from nbtools.stopping.token import CancelToken
from nbtools.tools.names import Names, ResultCounts
from nbtools.tools.tool import Tool


class Rerun(Task[Call]):
    """The task of one rerun."""

    def __init__(
        self,
        call: Call,
        origin: Origin,
        tools: Sequence[Tool],
        user: User,
        counts: ResultCounts,
        max_result: int,
        budget: Budget,
    ) -> None:
        if call.by_provider:
            raise ConfigError(f"The provider ran {call.name} itself, so it cannot be run here.")
        answer_tool = origin.turn.setup.answer_tool
        if answer_tool and call.written_name == answer_tool:
            raise ConfigError("This call is the structured answer, which has no tool to run.")
        self._old = call
        self._origin = origin
        self._tools = tools
        self._user = user
        self._counts = counts
        self._max_result = max_result
        self._budget = budget
        self._history = _up_to(origin.turn)
        self.renewed = _renewed(Names(self._history, counts, user.namespace))
        """The mentioned variables that were lost or rebound, as they are now."""

    def prepare(self, changes: Mapping[str, object], mentions: Mapping[str, object]) -> None:
        """`mentions` are further objects that the arguments may name."""
        old = self._old
        offered = OfferedTools(self._tools)
        (named,) = offered.identify(Reply([Call(old.name, written_name=old.name)], "end")).parts
        assert isinstance(named, Call)
        tool = next((each for each in self._tools if each.name == named.name), None)
        given = {**self._origin.given, **mentions}
        names = Names(self._history, self._counts)
        known = {name: names.peek(name) for name in names.known()}
        changed = Changed(old, changes, tool, known | self.renewed | given)
        given |= changed.objects
        text = old.written if old.problem and not changes else changed.text
        arguments = read_arguments([text])[0]
        self._call = dataclasses.replace(named, written=arguments.text, problem=arguments.problem)
        self._origin = dataclasses.replace(self._origin, given=given)

        objects = self.renewed | given
        asked = Turn(FrozenList(Variable(name, "") for name in objects))
        self._recorder = Recorder(asked, LiveTurn(objects=objects))

    def run(self, caller: Caller) -> Call:
        recorder = self._recorder
        turn = recorder.turn
        equipment = Equipment(
            self._tools,
            Overlap(self._tools, turn.live.objects.values()),
            self._user.approve,
            self._max_result,
            self._user.detours,
            post_mortem.begin(turn, is_rerun=True),
            labels=False,
            terms=Terms(self._budget, self._user.outer),
        )
        names = Names([*self._history, turn], self._counts, self._user.namespace)
        recorder.round_started("auto", "")
        recorder.reply_received(Reply([self._call], "end"))
        Runner(equipment, names, recorder, caller).run([self._call])
        recorder.turn_ended("done")
        self._call.live.origin = self._origin
        self._call.live.is_rerun = True
        return self._call

    def end(self, token: CancelToken) -> None:
        self._recorder.turn_ended("interrupted", cause=token.cause or "interrupt")


def _up_to(turn: Turn) -> list[Turn]:
    earlier = []
    for other in turn.live.conversation:
        if other.id == turn.id:
            break
        earlier.append(other)
    return [*earlier, turn]


def _renewed(names: Names) -> dict[str, object]:
    """A model must ask for such a variable to be mentioned again. Here it is the user who calls."""
    namespace = names.namespace or {}
    return {
        name: namespace[name]
        for name in names.known()
        if names.is_variable(name)
        and name in namespace
        and namespace[name] is not names.peek(name)
        and names.why_stale(name)
    }
