"""Serve a notebook's saved replies, for as long as the requests are the same as they were."""

import copy
import dataclasses
import difflib
import json
from collections.abc import Callable, Mapping

from nbtools.errors import ReplayError
from nbtools.record import Call, Round, Setup, Turn
from nbtools.util.text import clip, printable

_COPIED = (
    "instruction", "text", "reasoning", "usage", "model", "host", "protocol", "scripted", "blind",
    "native", "origin", "prefix", "stop",
)  # fmt: skip


class Recording:
    """Saved turns, each with the id of its cell."""

    def __init__(self, cells: Mapping[Turn, str | None], live: bool) -> None:
        self.live = live
        self.cells = cells
        self._unused = dict.fromkeys(cells)
        self._by_question: dict[str, list[Turn]] = {}
        for turn in cells:
            self._by_question.setdefault(turn.question, []).append(turn)

    def nearest(self, turn: Turn, cell: str | None) -> Turn | None:
        """The saved turn that `turn` repeats, or else the best one to show a difference from."""
        candidates = self._by_question.get(turn.question) or [
            saved for saved, owner in self.cells.items() if cell and owner == cell
        ]
        best = max(
            candidates or list(self._unused)[:1],
            key=lambda saved: (
                (saved.history, saved.attached, _ordered(saved.setup))
                == (turn.history, turn.attached, _ordered(turn.setup)),
                cell is not None and self.cells[saved] == cell,
                saved in self._unused,
            ),
            default=None,
        )
        if best:
            self._unused.pop(best, None)
        return best


class Replay:
    """Stands in for the model during one turn. `model` takes over under `--live`."""

    def __init__(
        self, recording: Recording, turn: Turn, cell: str | None, model: Callable[[Round], None]
    ) -> None:
        self._turn = turn
        self._saved = recording.nearest(turn, cell)
        self._model = model if recording.live else None
        self._left = False

    def reply(self, round: Round) -> None:
        if not self._left:
            index = len(self._turn.rounds) - 1
            if self._saved is None:
                difference = "the notebook has no saved turn for this question"
            elif not (difference := _difference(self._saved, self._turn, index)):
                _restore(self._saved.rounds[index], round)
                return
            difference = printable(difference)
            if self._model is None:
                raise ReplayError(
                    f"Not replayed: {difference}\nTo ask the model instead: %chat --replay --live"
                )
            round.notes.append(f"Not replayed, so the model was asked: {difference}")
            self._left = True
        assert self._model
        self._model(round)


def _restore(saved: Round, round: Round) -> None:
    round.calls = [
        Call(
            call.written_name, {} if call.problem else json.loads(call.written), id=call.id,
            written_name=call.written_name, written=call.written, problem=call.problem,
            native=call.native, ref=call.ref,
        )
        for call in saved.calls
    ]  # fmt: skip
    round.notes = [note for note in saved.notes if not note.startswith("Not replayed")]
    round.replayed = True
    for name in _COPIED:
        setattr(round, name, copy.copy(getattr(saved, name)))


def _difference(saved: Turn, turn: Turn, index: int) -> str:
    """How the request of round `index` differs from the saved one. Earlier rounds were the same."""
    if index == 0:
        if saved.prompt != turn.prompt:
            return _changed("the question", saved.prompt, turn.prompt)
        if _ordered(saved.setup) != _ordered(turn.setup):
            return _changed("the tools or settings", _spelled(saved.setup), _spelled(turn.setup))
        if saved.history != turn.history:
            return "the turns before this one are not those that the saved reply followed"
    if index >= len(saved.rounds) or saved.rounds[index].stop is None:
        return f"the saved turn has no reply for round {index + 1} (it ended as {saved.status})"
    was, now = saved.rounds[index], turn.rounds[index]
    if index:
        for old, new in zip(
            saved.rounds[index - 1].calls, turn.rounds[index - 1].calls, strict=True
        ):
            if (old.content, old.status == "ok") != (new.content, new.status == "ok"):
                return _changed(f"the result of {new.name}", old.content, new.content)
            if len(old.images) != len(new.images) or (old.images != new.images and not was.blind):
                return f"the image from {new.name} changed"
    if was.choice != now.choice:
        return _changed("the tool choice or max_rounds", was.choice, now.choice)
    if not was.instruction.startswith(now.instruction):
        return _changed("max_rounds", was.instruction, now.instruction)
    return ""


def _ordered(setup: Setup) -> Setup:
    """The tools' order is that of their registration, which editing a cell changes."""
    return dataclasses.replace(setup, tools=tuple(sorted(setup.tools, key=lambda tool: tool.name)))


def _spelled(setup: Setup) -> str:
    return json.dumps(dataclasses.asdict(_ordered(setup)), indent=1, ensure_ascii=False)


def _changed(what: str, old: str, new: str) -> str:
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=1, lineterm=""))
    shown = "\n".join(line for line in lines[2:] if not line.startswith("@@"))
    return f"{what} changed (- saved, + now)\n{clip(shown, 1500)}"
