"""Run one reply's calls: validate, ask where needed, overlap what is safe, and keep the order.

Calls are taken in the order in which the model wrote them. One that may overlap is started, and
the next is taken at once. One that must run alone is a barrier: it waits for all before it, and
all after it wait for it. So the results are those that a plain loop would give.
"""

import json
import queue
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from nbtools.record import UNFINISHED, Alone, Call, Reply
from nbtools.record.call_results import CallResult
from nbtools.record.recorder import Recorder
from nbtools.record.turn import LiveCall, Review
from nbtools.running import approval, capture, validation
from nbtools.running.approval import Approve
from nbtools.running.caller import Caller
from nbtools.running.job import Job, ValidCall
from nbtools.running.outcome import Outcome
from nbtools.running.overlap import Overlap, Seat
from nbtools.running.post_mortem import PostMortems
from nbtools.running.recipes.notes import Notes
from nbtools.running.scope import Host, Scope
from nbtools.running.validation import InvalidCallError, OfferedTools
from nbtools.stopping.token import CancelToken
from nbtools.tools.binding import Bound
from nbtools.tools.names import OUTPUT, Names, cut_note, how_to_read, spelled
from nbtools.tools.tool import Tool, reader_among
from nbtools.util.text import clip, one_line
from nbtools.util.threads import spawn

MOST_AT_ONCE = 64

_REPEATS_BEFORE_A_NOTE = 3
_REPEATED = (
    "\n[You have made this same call three times or more, with the same result. "
    "Use the result, or try something else.]"
)
_NOT_READ_TO_ITS_END = (
    "\n[This was not read to its end, so no tool can take it. Ask for less, or for a total.]"
)
_REJECTION_CHARACTERS = 2000


@dataclass(frozen=True)
class Equipment:
    """What the calls of a turn are run with."""

    tools: Sequence[Tool]
    overlap: Overlap
    approve: Approve
    max_result: int
    detours: Sequence[capture.Detour] = ()
    """How the front end's displays are captured, beside prints."""
    post_mortems: PostMortems | None = None
    """Where the frames of failed calls are kept, if anywhere."""
    labels: bool = True
    """Whether results get names and notes, which are of use only to a model."""
    terms: object = None
    """As in `Host.terms`."""


class _Overlapping:
    """The jobs that are running side by side."""

    def __init__(self) -> None:
        self._count = 0
        self._ended: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()

    def start(self, job: Job) -> None:
        self.wait(leave=MOST_AT_ONCE - 1)
        spawn(job.run).add_done_callback(self._ended.put)
        self._count += 1

    def wait(self, leave: int = 0) -> None:
        """This needs no token, since a job ends by itself soon after a stop."""
        while self._count > leave:
            self._count -= 1
            self._ended.get().result()


class Runner:
    """Runs the calls of one turn."""

    def __init__(
        self, equipment: Equipment, names: Names, recorder: Recorder, caller: Caller
    ) -> None:
        self._equipment = equipment
        self._offered = OfferedTools(equipment.tools)
        self._names = names
        self._recorder = recorder
        self._caller = caller
        self._host = Host(recorder, caller, equipment.approve, equipment.terms)
        self._token = CancelToken(caller.token)
        self._overlapping = _Overlapping()
        self._seat = Seat(equipment.overlap, self._token)
        self._notes = Notes(names)
        self._repeats: Counter[int] = Counter()
        self._allowed: set[Tool] = set()
        """The tools that the user has allowed for the rest of the turn."""

    def identify(self, reply: Reply) -> Reply:
        return self._offered.identify(reply)

    def run(self, calls: Sequence[Call]) -> None:
        """Run those of `calls` that are pending, and return when all have ended."""
        jobs: list[Job] = []
        with capture.routing(self._equipment.detours):
            try:
                self._start_all(calls, jobs)
            except BaseException:
                # The turn is ending, so calls that are under way must not outlive it.
                self._token.cancel("failure")
                raise
            finally:
                self._wait_and_leave()
                if self._equipment.labels:
                    self._label_all(calls, jobs)
        self._token.check()

    def _wait_and_leave(self) -> None:
        try:
            self._overlapping.wait()
        finally:
            self._seat.leave()

    def _start_all(self, calls: Sequence[Call], jobs: list[Job]) -> None:
        for call in calls:
            self._token.check()
            if call.status != "pending":
                continue
            valid = self._admit(call)
            if valid is None:
                continue
            sole = len(calls) == 1
            job = Job(valid, self._host, self._token, sole)
            job.post_mortems = self._equipment.post_mortems
            jobs.append(job)
            if valid.alone:
                with self._seat.alone(), self._caller.exclusively(self._token):
                    job.run()
            elif sole:
                job.run()
            else:
                self._overlapping.start(job)

    def _admit(self, call: Call) -> ValidCall | None:
        """Decide whether a call runs, and wait for its turn. One that does not run is ended."""
        self._names.found_stale = False
        try:
            tool = self._offered.tool_for(call)
            bound = self._bind(call, tool)
            review = self._review(call, tool, bound)
        except InvalidCallError as error:
            words = clip(str(error), _REJECTION_CHARACTERS)
            stale = self._names.found_stale
            invalid = CallResult("invalid", words, one_line(words), stale_name=stale)
            self._recorder.call_ended(call, invalid)
            return None
        if tool.definition.name == self._recorder.turn.setup.answer_tool:
            live = LiveCall(value=bound.args[0])
            answered = CallResult("ok", "Recorded.", "The structured answer", live=live)
            self._recorder.call_ended(call, answered)
            return None
        alone = self._why_alone(tool, bound)
        if alone:
            self._overlapping.wait()
        if tool.confirm and not self._is_approved(call, tool, bound, review):
            return None
        self._names.hand_over()
        notes = self._notes.before(call, tool, bound)
        return ValidCall(call, tool, bound, alone, self._max_result(tool), self._names, notes)

    def _max_result(self, tool: Tool) -> int:
        return tool.max_result or self._equipment.max_result

    def _bind(self, call: Call, tool: Tool) -> Bound:
        def bind() -> Bound:
            return validation.bind(call, tool, self._names)

        self._names.taken = {}
        # Checking an object that is taken by name reads it, which may need the caller's thread.
        if tool.signature.runs_user_code or not self._names.is_empty:
            return self._caller.call_user(bind, self._token)
        return bind()

    def _review(self, call: Call, tool: Tool, bound: Bound) -> Review:
        review = tool.review
        if review is None:
            return Review()
        scope = Scope(call, self._names, self._max_result(tool))
        try:
            return self._caller.call_user(lambda: review(scope, bound.values), self._token)
        except ValueError as error:
            raise InvalidCallError(str(error)) from None

    def _why_alone(self, tool: Tool, bound: Bound) -> Alone | None:
        return self._seat.admit(tool, bound, list(self._names.taken.values()))

    def _is_approved(self, call: Call, tool: Tool, bound: Bound, review: Review) -> bool:
        validated = approval.with_names(bound.values, self._names.taken)
        with self._caller.exclusively(self._token):
            self._recorder.approval_requested(call, validated, review)
            verdict = self._verdict(call, tool)
        if verdict is True:
            self._recorder.call_approved(call)
            return True
        self._recorder.call_ended(call, approval.denial(verdict))
        return False

    def _verdict(self, call: Call, tool: Tool) -> object:
        if tool in self._allowed:
            return True
        verdict = approval.ask(self._equipment.approve, call, self._caller, self._token)
        if verdict is not approval.Allow.REST_OF_TURN:
            return verdict
        if approval.may_allow_the_rest(call):
            self._allowed.add(tool)
        return True

    def _label_all(self, calls: Sequence[Call], jobs: list[Job]) -> None:
        """This goes in the calls' order, so that names do not depend on which ended first."""
        succeeded = {job.call: job for job in jobs if job.outcome}
        for call in calls:
            if call.status not in UNFINISHED:
                self._label(call, succeeded.get(call))

    def _label(self, call: Call, job: Job | None) -> None:
        """Name a value that its text cannot stand in for, and point out a call that repeats."""
        ref = before = after = ""
        outcome = job.outcome if job else None
        reader = reader_among(self._equipment.tools) if call.cut else ""
        if job and job.unfinished:
            after = _NOT_READ_TO_ITS_END
        elif outcome and outcome.described.cut and not _only_shows(call, reader):
            ref = self._names.give(call)
            after = cut_note(ref, call.value, reader)
        elif job and outcome and _needs_a_name(job.tool, outcome):
            ref = self._names.give(call)
            before = f"{spelled(ref, call.value)}: "
        if reader and call.live.output:
            ref = ref or self._names.give(call)
            after += f"\n[The output was cut. {how_to_read(ref + OUTPUT, reader)}]"
        if self._count_repeats(call) >= _REPEATS_BEFORE_A_NOTE:
            after += _REPEATED
        # A replayed call comes with the name that it once had, which it may no longer need.
        if before or after or call.ref:
            self._recorder.result_labelled(call, ref, before, after)

    def _count_repeats(self, call: Call) -> int:
        same = hash((call.name, json.dumps(call.arguments, sort_keys=True), call.content))
        self._repeats[same] += 1
        return self._repeats[same]


def _only_shows(call: Call, reader: str) -> bool:
    """Whether there is no value to speak of, and the note on the call's output says it all."""
    return bool(reader and call.live.output) and call.value is None


def _needs_a_name(tool: Tool, outcome: Outcome) -> bool:
    if outcome.described.partial:
        return True
    return tool.names_results and outcome.value is not None
