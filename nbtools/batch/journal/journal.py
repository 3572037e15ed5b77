"""One call of `map` and its journal: what is restored before it, and what is left after it."""

from __future__ import annotations

import contextlib
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nbtools.batch.batch import Batch
from nbtools.batch.journal import basis, entries, places, restoring
from nbtools.batch.journal.digests import digest
from nbtools.batch.journal.file import JournalFile
from nbtools.errors import ConfigError, RecordError
from nbtools.loop.plan import Plan
from nbtools.models.endpoint import Endpoint
from nbtools.record import Json
from nbtools.record.events import Event, Listener
from nbtools.running.places import Withdrawn

_FRESH_SECONDS = 24 * 3600
_CAUSES_NAMED = 5


@dataclass(frozen=True)
class _Unwritten:
    """A stopped map that its journal does not hold in full, because it could not be written."""

    batch: Batch
    basis: Json
    drifts: list[Json]
    stopped_at: float


# A journal has no Python objects, such as a call's value. While a stopped batch lives, it has.
_stopped: weakref.WeakValueDictionary[Path, Batch] = weakref.WeakValueDictionary()
_unwritten: dict[Path, _Unwritten] = {}


class Journal:
    """Entering it fills the batch with the rows that need not be asked again."""

    def __init__(
        self, batch: Batch, plan: Plan, endpoint: Endpoint | None, resume: object, save: object
    ) -> None:
        if not isinstance(resume, Batch | bool | None):
            raise ConfigError("resume takes the whole result of an earlier map, or True or False.")
        self._batch = batch
        self._plan = plan
        self._resume = resume
        self._save = save
        self._keys = entries.row_keys(batch.given_prompts)
        self._objects = basis.of_objects(plan)
        settings = basis.of_settings(plan, endpoint)
        prompts = digest(self._keys)
        self._basis = {basis.PROMPTS: prompts, **settings, **self._objects}
        self._path = places.usual_path(prompts, digest(settings))
        self._file: JournalFile | None = None
        self._read = entries.Reader()

    def __enter__(self) -> Journal:
        self._open()
        try:
            self._restore()
        except BaseException:
            if self._file:
                self._file.close(delete=not self._file.stat().st_size)
            raise
        # From here on, an Interrupt must not pass for the end of the map.
        self._batch.stopped = True
        return self

    def __exit__(self, *raised: object) -> None:
        file = self._file
        has_rows = any(map(restoring.has_a_reply, self._batch))
        is_needed = self._batch.stopped and has_rows
        try:
            _unwritten.pop(file.path if file else self._path, None)
            if is_needed or self._save is not None:
                self._leave_for_the_next_call()
        finally:
            if file:
                file.close(delete=not is_needed and self._save is None)

    def listener(self, index: int, give_up: Callable[[BaseException], None]) -> Listener:
        """What writes a row down. It calls `give_up` if that fails."""
        writer = entries.RowWriter(self._keys[index], self._append)

        def hear(event: Event) -> None:
            writer.hear(event)
            if self._file and self._file.failure:
                give_up(self._write_error(self._file))
                if event.kind == "call_started":
                    # A call that left no trace could be run a second time.
                    raise Withdrawn

        return hear

    # Before the rows are asked

    def _open(self) -> None:
        if self._save is not None:
            self._file = places.open_saved(self._save)
        else:
            try:
                self._file = places.open_usual(self._path, afresh=self._resume is False)
            except OSError as error:
                self._say(
                    f"No journal can be kept in {self._path.parent} ({error.strerror}), so the "
                    "rows will not outlive this kernel. Name a file with save=, or set "
                    "NBTOOLS_JOURNALS to a folder."
                )

    def _restore(self) -> None:
        file = self._file
        if self._resume is False:
            if file:
                file.clear()
            self._begin(rewrite=False)
        elif isinstance(self._resume, Batch):
            self._restore_batch(self._resume)
        elif file and self._save is not None and not file.stat().st_size:
            self._move_in_from_the_cache()
        else:
            self._begin(rewrite=self._restore_from(file))

    def _restore_batch(self, earlier: Batch) -> None:
        if earlier.schema != self._batch.schema:
            raise ConfigError("The turns to resume were made with another schema.")
        self._read.finished = set()
        # A resumed map that was itself stopped has got further than the batch that it resumed.
        found = self._read_file(self._file)
        if found and basis.changes(self._read.basis, self._basis, self._read.drifts):
            self._drop_the_other_run(earlier)
        restoring.take_over(earlier, self._batch, self._keys)
        self._begin(rewrite=True)
        self._say(restoring.doubts(self._batch))

    def _drop_the_other_run(self, earlier: Batch) -> None:
        """The journal is of another call, and the user has chosen `earlier` over it."""
        good = {turn.id for turn in earlier if turn.ended_well}
        if self._save is not None and not good.issuperset(self._read.finished or ()):
            raise ConfigError(f"{self._save} holds the rows of another map. Save to another file.")
        restoring.forget(self._batch)
        if self._file:
            self._file.clear()

    def _move_in_from_the_cache(self) -> None:
        """A map that was stopped, and now gets `save=` for the first time, keeps its rows."""
        left = None
        with contextlib.suppress(OSError):
            left = places.open_left(self._path)
        moved = False
        try:
            self._restore_from(left)
            self._begin(rewrite=True)
            _unwritten.pop(left.path if left else self._path, None)
            moved = True
        finally:
            if left:
                left.close(delete=moved)

    def _restore_from(self, file: JournalFile | None) -> bool:
        """Returns whether there are rows that the file lacks."""
        found = self._read_file(file)
        unwritten = _unwritten.get(file.path if file else self._path)
        # Another kernel may have started the journal afresh since, for a different call.
        if unwritten and found:
            drifts = [*self._read.drifts, *unwritten.drifts]
            if basis.changes(unwritten.basis, self._read.basis, drifts):
                unwritten = None
        if unwritten:
            restoring.take_over(unwritten.batch, self._batch, self._keys)
            self._read.basis = unwritten.basis
            self._read.drifts += unwritten.drifts
            self._read.note_time(unwritten.stopped_at)
            found = True
        if found:
            self._require_the_same_call()
            self._say(restoring.summary(self._batch, self._read))
        return unwritten is not None

    def _read_file(self, file: JournalFile | None) -> bool:
        """Returns whether it holds any reply."""
        if file is None:
            return False
        attempts = self._read.turns(file.lines())
        return restoring.restore(
            attempts, self._batch, self._keys, self._plan, _stopped.get(file.path)
        )

    def _require_the_same_call(self) -> None:
        read = self._read
        changed = basis.changes(read.basis, self._basis, read.drifts)
        earlier = "An earlier run of this map left rows in its journal"
        if basis.SCHEMA in changed and read.basis:
            raise ConfigError(f"{earlier}, made with another schema. resume=False asks again.")
        if self._resume:
            return
        age = time.time() - read.newest
        if not read.basis:
            cause = "the line that says how they were asked is damaged"
        elif changed:
            cause = f"this has changed since: {', '.join(changed[:_CAUSES_NAMED])}"
        elif age > _FRESH_SECONDS:
            cause = f"they are {restoring.in_words(age)} old"
        else:
            return
        raise ConfigError(
            f"{earlier}, but {cause}. Nothing was asked. "
            "Pass resume=True to keep those rows, or resume=False to ask them again."
        )

    def _begin(self, rewrite: bool) -> None:
        file = self._file
        if file is None:
            return
        self._append(entries.beginning(self._basis, self._plan))
        if rewrite:
            for key, turn in zip(self._keys, self._batch, strict=True):
                if restoring.has_a_reply(turn):
                    entries.RowWriter(key, self._append).write_end(turn)
        if file.failure:
            raise self._write_error(file)

    # While they are asked, and after

    def _append(self, entry: Json) -> None:
        if self._file:
            self._file.append(entry)

    def _leave_for_the_next_call(self) -> None:
        file = self._file
        path = file.path if file else self._path
        _stopped[path] = self._batch
        drift = basis.drift(self._objects, basis.of_objects(self._plan))
        if drift:
            self._append({"drift": drift})
        if file is None or file.failure:
            drifts = [*self._read.drifts, drift]
            _unwritten[path] = _Unwritten(self._batch, self._basis, drifts, time.time())

    def _write_error(self, file: JournalFile) -> RecordError:
        reason = file.failure and file.failure.strerror
        return RecordError(
            f"map stopped, as its journal {file.path} cannot be written: {reason}. This kernel "
            "has every finished row. Make room, and the same call goes on."
        )

    def _say(self, words: str) -> None:
        if words:
            self._plan.user.report(words, False)
