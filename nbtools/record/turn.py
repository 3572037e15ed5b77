"""Turn, Round and Call: the record of what happened.

A turn is a question and its rounds. A round is one request and its reply, whose parts may be
calls. All three are frozen: only `recorder.Recorder` writes to them, and only until the turn ends.

Each has a `live` attribute for what exists only in this process, such as a call's Python value.
That is no field, and is never saved. Keys are hidden in every field but the arguments that a model
wrote, which a tool must get unchanged. Times are seconds since the turn began, or None if unknown.
"""

from __future__ import annotations

import enum
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, Protocol

from pydantic_core import from_json

from nbtools.errors import ConfigError
from nbtools.record.exchange import Exchange
from nbtools.record.frozen import FrozenList
from nbtools.record.parts import (
    Attachment,
    Citation,
    Document,
    Image,
    Reasoning,
    Tagged,
    Text,
    Variable,
)
from nbtools.record.recipe import Recipe
from nbtools.record.services import Origin, Services
from nbtools.record.setup import Json, Setup
from nbtools.record.usage import NO_USAGE, Usage
from nbtools.util.text import fingerprint

CallStatus = Literal[
    "pending",
    "waiting",
    "running",
    "ok",
    "error",
    "invalid",
    "denied",
    "timeout",
    "interrupted",
    "skipped",
]
TurnStatus = Literal["running", "done", "limit", "truncated", "refused", "interrupted", "failed"]
Stop = Literal["end", "pause", "truncated", "refused"]

UNFINISHED = ("pending", "waiting", "running")
FAILED = ("error", "invalid", "timeout")


class Missing(enum.Enum):
    """Stands in for an object that cannot be had."""

    LOST = "It was only in the memory of an earlier kernel."


LOST = Missing.LOST


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True, slots=True)
class Alone:
    """Why a call could not overlap with others."""

    cause: Literal["marked", "shared"]
    """Its tool is marked serial, or it can reach something that other calls may share."""
    reason: str
    """The same in words, such as "it uses conn"."""

    @property
    def is_inferred(self) -> bool:
        """Whether nbtools decided this, rather than the user, who then needs no advice."""
        return self.cause == "shared"


@dataclass(frozen=True, slots=True)
class Review:
    """What a ready-made tool has to say of a call, for the user who is asked to approve it."""

    code: str = ""
    """The parameter that holds Python source, if one does."""
    remarks: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Unsaved:
    """Stands for the inner turns of a call that were too many or too large to save."""

    turns: int
    failed: int
    usage: Usage


@dataclass(slots=True)
class LiveCall:
    """What a call has only in the process where it ran."""

    value: Any = None
    displays: Sequence[Json] = ()
    """What the tool displayed, and the rich form of `value`, as MIME bundles."""
    table: list[list[str]] | None = None
    dropped: int = 0
    """How many displays were too many or too large to keep."""
    validated: Json | None = None
    review: Review = Review()
    output: Sequence[object] = ()
    """All that the tool printed and displayed, if the model got only a part of that."""
    origin: Origin | None = None
    """It is set when the call's turn ends, or is restored to a chat."""
    is_rerun: bool = False
    no_frames: str = ""
    """Why the tool's error never had frames to debug, if it had none."""
    printed_so_far: Callable[[], str] | None = None
    """Reads the prints of a call that is running."""


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """One call that a model asked for, and what came of it."""

    name: str
    """The tool's own name."""
    id: str = ""
    written_name: str = ""
    written: str = "{}"
    """The name and the arguments as they are on the wire."""
    problem: str = ""
    """Why `written` is not a JSON object, if it is not."""
    real_names: dict[str, str] | None = None
    """The parameters that went under a stand-in on the wire, each with its own name."""
    native: Json | None = None
    by_provider: bool = False
    """The provider ran it within its reply, so no result is owed."""

    status: CallStatus = "pending"
    content: str = ""
    """The text that the model got."""
    cut: bool = False
    """`content` leaves some of the value out."""
    images: FrozenList[Image] = field(default_factory=FrozenList)
    documents: FrozenList[Document] = field(default_factory=FrozenList)
    sources: tuple[Citation, ...] = ()
    """The pages that a web search found."""
    ref: str = ""
    """The name under which a later call can take `value`."""
    stale_name: bool = False
    """It is invalid because it named an object that was lost, rebound or used up."""
    turns: FrozenList[Turn] = field(default_factory=FrozenList)
    """The turns of chats that ran inside the tool."""
    unsaved: Unsaved | None = None
    """In a call that was loaded, what `turns` lacks."""
    recipe: Recipe | None = None
    """How to make the call again, if it ran to its end."""

    output: str = ""
    """What the tool printed."""
    summary: str = ""
    traceback: str = ""
    alone: Alone | None = None
    asked: float | None = None
    """When the wait for approval began."""
    started: float | None = None
    ended: float | None = None

    type: Literal["call"] = "call"

    @cached_property
    def live(self) -> LiveCall:
        return LiveCall()

    @property
    def arguments(self) -> Json:
        """The arguments as JSON, under the function's own names. Each reading is a new copy."""
        if self.problem:
            return {}
        written: Json = from_json(self.written)
        if not self.real_names:
            return written
        return {self.real_names.get(name, name): value for name, value in written.items()}

    @property
    def value(self) -> Any:
        """The object that the tool returned."""
        return self.live.value

    @property
    def has_asked(self) -> bool:
        """Whether its tool asked a chat."""
        return bool(self.turns or self.unsaved)

    @property
    def usage(self) -> Usage:
        """What the chats inside its tool used."""
        unsaved = self.unsaved.usage if self.unsaved else Usage()
        return sum((turn.usage for turn in self.turns), unsaved)

    @property
    def attachments(self) -> list[Attachment]:
        """The images and the PDFs of its result."""
        return [*self.images, *self.documents]

    @property
    def validated(self) -> Json | None:
        """What the function would get, defaults included. It is set when approval is asked."""
        return self.live.validated

    def rerun(self, /, **changes: object) -> Call:
        """Run the tool again as it is now, with these arguments changed, and return the new call.

            turn.calls[0].rerun(city="Oslo").value

        It is validated and approved as usual, and the chat does not change. A change may be any
        object, and `...` leaves an argument out. In IPython, both results are shown.
        """
        return Services.rerun(self, changes)

    def debug(self) -> None:
        """Open the debugger where the tool raised its error.

            turn.calls[0].debug()

        Only the latest turn and the latest rerun keep their frames.
        """
        Services.debug(self)

    def __repr__(self) -> str:
        return f"<Call {self.name} {self.status}: {self.content[:60]!r}>"


QuestionPart = Annotated[Text | Variable | Image | Document, Tagged()]
ReplyPart = Annotated[Reasoning | Text | Call, Tagged()]


@dataclass(frozen=True)
class Reply:
    """A model's whole reply, on its way into a round."""

    parts: Sequence[ReplyPart]
    stop: Stop
    usage: Usage = field(default_factory=Usage)
    native: list[Json] | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Shortening:
    """What a request left out of the history so that it would fit the model's context."""

    summarized_turns: int = 0
    """How many of the oldest turns gave way to a summary. A summary round covers this many."""
    digest: str = ""
    """Stands for those turns, as in `Turn.history_digest`. A summary serves no others."""
    dropped_turns: int = 0
    """How many turns after those were left out with no summary."""
    stubbed_calls: int = 0
    """How many of the oldest long results in the remaining turns were sent as stubs."""
    stubbed_questions: int = 0
    """The same, for the questions that have long variables or files."""
    cut_to: int | None = None
    """The characters that were sent of each result that was new. At 0, they went as stubs."""
    context_tokens: int | None = None
    """The size of the context that it was made to fit."""
    is_guess: bool = False
    """No server stated that size, so it was judged from a refusal."""


class Streaming(Protocol):
    """A reply while it arrives. Any thread may read it. A list only grows, or is replaced."""

    text: list[str]
    reasoning: list[str]

    @property
    def slots(self) -> Sequence[Any]:
        """The calls so far, each with a `name` and the `pieces` of its arguments."""

    def so_far(self) -> tuple[str, str]:
        """The text and the reasoning."""

    def searches_so_far(self) -> list[Call]:
        """The provider's web searches, of which some may be running."""


@dataclass(slots=True)
class LiveRound:
    """What a round has only in the process that sent its request."""

    draft: Streaming | None = None
    exchange: Exchange | None = None
    """The bytes of the last attempt."""
    wait: float = 0.0
    """The seconds that are being waited out before the next attempt."""


@dataclass(frozen=True, eq=False, repr=False)
class Round:
    """One request to a model, and its reply."""

    purpose: Literal["reply", "summary"] = "reply"
    """A summary stands for earlier turns, and is no step towards this turn's answer."""
    choice: str = "auto"
    instruction: str = ""
    """What nbtools told the model, beside the question or the results."""
    shortening: Shortening | None = None
    blind: bool = False
    """The model refuses images, so it got notes in their place."""
    unsent: tuple[int, ...] = ()
    """Of the images and PDFs that were new in its request, those that gave way to words."""
    narrowed: bool = False
    """The server cannot be told `choice`, so it was offered only the chosen tool, or none."""
    unforced: bool = False
    """The server refuses a forced choice, so `instruction` went in place of `choice`."""
    schema_mode: bool = False
    """The server refuses a forced choice, so it was asked for text in the answer's schema."""

    parts: FrozenList[ReplyPart] = field(default_factory=FrozenList)
    stop: Stop | None = None
    """None until a whole reply has come."""
    usage: Usage = NO_USAGE
    """That of every attempt that was billed, and not only of the one that gave the reply."""
    native: list[Json] | None = None
    """The blocks of the reply that only its `origin` understands."""
    origin: str = ""
    """A digest of the server and the model that replied."""
    prefix: str = ""
    """A digest of all that the request held, to which a model may bind its reasoning."""

    model: str = ""
    host: str = ""
    protocol: str = ""
    keyless: bool = False
    """The request carried no key, so list prices did not apply to it."""
    scripted: bool = False
    replayed: bool = False
    retries: FrozenList[str] = field(default_factory=FrozenList)
    notes: FrozenList[str] = field(default_factory=FrozenList)
    started: float | None = None
    first_token: float | None = None
    ended: float | None = None

    @cached_property
    def live(self) -> LiveRound:
        return LiveRound()

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def reasoning(self) -> str:
        return "\n\n".join([part.text for part in self.parts if isinstance(part, Reasoning)])

    @property
    def calls(self) -> list[Call]:
        return FrozenList([part for part in self.parts if isinstance(part, Call)])

    @property
    def own_calls(self) -> list[Call]:
        """The calls that are ours to run and to answer, which the provider's searches are not."""
        return [part for part in self.parts if isinstance(part, Call) and not part.by_provider]

    @property
    def citations(self) -> list[Citation]:
        return [each for part in self.parts if isinstance(part, Text) for each in part.citations]

    @property
    def kept(self) -> bool:
        """Whether later requests hold this round. A refusal would only provoke more of them."""
        return self.purpose == "reply" and self.stop is not None and self.stop != "refused"

    @property
    def answered_calls(self) -> list[Call]:
        """The calls whose results the next request holds."""
        if not self.kept or self.stop == "truncated":
            return []
        return self.own_calls

    @property
    def says_something(self) -> bool:
        """Whether its reply came with text that is no refusal."""
        return self.stop in ("end", "truncated") and bool(self.text.strip())

    @property
    def request(self) -> Json:
        """The body that was sent."""
        return self.exchange().request()

    @property
    def headers(self) -> dict[str, str]:
        """The headers that were sent, with the key hidden."""
        return dict(self.exchange().headers)

    @property
    def reply(self) -> str:
        """The body that came back, up to its first megabyte."""
        return self.exchange().reply()

    @property
    def reply_headers(self) -> dict[str, str]:
        return self.exchange().reply_headers()

    @property
    def curl(self) -> str:
        """The request as a shell command that reads the key from its variable."""
        return self.exchange().curl().text

    def exchange(self) -> Exchange:
        """The bytes of the last attempt. Only the process that sent them has them."""
        if self.live.exchange is not None:
            return self.live.exchange
        if self.replayed:
            raise ConfigError(
                "This round sent no request here: it was replayed, and a saved turn keeps no URL, "
                "headers or bytes. Run %chat --no-replay, and ask the question again."
            )
        raise ConfigError(
            "This round sent no request here: it ended before that, or it was restored, and a "
            "saved turn keeps no URL, headers or bytes. Ask the question again."
        )

    def __repr__(self) -> str:
        return f"<Round {self.model} {self.stop}: {self.text[:60]!r}, {len(self.calls)} calls>"


@dataclass(slots=True)
class LiveTurn:
    """What a turn has only in the process where it ran."""

    value: Any = None
    objects: dict[str, Any] = field(default_factory=dict)
    """The variables and results that calls may take by name."""
    followed: Mapping[str, object] = field(default_factory=dict)
    """For each mention of a variable of the user's, what that held. It may be rebound later."""
    conversation: Sequence[Turn] = ()
    """The turns whose results its calls could take. It may go on to this turn and later ones."""
    workspace: Any = None
    """What the `python` tool's code bound in this turn."""
    saved_version: int | None = None
    """The version of the record from which it was loaded."""
    in_magics: bool = False
    """The magics asked it, so their commands can find it by its tag."""
    began: float = field(default_factory=time.perf_counter)


@dataclass(frozen=True, eq=False, repr=False)
class Turn:
    """One question and all that answers it. In a notebook it displays as its timeline."""

    parts: FrozenList[QuestionPart]
    """The question, and what came with it."""
    setup: Setup = field(default_factory=Setup)
    rounds: FrozenList[Round] = field(default_factory=FrozenList)
    status: TurnStatus = "running"
    error: str = ""
    duration: float | None = None
    offset: float | None = None
    """When a turn inside a tool began, on the clock of the turn that called the tool."""
    withheld: bool = False
    """It ended early, and later requests hold only its kept rounds, as the rest may never fit."""
    replay_failed: bool = False
    """It ended early while saved replies were being served, and not as the saved turn had."""

    id: str = field(default_factory=new_id)
    chat: str = ""
    parent: str | None = None
    """The id of the turn that the model saw last before this one."""
    history_digest: str = ""
    """Stands for all the turns that the model saw before this one."""
    context_tokens: int | None = None
    """The size of the model's context, where it was known. Results were cut to suit it."""
    imported: bool = False
    """It took place in other software, so its times and its usage are unknown."""
    compaction: bool = False
    """The user asked for a summary of the turns before it, and it has only summary rounds."""

    @cached_property
    def live(self) -> LiveTurn:
        return LiveTurn()

    @property
    def tag(self) -> str:
        """A short name that stays true when turns are added or moved, as a number does not."""
        return f"@{self.id[:6]}"

    @property
    def question(self) -> str:
        return "\n\n".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def prompt(self) -> str:
        """All the words that the model got: a summary of each variable, and the question."""
        return "\n\n".join([part.text for part in self.parts if isinstance(part, Text | Variable)])

    @property
    def variables(self) -> list[str]:
        """The names of the variables that the question mentions."""
        return [part.name for part in self.parts if isinstance(part, Variable)]

    @property
    def attachments(self) -> list[Attachment]:
        """The files that came with the question, and the pictures that it mentions."""
        return [part for part in self.parts if isinstance(part, Attachment)]

    @property
    def reply_rounds(self) -> list[Round]:
        """The rounds that lead to its answer, which summaries of earlier turns do not."""
        return [round for round in self.rounds if round.purpose == "reply"]

    @property
    def calls(self) -> list[Call]:
        return [call for round in self.rounds for call in round.calls]

    @property
    def citations(self) -> list[Citation]:
        """The first citation of each page, in order. The one shown as [1] is `citations[0]`."""
        first: dict[str, Citation] = {}
        for round in self.rounds:
            for citation in round.citations:
                first.setdefault(citation.url, citation)
        return list(first.values())

    @property
    def usage(self) -> Usage:
        """What its own requests used, and those of the chats inside its tools."""
        total = Usage()
        for round in self.rounds:
            total += round.usage
            for part in round.parts:
                if isinstance(part, Call) and part.has_asked:
                    total += part.usage
        return total

    @property
    def ended_well(self) -> bool:
        return self.status in ("done", "limit")

    @property
    def ended_early(self) -> bool:
        return self.status in ("interrupted", "failed")

    @property
    def broken_round(self) -> Round | None:
        """The round whose reply was due when the turn ended early, if later requests hold it.

        It is a blank one if the turn ended before its request could start.
        """
        if not self.ended_early or self.withheld or self.compaction:
            return None
        if not self.rounds or self.rounds[-1].stop == "pause":
            return Round()
        if self.rounds[-1].stop is None:
            return self.rounds[-1]
        return None

    @property
    def answer(self) -> Call | None:
        """The call that gave valid structured output, if any was asked for."""
        if not (self.setup.answer_tool and self.ended_well and self.rounds):
            return None
        for call in self.rounds[-1].own_calls:
            if call.status == "ok":
                return call
        return None

    @property
    def value(self) -> Any:
        """The instance of `schema`. In a turn that was loaded, it is plain JSON."""
        return self.live.value

    @property
    def text(self) -> str:
        """The answer. Unless `status` is `done` or `limit`, it is only what had come so far."""
        answer = self.answer
        if answer:
            return answer.written
        # A paused reply goes on in the next round, so the answer may span several.
        rounds = self.rounds if self.compaction else self.reply_rounds
        start = max(len(rounds) - 1, 0)
        while start and rounds[start - 1].stop == "pause":
            start -= 1
        return "".join([round.text for round in rounds[start:]])

    @cached_property
    def digest(self) -> str:
        """Stands for all that this finished turn adds to later requests, on any protocol.

        It is empty for a turn that adds nothing. Saved turns hold digests of it, so the way in
        which it is computed belongs to the record's format.
        """
        kept = [round for round in self.rounds if round.kept]
        broken = self.broken_round
        if not kept and not broken:
            return ""
        words = [self.prompt, self.status]
        for part in self.attachments:
            words += [part.name, part.content]
        for round in kept:
            words += [round.instruction, round.text]
            for call in round.calls:
                words += [call.written_name, call.written, call.content]
        if broken and (broken.instruction or broken.text):
            words += [broken.instruction, broken.text]
        return fingerprint(*words)

    def code(self) -> str:
        """Python source that repeats the turn's successful calls with no model.

            print(turn.code())

        It includes the earlier calls that these depend on. Nothing is run.
        """
        return Services.code(self)

    def clock(self) -> float:
        """Seconds since the turn began."""
        return round(time.perf_counter() - self.live.began, 4)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Turn {self.status}: {self.text[:60]!r}, {len(self.calls)} calls>"


def history_digest(turns: Iterable[Turn]) -> str:
    """Stands for all that a model sees of these finished turns, as in `Turn.history_digest`."""
    return fingerprint(*(turn.digest for turn in turns if turn.digest))
