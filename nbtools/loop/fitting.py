"""Decide how much of the history a request leaves out, so that it fits the model's context.

A request takes over the shortening of the one before, so the two start alike and prompt caches
hold. Only when it would leave no room for the reply, or a server refuses it, is the history
shortened further, and then by a large step:

1. The newest results are cut, if they would not fit even with no history.
2. The oldest results, variables and files become stubs.
3. If much is still left, the oldest turns give way to a summary. If none comes, they just go.

All that is decided is in `Round.shortening`, and all that is known comes from the record. So a
restored chat goes on as the original would have.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nbtools.errors import ContextError, ModelError, RequestError
from nbtools.loop import sizes
from nbtools.loop.summaries import Summarizer, longest_valid
from nbtools.models.context_window import SMALLEST_CONTEXT
from nbtools.models.model import Context, Model
from nbtools.protocols import shortened
from nbtools.protocols.shortened import Shortened
from nbtools.record import Call, Reply, Round, Shortening, Turn, history_digest
from nbtools.record.frozen import FrozenList

# After a step, the history fills at most this share of the room that it has.
_AFTER_A_STEP = 0.3
# Where stubs leave more than this share of the context full, the next step would come too soon.
_CROWDED = 0.5
# A context whose size no server has stated is taken to be this share of a refused request.
_OF_A_REFUSED = 0.75
_MOST_REFUSALS = 8
_MOST_REPLY_TOKENS = 8192
# A smaller saving, in tokens, is not worth another request.
_LEAST_SAVING = 100
_SHORTEST_CUT = 200
# In a short request, the server's own template is most of what it counts. Adding this to both the
# count and the estimate keeps their ratio near one until there is enough text to tell.
_PRIOR_TOKENS = 1000


class Answered(NamedTuple):
    """A round that got its reply, and the place of its turn in the history."""

    place: int
    round: Round


class Fitter:
    """Gets the replies of one turn, each to a request that fits."""

    def __init__(self, model: Model, context: Context) -> None:
        self._model = model
        self._context = context
        self._recorder = context.recorder
        self._turn = context.recorder.turn
        self._limit = self._turn.context_tokens
        self._is_guess = False
        self._scale = 1.0
        """The server's tokens for each that `sizes` estimates."""
        self._turns = [*context.history, self._turn]

    def reply(self) -> Reply:
        """The reply for the round that has just started."""
        inherited = self._inherited()
        if inherited:
            self._recorder.history_shortened(inherited)
        if self._limit and not self._model.is_replaying and self._is_too_full(self._limit):
            self._shorten(self._limit, was_refused=False)
        for _ in range(_MOST_REFUSALS):
            try:
                return self._model.reply(self._context)
            except ContextError as error:
                if not self._shorten(self._learn(error), was_refused=True):
                    raise
                self._recorder.reply_discarded()
                self._recorder.request_retried("The context was full. Retried with less history.")
        return self._model.reply(self._context)

    # What earlier requests tell

    def _inherited(self) -> Shortening | None:
        last = last_answered(self._turns)
        if last is None or last.round.shortening is None:
            return None
        shortening = replace(last.round.shortening, cut_to=None)
        if self._turns[last.place] is self._turn:
            return shortening
        if self._limit is None and self._model.could_have_sent(last.round):
            self._limit, self._is_guess = shortening.context_tokens, shortening.is_guess
        made_for = shortening.context_tokens or 0
        has_more_room = self._limit is None or self._limit > made_for
        if not has_more_room and self._still_holds(last.place, shortening):
            return shortening
        return self._compacted()

    def _still_holds(self, index: int, shortening: Shortening) -> bool:
        """Whether the turns before `index` are those that were shortened, summary and all."""
        if not _has_its_history(self._turns, index):
            return False
        has_summary = bool(shortened.summary_text(self._turns, shortening))
        return has_summary or not shortening.summarized_turns

    def _compacted(self) -> Shortening | None:
        """The summary that the user asked for stands however much room there is."""
        asked = [turn for turn in self._turns if turn.compaction and turn.ended_well]
        seen = self._seen()
        found = longest_valid(asked, seen, len(seen))
        return self._for_this_context(found) if found.summarized_turns else None

    def _is_too_full(self, limit: int) -> bool:
        room = self._room(limit)
        counted, added = self._counted_and_added()
        # Most requests are far from the limit, and their history need not be measured.
        if counted and counted + 2 * added < room:
            return False
        return self._calibrated_size() > room

    def _counted_and_added(self) -> tuple[int, float]:
        """The server's count of the last request, if this one extends it, and what this adds."""
        last = last_answered(self._turns)
        if last is None or not self._extends(last.round):
            return 0, 0
        added = sizes.of_round(last.round)
        turn = self._turns[last.place]
        if last.round.narrowed:
            # That request lacked some or all of the tools.
            added += sizes.of_setup(turn.setup)
        if turn is not self._turn:
            between = self._turns[last.place + 1 : -1]
            added += sum(sizes.of_turn(each) for each in between if each.digest)
            added += sizes.of_turn(self._turn)
            if turn.setup != self._turn.setup:
                added += sizes.of_setup(self._turn.setup) - sizes.of_setup(turn.setup)
            if turn.parent != _last_seen_id(self._turns, last.place):
                return 0, 0
        return last.round.usage.input, added

    def _extends(self, round: Round) -> bool:
        if not _has_a_true_count(round):
            return False
        before = round.shortening and replace(round.shortening, cut_to=None)
        return before == self._recorder.round.shortening

    def _calibrated_size(self) -> float:
        """The tokens of the request as it stands. This sets the scale by the server's count."""
        estimate = self._estimate(self._recorder.round.shortening)
        counted, added = self._counted_and_added()
        if counted:
            ratio = (counted + _PRIOR_TOKENS) / (max(estimate - added, 0) + _PRIOR_TOKENS)
            self._scale = max(counted + added * ratio, 1) / estimate
        return estimate * self._scale

    def _learn(self, error: ContextError) -> int:
        """Take the context's size and the scale from a refusal. Returns the size."""
        size = self._calibrated_size()
        stated = error.context_tokens
        if stated and stated >= SMALLEST_CONTEXT:
            self._limit, self._is_guess = stated, False
        else:
            self._limit, self._is_guess = self._guess(error.request_tokens or size), True
        self._scale *= max(error.request_tokens or size, self._limit) / size
        return self._limit

    def _guess(self, refused: float) -> int:
        """The refused size may be estimated too low, but a request that the server took did fit."""
        rounds = [round for turn in self._turns for round in turn.rounds]
        own = [round for round in rounds if self._model.could_have_sent(round)]
        taken = [round.usage.input for round in own if _has_a_true_count(round)]
        guess = max(int(refused * _OF_A_REFUSED), 1, *taken)
        return min(guess, self._limit or guess)

    # A step

    def _shorten(self, limit: int, was_refused: bool) -> bool:
        """Shorten the open round's history by a large step. Returns whether that saved anything."""
        before = self._recorder.round.shortening
        size = self._estimate(before)
        room = self._room(limit) / self._scale
        seen = self._seen()
        start = self._for_this_context(before or Shortening())
        bare = self._stubbed(self._without_turns(Shortening(), len(seen)), 0)
        least = self._estimate(replace(bare, cut_to=0))
        if size - least < _LEAST_SAVING:
            return False

        if least * self._scale <= limit:
            after = self._step(start, bare, room)
        elif was_refused:
            # Nothing seems able to help, so no summary is paid for. But the estimate may be wrong.
            after = replace(self._for_this_context(bare), cut_to=0 if self._newest() else None)
        else:
            return False
        if self._estimate(after) >= size:
            return False
        self._recorder.history_shortened(after)
        return True

    def _step(self, start: Shortening, bare: Shortening, room: float) -> Shortening:
        """`bare` leaves out all that can go, apart from the newest results."""
        cut_to = start.cut_to
        if self._estimate(replace(bare, cut_to=cut_to)) > room:
            cut_to = self._cut_to_fit(bare, room)
        needed = self._estimate(replace(bare, cut_to=cut_to))
        goal = needed + max(room - needed, 0) * _AFTER_A_STEP

        after = self._stubbed(replace(start, cut_to=cut_to), goal)
        size = self._estimate(after)
        if size <= room and size - needed <= room * _CROWDED:
            return after
        after = self._stubbed(self._summarized(after, size - goal), goal)
        if self._estimate(after) > room and self._newest():
            # The summary itself takes room.
            after = replace(after, cut_to=self._cut_to_fit(after, room))
        return after

    def _cut_to_fit(self, shortening: Shortening, room: float) -> int | None:
        """The characters of each new result with which they take half of the free room."""
        newest = self._newest()
        if not newest:
            return None
        least = self._estimate(replace(shortening, cut_to=0))
        goal = least + (room - least) / 2
        cut_to = max(len(call.content) for call in newest)
        while cut_to >= _SHORTEST_CUT:
            if self._estimate(replace(shortening, cut_to=cut_to)) <= goal:
                return cut_to
            cut_to = cut_to * 3 // 4
        return 0

    def _stubbed(self, shortening: Shortening, goal: float) -> Shortening:
        """With as many more stubs, oldest first, as bring the request down to `goal`."""
        now = shortened.apply(self._turns, shortening)
        excess = sizes.of_request(self._turns, now) - goal
        spared = {self._turn, *self._newest()}
        calls = questions = 0
        for owner in shortened.shrinkable(self._turns[now.start :]):
            if excess <= 0:
                break
            if owner in spared:
                continue
            as_stub = Shortened(stubs=frozenset([owner]))
            excess -= sizes.of_content(owner, now) - sizes.of_content(owner, as_stub)
            if isinstance(owner, Call):
                calls += 1
            else:
                questions += 1
        return replace(
            shortening,
            stubbed_calls=max(calls, shortening.stubbed_calls),
            stubbed_questions=max(questions, shortening.stubbed_questions),
        )

    def _summarized(self, shortening: Shortening, excess: float) -> Shortening:
        """With enough of the oldest turns summed up to save `excess`."""
        now = shortened.apply(self._turns, shortening)
        seen = self._seen()
        gone = number = shortening.summarized_turns + shortening.dropped_turns
        while excess > 0 and number < len(seen):
            excess -= sizes.of_turn(seen[number], now)
            number += 1
        if number == gone:
            return shortening
        basis = self._for_this_context(Shortening())
        summarizer = Summarizer(self._model, self._context, basis, self._scale)
        # The failure is on record in its round, and the question can be answered without it.
        with contextlib.suppress(RequestError, ModelError):
            summarizer.cover(number)
        return self._without_turns(replace(summarizer.covered, cut_to=shortening.cut_to), number)

    def _without_turns(self, shortening: Shortening, number: int) -> Shortening:
        return replace(shortening, dropped_turns=number - shortening.summarized_turns)

    # Measures

    def _estimate(self, shortening: Shortening | None) -> float:
        return sizes.of_request(self._turns, shortened.apply(self._turns, shortening))

    def _room(self, limit: int) -> int:
        """The tokens that a request may take, which leaves some for the reply."""
        reply = self._turn.setup.max_tokens or min(limit // 8, _MOST_REPLY_TOKENS)
        return limit - min(reply, limit // 2)

    def _for_this_context(self, shortening: Shortening) -> Shortening:
        return replace(shortening, context_tokens=self._limit, is_guess=self._is_guess)

    def _seen(self) -> list[Turn]:
        return [turn for turn in self._context.history if turn.digest]

    def _newest(self) -> list[Call]:
        """The results that the model has yet to read, where they are worth cutting."""
        rounds = self._turn.reply_rounds
        if len(rounds) < 2:
            return []
        return list(filter(shortened.can_shrink, rounds[-2].answered_calls))


def last_answered(turns: Sequence[Turn]) -> Answered | None:
    """The latest round that tells how the history was sent. A finished compaction has one."""
    for index in reversed(range(len(turns))):
        turn = turns[index]
        for round in reversed(turn.rounds):
            if round.kept or (turn.compaction and turn.ended_well):
                return Answered(index, round)
    return None


def fullness(turns: Sequence[Turn], context_tokens: int) -> str:
    """How much of the context the turns take in the next request, in words."""
    last = last_answered(turns)
    if last is None:
        return f"{context_tokens:,} tokens"
    round = last.round
    if _has_a_true_count(round) and _has_its_history(turns, last.place):
        used = round.usage.input + sizes.of_round(round)
    else:
        upcoming = [*turns, Turn(FrozenList(), turns[-1].setup)]
        shortening = round.shortening if _has_its_history(turns, last.place) else None
        used = sizes.of_request(upcoming, shortened.apply(upcoming, shortening))
    return f"≈{used:,.0f} of {context_tokens:,} tokens ({used / context_tokens:.0%})"


def _has_a_true_count(round: Round) -> bool:
    """Whether its input tokens are the server's count of one request that held the history."""
    # After retries or searches, the count may be the sum of several requests.
    if round.retries or round.usage.searches:
        return False
    return round.purpose == "reply" and round.usage.input > 0 and not round.usage.estimated


def _has_its_history(turns: Sequence[Turn], index: int) -> bool:
    """Whether a turn still follows the turns after which it was asked."""
    return turns[index].history_digest == history_digest(turns[:index])


def _last_seen_id(turns: Sequence[Turn], end: int) -> str | None:
    earlier = (turns[index] for index in reversed(range(end)))
    return next((turn.id for turn in earlier if turn.digest), None)
