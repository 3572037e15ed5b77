"""Decide what follows a failed attempt.

The first of these that applies is done, and the request goes again:

1. The server rejected the model's own call. The model is told why.
2. The server wants a key, and the user types one. Or it lacks the /v1 that nbtools added.
3. The server says to use the Responses API, and the user chose no protocol.
4. The server refuses a forced choice, so `unforced` stands in for it; or it refuses schema mode.
5. The server refuses an image or a PDF, and `allowance` has words go in its place.
6. The server names something in the request that `remedies` can leave out.
7. The server refuses earlier reasoning, which is then left out.
8. The failure may pass, and retries are left, or the other rows of a map share it.
9. The server gives no reason that is understood, so the few likely changes are tried in turn.

Every change is on trial. `Attempts` keeps it for the chat only once the request has succeeded.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import urlsplit

from nbtools.errors import AuthError, ContextError, ModelError, NotFoundError, RequestError
from nbtools.models import advice, redaction, remedies, unforced
from nbtools.models.attempts import Address, Attempts
from nbtools.models.waits import Waits
from nbtools.protocols.base import Quirk, demand, forces
from nbtools.protocols.failures import BadCallError
from nbtools.util.text import one_line

if TYPE_CHECKING:
    from nbtools.models.http_model import HttpModel

CORRECTIONS = 2
"""How often in one round the model hears that the server rejected its call."""


class Recovery:
    """The failures of one round's request, and what has been tried against them."""

    def __init__(self, model: HttpModel, attempts: Attempts) -> None:
        self._model = model
        self._attempts = attempts
        self._lessons = attempts.lessons
        self._context = attempts.context
        self._recorder = attempts.context.recorder
        self._round = self._recorder.round
        self._waits = Waits(attempts.context)
        self._tried: set[Quirk] = set()
        if self._recorder.turn.setup.max_tokens:
            # Only a cap of our own choosing may be lowered.
            self._tried |= {"output_cap_8k", "output_cap_4k"}
        self._corrections = 0
        self._guesses = self._likely_changes()
        self._unexplained: RequestError | None = None
        """The refusal that the guesses answer."""
        self._against_reasoning: RequestError | None = None
        """The refusal for which reasoning was turned off."""
        self._against_chat: RequestError | None = None
        """The refusal for which the Responses API was tried."""

    def recover(self, error: RequestError, address: Address) -> None:
        """Get ready for another attempt, or raise the error with its fix."""
        refusal = f"{error.status or 'Failed'}: {one_line(error.message, 160).rstrip('.')}."
        if self._against_chat and self._attempts.has_switched and _lacks_the_path(error):
            self._attempts.switch_back()
            error = self._against_chat
        change = self._adapt(error, address)
        if change:
            self._recorder.request_retried(f"{refusal} Retried: {change}.")
            return
        if self._waits.wait_out(error, refusal):
            return
        guess = self._guess(error)
        if not guess:
            self._give_up(self._cause(error), address)
        self._recorder.request_retried(f"{refusal} Retried {guess}.")

    # Changes that the server's words call for

    def _adapt(self, error: RequestError, address: Address) -> str:
        """Change what the server objected to. Returns what changed, in words."""
        if isinstance(error, BadCallError):
            return self._correct(error)
        if isinstance(error, AuthError):
            return self._find_a_key(address)
        if self._may_drop_version(error, address):
            self._lessons.quirks |= {"no_added_version"}
            return "at the base URL as it was given, with no /v1"
        if self._may_switch(error):
            self._against_chat = error
            self._attempts.switch_to_responses()
            return "on the Responses API"
        if self._round.schema_mode and unforced.lacks_schema_mode(error):
            self._lessons.quirks |= {"no_schema_mode"}
            return "without JSON schema mode"
        if remedies.blames_choice(error):
            return self._stop_forcing() or self._leave_schema_mode()
        change = self._leave_out_files(error) or self._remedy(error) or self._drop_reasoning(error)
        if not change and remedies.is_about_the_request(error):
            return self._leave_schema_mode()
        return change

    def _correct(self, error: BadCallError) -> str:
        if self._corrections == CORRECTIONS:
            self._attempts.withdraw_instruction()
            raise ModelError(
                f"{self._round.host} rejected the model's reply {CORRECTIONS + 1} times: "
                f"{error.message}\nAsk again, simplify the tool's parameters, or try another model."
            )
        self._corrections += 1
        self._attempts.correction = _correction(error, self._round.choice)
        return "the model is told what was wrong"

    def _find_a_key(self, address: Address) -> str:
        model = self._model
        if not address.key.value and model.prompt_for_key(address.key, self._context):
            return "with the key"
        return ""

    def _may_drop_version(self, error: RequestError, address: Address) -> bool:
        endpoint = self._attempts.endpoint
        if not endpoint.adds_version or address.url != endpoint.url:
            return False
        # A server that misses the model has found the path, which it may also quote.
        path = urlsplit(address.url).path.lower()
        misses_the_model = "model" in remedies.words(error).replace(path, "")
        return (_lacks_the_path(error) or error.status == 405) and not misses_the_model

    def _may_switch(self, error: RequestError) -> bool:
        endpoint = self._attempts.endpoint
        if self._against_chat or endpoint.protocol.name != "chat":
            return False
        return endpoint.may_switch and remedies.names_responses(error)

    def _stop_forcing(self) -> str:
        if not forces(self._attempts.choice):
            return ""
        self._lessons.quirks |= {"no_forcing"}
        return "without forcing"

    def _leave_schema_mode(self) -> str:
        if not self._round.schema_mode:
            return ""
        self._attempts.schema_refused = True
        return "without JSON schema mode"

    def _leave_out_files(self, error: RequestError) -> str:
        selection = self._attempts.selection
        quirk = selection.missing_ability(error)
        if quirk is None:
            return selection.narrow(error)
        self._lessons.quirks |= {quirk}
        if quirk == "no_pdfs":
            return "the endpoint takes no PDFs, so it gets their text"
        return "the model takes no images, so it gets a note for each"

    def _remedy(self, error: RequestError) -> str:
        if not remedies.is_about_the_request(error) and not remedies.blames_output_cap(error):
            return ""
        exchange = self._round.live.exchange
        assert exchange is not None
        protocol = self._attempts.endpoint.protocol.name
        remedy = remedies.remedy_for(error, exchange.body.joined(), protocol, self._tried)
        if not remedy:
            return ""
        if remedy.quirk == "effort_none":
            self._against_reasoning = error
        self._tried.add(remedy.quirk)
        self._lessons.quirks = remedy.applied_to(self._lessons.quirks)
        return remedy.note

    def _drop_reasoning(self, error: RequestError) -> str:
        writer = self._attempts.writer
        if not remedies.blames_reasoning(error) or not writer.has_native:
            return ""
        self._lessons.spoil(writer.earlier_rounds)
        writer.start_over()
        return "earlier reasoning is left out"

    # Guesses

    def _guess(self, error: RequestError) -> str:
        if not remedies.is_unexplained(error):
            return ""
        guess = next(self._guesses, "")
        if guess and not self._unexplained:
            self._unexplained = error
        return guess

    def _likely_changes(self) -> Iterator[str]:
        """Make one change at a time, and then both, so that only what helped is kept.

        Forcing goes first, since the model can be told in words and nothing is lost.
        """
        was_forced = bool(self._stop_forcing())
        if was_forced:
            yield "without forcing"
        if not self._attempts.selection.try_without_new_files():
            return
        if was_forced:
            self._lessons.quirks -= {"no_forcing"}
        yield "with words in the place of the new files"
        if self._stop_forcing():
            yield "without forcing or the new files"

    # The end

    def _cause(self, last: RequestError) -> RequestError:
        """The error to report. One that a change of ours brought on would only mislead."""
        if self._against_reasoning and "effort" in remedies.words(last):
            return self._against_reasoning
        if self._unexplained and remedies.is_unexplained(last):
            return self._unexplained
        return last

    def _give_up(self, error: RequestError, address: Address) -> NoReturn:
        self._attempts.withdraw_instruction()
        if address.key.source == "prompt" and advice.blames_key(error):
            # The next question asks for it again.
            self._model.credentials.prompted = ""
        if isinstance(error, ContextError):
            self._model.window.overflowed(error)
        if error is self._against_chat:
            error.code = "no_responses"
        shown_url = redaction.url(address.url, self._attempts.secrets(address))
        setup = self._recorder.turn.setup
        raise advice.explained(error, self._round, shown_url, address.key, setup)


def _lacks_the_path(error: RequestError) -> bool:
    return isinstance(error, NotFoundError) or error.status == 501


def _correction(error: BadCallError, choice: str) -> str:
    """What the model is told. Its rejected reply is in no history, so this quotes it."""
    sentences = [f"Your first try at this reply was rejected: {error.message.rstrip('.')}."]
    if error.written:
        sentences.append(f"You wrote: {error.written}")
    if choice == "none":
        sentences.append("Call no tool now. Answer in text.")
    else:
        sentences.append("A call must name a tool on offer, with JSON that fits its parameters.")
    if forces(choice):
        sentences.append(demand(choice))
    return "\n".join(sentences)
