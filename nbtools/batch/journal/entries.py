"""The lines of a journal, written from a row's events and read back into turns.

    {"nbtools_map": VERSION, "basis": …, "asked": TURN}    A run begins. Its rows share TURN.
    {"row": KEY, "first": N, "rounds": […]}                The row's rounds from the Nth on.
    {"row": KEY, "call": N, "is": CALL}                    A call of its last round began or ended.
    {"row": KEY, "first": N, "rounds": […], "end": {…}}    The row ended.
    {"drift": …}                                           What changed while the run was at work.

Each attempt at a row starts again from round 0, with the rounds that it took over.
"""

import dataclasses
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from nbtools.errors import RecordError
from nbtools.loop.plan import Plan
from nbtools.record import UNFINISHED, Json, Text, Turn, call_results, saved
from nbtools.record.events import Event
from nbtools.record.frozen import FrozenList
from nbtools.util.text import fingerprint, valid_unicode

OPENING = b'{"nbtools_map":'
DIED = "The kernel died while this call was running; it may have had effects."

_CALL_EVENTS = ("call_started", "call_ended", "result_labelled")
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, RecordError)


def row_keys(prompts: Iterable[object]) -> list[str]:
    """What each row is known by, wherever it stands: its prompt, and which repeat of that it is."""
    seen: Counter[str] = Counter()
    keys = []
    for prompt in prompts:
        digest = fingerprint(valid_unicode(prompt)) if isinstance(prompt, str) else ""
        keys.append(f"{digest}.{seen[digest]}")
        seen[digest] += 1
    return keys


def beginning(basis: Json, plan: Plan) -> Json:
    parts = FrozenList([*plan.variables, Text(""), *plan.attachments])
    asked = Turn(parts, plan.setup, status="interrupted", chat="map")
    return {"nbtools_map": saved.VERSION, "basis": basis, "asked": saved.to_fields(asked)}


class RowWriter:
    """Writes one attempt at a row, as its recorder tells of it."""

    def __init__(self, key: str, append: Callable[[Json], None]) -> None:
        self._key = key
        self._append = append
        self._written = 0
        """How many of its rounds are in the journal."""

    def hear(self, event: Event) -> None:
        turn = event.turn
        if event.kind == "turn_ended":
            self.write_end(turn)
        elif event.kind in _CALL_EVENTS:
            self._write_call(event)
        elif event.kind == "round_started":
            self._write_rounds(turn)
        elif event.kind == "reply_received" and _calls_a_tool(turn):
            # Any other reply is followed at once by a new round or the end, which writes it.
            self._write_rounds(turn)

    def write_end(self, turn: Turn) -> None:
        if turn.status == "interrupted" and not any(round.stop for round in turn.rounds):
            return
        end = saved.to_fields(turn, without=("parts", "setup", "rounds"))
        self._append(self._rounds_entry(turn, len(turn.rounds)) | {"end": end})

    def _write_call(self, event: Event) -> None:
        turn, call = event.turn, event.call
        if call is None or call.written_name == turn.setup.answer_tool:
            return
        if not self._write_rounds(turn):
            place = turn.rounds[-1].parts.index(call)
            self._append({"row": self._key, "call": place, "is": saved.to_fields(call)})

    def _write_rounds(self, turn: Turn) -> bool:
        """Returns whether there was a reply to write."""
        replied = len(turn.rounds)
        while replied and turn.rounds[replied - 1].stop is None:
            replied -= 1
        if replied <= self._written:
            return False
        self._append(self._rounds_entry(turn, replied))
        return True

    def _rounds_entry(self, turn: Turn, until: int) -> Json:
        first, self._written = self._written, until
        entry = {"row": self._key, "at": int(time.time()), "first": first}
        if not first:
            entry["prompt"] = turn.question
        return entry | {"rounds": saved.to_fields(turn.rounds[first:until])}


def _calls_a_tool(turn: Turn) -> bool:
    return any(call.written_name != turn.setup.answer_tool for call in turn.rounds[-1].own_calls)


@dataclass
class _OpenRow:
    """A row whose end has not been read yet."""

    asked: Turn
    prompt: str
    rounds: list[Json] = field(default_factory=list)


class Reader:
    """Reads a journal. Its attributes are complete once `turns` has been read to its end."""

    def __init__(self) -> None:
        self.basis: Json = {}
        """That of the latest run."""
        self.drifts: list[Json] = []
        self.oldest = time.time()
        self.newest = 0.0
        """When the first and the last reply were written."""
        self.finished: set[str] | None = None
        """If it is made a set, it gathers the ids of the turns that ended well."""
        self.damaged = 0
        """How many lines could not be read."""
        self._asked = Turn(FrozenList([Text("")]))
        self._open: dict[str, _OpenRow] = {}

    def turns(self, lines: Iterable[bytes]) -> Iterator[tuple[str, Turn]]:
        """Each attempt, with the key of its row. A later one replaces an earlier one."""
        for line in lines:
            _refuse_a_later_version(line)
            try:
                ended = self._take(json.loads(line))
            except _DAMAGE:
                self.damaged += 1
                continue
            if ended:
                yield ended
        for key, row in self._open.items():
            try:
                yield key, _turn(row, {"status": "interrupted", "chat": "map"})
            except _DAMAGE:
                self.damaged += 1

    def note_time(self, written: float) -> None:
        self.oldest = min(self.oldest, written)
        self.newest = max(self.newest, written)

    def _take(self, entry: Json) -> tuple[str, Turn] | None:
        if "basis" in entry:
            self.basis = dict(entry["basis"])
            self._asked = saved.from_fields(entry["asked"])
            return None
        if "drift" in entry:
            self.drifts.append(dict(entry["drift"]))
            return None
        key = entry["row"]
        if "call" in entry:
            self._open[key].rounds[-1]["parts"][entry["call"]] = entry["is"]
            return None
        if not entry["first"]:
            self._open[key] = _OpenRow(self._asked, entry["prompt"])
        self._open[key].rounds[entry["first"] :] = entry["rounds"]
        self.note_time(entry["at"])
        if "end" not in entry:
            return None
        turn = _turn(self._open.pop(key), entry["end"])
        if self.finished is not None and turn.ended_well:
            self.finished.add(turn.id)
        return key, turn


def _refuse_a_later_version(line: bytes) -> None:
    if line.startswith(OPENING) and not line.startswith(b"%s%d," % (OPENING, saved.VERSION)):
        raise RecordError(
            "This map's journal is from another version of nbtools. "
            "Finish it with that one, or pass resume=False to ask again."
        )


def _turn(row: _OpenRow, end: Json) -> Turn:
    for round in row.rounds:
        for part in round.get("parts", ()):
            if part["type"] == "call":
                _close_call(part)
    turn = saved.from_fields(end | {"parts": [], "rounds": row.rounds})
    question = Text(row.prompt)
    parts = FrozenList([question if isinstance(part, Text) else part for part in row.asked.parts])
    # All the rows share one copy of the setup and of the variables.
    whole = dataclasses.replace(turn, parts=parts, setup=row.asked.setup)
    whole.live.objects = row.asked.live.objects | turn.live.objects
    return whole


def _close_call(call: Json) -> None:
    """Give a call that the kernel's death cut short its true result."""
    status = call.get("status", "pending")
    if status == "running":
        call.update(status="interrupted", content=DIED, summary="Running when the kernel died")
    elif status in UNFINISHED:
        call.update(status="skipped", content=call_results.NOT_STARTED)
