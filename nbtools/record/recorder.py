"""The only writer of a turn.

The loop, the model and the threads that run calls each tell the recorder what has happened, in
the past tense. Under one lock it checks that this can follow from the present state, hides any
key in the text, writes the record, and tells its listeners.

A turn moves like this, and each call moves by `CALL_TRANSITIONS`:

    turn_started -> round_started -> request_sent -> response_ended -> reply_received -> turn_ended
                         ^                ^               |                  |
                         |                +-- request_retried                |
                         +------------------- every call has ended ----------+

`turn_ended` may come at any moment, and gives every unfinished call a true result. From then on
the turn never changes: a thread that was left behind gets `Stopped` from whatever it reports, so
a call that had not started never does.

Views do not listen. They read the record on a timer, with no lock, which is safe because a list
is replaced rather than changed and a status is written last. Streamed text is not copied here
either: the round points at the decoder's draft, so without a listener a token costs nothing.
"""

from __future__ import annotations

import copy
import dataclasses
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nbtools import keys
from nbtools.record import call_results, hiding
from nbtools.record.call_results import CallResult
from nbtools.record.events import Event, EventKind, Listener
from nbtools.record.exchange import Exchange
from nbtools.record.frozen import FrozenList
from nbtools.record.parts import Reasoning, Text
from nbtools.record.recipe import Recipe
from nbtools.record.services import Origin
from nbtools.record.setup import Json
from nbtools.record.turn import (
    UNFINISHED,
    Alone,
    Call,
    CallStatus,
    LiveCall,
    LiveRound,
    LiveTurn,
    Reply,
    ReplyPart,
    Review,
    Round,
    Shortening,
    Streaming,
    Turn,
    TurnStatus,
)
from nbtools.record.usage import Usage
from nbtools.stopping.token import Cause, Stopped

_NO_REVIEW = Review()
_LEFT_RUNNING = "It was still running when its call ended, and the rest is not recorded here."

CALL_TRANSITIONS: dict[CallStatus, set[CallStatus]] = {
    # Structured output is "ok" once it is valid, and "error" is a failure to start the call.
    "pending": {"waiting", "running", "invalid", "skipped", "ok", "error"},
    "waiting": {"pending", "denied", "skipped"},
    # A call is "skipped" after all if it never left an executor's queue.
    "running": {"ok", "error", "timeout", "interrupted", "skipped"},
}


class TransitionError(RuntimeError):
    """An event cannot follow from the turn's state. This is a bug in nbtools."""


class Recorder:
    """Writes one turn. Any thread may call it."""

    def __init__(self, asked: Turn, live: LiveTurn, listeners: Sequence[Listener] = ()) -> None:
        """`asked` holds the question, and `live` the variables that it mentions."""
        parts = FrozenList(map(hiding.in_part, asked.parts))
        self.turn = dataclasses.replace(asked, parts=parts, setup=hiding.in_setup(asked.setup))
        _write(self.turn, live=live)
        self._listeners = list(listeners)
        self.journal: Listener | None = None
        """It hears of all but streamed text, and unlike a listener it may stop the turn."""
        self._lock = threading.RLock()
        self._told = {"text": 0, "reasoning": 0}
        """How many pieces of the draft the listeners have had."""
        self._inner: dict[Call, list[Recorder]] = {}
        """The recorders of the turns inside each running call."""
        self._emit("turn_started")

    @property
    def round(self) -> Round:
        """The latest round."""
        return self.turn.rounds[-1]

    # Rounds

    def rounds_taken_over(self, rounds: Sequence[Round], objects: Mapping[str, object]) -> None:
        """The turn goes on from the rounds of an unfinished one, which named these objects."""
        with self._lock:
            self._require_running()
            self.turn.live.objects.update(objects)
            last = rounds[-1]
            times = [last.ended, *(call.ended or call.started for call in last.calls)]
            self.turn.live.began -= max(time or 0 for time in times)
            _write(self.turn, rounds=FrozenList(rounds))

    def round_started(self, choice: str, instruction: str) -> None:
        with self._lock:
            self._require_running()
            if self.turn.rounds and not _is_settled(self.round):
                raise TransitionError("A round started before the last one was settled.")
            round = Round(choice=choice, instruction=instruction, started=self.turn.clock())
            _write(round, live=LiveRound())
            _write(self.turn, rounds=self.turn.rounds.plus([round]))
            self._emit("round_started")

    def round_addressed(self, model: str, host: str, protocol: str, origin: str) -> None:
        """It is known who will be asked."""
        with self._lock:
            _write(self._open_round(), model=model, host=host, protocol=protocol, origin=origin)
            self._emit("round_addressed")

    def round_noted(self, note: str) -> None:
        """There is something to tell the user."""
        with self._lock:
            round = self._open_round()
            note = keys.hide(note)
            _write(round, notes=round.notes.plus([note]))
            self._emit("round_noted", text=note)

    def instruction_changed(self, instruction: str) -> None:
        """The next attempt tells the model something else."""
        with self._lock:
            _write(self._open_round(), instruction=keys.hide(instruction))

    def history_shortened(self, shortening: Shortening) -> None:
        """The next attempt leaves this out of the history."""
        with self._lock:
            _write(self._open_round(), shortening=shortening)

    def summary_ended(self, summary: Round, covered: Shortening | None) -> None:
        """A request for a summary is over. It goes before the round that waits for it, if any."""
        with self._lock:
            self._require_running()
            _write(summary, purpose="summary", shortening=covered)
            rounds = list(self.turn.rounds)
            if self.turn.compaction:
                rounds.append(summary)
            else:
                _write(self._open_round(), started=self.turn.clock())
                rounds.insert(-1, summary)
            _write(self.turn, rounds=FrozenList(rounds))

    def summary_replayed(self, saved: Round) -> None:
        """A saved summary stands for the same turns again."""
        now = self.turn.clock()
        summary = dataclasses.replace(
            saved, replayed=True, started=now, first_token=None, ended=now
        )
        self.summary_ended(summary, saved.shortening)

    def request_sent(
        self,
        exchange: Exchange,
        draft: Streaming,
        prefix: str,
        blind: bool,
        unsent: tuple[int, ...] = (),
    ) -> None:
        with self._lock:
            round = self._open_round()
            _write(round, prefix=prefix, blind=blind, unsent=unsent, first_token=None)
            _write(round, live=LiveRound(draft, exchange))
            self._told = {"text": 0, "reasoning": 0}
            self._emit("request_sent")

    def choice_adapted(self, narrowed: bool, unforced: bool, schema_mode: bool = False) -> None:
        """The round's tool choice goes to this server in another form."""
        with self._lock:
            _write(
                self._open_round(), narrowed=narrowed, unforced=unforced, schema_mode=schema_mode
            )

    def draft_grew(self) -> bool:
        """More of the reply has come. Returns whether anyone wants to hear of further growth."""
        with self._lock:
            round = self._open_round()
            if round.first_token is None:
                _write(round, first_token=self.turn.clock())
            self._emit_streamed(round)
            return bool(self._listeners)

    def response_ended(self, exchange: Exchange, scripted: bool) -> None:
        """An attempt is over, well or badly."""
        with self._lock:
            round = self._open_round()
            _write(round, scripted=scripted, keyless=exchange.is_keyless)
            round.live.exchange = exchange
            self._emit_streamed(round)
            self._emit("response_ended")

    def attempt_billed(self, usage: Usage) -> None:
        """An attempt used this, whether or not it gave a reply. A round counts all of them."""
        with self._lock:
            round = self._open_round()
            _write(round, usage=round.usage + usage)

    def reply_discarded(self) -> None:
        """What has come of the reply cannot be trusted, so none of it is shown or sent back."""
        with self._lock:
            round = self._open_round()
            round.live.draft = None
            _write(round, parts=FrozenList())

    def request_retried(self, reason: str, wait: float = 0.0) -> None:
        with self._lock:
            round = self._open_round()
            round.live.wait = wait
            reason = keys.hide(reason)
            _keep_draft(round)
            _write(round, retries=round.retries.plus([reason]))
            self._emit("request_retried", text=reason)

    def round_replayed(self, saved: Round) -> None:
        """The reply will be that of a saved round, so this one takes on its circumstances."""
        with self._lock:
            self.round_addressed(saved.model, saved.host, saved.protocol, saved.origin)
            _write(self.round, instruction=saved.instruction, prefix=saved.prefix)
            _write(self.round, shortening=saved.shortening)
            _write(self.round, unsent=saved.unsent, narrowed=saved.narrowed)
            _write(self.round, unforced=saved.unforced, schema_mode=saved.schema_mode)
            _write(self.round, blind=saved.blind, scripted=saved.scripted, replayed=True)

    def reply_received(self, reply: Reply) -> None:
        with self._lock:
            round = self._open_round()
            parts = FrozenList(map(hiding.in_part, reply.parts))
            for part in parts:
                if isinstance(part, Call):
                    _write(part, live=LiveCall(), native=hiding.in_json(part.native))
            _write(
                round,
                parts=parts,
                usage=round.usage + reply.usage,
                native=hiding.in_json(reply.native),
                notes=round.notes.plus(map(keys.hide, reply.notes)),
                stop=reply.stop,
                ended=self.turn.clock(),
            )
            round.live.draft = None
            self._emit("reply_received")

    # Calls

    def approval_requested(self, call: Call, validated: Json, review: Review = _NO_REVIEW) -> None:
        with self._lock:
            self._require_move(call, "waiting")
            call.live.validated = validated
            call.live.review = review
            _write(call, asked=self.turn.clock(), status="waiting")
            self._emit("approval_requested", call)

    def call_approved(self, call: Call) -> None:
        with self._lock:
            self._require_move(call, "pending")
            _write(call, status="pending")
            self._emit("call_approved", call)

    def call_started(
        self, call: Call, alone: Alone | None, printed_so_far: Callable[[], str] | None = None
    ) -> None:
        """Only once this has returned may the tool run. It cannot return twice for one call."""
        with self._lock:
            self._require_move(call, "running")
            call.live.printed_so_far = printed_so_far
            _write(call, alone=alone, started=self.turn.clock(), status="running")
            self._emit("call_started", call)

    def inner_turn_started(self, call: Call, inner: Recorder) -> None:
        """A chat was asked inside a call's tool. Once the call has ended, it takes no more."""
        with self._lock:
            if call.status != "running":
                return
            if call not in self._inner:
                self._inner[call] = []
                _write(call, turns=FrozenList())
            _write(inner.turn, offset=self.turn.clock())
            self._inner[call].append(inner)
            call.turns.grow(inner.turn)

    def _close_inner_turns(self, call: Call, status: CallStatus) -> None:
        """A call that has ended never changes, so it can hold no turn that is running."""
        recorders = self._inner.pop(call)
        if status in ("timeout", "interrupted"):
            for inner in recorders:
                inner.turn_ended(
                    "interrupted", cause="timeout" if status == "timeout" else "interrupt"
                )
        _write(call, turns=FrozenList(inner._as_it_stands() for inner in recorders))

    def _as_it_stands(self) -> Turn:
        """The turn, or a closed copy of it if a tool has left it running in the background."""
        with self._lock:
            if self.turn.status != "running":
                return self.turn
            rounds = [_finished_part(round) for round in self.turn.rounds if round.stop]
            return dataclasses.replace(
                self.turn,
                rounds=FrozenList(rounds),
                status="interrupted",
                error=_LEFT_RUNNING,
                duration=self.turn.clock(),
            )

    def call_ended(
        self,
        call: Call,
        result: CallResult,
        secrets: Sequence[str] = (),
        recipe: Recipe | None = None,
    ) -> None:
        """`secrets` are what the tool's own server was given, which are hidden however short."""
        with self._lock:
            self._require_move(call, result.status)
            if result.status in UNFINISHED or not result.content:
                raise TransitionError(f"A call ended as {result.status} with no result.")
            if call in self._inner:
                self._close_inner_turns(call, result.status)
            if result.status == "skipped":
                _write(call, started=None)
            if call.started is not None or call.asked is not None:
                _write(call, ended=self.turn.clock())
            result.live.validated = call.validated
            _write(
                call,
                content=keys.hide(result.content, secrets),
                summary=keys.hide(result.summary, secrets),
                output=keys.hide(result.output, secrets),
                traceback=keys.hide(result.traceback, secrets),
                cut=result.cut,
                stale_name=result.stale_name,
                images=FrozenList(result.images),
                recipe=recipe,
                documents=FrozenList(result.documents),
                live=result.live,
                status=result.status,
            )
            self._emit("call_ended", call)

    def call_replayed(self, call: Call, saved: Call) -> None:
        """The call will not run, and ends as a saved one did."""
        with self._lock:
            self._require_running()
            if call.status != "pending":
                raise TransitionError(f"A call got a saved result while {call.status}.")
            _write(
                call,
                content=keys.hide(saved.content),
                summary=keys.hide(saved.summary),
                stale_name=saved.stale_name,
                images=saved.images,
                documents=saved.documents,
                turns=FrozenList(map(_as_replayed, saved.turns)),
                unsaved=saved.unsaved,
                status=saved.status,
            )
            self._emit("call_ended", call)

    def result_labelled(self, call: Call, ref: str, before: str, after: str) -> None:
        """A finished call's value got the name `ref`, or its text got words around it."""
        with self._lock:
            self._require_running()
            if call.status in UNFINISHED:
                raise TransitionError(f"A call was labelled while {call.status}.")
            if ref:
                self.turn.live.objects[ref] = call.value
            _write(call, ref=ref, content=before + call.content + after)
            self._emit("result_labelled", call)

    # The end

    def turn_ended(
        self,
        status: TurnStatus,
        error: str = "",
        cause: Cause = "interrupt",
        *,
        withheld: bool = False,
        replay_failed: bool = False,
    ) -> None:
        """End the turn, unless it has ended. `cause` is why any call was cut short."""
        with self._lock:
            if self.turn.status != "running":
                return
            if self.turn.rounds:
                self._settle(self.round, cause)
            _write(self.turn, withheld=withheld, replay_failed=replay_failed)
            _write(self.turn, duration=self.turn.clock(), error=keys.hide(error), status=status)
            answer = self.turn.answer
            if answer:
                self.turn.live.value = answer.value
            self._emit("turn_ended")

    def calls_handed_to(self, owner: object) -> None:
        """The turn has ended, and `owner` can run its calls again."""
        calls = self.turn.calls
        if all(call.live.origin for call in calls):
            return
        # A call that held its own turn would make a cycle, and large results would be freed late.
        without_calls = copy.copy(self.turn)
        _write(without_calls, rounds=FrozenList())
        origin = Origin(owner, without_calls)
        for call in calls:
            call.live.origin = origin

    def end_replayed(self, saved: Turn, note: str) -> None:
        """The turn has come to where a saved one ended early, and ends in the same way."""
        with self._lock:
            self._require_running()
            round = self.round
            if round.stop is None and saved.rounds:
                last = saved.rounds[-1]
                shown = [part for part in last.parts if part not in last.own_calls]
                _write(round, parts=FrozenList(map(hiding.in_part, shown)))
            note = keys.hide(note)
            _write(round, notes=round.notes.plus([note]))
            self._emit("round_noted", text=note)
            self.turn_ended(saved.status, saved.error, withheld=saved.withheld)

    def _settle(self, round: Round, cause: Cause) -> None:
        if round.ended is None:
            _keep_draft(round)
            _write(round, ended=self.turn.clock())
        for call in round.calls:
            if call.status == "running":
                stopped = call_results.interrupted(cause)
                self.call_ended(call, call_results.still_running(stopped))
            elif call.status in UNFINISHED:
                self.call_ended(call, call_results.not_started())

    # Checks

    def _require_running(self) -> None:
        if self.turn.status != "running":
            raise Stopped

    def _open_round(self) -> Round:
        self._require_running()
        if not self.turn.rounds or self.round.ended is not None:
            raise TransitionError("No round is waiting for its reply.")
        return self.round

    def _require_move(self, call: Call, status: CallStatus) -> None:
        self._require_running()
        if status not in CALL_TRANSITIONS.get(call.status, ()):
            raise TransitionError(f"A call cannot go from {call.status} to {status}.")

    # Listeners

    def _emit_streamed(self, round: Round) -> None:
        draft = round.live.draft
        if not self._listeners or draft is None:
            return
        reasoning = self._untold("reasoning", draft.reasoning)
        if reasoning:
            self._emit("reasoning_streamed", text=reasoning)
        text = self._untold("text", draft.text)
        if text:
            self._emit("text_streamed", text=text)

    def _untold(self, kind: str, pieces: list[str]) -> str:
        new = pieces[self._told[kind] :]
        self._told[kind] += len(new)
        return keys.hide("".join(new))

    def _emit(self, kind: EventKind, call: Call | None = None, text: str = "") -> None:
        if not self._listeners and not self.journal:
            return
        round = self.round if self.turn.rounds else None
        event = Event(kind, self.turn, round, call, text)
        if self.journal:
            self.journal(event)
        for listener in list(self._listeners):
            try:
                listener(event)
            except Exception:
                # A broken listener must spoil neither the turn nor the user's screen.
                self._listeners.remove(listener)
                logging.getLogger("nbtools").exception("A listener failed, and was removed.")


def _write(record: Turn | Round | Call, **fields: Any) -> None:
    """The one way past `frozen=True`."""
    vars(record).update(fields)


def _is_settled(round: Round) -> bool:
    unfinished = any(call.status in UNFINISHED for call in round.calls)
    return round.ended is not None and not unfinished


def _finished_part(round: Round) -> Round:
    parts = [
        part for part in round.parts if not (isinstance(part, Call) and part.status in UNFINISHED)
    ]
    return dataclasses.replace(round, parts=FrozenList(parts))


def _as_replayed(turn: Turn) -> Turn:
    """A copy of a saved inner turn which says that nothing was sent for it this time."""

    def part_of(part: ReplyPart) -> ReplyPart:
        if isinstance(part, Call) and part.turns:
            return dataclasses.replace(part, turns=FrozenList(map(_as_replayed, part.turns)))
        return part

    rounds = [
        dataclasses.replace(round, replayed=True, parts=FrozenList(map(part_of, round.parts)))
        for round in turn.rounds
    ]
    return dataclasses.replace(turn, rounds=FrozenList(rounds))


def _keep_draft(round: Round) -> None:
    """Keep the words and searches of a reply that broke off, so that the user still sees them."""
    draft = round.live.draft
    if draft is None:
        return
    text, reasoning = draft.so_far()
    parts: list[ReplyPart] = []
    if reasoning:
        parts.append(Reasoning(reasoning))
    for search in draft.searches_so_far():
        if search.status in UNFINISHED:
            broke_off = "The reply broke off during this search."
            _write(search, status="interrupted", content=broke_off, summary="Interrupted")
        parts.append(search)
    if text:
        parts.append(Text(text))
    if parts:
        _write(round, parts=FrozenList(map(hiding.in_part, parts)))
    round.live.draft = None
