"""Write, send and record the attempts at one round's request."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from nbtools import keys, protocols
from nbtools.errors import RequestError
from nbtools.models import metering, redaction, unforced
from nbtools.models.allowance import Selection
from nbtools.models.bodies import BodyWriter
from nbtools.models.budget import Hold, Request
from nbtools.models.context_window import Sent
from nbtools.models.credentials import Key
from nbtools.models.endpoint import Endpoint
from nbtools.models.lessons import Lessons
from nbtools.models.model import KEPT_REPLY_BYTES, Context
from nbtools.models.tariff import Tariff
from nbtools.protocols import repeats
from nbtools.protocols.base import demand, forces
from nbtools.protocols.draft import Draft
from nbtools.protocols.failures import BadCallError
from nbtools.record import Reply, Usage
from nbtools.record.exchange import Exchange, Response
from nbtools.record.usage import NO_USAGE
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
        self._round = context.recorder.round
        self.lessons = Lessons(model)
        self.correction = ""
        """What the model is told about a reply of its own that the server rejected."""
        self.schema_refused = False
        """The server refused this request in schema mode, though it may take others."""
        self._instruction = self._round.instruction
        self._first_endpoint = writer.endpoint
        self._write_with(writer)

    @property
    def choice(self) -> str:
        """The choice as it is sent, which forces nothing once the server has refused that."""
        return self._stand_in.choice if self._stand_in else self._round.choice

    @property
    def _stand_in(self) -> unforced.StandIn | None:
        asked = self._round.choice
        quirks = self.lessons.quirks
        if not forces(asked) or "no_forcing" not in quirks:
            return None
        if self.schema_refused:
            quirks |= {"no_schema_mode"}
        setup = self._recorder.turn.setup
        return unforced.stand_in(setup, asked, self._instruction, self.endpoint.protocol, quirks)

    @property
    def has_switched(self) -> bool:
        return self.endpoint is not self._first_endpoint

    def switch_to_responses(self) -> None:
        self._write_with(BodyWriter(_on_responses(self.endpoint), self.context, self.writer))
        # Many servers that have no part for a file on Chat Completions have one here.
        self.lessons.quirks -= {"no_pdfs"}

    def switch_back(self) -> None:
        self._write_with(BodyWriter(self._first_endpoint, self.context, self.writer))
        self.lessons.quirks |= self._model.quirks & {"no_pdfs"}

    def _write_with(self, writer: BodyWriter) -> None:
        self.writer = writer
        self.endpoint = writer.endpoint
        turns = [*self.context.history, self._recorder.turn]
        self.selection = Selection(self._model.allowance, turns, self.endpoint.origin)
        self._announce(self.endpoint.model)

    def withdraw_instruction(self) -> None:
        """The request has failed, so what was added for its sake must not stay in the history."""
        self._recorder.instruction_changed(self._instruction)

    def close(self) -> None:
        """However the request ended, later ones must not inherit a change that was not kept."""
        if self.lessons.spoils_reasoning:
            self.writer.start_over()

    def make(self, address: Address) -> Reply | RequestError:
        """A failure is returned, as a raised one would carry a traceback that holds the key."""
        model, endpoint = self._model, self.endpoint
        self._announce(address.model)
        self._record_choice()
        self._record_instruction()
        quirks = self.lessons.quirks
        headers = model.credentials.headers_for(endpoint, address.key)
        secrets = self.secrets(address)
        left_out = self.selection.left_out(quirks)
        spoiled = self.lessons.spoiled
        body = self.writer.write(
            self.choice, quirks, spoiled, left_out, address.call_opening, self._round.schema_mode
        )
        exchange = Exchange(
            redaction.url(address.url, secrets),
            redaction.request_headers(headers, address.key, address.url),
            address.key.variable,
            body.shown,
            key_is_in_variable=address.key.source == "variable",
            key_file=address.key_file,
            key_command=address.key.command,
        )
        offers_search = self._recorder.turn.setup.offers_search
        self._tariff = Tariff(endpoint, model.price, exchange.is_keyless, offers_search)
        self.context.budget.check(self._tariff)
        draft = self._new_draft()
        unsent = self.selection.unsent(self._round)
        self._recorder.request_sent(exchange, draft, body.prefix, "no_images" in quirks, unsent)

        outcome = self._post(Sent(address.url, headers, body.sent), draft, exchange, secrets)
        if isinstance(outcome, Reply):
            return self._accepted(outcome)
        return outcome

    def _post(
        self, sent: Sent, draft: Draft, exchange: Exchange, secrets: list[str]
    ) -> Reply | RequestError:
        from nbtools.models import connections, transport

        model, context = self._model, self.context
        model.pool = connections.pool_for(sent.url)
        post = transport.Post(*sent, draft, context.settings.timeout, context.token)
        good = False
        try:
            model.window.check_request(sent, self.endpoint)
            keep_alive = "no_keep_alive" not in self.lessons.quirks
            send = partial(post.send, model.pool, keep_alive, lambda: self._draft_grew(draft))
            reply = self._paid_for(send, post, sent.body, draft)
            model.window.check_reply(sent, self.endpoint, reply, post.received, context)
            if self._may_repeat:
                reply = repeats.without_repeats(reply)
            good = True
        except RequestError as error:
            error.message = keys.hide(error.message, secrets)
            if isinstance(error, BadCallError):
                error.written = keys.hide(error.written, secrets)
            return error
        finally:
            self._record_response(exchange, post, secrets, good)
        # The round has been billed already, and the recorder adds this to what it has.
        return replace(reply, usage=NO_USAGE)

    def _paid_for(self, send: Callable[[], Reply], post: Post, body: bytes, draft: Draft) -> Reply:
        """Send once the budget allows it, and pay for the attempt however it ends."""
        context = self.context
        request = Request(self._tariff, len(body), context.settings.max_tokens)
        holds = context.budget.admit(request, context.token)
        usage = None
        try:
            # The throttle comes last, or requests that it had spaced could pile up at the budget.
            with self._slot():
                reply = send()
            usage = metering.of_reply(reply.usage, body, draft)
        except BaseException as error:
            failure = error if isinstance(error, RequestError) else None
            usage = metering.of_failure(body, draft, failure, post.was_taken)
            raise
        finally:
            self._pay(holds, usage)
        return reply

    def _pay(self, holds: list[Hold], usage: Usage | None) -> None:
        try:
            usage = usage and self._tariff.priced(usage)
        finally:
            # The budget comes first, since the recorder refuses a turn that was abandoned.
            self.context.budget.settle(holds, usage)
        if usage:
            self._recorder.attempt_billed(usage)

    def _new_draft(self) -> Draft:
        turn = self._recorder.turn
        draft = self.endpoint.protocol.draft({tool.name for tool in turn.setup.tools})
        rounds = turn.reply_rounds
        if len(rounds) > 1:
            draft.resume(rounds[-2].native)
        return draft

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
        stand_in = self._stand_in
        schema_mode = stand_in is not None and stand_in.schema_mode
        in_words = stand_in is not None and not schema_mode
        protocol, setup = self.endpoint.protocol, self._recorder.turn.setup
        narrowed = protocol.narrows(setup, asked, self.lessons.quirks) and not in_words
        self._recorder.choice_adapted(narrowed, in_words, schema_mode)

    def _record_instruction(self) -> None:
        """Additions go at the end, where replay expects them."""
        instruction = f"{self._instruction} {self.correction}".strip()
        asked = self._round.choice
        if self._round.unforced and demand(asked) not in instruction:
            instruction = f"{instruction} {demand(asked)}".lstrip()
        if instruction != self._round.instruction:
            self._recorder.instruction_changed(instruction)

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

    def _accepted(self, reply: Reply) -> Reply:
        """Keep the changes that got the request through, and tell the user what they cost."""
        notes = self.selection.accepted(self._round)
        if self._stand_in:
            notes.insert(0, self._stand_in.note)
        self.lessons.keep()
        if self.has_switched:
            self._model.endpoint = self.endpoint
        if not notes:
            return reply
        return replace(reply, notes=[*notes, *reply.notes])

    def _announce(self, model: str) -> None:
        endpoint = self.endpoint
        if model != self._round.model or endpoint.origin != self._round.origin:
            self._recorder.round_addressed(
                model, endpoint.host, endpoint.protocol.name, endpoint.origin
            )


def _on_responses(endpoint: Endpoint) -> Endpoint:
    """The same model on the same host's Responses API."""
    responses = protocols.named("responses")
    url = urlsplit(endpoint.url)
    base = url.path.removesuffix(endpoint.protocol.path)
    model = endpoint.model
    root, is_deployment, deployment = base.rpartition("/openai/deployments/")
    if is_deployment:
        # Azure has one Responses path for all deployments, which takes no dated api-version.
        base, model = f"{root}/openai/v1", deployment
        query = [pair for pair in url.query.split("&") if not pair.startswith("api-version=")]
        url = url._replace(query="&".join(query))
    whole = url._replace(path=base + responses.path).geturl()
    return replace(endpoint, model=model, url=whole, protocol=responses)
