"""Many independent turns at once, on workers that send their errands to the caller's thread."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import numbers
import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any

from nbtools.errors import AuthError, ConfigError, Error, LocalModelError, NotFoundError, QuotaError
from nbtools.loop.plan import Plan
from nbtools.models.throttle import Throttle
from nbtools.record import Json, Turn, Usage, new_id
from nbtools.running.threads import POLL, Errand, Home, spawn, uninterrupted
from nbtools.util.imports import is_instance

MOST_WORKERS = 512
# These would fail every row alike.
_FATAL = (AuthError, QuotaError, ConfigError, LocalModelError)
# A wrong model or URL looks like one blocked row, until several fail and none has succeeded.
_STRIKES = 3
_KEPT_OF_REPLY = 2000


class Batch(list[Turn]):
    """turns.to_frame()

    The turns of a `map`, in the order of its prompts. A row that was never asked is `interrupted`.
    """

    def __init__(self, prompts: list[Any], labels: Any, key: object, schema: object) -> None:
        super().__init__()
        self.stopped = False
        """An Interrupt, or an error that no row could escape, ended it early."""
        self._prompts, self._labels, self._key = prompts, labels, key
        self._schema = schema
        self._counts = Counter(total=len(prompts))

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self), Usage())

    def progress(self) -> Counter[str]:
        """How many rows are total, done, failed, kept and scripted, and how many tokens."""
        return self._counts.copy()

    def to_frame(self) -> Any:
        """A pandas frame: the value's fields (or `text`), then status, error and tokens."""
        try:
            import pandas
        except ImportError:
            raise ConfigError("to_frame needs pandas: pip install pandas") from None
        values = [_columns(turn) for turn in self]
        names = list({name: None for row in values for name in row})
        frame = pandas.DataFrame(values, columns=names, index=self._labels)
        for name in names:
            # With a row missing, pandas would turn integers into floats and round large ones.
            if {type(row.get(name)) for row in values} == {int, type(None)}:
                frame[name] = pandas.array([row.get(name) for row in values])
        usages = [turn.usage for turn in self]
        about = {
            "status": [turn.status for turn in self],
            "error": [turn.error or None for turn in self],
            "input_tokens": [usage.input for usage in usages],
            "output_tokens": [usage.output for usage in usages],
        }
        return frame.assign(**{f"turn_{n}" if n in names else n: v for n, v in about.items()})

    def __getstate__(self) -> Json:
        return vars(self) | {"_key": None}  # It holds code, and perhaps a key in a URL.

    def __repr__(self) -> str:
        done = sum(turn.ended_well for turn in self)
        return f"<Batch: {done:,} of {len(self):,} done; see .to_frame()>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def prepare(
    plan: Plan, prompts: Iterable[Any], concurrency: int, resume: Batch | bool, last: Batch | None
) -> Batch:
    """A batch in which each row is either kept from an earlier one or not asked yet."""
    single = isinstance(prompts, str | bytes) or not isinstance(prompts, Iterable)
    if single or len(getattr(prompts, "shape", ())) > 1:
        raise ConfigError("map takes a list or a Series of prompts, one for each row.")
    if not isinstance(concurrency, numbers.Integral) or not 1 <= concurrency <= MOST_WORKERS:
        raise ConfigError(f"concurrency must be from 1 to {MOST_WORKERS}, not {concurrency!r}.")
    if not isinstance(resume, Batch | bool):
        raise ConfigError("resume takes the whole result of an earlier map, or True or False.")
    labels = prompts.index if is_instance(prompts, "pandas", "Series") else None
    # Re-running a cell makes new functions of the same code; editing one makes new code.
    code = [getattr(tool.fn, "__code__", None) for tool in plan.tools]
    key = (plan.link().endpoint, plan.setup, code, plan.choice, plan.max_rounds, plan.attached)
    batch = Batch(
        list(prompts), labels, key, [t for t in plan.setup.tools if t.name == plan.setup.answer_tool]
    )
    if resume is True:
        resume = last if last is not None and last.stopped and last._key == key else False
    good: dict[str, deque[Turn]] = {}
    if isinstance(resume, Batch):
        if resume._schema != batch._schema:
            raise ConfigError("The turns to resume were made with another schema.")
        for prompt, turn in zip(resume._prompts, resume, strict=True):
            if turn.ended_well:
                good.setdefault(prompt, deque()).append(turn)
    for prompt in batch._prompts:
        if isinstance(prompt, str) and good.get(prompt):
            batch.append(good[prompt].popleft())
            batch._counts["kept"] += 1
            batch._counts["done"] += 1
        else:
            batch.append(Turn(str(prompt), status="interrupted", error="This row was not asked."))
    return batch


class Workers:
    """The workers of one batch. The caller's thread runs their errands and keeps the counts."""

    def __init__(self, batch: Batch, plan: Plan, concurrency: int) -> None:
        self._batch, self._plan, self._chat = batch, plan, new_id()
        plan.sending = dataclasses.replace(plan.sending, throttle=Throttle(concurrency))
        self._waiting = deque(index for index, turn in enumerate(batch) if not turn.ended_well)
        self._size = min(concurrency, len(self._waiting))
        self._errands: queue.SimpleQueue[Errand] = queue.SimpleQueue()
        self._home = Home(self._errands.put)
        self._working = 0
        self._reached = batch._counts["kept"] > 0
        self._strikes = 0
        self._fatal: BaseException | None = None

    def run(self, tick: Callable[[], None]) -> None:
        self._batch.stopped = True
        try:
            with self._home.noticing_interrupts():
                if self._size:
                    self._plan.link().ready(self._plan.sending.report)
                for _ in range(self._size):
                    spawn(self._work)
                    self._working += 1
                while self._working and not self._home.stopped:
                    self._serve()
                    tick()
            if self._fatal:
                raise self._fatal
            self._home.check()
        except BaseException:
            with uninterrupted():
                self._wind_down()
            raise
        self._batch.stopped = False

    def _serve(self) -> None:
        try:
            errand = self._errands.get(timeout=POLL)
        except queue.Empty:
            return
        errand()

    def _wind_down(self) -> None:
        self._home.stop()
        deadline = time.monotonic() + 0.12
        while self._working > 0 and time.monotonic() < deadline:
            with contextlib.suppress(KeyboardInterrupt):  # how an errand declines after a stop
                self._serve()
        for turn in self._batch:
            turn.close("interrupted")

    def _work(self) -> None:
        try:
            while not self._home.stopped:
                try:
                    index = self._waiting.popleft()
                except IndexError:
                    return
                self._ask(index)
                self._errands.put(functools.partial(self._count, self._batch[index]))
        except KeyboardInterrupt:
            pass
        except BaseException as error:
            self._fatal = self._fatal or error
            self._home.stop()
        finally:
            self._errands.put(self._leave)

    def _ask(self, index: int) -> None:
        batch = self._batch
        try:
            batch[index] = turn = self._plan.turn(batch._prompts[index], [], self._chat)
        except ConfigError as error:
            batch[index].status, batch[index].error = "failed", str(error)
            return
        try:
            self._plan.run(turn, [], self._home)
        except _FATAL:
            raise
        except Error as error:
            status, code = getattr(error, "status", None), getattr(error, "code", "")
            if (
                isinstance(error, NotFoundError)
                or status == 403
                or code in ("connect", "certificate")
            ):
                self._strikes += 1
                if not self._reached and self._strikes >= min(_STRIKES, len(batch)):
                    raise
        else:
            self._reached = True
            for round in turn.rounds:
                del round.wire.received[
                    _KEPT_OF_REPLY:
                ]  # A stream is many times its answer's size.

    def _count(self, turn: Turn) -> None:
        counts, usage = self._batch._counts, turn.usage
        counts["done"] += 1
        counts["failed"] += not turn.ended_well
        counts["scripted"] += any(round.scripted for round in turn.rounds)
        counts["tokens"] += usage.input + usage.output

    def _leave(self) -> None:
        self._working -= 1


def _columns(turn: Turn) -> Json:
    value = turn.value
    if not turn.setup.answer_tool:
        return {"text": turn.text if turn.ended_well else None} if turn.rounds else {}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict) or is_instance(value, "pydantic.main", "BaseModel"):
        return dict(value)
    return {"value": value} if turn.ended_well else {}
