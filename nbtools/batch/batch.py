"""The result of a `map`: its turns, each tied to its prompt and its label."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from nbtools import keys
from nbtools.batch import frames
from nbtools.batch.packing import Packer
from nbtools.errors import ConfigError
from nbtools.record import Json, Round, Setup, Text, Turn, TurnStatus, Usage
from nbtools.record.frozen import FrozenList
from nbtools.record.turn import QuestionPart
from nbtools.util.imports import is_instance

# Packing takes time, both to do and to undo. Up to this many rows, it would save little memory.
MOST_UNPACKED_ROWS = 10_000

# The rows that wait to be asked share these.
_NO_SETUP = Setup()
_NO_ROUNDS: FrozenList[Round] = FrozenList()


class Batch(list[Turn]):
    """The turns of a `map`, in the order of its prompts.

        turns.to_frame()

    A row that was never asked has the status `interrupted`. If the list is sorted or cut, each
    turn keeps its prompt and its label.
    """

    def __init__(self, prompts: Iterable[Any], setup: Setup) -> None:
        self.stopped = False
        """An Interrupt, or an error that no row could escape, ended it early."""
        self.given_prompts, self._labels = _column(prompts)
        self.given_turns = [not_yet_asked(prompt) for prompt in self.given_prompts]
        """These two stay in the order of the call, whatever is done to the list."""
        super().__init__(self.given_turns)
        self.schema = setup.answer if setup.answer_tool else None
        self._packer = Packer() if len(self) > MOST_UNPACKED_ROWS else None

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self), Usage())

    @property
    def prompts(self) -> list[Any]:
        """The prompt of each turn, in the list's present order."""
        return [
            turn.question if place is None else self.given_prompts[place]
            for turn, place in zip(self, self._places(), strict=True)
        ]

    def to_frame(self) -> Any:
        """A pandas frame: the value's fields (or `text`), then status, tokens, calls and cost."""
        return frames.to_frame(self, self._present_labels())

    def put(self, index: int, turn: Turn) -> None:
        """Make this the turn of a row, while the map is still at work."""
        if self._packer and turn.ended_well:
            turn = self._packer.pack(turn)
        self[index] = self.given_turns[index] = turn

    def _places(self) -> list[int | None]:
        """Where each turn's prompt was in the call. A turn that the user added has no place."""
        given = {turn: place for place, turn in enumerate(self.given_turns)}
        places = [given.get(turn) for turn in self]
        vacant = set(range(len(self.given_turns))).difference(places)
        for index, place in enumerate(places):
            # A turn that was put in the place of another stands for that row.
            if place is None and index in vacant:
                places[index] = index
        return places

    def _present_labels(self) -> Any:
        if self == self.given_turns:
            return self._labels
        places = self._places()
        if self._labels is None:
            return places
        if None not in places and not isinstance(self._labels, list):
            return self._labels.take(places)
        return [None if place is None else self._labels[place] for place in places]

    def __getstate__(self) -> Json:
        return vars(self) | {"_packer": None}

    def __repr__(self) -> str:
        done = [turn for turn in self if turn.ended_well]
        return f"<Batch: {len(done):,} of {len(self):,} done; see .to_frame()>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def unasked(prompt: object, status: TurnStatus, error: str) -> Turn:
    """A row for which no request was made."""
    parts: FrozenList[QuestionPart] = FrozenList([Text(keys.hide(str(prompt)))])
    return Turn(parts, _NO_SETUP, _NO_ROUNDS, status, error)


def refused(prompt: object, error: ConfigError) -> Turn:
    """A row whose prompt is no question."""
    if _is_blank(prompt):
        return unasked("", "failed", "This row is blank, so it was not asked.")
    return unasked(prompt, "failed", str(error))


def not_yet_asked(prompt: object) -> Turn:
    return unasked(prompt, "interrupted", "This row was not asked.")


def _is_blank(prompt: object) -> bool:
    if isinstance(prompt, str):
        return not prompt.strip()
    # This is how each kind of missing value prints, in Python, numpy and pandas.
    return str(prompt) in ("None", "nan", "NaN", "<NA>", "NaT", "--")


def _column(prompts: Any) -> tuple[list[Any], Any]:
    """The prompts, and their labels if they have any."""
    single = isinstance(prompts, str | bytes) or not isinstance(prompts, Iterable)
    if single or len(getattr(prompts, "shape", ())) > 1:
        raise ConfigError("map takes a list or a Series of prompts, or a dict of them by label.")
    if isinstance(prompts, Mapping):
        return list(prompts.values()), list(prompts)
    if is_instance(prompts, "pandas", "Series"):
        return list(prompts), prompts.index
    if isinstance(prompts, set | frozenset):
        # A set has another order in each kernel, and a journal is found by the order.
        return sorted(prompts, key=str), None
    return list(prompts), None
