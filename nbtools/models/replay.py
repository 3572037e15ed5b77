"""Serve a notebook's saved replies, for as long as the requests are the same as they were."""

from collections.abc import Callable, Mapping

from nbtools.errors import ReplayError
from nbtools.models import differences
from nbtools.models.model import Context, Model
from nbtools.record import Call, Reply, ReplyPart, Round, Turn
from nbtools.util.text import printable

_NOT_REPLAYED = "Not replayed"
_UPGRADED = (
    "\nUnless you made this change, the cause is the upgrade: nbtools 0.1.0 recorded this turn, "
    "and showed a model its tools and data differently. Record it once more with --live, and save."
)


class Recording:
    """Saved turns, each with the id of its cell."""

    def __init__(self, cells: Mapping[Turn, str | None], live: bool) -> None:
        self.live = live
        """Whether the model is asked where a request differs."""
        self._cells = cells
        self._unused = dict.fromkeys(cells)
        self._by_question: dict[str, list[Turn]] = {}
        for turn in cells:
            self._by_question.setdefault(turn.question, []).append(turn)

    def nearest(self, turn: Turn, cell: str | None) -> Turn | None:
        """The saved turn that `turn` repeats, or else the best one to show a difference from."""

        def likeness(saved: Turn) -> tuple[bool, bool, bool]:
            same_request = not differences.opens_differently(saved, turn)
            same_cell = cell is not None and self._cells[saved] == cell
            return same_request, same_cell, saved in self._unused

        best = max(self._candidates(turn.question, cell), key=likeness, default=None)
        if best is not None:
            self._unused.pop(best, None)
        return best

    def context_tokens(self, question: str, cell: str | None) -> int | None:
        """What the saved turn knew of its model, so that results are cut as they were."""
        candidates = self._candidates(question, cell)
        in_this_cell = [saved for saved in candidates if self._cells[saved] == cell]
        return next((saved.context_tokens for saved in in_this_cell or candidates), None)

    def _candidates(self, question: str, cell: str | None) -> list[Turn]:
        if question in self._by_question:
            return self._by_question[question]
        in_this_cell = [saved for saved, owner in self._cells.items() if cell and owner == cell]
        return in_this_cell or list(self._unused)[:1]


class ReplayModel(Model):
    """Stands in for the model during one cell's turn."""

    def __init__(
        self, recording: Recording, question: str, cell: str | None, real: Callable[[], Model]
    ) -> None:
        """`real` is called only under `--live`, at the first difference. None may be chosen."""
        self._recording = recording
        self._cell = cell
        self._real = real
        self._saved: Turn | None = None
        self._departed = False
        self._context_tokens = recording.context_tokens(question, cell)

    @property
    def context_tokens(self) -> int | None:
        return self._context_tokens

    def reply(self, context: Context) -> Reply:
        if self._departed:
            return self._real().reply(context)
        recorder = context.recorder
        index = len(recorder.turn.rounds) - 1
        if index == 0:
            self._saved = self._recording.nearest(recorder.turn, self._cell)
        if self._saved is None:
            return self._depart("the notebook has no saved turn for this question", context)
        difference = differences.of_round(self._saved, recorder.turn, index)
        if difference:
            if _predates_an_upgrade(self._saved, recorder.turn):
                difference += _UPGRADED
            return self._depart(printable(difference), context)
        saved = self._saved.rounds[index]
        recorder.round_replayed(saved)
        return _reply_of(saved)

    def _depart(self, difference: str, context: Context) -> Reply:
        if not self._recording.live:
            raise ReplayError(
                f"{_NOT_REPLAYED}: {difference}\nTo ask the model instead: %chat --replay --live"
            )
        context.recorder.round_noted(f"{_NOT_REPLAYED}, so the model was asked: {difference}")
        self._departed = True
        return self._real().reply(context)


def _predates_an_upgrade(saved: Turn, turn: Turn) -> bool:
    """Whether the upgrade could explain a difference. It cannot explain another question."""
    return saved.live.saved_version == 1 and saved.question == turn.question


def _reply_of(saved: Round) -> Reply:
    assert saved.stop is not None
    notes = [note for note in saved.notes if not note.startswith(_NOT_REPLAYED)]
    parts = [_as_it_came(part) for part in saved.parts]
    return Reply(parts, saved.stop, saved.usage, saved.native, notes)


def _as_it_came(part: ReplyPart) -> ReplyPart:
    """A call without its result. It keeps `ref`, because the saved calls after it use that name."""
    if not isinstance(part, Call):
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
