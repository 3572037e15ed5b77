"""The rules of a turn: what each request asks for, which calls may run, and when the turn ends.

A `Policy` does no I/O and writes nothing. The loop shows it each reply, and then the results of
the calls that it let run.

- A forced choice holds until the model obeys it. The model is reminded once, and then the turn
  fails.
- Structured output comes through a tool of its own, so the model may never just talk. An answer
  that is invalid goes back for repair twice, at no cost in rounds.
- A web search obeys a forced choice, but needs no result and costs no round. A pause costs one.
- When `max_rounds` are used up, one last request asks for the answer, and no other call runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nbtools.protocols.base import demand, forces, names_tool
from nbtools.record import WEB_SEARCH, Call, Setup, Stop, TurnStatus

REPAIRS = 2
OUT_OF_ROUNDS = "There are no more tool calls in this turn. Answer now with what you have."


@dataclass(frozen=True)
class Verdict:
    """What the loop should do next."""

    skip: dict[Call, str] = field(default_factory=dict)
    """The calls that must not run, each with the reason."""
    run: bool = False
    """Run the other calls, and then ask for a `review`."""
    end: TurnStatus | None = None
    failure: str = ""
    """Why the turn fails, through the model's own fault."""


class Policy:
    """The rules for one turn. `choice` and `instruction` are for the next request."""

    def __init__(self, setup: Setup, choice: str, max_rounds: int) -> None:
        self._setup = setup
        self._rounds_left = max_rounds
        self._repairs = 0
        self._reminded = False
        self._choice = usual_choice(setup) if choice == "auto" else choice
        self._instruction = ""
        self._answers: list[Call] = []
        """The calls in the last reply that offer structured output."""

    @property
    def choice(self) -> str:
        if self._is_last_round:
            return self._setup.answer_tool or "none"
        return self._choice

    @property
    def instruction(self) -> str:
        if self._is_last_round:
            return self._instruction or OUT_OF_ROUNDS
        return self._instruction

    def judge(self, stop: Stop, calls: Sequence[Call]) -> Verdict:
        """Decide on a reply."""
        # A reply pauses only while the provider searches.
        if stop == "pause" or any(call.by_provider for call in calls):
            self._note_search()
        calls = [call for call in calls if not call.by_provider]
        if stop == "truncated":
            return Verdict(dict.fromkeys(calls, "the reply was cut off"), end=stop)
        if stop == "refused":
            return Verdict(dict.fromkeys(calls, "the reply was refused"), end=stop)
        if stop == "pause" and not self._is_last_round:
            self._rounds_left -= 1
            self._instruction = ""
            return Verdict()
        if self.choice == "none":
            reason = "tools were turned off for this request"
            return Verdict(dict.fromkeys(calls, reason), end=self._good_ending)
        if not self._obeys(calls):
            return self._remind(calls)
        if not calls:
            return Verdict(end="done")
        return Verdict(self._sort_out_answers(calls), run=True)

    def review(self) -> Verdict:
        """Decide once the calls of the last reply have ended."""
        if any(call.status == "ok" for call in self._answers):
            return Verdict(end=self._good_ending)
        self._instruction = ""
        self._reminded = False
        if not self._answers:
            self._rounds_left -= 1
            self._choice = usual_choice(self._setup)
            return Verdict()
        self._repairs += 1
        self._choice = self._setup.answer_tool
        if self._repairs <= REPAIRS:
            return Verdict()
        first = self._answers[0]
        return Verdict(failure=f"No valid {first.name} in {self._repairs} tries. {first.summary}")

    @property
    def _is_last_round(self) -> bool:
        return self._rounds_left <= 0

    @property
    def _good_ending(self) -> TurnStatus:
        return "limit" if self._is_last_round else "done"

    def _note_search(self) -> None:
        if self._setup.offers_search and self._choice in ("required", WEB_SEARCH):
            self._choice = usual_choice(self._setup)

    def _obeys(self, calls: Sequence[Call]) -> bool:
        if not forces(self.choice):
            return True
        if names_tool(self.choice):
            return any(call.written_name == self.choice for call in calls)
        return bool(calls)

    def _remind(self, calls: Sequence[Call]) -> Verdict:
        skip = dict.fromkeys(calls, "it is not the tool that was asked for")
        if self._reminded:
            failure = f"The model ignored this twice: {demand(self.choice)} Try another model."
            return Verdict(skip, failure=failure)
        if self._setup.answer_tool and self.choice == "required":
            # A model that answered in prose has all that it needs for the structured answer.
            self._choice = self._setup.answer_tool
        self._reminded = True
        self._instruction = demand(self.choice)
        return Verdict(skip)

    def _sort_out_answers(self, calls: Sequence[Call]) -> dict[Call, str]:
        """An answer counts only if it stands alone, after the model has seen every result."""
        answer_tool = self._setup.answer_tool
        self._answers = [call for call in calls if answer_tool and call.written_name == answer_tool]
        others = [call for call in calls if call not in self._answers]
        if others and not self._is_last_round:
            premature = self._answers
            self._answers = []
            reason = "give the answer on its own, once you have seen the other results"
            return dict.fromkeys(premature, reason)
        skip = dict.fromkeys(others, "no rounds were left")
        if any(call.arguments != self._answers[0].arguments for call in self._answers[1:]):
            skip |= dict.fromkeys(self._answers, "give exactly one answer")
        return skip


def usual_choice(setup: Setup) -> str:
    """Structured output must come through its tool, so the model may never just talk."""
    if not setup.answer_tool:
        return "auto"
    if len(setup.tools) == 1:
        return setup.answer_tool
    return "required"
