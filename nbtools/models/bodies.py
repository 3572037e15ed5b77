"""The bodies of one turn's requests, each built on the one before."""

from collections.abc import Container
from dataclasses import dataclass

from nbtools import keys
from nbtools.models import redaction
from nbtools.models.endpoint import Endpoint
from nbtools.models.model import Context
from nbtools.protocols import jsontext, shortened
from nbtools.protocols.attachments import Place
from nbtools.protocols.base import Quirks, forces
from nbtools.protocols.history import Target, Transcript
from nbtools.record import Round
from nbtools.record.exchange import Body


@dataclass(frozen=True, repr=False)
class Head:
    """A body up to its history: as it is sent, and as it is shown."""

    sent: bytes = b""
    shown: bytes = b""


@dataclass(frozen=True, repr=False)
class Written:
    """One request's body."""

    sent: bytes
    shown: Body
    prefix: str


class BodyWriter:
    """Writes one turn's bodies. It takes over what the turn before had encoded, where it can."""

    def __init__(self, endpoint: Endpoint, context: Context, earlier: "BodyWriter | None") -> None:
        self._endpoint = endpoint
        self._turns = [*context.history, context.recorder.turn]
        self._stream = bool(context.settings.stream)
        self._extra_body = dict(context.settings.extra_body or {})
        self.secrets = list(redaction.secrets_in(self._extra_body))
        self._heads: dict[tuple[str, Quirks, bool], Head] = {}
        self._last_head: Head = earlier._last_head if earlier else Head()
        self._transcript: Transcript | None = earlier._transcript if earlier else None
        self._hidden_keys: tuple[str, ...] | None = earlier._hidden_keys if earlier else None
        """The keys that were known when the transcript was begun."""

    @property
    def endpoint(self) -> Endpoint:
        return self._endpoint

    @property
    def has_native(self) -> bool:
        """Whether the last body held reasoning, or other parts that only this server knows."""
        return self._transcript is not None and self._transcript.has_native

    @property
    def earlier_rounds(self) -> list[Round]:
        return [round for turn in self._turns for round in turn.rounds][:-1]

    def start_over(self) -> None:
        """Have the next body encode the history again."""
        self._hidden_keys = None

    def write(
        self,
        choice: str,
        quirks: Quirks,
        spoiled: Container[Round],
        left_out: frozenset[Place],
        call_opening: str = "",
        schema_mode: bool = False,
    ) -> Written:
        """The body for the latest round. The reasoning of `spoiled` rounds is left out."""
        round = self._turns[-1].rounds[-1]
        transcript = self._transcript_for(quirks, spoiled, left_out)
        transcript.follow(self._turns, until=round)
        # Until it has been followed a transcript leads to any turn, and another row could take it.
        self._transcript = transcript
        tail = transcript.tail(round.instruction)
        prefix = transcript.prefix(tail)
        if call_opening and forces(choice):
            # llama.cpp lets a model write any amount of prose before a forced call. But it goes on
            # from a reply that is already begun, so this begins the call.
            (begun,) = self._endpoint.protocol.assistant(call_opening, [], None, quirks)
            tail += b"," + jsontext.write(begun)
        head = self._head(choice, quirks, schema_mode)
        history = transcript.parts
        return Written(
            Body(head.sent, history, len(history), tail).joined(),
            Body(head.shown, history, len(history), tail),
            prefix,
        )

    def _transcript_for(
        self, quirks: Quirks, spoiled: Container[Round], left_out: frozenset[Place]
    ) -> Transcript:
        protocol = self._endpoint.protocol
        setup = self._turns[-1].setup
        tools = setup.tools if protocol.binds_reasoning else ()
        changes = shortened.apply(self._turns, self._turns[-1].rounds[-1].shortening)
        origin = self._endpoint.origin
        target = Target(protocol, origin, quirks, setup.system, tools, left_out, changes)
        known = keys.known()
        old = self._transcript
        if (
            old
            and self._hidden_keys == known
            and old.target == target
            and old.leads_to(self._turns)
        ):
            return old
        self._hidden_keys = known
        return Transcript(target, spoiled, old.parts if old else ())

    def _head(self, choice: str, quirks: Quirks, schema_mode: bool) -> Head:
        key = (choice, quirks, schema_mode)
        if key not in self._heads:
            head = self._new_head(*key)
            # Turns that send the same head share one copy of it.
            if head != self._last_head:
                self._last_head = head
            self._heads[key] = self._last_head
        return self._heads[key]

    def _new_head(self, choice: str, quirks: Quirks, schema_mode: bool) -> Head:
        endpoint = self._endpoint
        fields = (endpoint.model, self._turns[-1].setup, choice, self._stream, quirks)
        sent = shown = endpoint.protocol.head(*fields, self._extra_body, schema_mode)
        if self._extra_body:
            hidden = redaction.extra_body(self._extra_body, self.secrets)
            shown = endpoint.protocol.head(*fields, hidden, schema_mode)
        return Head(sent, keys.hide_bytes(shown))
