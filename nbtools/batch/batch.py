"""The result of a `map`, and which of its rows an earlier one can supply."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

from nbtools import keys
from nbtools.batch import frames
from nbtools.errors import ConfigError
from nbtools.loop.plan import Plan
from nbtools.record import Json, Text, Turn, TurnStatus, Usage
from nbtools.record.frozen import FrozenList
from nbtools.util.imports import is_instance


class Batch(list[Turn]):
    """The turns of a `map`, in the order of its prompts.

        turns.to_frame()

    A row that was never asked has the status `interrupted`.
    """

    def __init__(self, prompts: Iterable[Any], plan: Plan, destination: object) -> None:
        """`destination` stands for where the requests go."""
        super().__init__()
        _require_a_column(prompts)
        self.stopped = False
        """An Interrupt, or an error that no row could escape, ended it early."""
        self.prompts = list(prompts)
        self._labels: Any = None
        if is_instance(prompts, "pandas", "Series"):
            self._labels = prompts.index  # type: ignore[attr-defined]
        self._schema = [tool for tool in plan.setup.tools if tool.name == plan.setup.answer_tool]
        # Re-running a cell makes new functions of the same code, and editing one makes new code.
        code = [getattr(tool.fn, "__code__", None) for tool in plan.tools]
        rounds = plan.settings.max_rounds
        shown = (plan.variables, plan.attachments)
        self._recipe: object = (destination, plan.setup, code, plan.choice, rounds, shown)

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self), Usage())

    def to_frame(self) -> Any:
        """A pandas frame: the value's fields (or `text`), then status, error and tokens."""
        return frames.to_frame(self, self._labels)

    def fill(self, resume: Batch | bool, last: Batch | None) -> None:
        """Give each prompt a good turn of the batch to resume, or else mark it as not asked."""
        good = _good_turns(self._to_resume(resume, last))
        for prompt in self.prompts:
            if isinstance(prompt, str) and good.get(prompt):
                self.append(good[prompt].popleft())
            else:
                self.append(unasked(prompt, "interrupted", "This row was not asked."))

    def _to_resume(self, resume: Batch | bool, last: Batch | None) -> Batch | None:
        if isinstance(resume, Batch):
            if resume._schema != self._schema:
                raise ConfigError("The turns to resume were made with another schema.")
            return resume
        if not isinstance(resume, bool):
            raise ConfigError("resume takes the whole result of an earlier map, or True or False.")
        if resume and last is not None and last.stopped and last._recipe == self._recipe:
            return last
        return None

    def __getstate__(self) -> Json:
        # The recipe holds code, and perhaps a key in a URL.
        return vars(self) | {"_recipe": None}

    def __repr__(self) -> str:
        done = [turn for turn in self if turn.ended_well]
        return f"<Batch: {len(done):,} of {len(self):,} done; see .to_frame()>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def unasked(prompt: object, status: TurnStatus, error: str) -> Turn:
    """A row for which no request was made."""
    return Turn(FrozenList([Text(keys.hide(str(prompt)))]), status=status, error=error)


def _require_a_column(prompts: object) -> None:
    single = isinstance(prompts, str | bytes) or not isinstance(prompts, Iterable)
    if single or len(getattr(prompts, "shape", ())) > 1:
        raise ConfigError("map takes a list or a Series of prompts, one for each row.")


def _good_turns(batch: Batch | None) -> dict[str, deque[Turn]]:
    good: dict[str, deque[Turn]] = {}
    if batch is not None:
        for prompt, turn in zip(batch.prompts, batch, strict=True):
            if turn.ended_well:
                good.setdefault(prompt, deque()).append(turn)
    return good
