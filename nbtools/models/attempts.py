"""Write, send and record the attempts at one round's request."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nbtools import keys
from nbtools.errors import RequestError
from nbtools.models import redaction
from nbtools.models.allowance import Selection
from nbtools.models.bodies import BodyWriter
from nbtools.models.credentials import Key
from nbtools.models.model import KEPT_REPLY_BYTES, Context
from nbtools.protocols import repeats
from nbtools.protocols.base import demand, forces
from nbtools.protocols.draft import Draft
from nbtools.record import Reply
from nbtools.record.exchange import Exchange, Response
from nbtools.util import urls

if TYPE_CHECKING:
    from nbtools.models.http_model import HttpModel
    from nbtools.models.transport import Post


@dataclass(frozen=True, repr=False)
class Address:
    """Where an attempt goes, and with which key."""

    url: str
    key: Key
    model: str
    call_opening: str = ""
    """The text with which a local model starts a call."""
    key_file: Callable[[str], str] | None = None
    """As in `Exchange`."""


class Attempts:
    """One round's request, as it stands after whatever has been changed for the server."""

    def __init__(self, model: HttpModel, context: Context, writer: BodyWriter) -> None:
        self._model = model
        self.context = context
        self._recorder = context.recorder
        self.writer = writer
        self._round = context.recorder.round
        self.choice = self._round.choice
        """The choice as it is sent, which is auto once the server has refused to force."""
        turns = [*context.history, context.recorder.turn]
        self.selection = Selection(model.allowance, turns, model.endpoint.origin)
        self._announce(model.endpoint.model)
        if forces(self.choice) and "no_forcing" in model.quirks:
            self.stop_forcing()

    def make(self, address: Address) -> Reply | RequestError:
        """A failure is returned, as a raised one would carry a traceback that holds the key."""
        from nbtools.models import connections, transport

        model, context = self._model, self.context
        self._announce(address.model)
        quirks = model.quirks
        headers = model.credentials.headers_for(model.endpoint, address.key)
        secrets = self.secrets(address)
        left_out = self.selection.left_out(quirks)
        body = self.writer.write(self.choice, quirks, model.spoiled, left_out, address.call_opening)
        exchange = Exchange(
            redaction.url(address.url, secrets),
            redaction.request_headers(headers, address.key, address.url),
            address.key.variable,
            body.shown,
            key_is_in_variable=address.key.source == "variable",
            key_file=address.key_file,
            key_command=address.key.command,
        )
        self._record_choice()
        draft = model.endpoint.protocol.draft({t.name for t in self._recorder.turn.setup.tools})
        unsent = self.selection.unsent(self._round)
        self._recorder.request_sent(exchange, draft, body.prefix, "no_images" in quirks, unsent)

        model.pool = connections.pool_for(address.url)
        post = transport.Post(
            address.url, headers, body.sent, draft, context.settings.timeout, context.token
        )
        outcome: Reply | RequestError | None = None
        try:
            with self._slot():
                keep_alive = "no_keep_alive" not in quirks
                outcome = post.send(model.pool, keep_alive, lambda: self._draft_grew(draft))
            if self._may_repeat:
                outcome = repeats.without_repeats(outcome)
        except RequestError as error:
            error.message = keys.hide(error.message, secrets)
            outcome = error
        finally:
            self._record_response(exchange, post, secrets, isinstance(outcome, Reply))
        assert outcome is not None
        return self._with_notes(outcome) if isinstance(outcome, Reply) else outcome

    @property
    def _may_repeat(self) -> bool:
        """Whether this is a forced call on a local model, which can go round in circles."""
        return self._model.endpoint.is_local and forces(self.choice)

    def _draft_grew(self, draft: Draft) -> bool:
        """Returns whether to hear of further growth."""
        wanted = self._recorder.draft_grew()
        if not self._may_repeat:
            return wanted
        repeats.end_if_repeating(draft)
        return True

    def _record_choice(self) -> None:
        asked = self._round.choice
        if asked == "auto":
            return
        unforced = self.choice != asked
        narrowed = "no_named_choice" in self._model.quirks and not unforced
        self._recorder.choice_adapted(narrowed, unforced)

    def secrets(self, address: Address) -> list[str]:
        """All that this server is given, and so might repeat."""
        given = urls.secrets(address.url, self._model.credentials.headers)
        return [address.key.value, *given, *self.writer.secrets]

    def _slot(self) -> contextlib.AbstractContextManager[None]:
        if self.context.throttle is None:
            return contextlib.nullcontext()
        return self.context.throttle.slot(self.context.token)

    def _record_response(
        self, exchange: Exchange, post: Post, secrets: list[str], good: bool
    ) -> None:
        kept = self.context.kept_reply_bytes if good else KEPT_REPLY_BYTES
        # Keys are hidden before the cut, which could otherwise leave half of one.
        hidden = keys.hide_bytes(bytes(post.received), secrets)
        more = max(len(hidden) - kept, 0) + post.size - len(post.received)
        headers = redaction.response_headers(post.response_headers, secrets)
        response = Response(post.status, headers, hidden[:kept], more)
        scripted = "x-nbtools-scripted" in dict(headers)
        self._recorder.response_ended(exchange.answered(response), scripted)

    def _with_notes(self, reply: Reply) -> Reply:
        notes = self.selection.accepted(self._round)
        if not notes:
            return reply
        return replace(reply, notes=[*notes, *reply.notes])

    def _announce(self, model: str) -> None:
        endpoint = self._model.endpoint
        if model != self._round.model:
            self._recorder.round_addressed(
                model, endpoint.host, endpoint.protocol.name, endpoint.origin
            )

    def stop_forcing(self) -> None:
        instruction = self._round.instruction
        if demand(self.choice) not in instruction:
            instruction = f"{instruction} {demand(self.choice)}".lstrip()
        note = "The server refuses a forced choice, so the model was told to call instead."
        self._recorder.round_noted(note, instruction)
        self.choice = "auto"
