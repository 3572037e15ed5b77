"""What is known of the size of an endpoint's context.

Most servers refuse a request that is too long, and many state their size as they do. Ollama cuts
the request instead, so its size is looked up, and its requests and replies are checked.
"""

from __future__ import annotations

import functools
import weakref
from typing import TYPE_CHECKING, NamedTuple

from nbtools.errors import ContextError
from nbtools.models.endpoint import Endpoint
from nbtools.models.model import Context
from nbtools.record import Reply

if TYPE_CHECKING:
    from nbtools.models.http_model import HttpModel

_OLLAMA_PORT = ":11434"
# Ollama signs its replies on Chat Completions, near their start, at whatever address it is.
_OLLAMA_SIGNATURE = b'"fp_ollama"'
_SIGNED_BYTES = 512
# No model in use has less, so a smaller number in an error is something else.
SMALLEST_CONTEXT = 512


class Sent(NamedTuple):
    """A request as it goes out, key and all."""

    url: str
    headers: dict[str, str]
    body: bytes

    def __repr__(self) -> str:
        return "<Sent>"


class ContextWindow:
    """One endpoint's context, in tokens."""

    def __init__(self, model: HttpModel) -> None:
        # A model that held itself through this would keep its connections open for longer.
        self._model = weakref.proxy(model)
        self._known: int | None = None
        endpoint = model.endpoint
        named = endpoint.provider is not None and endpoint.provider.name == "ollama"
        self._is_ollama = named or endpoint.site.endswith(_OLLAMA_PORT)
        self._lists_nothing = False

    def size(self) -> int | None:
        """Ollama is asked each time, since it may have been restarted with another size."""
        if self._is_ollama:
            self._look_up()
        return self._known

    def recall(self, size: int | None) -> None:
        """Take a size that was learned earlier, unless one is known."""
        self._known = self._known or size

    def overflowed(self, error: ContextError) -> None:
        """Take the size from a refusal, or give it to one that lacks it."""
        if error.context_tokens is None:
            error.context_tokens = self.size()
        elif error.context_tokens >= SMALLEST_CONTEXT:
            self._known = error.context_tokens

    def check_request(self, sent: Sent, endpoint: Endpoint) -> None:
        """Raise ContextError for a request that Ollama is sure to cut."""
        # A token is at least a byte.
        if not self._is_ollama or self._known is None or len(sent.body) <= self._known:
            return
        from nbtools.models import ollama

        size = self._look_up()
        if size and ollama.Prompt(sent.body, endpoint.protocol, size).cannot_fit:
            raise ollama.overflow(size)

    def check_reply(
        self, sent: Sent, endpoint: Endpoint, reply: Reply, received: bytearray, context: Context
    ) -> None:
        """Raise ContextError, and discard the reply, if Ollama cut the request that it answers."""
        if not self._is_ollama and not self._turns_out_to_be_ollama(received):
            return
        from nbtools.models import ollama

        # The request may have loaded the model, so only now is its size sure to be there.
        size = self._look_up() or self._known
        if size is None:
            return
        protocol = endpoint.protocol
        timeout = context.settings.timeout
        recount = functools.partial(
            ollama.input_tokens, sent.url, sent.headers, protocol, timeout, context.token
        )
        is_sound = False
        try:
            is_sound = not ollama.Prompt(sent.body, protocol, size).was_cut(reply.usage, recount)
        finally:
            if not is_sound:
                context.recorder.reply_discarded()
        if not is_sound:
            raise ollama.overflow(size)

    def _turns_out_to_be_ollama(self, received: bytearray) -> bool:
        """Gateways and Ollama's cloud pass the signature on but list nothing, so ask only once."""
        if self._lists_nothing or received.find(_OLLAMA_SIGNATURE, 0, _SIGNED_BYTES) < 0:
            return False
        if self._look_up() is None:
            self._lists_nothing = True
            return False
        self._is_ollama = True
        return True

    def _look_up(self) -> int | None:
        """The size with which Ollama has the model loaded now, if it has."""
        from nbtools.models import ollama

        endpoint, credentials = self._model.endpoint, self._model.credentials
        headers = credentials.headers_for(endpoint, credentials.find_key(endpoint))
        size = ollama.loaded_context(endpoint.url, headers, endpoint.model)
        self._known = size or self._known
        return size
