"""A model behind an HTTP endpoint, and all that a chat keeps about it from turn to turn.

`attempts` sends and records each attempt at a request, and `recovery` decides what follows one
that fails.
"""

from __future__ import annotations

import threading
import weakref
from dataclasses import replace
from typing import TYPE_CHECKING

from nbtools import keys
from nbtools.errors import AuthError
from nbtools.models import advice, credentials
from nbtools.models.allowance import Allowance
from nbtools.models.attempts import Address, Attempts
from nbtools.models.bodies import BodyWriter
from nbtools.models.context_window import ContextWindow
from nbtools.models.credentials import NO_VARIABLE, Credentials, Key
from nbtools.models.endpoint import Endpoint
from nbtools.models.model import Context, Model, Report
from nbtools.models.prices import Price
from nbtools.models.recovery import Recovery
from nbtools.models.searching import require_search
from nbtools.protocols.base import Quirks
from nbtools.record import Reply, Round, Setup
from nbtools.stopping.token import CancelToken

if TYPE_CHECKING:
    from nbtools.models.connections import Pool


class HttpModel(Model):
    """One endpoint, with all that a chat keeps about it from turn to turn."""

    def __init__(self, endpoint: Endpoint, given: Credentials) -> None:
        self._chosen = endpoint
        self.credentials = given
        self.price: Price | None = None
        """The price that the user gave for this model."""
        self.forget_lessons()
        self.pool: Pool | None = None
        """Holding it keeps its connections open."""
        self._prompting = threading.Lock()

    def forget_lessons(self) -> None:
        """Go back to what was known of the endpoint before its first request."""
        self.endpoint = self._chosen
        """It has another protocol than the chosen one, once the server has asked for that."""
        self.quirks = self._chosen.quirks
        self.spoiled: weakref.WeakSet[Round] = weakref.WeakSet()
        """Rounds whose reasoning the server would not take back."""
        self.allowance = Allowance()
        self.window = ContextWindow(self)
        self._writers: weakref.WeakKeyDictionary[Context, BodyWriter] = weakref.WeakKeyDictionary()
        self._last_writer: BodyWriter | None = None

    @property
    def context_tokens(self) -> int | None:
        if not self.endpoint.is_local:
            return self.window.size()
        from nbtools.models.local import catalog

        return catalog.context_of(self.endpoint.model)

    def could_have_sent(self, round: Round) -> bool:
        return (round.model, round.host) == (self.endpoint.model, self.endpoint.host)

    def recall_context(self, round: Round) -> None:
        shortening = round.shortening
        if shortening and not shortening.is_guess and self.could_have_sent(round):
            self.window.recall(shortening.context_tokens)

    def check_offer(self, setup: Setup) -> None:
        if setup.offers_search:
            require_search(self.endpoint)

    def prepare(self, report: Report, token: CancelToken) -> str:
        if not self.endpoint.is_local:
            return ""
        return self._local_address(report, token).model

    def reply(self, context: Context) -> Reply:
        # A turn that began as a replay has not been checked yet.
        self.check_offer(context.recorder.turn.setup)
        writer = self._writers.get(context)
        # Another row of a map may have changed the protocol since this turn's last round.
        if writer is None or writer.endpoint is not self.endpoint:
            writer = BodyWriter(self.endpoint, context, self._last_writer)
        attempts = Attempts(self, context, writer)
        try:
            reply = self._send(attempts)
        finally:
            attempts.close()
        self._writers[context] = self._last_writer = attempts.writer
        return reply

    def _send(self, attempts: Attempts) -> Reply:
        """Make attempts until one succeeds, or until nothing is left to try."""
        recovery = None
        while True:
            address = self.address(attempts.endpoint, attempts.context, attempts.lessons.quirks)
            outcome = attempts.make(address)
            if isinstance(outcome, Reply):
                return outcome
            recovery = recovery or Recovery(self, attempts)
            recovery.recover(outcome, address)

    def address(self, endpoint: Endpoint, context: Context, quirks: Quirks) -> Address:
        if endpoint.is_local:
            return self._local_address(context.report, context.token)
        key = self.credentials.find_key(endpoint)
        if not key.value and self.credentials.expects_key(endpoint):
            key = replace(key, value=self.prompt_for_key(key, context))
            if not key.value:
                raise AuthError(f"There is no key for {endpoint.host}. {advice.give_key(key)}")
        return Address(endpoint.url_with(quirks), key, endpoint.model)

    def prompt_for_key(self, missing: Key, context: Context) -> str:
        """Ask the user, unless another row of a map just has."""
        reason = missing.note.rstrip(".")
        if not reason and missing.variable != NO_VARIABLE:
            reason = f"{missing.variable} is not set"
        aside = f" ({reason})" if reason else ""
        with self._prompting:
            if not self.credentials.prompted:
                answer = context.ask_key(f"API key for {self.endpoint.host}{aside}: ")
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
        return Address(url, Key(server.key), server.model, server.call_opening, key_files.write)
