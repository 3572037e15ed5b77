"""Turn, Round and Call: the record of what happened, and the only thing that is saved.

Fields with `init=False` live in memory only. Times are seconds since the turn began.
"""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from nbtools.errors import ConfigError
from nbtools.util.text import fingerprint

Json = dict[str, Any]
CallStatus = Literal[
    "pending", "waiting", "running",
    "ok", "error", "invalid", "denied", "timeout", "interrupted", "skipped",
]  # fmt: skip
TurnStatus = Literal["running", "done", "limit", "truncated", "refused", "interrupted", "failed"]
Stop = Literal["end", "pause", "truncated", "refused"]

CHOICES = ("auto", "none", "required")
"""Any other choice is the name of a tool."""
UNFINISHED = ("pending", "waiting", "running")
NOT_STARTED = "Not started: the turn ended before this call ran."
INTERRUPTED = "Interrupted by the user while running; it may have had effects."
LOST = object()
"""In `Turn.objects`, an object that was only in an earlier kernel's memory."""


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens. `input` includes `cached` and `cache_write`; `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Image:
    """A picture for the model, in base64."""

    mime: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str = field(repr=False)

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.data}"


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """One call that a model asked for, and what came of it."""

    name: str
    arguments: Json = field(default_factory=dict)
    status: CallStatus = "pending"
    content: str = ""
    """The text that the model got."""
    output: str = ""
    """What the tool printed."""
    images: list[Image] = field(default_factory=list)
    summary: str = ""
    traceback: str = ""
    ref: str = ""
    """The name under which a later call can take `value`."""
    alone: str = ""
    """Why the call could not overlap with others."""
    asked: float | None = None
    started: float | None = None
    ended: float | None = None

    id: str = ""
    written_name: str = ""
    written: str = "{}"
    """The name and the arguments as the model wrote them."""
    problem: str = ""
    """Why `written` is not a JSON object."""
    native: Json | None = None

    value: Any = field(default=None, init=False)
    displays: list[Json] = field(default_factory=list, init=False)
    """What the tool displayed, and the rich form of `value`, as MIME bundles."""
    table: list[list[str]] | None = field(default=None, init=False)
    validated: Json | None = field(default=None, init=False)
    """While approval is awaited: what the function would get, defaults included."""

    def close(self, status: CallStatus, content: str) -> None:
        self.content = content
        self.status = status

    def __repr__(self) -> str:
        return f"<Call {self.name} {self.status}: {self.content[:60]!r}>"


@dataclass(eq=False, repr=False)
class Round:
    """One request to a model, with the calls that its reply asked for."""

    choice: str = "auto"
    instruction: str = ""
    """What nbtools told the model, beside the question or the results."""
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    stop: Stop | None = None
    """None until a whole reply has come."""
    usage: Usage = Usage()
    retries: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    started: float = 0.0
    first_token: float | None = None
    ended: float | None = None

    model: str = ""
    host: str = ""
    protocol: str = ""
    scripted: bool = False
    replayed: bool = False
    blind: bool = False
    """The model refuses images, so it got notes in their place."""
    native: list[Json] | None = None
    """The parts of the reply that only its `origin` understands."""
    origin: str = ""
    prefix: str = ""
    """A digest of all that the request held, to which a model may bind its reasoning."""

    draft: Any = field(default=None, init=False)
    """The reply while it streams: a `protocols.draft.Draft`."""
    wire: Any = field(default=None, init=False)
    """The last attempt's bytes: a `models.wire.Exchange`."""

    @property
    def kept(self) -> bool:
        """Whether later requests hold this round. A refusal would only provoke more of them."""
        return self.stop is not None and self.stop != "refused"

    @property
    def request(self) -> Json:
        """The body that was sent."""
        return dict(self._wire().request())

    @property
    def headers(self) -> dict[str, str]:
        """The headers that were sent, with the key hidden."""
        return dict(self._wire().headers)

    @property
    def reply(self) -> str:
        """The body that came back, up to its first megabyte."""
        return str(self._wire().reply())

    @property
    def reply_headers(self) -> dict[str, str]:
        return dict(self._wire().reply_headers())

    @property
    def curl(self) -> str:
        """The request as a shell command that reads the key from its variable."""
        return str(self._wire().curl())

    def __getstate__(self) -> Json:
        return vars(self) | {"wire": None}  # It knows the key, which a pickle must not.

    def _wire(self) -> Any:
        if self.wire is None:
            raise ConfigError("This round sent no request here: it was replayed or restored.")
        return self.wire

    def __repr__(self) -> str:
        return f"<Round {self.model} {self.stop}: {self.text[:60]!r}, {len(self.calls)} calls>"


@dataclass(frozen=True, slots=True)
class Definition:
    """A tool as the model sees it, on any protocol."""

    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, slots=True)
class Setup:
    """What every request of a turn holds, apart from the history."""

    system: str = ""
    tools: tuple[Definition, ...] = ()
    answer: str = ""
    """The tool through which structured output comes."""
    max_tokens: int | None = None
    temperature: float | None = None
    effort: str | None = None
    extra_body: str = ""
    """Only a digest: the fields themselves may be secret."""


@dataclass(eq=False, repr=False)
class Turn:
    """One question and all that answers it. In a notebook it displays as its timeline."""

    question: str
    attached: str = ""
    """The summaries of `variables` that followed the question."""
    variables: list[str] = field(default_factory=list)
    setup: Setup = Setup()
    rounds: list[Round] = field(default_factory=list)
    status: TurnStatus = "running"
    error: str = ""
    duration: float = 0.0
    id: str = field(default_factory=new_id)
    chat: str = ""
    parent: str | None = None
    history: str = ""
    """A digest of the turns that the model saw before this one."""

    value: Any = field(default=None, init=False)
    """The instance of `schema`."""
    objects: dict[str, Any] = field(default_factory=dict, init=False)
    """The variables and results that calls may take by name."""
    notes: list[str] = field(default_factory=list, init=False)
    _began: float = field(default_factory=time.perf_counter, init=False)
    _digest: str = field(default="", init=False)

    def clock(self) -> float:
        return round(time.perf_counter() - self._began, 4)

    @property
    def prompt(self) -> str:
        return f"{self.question}\n\n{self.attached}" if self.attached else self.question

    @property
    def calls(self) -> list[Call]:
        return [call for round in self.rounds for call in round.calls]

    @property
    def usage(self) -> Usage:
        return sum((round.usage for round in self.rounds), Usage())

    @property
    def answer(self) -> Call | None:
        """The call that gave valid structured output."""
        calls = self.rounds[-1].calls if self.rounds and self.setup.answer else []
        return (
            next((call for call in calls if call.status == "ok"), None) if self.ended_well else None
        )

    @property
    def ended_well(self) -> bool:
        return self.status in ("done", "limit")

    @property
    def text(self) -> str:
        """The answer. Unless `status` is `done` or `limit`, it is only what had come so far."""
        if answer := self.answer:
            return answer.written
        start = max(len(self.rounds) - 1, 0)
        while start and self.rounds[start - 1].stop == "pause":
            start -= 1
        return "".join(round.text for round in self.rounds[start:])

    @property
    def digest(self) -> str:
        """Stands for all that this finished turn adds to later requests, on any protocol."""
        if not self._digest and (kept := [round for round in self.rounds if round.kept]):
            parts = [self.prompt, self.status]
            for round in kept:
                parts += round.instruction, round.text
                for call in round.calls:
                    parts += call.written_name, call.written, call.content
            self._digest = fingerprint(*parts)
        return self._digest

    def close(self, status: TurnStatus, error: str = "") -> None:
        """End the turn, once, leaving no call without a result."""
        if self.status != "running":
            return
        now = self.clock()
        for round in self.rounds[-1:]:
            if round.ended is None:
                round.ended = now
            for call in round.calls:
                if call.status == "running":
                    call.ended = now
                    call.close("interrupted", INTERRUPTED)
                elif call.status in UNFINISHED:
                    call.close("skipped", NOT_STARTED)
        self.duration, self.error, self.status = now, error, status

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Turn {self.status}: {self.text[:60]!r}, {len(self.calls)} calls>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from nbtools.view import bundle

        return bundle(self)
