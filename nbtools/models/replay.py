"""Serve a notebook's saved replies, for as long as the requests are the same as they were.

Replies come from the saved turn, and calls run for real. But a recording also holds accidents that
no Run All brings about again: an Interrupt, a server's failure, a restart that lost an object. The
later turns saw what those left, so they could not replay without it. The rule is that an accident
is taken from the record:

- A call that was cut short, or that found a name stale, does not run and gets its saved result.
- So does a call with an inner turn that ended early, or with more of them than were saved.
- A turn that ended early ends at the same place, with the same status and partial answer. Nothing
  is raised, so Run All goes on.

A chat inside a tool is served in the same way, from the turns that the saved call holds.

Under `--live` the user would rather have an answer, so a turn ends early again only where a later
saved turn needs it to, and only once. Running its cell again then asks the model.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn

from nbtools.errors import ReplayError
from nbtools.models import differences
from nbtools.models.model import Context, EndedAsSaved, Model
from nbtools.record import Call, Reply, ReplyPart, Round, Turn, call_results
from nbtools.util.text import printable

_NOT_REPLAYED = "Not replayed"
_AS_RECORDED = "When it was recorded"
_STALE_NAME = (
    f"{_AS_RECORDED}, a call named an object that could no longer be had. "
    "It gets the same result, and does not run."
)
_INNER_TURNS = (
    f"{_AS_RECORDED}, a tool asked another chat, whose turns ended early or were too many to save. "
    "That call gets the same result, and does not run."
)
_UPGRADED = (
    "\nUnless you made this change, the cause is the upgrade: nbtools 0.1.0 recorded this turn, "
    "and showed a model its tools and data differently. Record it once more with --live, and save."
)


def is_recording(turn: Turn) -> bool:
    """Whether a saved turn can be replayed. One that only shows a replay going wrong cannot."""
    return not turn.replay_failed


class Recording:
    """Saved turns, each with the id of its cell. Those that are no recordings are ignored."""

    def __init__(self, cells: Mapping[Turn, str | None], live: bool) -> None:
        self.live = live
        """Whether the model is asked where a request differs."""
        self._cells = {turn: cell for turn, cell in cells.items() if is_recording(turn)}
        self._unused = dict.fromkeys(self._cells)
        self._choosing = threading.Lock()
        self._followed = {turn.parent for turn in self._cells}
        """The ids of the turns that another followed, until their early end is claimed."""
        self._by_question: dict[str, list[Turn]] = {}
        for turn in self._cells:
            self._by_question.setdefault(turn.question, []).append(turn)

    @property
    def is_used_up(self) -> bool:
        return not self._unused

    def nearest(self, turn: Turn, cell: str | None) -> Turn | None:
        """The saved turn that `turn` repeats, or else the best one to show a difference from."""

        def likeness(saved: Turn) -> tuple[bool, bool, bool]:
            same_request = not differences.opens_differently(saved, turn)
            same_cell = cell is not None and self._cells[saved] == cell
            return same_request, same_cell, saved in self._unused

        # The rows of an inner map choose at the same time, and may share a question.
        with self._choosing:
            best = max(self._candidates(turn.question, cell), key=likeness, default=None)
            if best is not None:
                self._unused.pop(best, None)
        return best

    def claim_early_end(self, saved: Turn) -> bool:
        """Whether the turn that now repeats `saved` is to end early, as that one did."""
        if not saved.ended_early:
            return False
        followed = saved.id in self._followed
        self._followed.discard(saved.id)
        return followed or not self.live

    def has_question(self, question: str) -> bool:
        return question in self._by_question

    def context_tokens(self, question: str, cell: str | None) -> int | None:
        """What the saved turn knew of its model, so that results are cut as they were."""
        candidates = self._candidates(question, cell)
        in_this_cell = [saved for saved in candidates if self._cells[saved] == cell]
        return next((saved.context_tokens for saved in in_this_cell or candidates), None)

    def _candidates(self, question: str, cell: str | None) -> list[Turn]:
        if self.has_question(question):
            return self._by_question[question]
        in_this_cell = [saved for saved, owner in self._cells.items() if cell and owner == cell]
        return in_this_cell or list(self._unused)[:1]


class ReplayModel(Model):
    """Stands in for the model during one cell's turn."""

    def __init__(
        self, recording: Recording, question: str, cell: str | None, real: Callable[[], Model]
    ) -> None:
        """`real` is called only under `--live`, once there is a difference. None may be chosen."""
        self._recording = recording
        self._cell = cell
        self._real = real
        self._saved: Turn | None = None
        self._departed = False
        self._ends_early = False
        """Whether this turn is to end where the saved one was interrupted or failed."""
        self._question = question
        self._inner: dict[Call, Recording] = {}
        """The saved turns of the chats inside each call."""

    @property
    def context_tokens(self) -> int | None:
        if self._question:
            is_saved = self._recording.has_question(self._question)
        else:
            # An inner chat's question is not known yet, so the next saved turn stands for it.
            is_saved = not self._recording.is_used_up
        if self._recording.live and not is_saved:
            return self._real().context_tokens
        return self._recording.context_tokens(self._question, self._cell)

    @property
    def is_replaying(self) -> bool:
        return not self._departed

    def reply(self, context: Context) -> Reply:
        if self._departed:
            return self._real().reply(context)
        turn = context.recorder.turn
        index = len(turn.reply_rounds) - 1
        if index == 0:
            self._saved = self._recording.nearest(turn, self._cell)
        if self._saved is None:
            return self._depart("the notebook has no saved turn for this question", context)
        difference = differences.of_round(self._saved, turn, index)
        if difference:
            if _predates_an_upgrade(self._saved, turn):
                difference += _UPGRADED
            return self._depart(printable(difference), context)
        if index == 0:
            self._ends_early = self._recording.claim_early_end(self._saved)
        return self._serve(self._saved, index, context)

    def replay_compaction(self, context: Context) -> bool:
        recorder = context.recorder
        saved = self._recording.nearest(recorder.turn, self._cell)
        if saved is None or not saved.compaction:
            self._leave("the notebook has no saved summary for this compaction")
        elif saved.history_digest != recorder.turn.history_digest:
            self._leave("the turns before this one are not those that the saved summary covers")
        elif saved.ended_well or self._recording.claim_early_end(saved):
            for summary in saved.rounds:
                recorder.summary_replayed(summary)
            recorder.turn_ended(saved.status, saved.error)
            return True
        self._departed = True
        return False

    def could_have_sent(self, round: Round) -> bool:
        return self.is_replaying or self._real().could_have_sent(round)

    def saved_results(self, context: Context) -> Mapping[Call, Call]:
        if self._departed or self._saved is None:
            return {}
        recorder = context.recorder
        saved_round = self._saved.reply_rounds[len(recorder.turn.reply_rounds) - 1]
        results = {}
        # The loop may have read a call out of the saved text, which the saved round then lacks.
        for call, saved in zip(recorder.round.calls, saved_round.calls, strict=False):
            if call.status == "pending" and self._keeps_its_result(saved):
                results[call] = saved
        return results

    def inside(self, call: Call, turn: Turn, own: Callable[[], Model]) -> Model:
        if self._departed or self._saved is None:
            return own()
        saved_calls = dict(zip(turn.calls, self._saved.calls, strict=False))
        saved_turns = saved_calls[call].turns if call in saved_calls else ()
        recording = Recording(dict.fromkeys(saved_turns), self._recording.live)
        return ReplayModel(self._inner.setdefault(call, recording), "", None, own)

    def for_turn(self, question: str) -> Model:
        return ReplayModel(self._recording, question, self._cell, self._real)

    def round_settled(self, context: Context) -> None:
        saved = self._saved
        if self._departed or saved is None or not self._ends_early:
            return
        turn = context.recorder.turn
        if len(turn.reply_rounds) < len(saved.reply_rounds):
            return
        # If a result differs, the next round reports that like any other difference.
        if not differences.of_results(saved, turn, len(turn.reply_rounds) - 1):
            _end_as(saved, context)

    def _serve(self, saved: Turn, index: int, context: Context) -> Reply:
        """The reply to a request that is as it was."""
        if index < self._replies_to_serve(saved) or self._ends_early:
            for summary in _summaries_before(saved, index):
                context.recorder.summary_replayed(summary)
        if index < self._replies_to_serve(saved):
            context.recorder.round_replayed(saved.reply_rounds[index])
            return _reply_of(saved.reply_rounds[index])
        if not self._ends_early:
            reason = f"the saved turn ended as {saved.status} before the reply to round {index + 1}"
            return self._depart(reason, context)
        # A turn may have been interrupted before its first round began.
        context.recorder.round_replayed(
            saved.reply_rounds[index] if saved.reply_rounds else Round()
        )
        _end_as(saved, context)

    def _replies_to_serve(self, saved: Turn) -> int:
        whole = len(list(itertools.takewhile(lambda round: round.stop, saved.reply_rounds)))
        if not self._ends_early and _failed_on_its_last_reply(saved):
            # That reply would only fail the turn again.
            return whole - 1
        return whole

    def _keeps_its_result(self, saved: Call) -> bool:
        if _was_cut_short(saved):
            return self._ends_early
        return saved.stale_name or _lacks_inner_replies(saved)

    def _leave(self, difference: str) -> None:
        """Raise ReplayError, unless the model may be asked instead."""
        if not self._recording.live:
            raise ReplayError(
                f"{_NOT_REPLAYED}: {difference}\nTo ask the model instead: %chat --replay --live"
            )

    def _depart(self, difference: str, context: Context) -> Reply:
        self._leave(difference)
        context.recorder.round_noted(f"{_NOT_REPLAYED}, so the model was asked: {difference}")
        self._departed = True
        return self._real().reply(context)


def _summaries_before(saved: Turn, index: int) -> Iterator[Round]:
    """The summaries that were made for the request of reply round `index`."""
    replies = 0
    for round in saved.rounds:
        if round.purpose == "reply":
            replies += 1
        elif replies == index:
            yield round


def _end_as(saved: Turn, context: Context) -> NoReturn:
    note = f"{_AS_RECORDED}, this turn was interrupted here."
    if saved.status == "failed":
        note = f"{_AS_RECORDED}, this turn failed here: {printable(saved.error)}"
    context.recorder.end_replayed(saved, note)
    raise EndedAsSaved


def _was_cut_short(call: Call) -> bool:
    if call.status == "skipped":
        return call.content.startswith(call_results.NOT_STARTED)
    return call.status == "interrupted"


def _lacks_inner_replies(call: Call) -> bool:
    """Whether its tool, if it ran again, would ask for replies that the record does not have."""
    if _was_cut_short(call):
        return False
    return call.unsaved is not None or any(turn.ended_early for turn in call.turns)


def _failed_on_its_last_reply(saved: Turn) -> bool:
    """Whether the model was at fault, as when it ignores a forced choice twice."""
    if saved.status != "failed" or not saved.reply_rounds:
        return False
    last = saved.reply_rounds[-1]
    return last.stop is not None and not any(map(_was_cut_short, last.calls))


def _predates_an_upgrade(saved: Turn, turn: Turn) -> bool:
    """Whether the upgrade could explain a difference. It cannot explain another question."""
    return saved.live.saved_version == 1 and saved.question == turn.question


def _reply_of(saved: Round) -> Reply:
    assert saved.stop is not None
    notes = [note for note in saved.notes if not note.startswith((_NOT_REPLAYED, _AS_RECORDED))]
    if any(call.stale_name for call in saved.calls):
        notes.append(_STALE_NAME)
    if any(map(_lacks_inner_replies, saved.calls)):
        notes.append(_INNER_TURNS)
    parts = [_as_it_came(part) for part in saved.parts]
    return Reply(parts, saved.stop, saved.usage, saved.native, notes)


def _as_it_came(part: ReplyPart) -> ReplyPart:
    """A call without its result. It keeps `ref`, because the saved calls after it use that name."""
    # The result of a search came with the reply.
    if not isinstance(part, Call) or part.by_provider:
        return part
    return Call(
        part.written_name,
        id=part.id,
        written_name=part.written_name,
        written=part.written,
        problem=part.problem,
        native=part.native,
        ref=part.ref,
    )
