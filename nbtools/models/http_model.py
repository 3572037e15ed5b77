"""A model behind an HTTP endpoint: send the request, retry, and learn what the server refuses.

After a failed attempt, the first of these that applies is done, and the request goes again:

1. The server wants a key, and the user types one.
2. The server refuses an image or a PDF, and `allowance` has words go in its place.
3. The server names something in the request that `remedies` can leave out. That becomes a quirk
   of this endpoint for the rest of the chat.
4. The server refuses earlier reasoning, which is then left out.
5. The server refuses a forced choice, so the model is told in words to call.
6. The failure may pass, and retries are left.
"""

from __future__ import annotations

import contextlib
import random
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nbtools import keys
from nbtools.errors import AuthError, RequestError
from nbtools.models import advice, credentials, redaction, remedies
from nbtools.models.allowance import Allowance, Selection
from nbtools.models.bodies import BodyWriter
from nbtools.models.credentials import NO_VARIABLE, Credentials, Key
from nbtools.models.endpoint import Endpoint
from nbtools.models.model import KEPT_REPLY_BYTES, Context, Model, Report
from nbtools.protocols.base import Quirk, demand, forces
from nbtools.record import Reply, Round
from nbtools.record.exchange import Exchange, Response
from nbtools.stopping.token import CancelToken
from nbtools.util import urls
from nbtools.util.text import one_line

if TYPE_CHECKING:
    from nbtools.models.connections import Pool
    from nbtools.models.transport import Post

# Past this, waiting would look like a hang, so the user is told instead.
MAX_WAIT_SECONDS = 120.0
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 8

# A generator of its own, so that a retry leaves the user's seeded one as it was.
_jitter = random.Random()


@dataclass(frozen=True, repr=False)
class Address:
    """Where an attempt goes, and with which key."""

    url: str
    key: Key
    model: str
    key_file: Callable[[str], str] | None = None
    """As in `Exchange`."""


class HttpModel(Model):
    """One endpoint, with all that a chat keeps about it from turn to turn."""

    def __init__(self, endpoint: Endpoint, given: Credentials) -> None:
        self.endpoint = endpoint
        self.credentials = given
        self.quirks = endpoint.quirks
        self.spoiled: weakref.WeakSet[Round] = weakref.WeakSet()
        """Rounds whose reasoning the server would not take back."""
        self.allowance = Allowance()
        self.pool: Pool | None = None
        """Holding it keeps its connections open."""
        self._writers: weakref.WeakKeyDictionary[Context, BodyWriter] = weakref.WeakKeyDictionary()
        self._last_writer: BodyWriter | None = None
        self._prompting = threading.Lock()

    @property
    def context_tokens(self) -> int | None:
        if not self.endpoint.is_local:
            return None
        from nbtools.models.local import catalog

        return catalog.context_of(self.endpoint.model)

    def prepare(self, report: Report, token: CancelToken) -> str:
        if not self.endpoint.is_local:
            return ""
        return self._local_address(report, token).model

    def reply(self, context: Context) -> Reply:
        if context not in self._writers:
            self._writers[context] = BodyWriter(self.endpoint, context, self._last_writer)
        writer = self._writers[context]
        reply = _Request(self, context, writer).send()
        self._last_writer = writer
        return reply

    def address(self, context: Context) -> Address:
        endpoint = self.endpoint
        if endpoint.is_local:
            return self._local_address(context.report, context.token)
        key = self.credentials.find_key(endpoint)
        if not key.value and self.credentials.expects_key(endpoint):
            key = Key(self.prompt_for_key(key.variable, context), key.variable, "prompt")
            if not key.value:
                raise AuthError(f"There is no key for {endpoint.host}. {advice.give_key(key)}")
        return Address(endpoint.url, key, endpoint.model)

    def prompt_for_key(self, variable: str, context: Context) -> str:
        """Ask the user, unless another row of a map just has."""
        unset = "" if variable == NO_VARIABLE else f" ({variable} is not set)"
        with self._prompting:
            if not self.credentials.prompted:
                answer = context.ask_key(f"API key for {self.endpoint.host}{unset}: ")
                self.credentials.prompted = credentials.cleaned(answer or "")
            return self.credentials.prompted

    def _local_address(self, report: Report, token: CancelToken) -> Address:
        """This starts the local model's server, if it is not running."""
        from nbtools.models import local
        from nbtools.models.local import key_files

        server = local.serve(self.endpoint.model, report, token)
        report("", True)
        keys.remember(server.key)
        url = server.url + self.endpoint.protocol.path
        return Address(url, Key(server.key), server.model, key_files.write)


class _Request:
    """One round's request, through all of its attempts."""

    def __init__(self, model: HttpModel, context: Context, writer: BodyWriter) -> None:
        self._model = model
        self._context = context
        self._recorder = context.recorder
        self._writer = writer
        self._round = context.recorder.round
        self._choice = self._round.choice
        """The choice as it is sent, which is auto once the server has refused to force."""
        self._tried: set[Quirk] = set()
        self._blamed: set[Quirk] = set()
        """The kinds of file that this request's refusals have ruled out."""
        self._failures = 0
        turns = [*context.history, context.recorder.turn]
        self._selection = Selection(model.allowance, turns, model.endpoint.origin)

    def send(self) -> Reply:
        self._announce(self._model.endpoint.model)
        if forces(self._choice) and "no_forcing" in self._model.quirks:
            self._stop_forcing()
        while True:
            address = self._model.address(self._context)
            outcome = self._attempt(address)
            if isinstance(outcome, Reply):
                return self._with_notes(outcome)
            self._recover(outcome, address)

    def _with_notes(self, reply: Reply) -> Reply:
        notes = self._selection.accepted(self._round)
        if not notes:
            return reply
        return replace(reply, notes=[*notes, *reply.notes])

    def _announce(self, model: str) -> None:
        endpoint = self._model.endpoint
        if model != self._round.model:
            self._recorder.round_addressed(
                model, endpoint.host, endpoint.protocol.name, endpoint.origin
            )

    # One attempt

    def _attempt(self, address: Address) -> Reply | RequestError:
        """A failure is returned, as a raised one would carry a traceback that holds the key."""
        from nbtools.models import connections, transport

        model, context = self._model, self._context
        self._announce(address.model)
        quirks = model.quirks
        headers = model.credentials.headers_for(model.endpoint, address.key)
        secrets = self._secrets(address)
        left_out = self._selection.left_out(quirks)
        body = self._writer.write(self._choice, quirks, model.spoiled, left_out)
        exchange = Exchange(
            redaction.url(address.url, secrets),
            redaction.request_headers(headers, address.key, address.url),
            address.key.variable,
            body.shown,
            key_is_in_variable=address.key.source == "variable",
            key_file=address.key_file,
        )
        self._record_choice()
        draft = model.endpoint.protocol.draft({t.name for t in self._recorder.turn.setup.tools})
        unsent = self._selection.unsent(self._round)
        self._recorder.request_sent(exchange, draft, body.prefix, "no_images" in quirks, unsent)

        model.pool = connections.pool_for(address.url)
        post = transport.Post(
            address.url, headers, body.sent, draft, context.settings.timeout, context.token
        )
        outcome: Reply | RequestError | None = None
        try:
            with self._slot():
                keep_alive = "no_keep_alive" not in quirks
                outcome = post.send(model.pool, keep_alive, self._recorder.draft_grew)
        except RequestError as error:
            error.message = keys.hide(error.message, secrets)
            outcome = error
        finally:
            self._record_response(exchange, post, secrets, isinstance(outcome, Reply))
        assert outcome is not None
        return outcome

    def _record_choice(self) -> None:
        asked = self._round.choice
        if asked == "auto":
            return
        unforced = self._choice != asked
        narrowed = "no_named_choice" in self._model.quirks and not unforced
        self._recorder.choice_adapted(narrowed, unforced)

    def _secrets(self, address: Address) -> list[str]:
        """All that this server is given, and so might repeat."""
        given = urls.secrets(address.url, self._model.credentials.headers)
        return [address.key.value, *given, *self._writer.secrets]

    def _slot(self) -> contextlib.AbstractContextManager[None]:
        if self._context.throttle is None:
            return contextlib.nullcontext()
        return self._context.throttle.slot(self._context.token)

    def _record_response(
        self, exchange: Exchange, post: Post, secrets: list[str], good: bool
    ) -> None:
        kept = self._context.kept_reply_bytes if good else KEPT_REPLY_BYTES
        # Keys are hidden before the cut, which could otherwise leave half of one.
        hidden = keys.hide_bytes(bytes(post.received), secrets)
        more = max(len(hidden) - kept, 0) + post.size - len(post.received)
        headers = redaction.response_headers(post.response_headers, secrets)
        response = Response(post.status, headers, hidden[:kept], more)
        scripted = "x-nbtools-scripted" in dict(headers)
        self._recorder.response_ended(exchange.answered(response), scripted)

    # After a failure

    def _recover(self, error: RequestError, address: Address) -> None:
        """Get ready for another attempt, or raise the error with its fix."""
        refusal = f"{error.status or 'Failed'}: {one_line(error.message, 160).rstrip('.')}."
        change = self._adapt(error, address)
        if change:
            self._recorder.request_retried(f"{refusal} Retried: {change}.")
        elif forces(self._choice) and remedies.may_blame_choice(error):
            if remedies.blames_choice(error):
                self._model.quirks |= {"no_forcing"}
            self._recorder.request_retried(f"{refusal} Retried without forcing.")
            self._stop_forcing()
        elif self._may_wait_for(error):
            self._back_off(error, refusal)
        else:
            # Leaving the files out did not help, so they may not have been the cause.
            self._model.quirks -= self._blamed
            if address.key.source == "prompt" and advice.blames_key(error):
                # The next question asks for it again.
                self._model.credentials.prompted = ""
            shown_url = redaction.url(address.url, self._secrets(address))
            raise advice.explained(error, self._round, shown_url, address.key)

    def _adapt(self, error: RequestError, address: Address) -> str:
        """Change what the server objected to. Returns what changed, in words."""
        model = self._model
        if isinstance(error, AuthError):
            return self._find_a_key(address)
        if remedies.blames_choice(error):
            return ""
        change = self._leave_out_files(error)
        if change:
            return change
        exchange = self._round.live.exchange
        assert exchange is not None
        sent = exchange.body.joined()
        remedy = remedies.remedy_for(error, sent, self._round.protocol, self._tried)
        if remedy:
            self._tried.add(remedy.quirk)
            model.quirks = remedy.applied_to(model.quirks)
            return remedy.note
        if remedies.blames_reasoning(error) and self._writer.has_native:
            model.spoiled.update(self._writer.earlier_rounds)
            self._writer.start_over()
            return "earlier reasoning is left out"
        return ""

    def _leave_out_files(self, error: RequestError) -> str:
        quirk = self._selection.missing_ability(error)
        if quirk is None:
            return self._selection.narrow(error)
        self._blamed.add(quirk)
        self._model.quirks |= {quirk}
        if quirk == "no_pdfs":
            return "the endpoint takes no PDFs, so it gets their text"
        return "the model takes no images, so it gets a note for each"

    def _find_a_key(self, address: Address) -> str:
        model = self._model
        if not address.key.value and model.prompt_for_key(address.key.variable, self._context):
            return "with the key"
        return ""

    def _stop_forcing(self) -> None:
        instruction = self._round.instruction
        if demand(self._choice) not in instruction:
            instruction = f"{instruction} {demand(self._choice)}".lstrip()
        note = "The server refuses a forced choice, so the model was told to call instead."
        self._recorder.round_noted(note, instruction)
        self._choice = "auto"

    def _may_wait_for(self, error: RequestError) -> bool:
        if not error.transient or self._failures >= self._context.settings.retries:
            return False
        return error.wait is None or error.wait <= MAX_WAIT_SECONDS

    def _back_off(self, error: RequestError, refusal: str) -> None:
        seconds = error.wait
        if seconds is None:
            doubled = _FIRST_BACKOFF_SECONDS * 2**self._failures
            seconds = min(doubled, _LONGEST_BACKOFF_SECONDS) * _jitter.uniform(0.75, 1)
        self._recorder.request_retried(f"{refusal} Retried after {seconds:.1f} s.")
        throttle = self._context.throttle
        # A rate limit that the batch's own pace brought on costs the row no retry.
        self_inflicted = error.status == 429 and throttle is not None and throttle.slow(seconds)
        if not self_inflicted:
            self._failures += 1
        self._context.token.sleep(seconds)
