"""Decide what follows a failed attempt, and learn what the server refuses.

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

import random
from typing import TYPE_CHECKING

from nbtools.errors import AuthError, RequestError
from nbtools.models import advice, redaction, remedies
from nbtools.models.attempts import Address, Attempts
from nbtools.protocols.base import Quirk, forces
from nbtools.util.text import one_line

if TYPE_CHECKING:
    from nbtools.models.http_model import HttpModel

# Past this, waiting would look like a hang, so the user is told instead.
MAX_WAIT_SECONDS = 120.0
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 8

# A generator of its own, so that a retry leaves the user's seeded one as it was.
_jitter = random.Random()


class Recovery:
    """The failures of one round's request, and what has been tried against them."""

    def __init__(self, model: HttpModel, attempts: Attempts) -> None:
        self._model = model
        self._attempts = attempts
        self._context = attempts.context
        self._recorder = attempts.context.recorder
        self._round = self._recorder.round
        self._tried: set[Quirk] = set()
        self._blamed: set[Quirk] = set()
        """The kinds of file that this request's refusals have ruled out."""
        self._failures = 0

    def recover(self, error: RequestError, address: Address) -> None:
        """Get ready for another attempt, or raise the error with its fix."""
        refusal = f"{error.status or 'Failed'}: {one_line(error.message, 160).rstrip('.')}."
        change = self._adapt(error, address)
        if change:
            self._recorder.request_retried(f"{refusal} Retried: {change}.")
        elif forces(self._attempts.choice) and remedies.may_blame_choice(error):
            if remedies.blames_choice(error):
                self._model.quirks |= {"no_forcing"}
            self._recorder.request_retried(f"{refusal} Retried without forcing.")
            self._attempts.stop_forcing()
        elif self._may_wait_for(error):
            self._back_off(error, refusal)
        else:
            # Leaving the files out did not help, so they may not have been the cause.
            self._model.quirks -= self._blamed
            if address.key.source == "prompt" and advice.blames_key(error):
                # The next question asks for it again.
                self._model.credentials.prompted = ""
            shown_url = redaction.url(address.url, self._attempts.secrets(address))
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
        if remedies.blames_reasoning(error) and self._attempts.writer.has_native:
            model.spoiled.update(self._attempts.writer.earlier_rounds)
            self._attempts.writer.start_over()
            return "earlier reasoning is left out"
        return ""

    def _leave_out_files(self, error: RequestError) -> str:
        quirk = self._attempts.selection.missing_ability(error)
        if quirk is None:
            return self._attempts.selection.narrow(error)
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
