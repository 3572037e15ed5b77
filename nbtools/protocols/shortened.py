"""What a request holds in the place of the parts of a history that do not fit.

`apply` is the one step between the turns and their encoding. It is a pure function of the record,
so a restored or replayed chat sends the same bytes. `loop/fitting.py` decides how much must go.

No message is ever taken from the middle of a history. Whole turns leave from its start, and the
rest keep every call and every result, some with other words. So the history stays valid.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nbtools.record import Attachment, Call, Round, Shortening, Turn, Variable
from nbtools.util.text import clip, count, one_line

# A stub has about half as many characters, so it would save little on a shorter text.
_SHORT_TEXT = 240
_QUOTED_CHARACTERS = 60
_MOST_NAMES = 30
_LONGEST_SUMMARY = 8000
_WHY = "left out to fit the context"


@dataclass(frozen=True)
class Shortened:
    """The changes to one request's history. With the defaults, there are none."""

    start: int = 0
    """The index of the first turn that is sent."""
    preface: str = ""
    """What stands for the turns before that one. It opens the first question."""
    stubs: frozenset[Turn | Call] = frozenset()
    cuts: Mapping[Call, int] = field(default_factory=dict)
    """The characters that are sent of each result that was too large when it was new."""

    def prompt(self, turn: Turn) -> str:
        """A question's words, with its variables."""
        if turn not in self.stubs:
            return turn.prompt
        variables = [_variable_stub(part) for part in turn.parts if isinstance(part, Variable)]
        files = [f"[The attachment {part.name} is {_WHY}.]" for part in turn.attachments]
        return "\n\n".join([*variables, turn.question, *files])

    def content(self, call: Call) -> str:
        """A result's words."""
        if call in self.stubs:
            return _result_stub(call)
        limit = self.cuts.get(call)
        if limit is None or len(call.content) <= limit:
            return call.content
        notice = f"[This result was cut to fit the context.{_name(call)}]"
        return f"{clip(call.content, limit)}\n{notice}"

    def attachments(self, owner: Turn | Call) -> list[Attachment]:
        return [] if owner in self.stubs else owner.attachments


WHOLE = Shortened()


def apply(turns: Sequence[Turn], shortening: Shortening | None) -> Shortened:
    """The changes that `shortening` makes to the request of the last turn's last round."""
    if shortening is None:
        return WHOLE
    start = _start(turns, shortening.summarized_turns + shortening.dropped_turns)
    calls = []
    questions = []
    for owner in shrinkable(turns[start:]):
        if isinstance(owner, Call):
            calls.append(owner)
        else:
            questions.append(owner)
    cut = with_cuts(_cuts(turns[start:], shortening))
    stubs = cut.stubs.union(calls[: shortening.stubbed_calls])
    stubs = stubs.union(questions[: shortening.stubbed_questions])
    return Shortened(start, _preface(turns, start, shortening), stubs, cut.cuts)


def with_cuts(limits: Iterable[tuple[Call, int]]) -> Shortened:
    """The changes that cut each result to its limit, as in `Shortening.cut_to`."""
    stubs = set()
    cuts = {}
    for call, limit in limits:
        if limit:
            cuts[call] = limit
        elif can_shrink(call):
            stubs.add(call)
    return Shortened(stubs=frozenset(stubs), cuts=cuts)


def shrinkable(turns: Sequence[Turn]) -> Iterator[Turn | Call]:
    """The questions and results that a stub would make smaller, oldest first."""
    for turn in turns:
        if turn is not turns[-1] and not turn.digest:
            continue
        if turn.attachments or len(turn.prompt) - len(turn.question) > _SHORT_TEXT:
            yield turn
        for round in turn.rounds:
            yield from filter(can_shrink, round.answered_calls)


def can_shrink(call: Call) -> bool:
    return len(call.content) > _SHORT_TEXT or bool(call.attachments)


def summaries(turns: Sequence[Turn]) -> Iterator[tuple[Shortening, Round]]:
    """Each summary that the turns hold, after what it covers, newest first."""
    for turn in reversed(turns):
        for round in reversed(turn.rounds):
            if round.purpose == "summary" and round.shortening and round.says_something:
                yield round.shortening, round


def summary_text(turns: Sequence[Turn], shortening: Shortening) -> str:
    """The summary that a request holds, or nothing if the turns have none that it could be."""
    if not shortening.summarized_turns:
        return ""
    for covered, round in summaries(turns):
        if covered.digest == shortening.digest:
            return clip(round.text.strip(), summary_characters(shortening.context_tokens))
    return ""


def summary_characters(context_tokens: int | None) -> int:
    """The most that is sent of a summary. In Chinese, that is about a sixth of the context."""
    if context_tokens is None:
        return _LONGEST_SUMMARY
    return min(max(context_tokens // 6, _SHORT_TEXT), _LONGEST_SUMMARY)


def _start(turns: Sequence[Turn], gone: int) -> int:
    """Only the turns that a model sees are counted, and the last turn is always sent."""
    seen = (index for index, turn in enumerate(turns[:-1]) if turn.digest)
    return next(itertools.islice(seen, gone, None), len(turns) - 1)


def _cuts(turns: Sequence[Turn], latest: Shortening) -> Iterator[tuple[Call, int]]:
    """A result stays as it was first sent, so that the requests after it start alike."""
    for turn in turns:
        for round, carrier in itertools.pairwise(turn.reply_rounds):
            shortening = latest if carrier is turns[-1].rounds[-1] else carrier.shortening
            if shortening and shortening.cut_to is not None:
                for call in round.answered_calls:
                    yield call, shortening.cut_to


def _preface(turns: Sequence[Turn], start: int, shortening: Shortening) -> str:
    if not shortening.summarized_turns and not shortening.dropped_turns:
        return ""
    lines = []
    if shortening.summarized_turns:
        covered = count(shortening.summarized_turns, "turn")
        lines.append(f"[Your summary of the first {covered} of this conversation:]")
        lines.append(summary_text(turns, shortening))
        lines.append("[End of the summary.]")
    if shortening.dropped_turns:
        lines.append(f"[Here {count(shortening.dropped_turns, 'turn')} had to be {_WHY}.]")
    names = _latest_names(turns[:start])
    if names:
        lines.append(f"[The latest names from those turns that tools can take: {names}.]")
    return "\n".join(lines)


def _latest_names(turns: Sequence[Turn]) -> str:
    names: dict[str, None] = {}
    for turn in reversed(turns):
        results = [call.ref for call in turn.calls if call.ref]
        names |= dict.fromkeys(reversed([*turn.variables, *results]))
        if len(names) >= _MOST_NAMES:
            break
    return ", ".join(reversed(list(names)[:_MOST_NAMES]))


def _result_stub(call: Call) -> str:
    held = [count(len(call.content), "character")]
    if call.images:
        held.append(count(len(call.images), "image"))
    if call.documents:
        held.append(count(len(call.documents), "PDF"))
    stub = f"[{call.status}: {', '.join(held)}, {_WHY}.{_name(call)}"
    if call.status != "ok":
        stub += f" It began: {one_line(call.content, _QUOTED_CHARACTERS)}"
    return f"{stub}]"


def _name(call: Call) -> str:
    return f" Its name is {call.ref}." if call.ref else ""


def _variable_stub(variable: Variable) -> str:
    if len(variable.text) <= _SHORT_TEXT:
        return variable.text
    return f"{one_line(variable.text, _QUOTED_CHARACTERS)} [The rest of {variable.name} is {_WHY}.]"
