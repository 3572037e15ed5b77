"""Get one reply from an endpoint: build the request, retry, and learn what the server refuses."""

import contextlib
import random
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nbtools import keys
from nbtools.errors import AuthError, RequestError
from nbtools.models import credentials, remedies
from nbtools.models.credentials import Credentials
from nbtools.models.endpoint import Endpoint
from nbtools.models.throttle import Throttle
from nbtools.protocols import jsontext
from nbtools.protocols.base import Quirk, demand, forces, names_tool
from nbtools.protocols.history import Target, Transcript
from nbtools.record.exchange import Exchange
from nbtools.record import Json, Round, Setup, Turn
from nbtools.running.threads import Home
from nbtools.util import urls
from nbtools.util.text import one_line

if TYPE_CHECKING:
    from nbtools.models.local import LocalServer

# Past this, waiting would look like a hang, so the user is told instead.
MAX_WAIT = 120.0


class Link:
    """What a chat keeps about one endpoint from turn to turn."""

    def __init__(self, endpoint: Endpoint, given: Credentials) -> None:
        self.endpoint = endpoint
        self.access = given
        self.quirks = endpoint.quirks
        self.spoiled: weakref.WeakSet[Round] = weakref.WeakSet()
        """Rounds whose reasoning the server would not take back."""
        self.transcript: Transcript | None = None
        self.head = b""
        self.prompting = threading.Lock()

    def ready(self, report: Callable[[str, bool], None]) -> "LocalServer | None":
        """Start the local model, if this is one and it is not running."""
        if self.endpoint.url:
            return None
        from nbtools.models import local

        server = local.serve(self.endpoint.model, report)
        report("", True)
        keys.remember(server.key)
        return server


@dataclass(frozen=True, repr=False)
class Sending:
    """How requests are sent, and how the user is reached meanwhile."""

    stream: bool
    retries: int
    timeout: float | None
    extra_body: Json
    ask_key: Callable[[str], str | None]
    report: Callable[[str, bool], None]
    throttle: Throttle | None = None


class Remote:
    """The model behind a link, for the length of one turn."""

    def __init__(self, link: Link, sending: Sending, turns: list[Turn], home: Home) -> None:
        self._link = link
        self._sending = sending
        self._turns = turns
        self._home = home
        self._heads: dict[object, bytes] = {}
        self._transcript = link.transcript
        self._stale = False

    def reply(self, round: Round) -> None:
        endpoint = self._link.endpoint
        round.model, round.host = endpoint.model, endpoint.host
        round.protocol, round.origin = endpoint.protocol.name, endpoint.origin
        forced = forces(round.choice)
        if forced and "no_forcing" in self._link.quirks:
            forced = self._unforce(round)
        tried: set[Quirk] = set()
        failures = 0
        while error := self._attempt(round, forced):
            refused = f"{error.status or 'Failed'}: {one_line(error.message, 160).rstrip('.')}."
            if change := self._adapt(error, round, tried):
                round.retries.append(f"{refused} Retried: {change}.")
            elif forced and (remedies.blames_choice(error) or _unexplained(error)):
                if remedies.blames_choice(error):
                    self._link.quirks |= {"no_forcing"}
                round.retries.append(f"{refused} Retried without forcing.")
                forced = self._unforce(round)
            elif (
                error.transient
                and failures < self._sending.retries
                and (error.wait or 0) <= MAX_WAIT
            ):
                backoff = min(0.5 * 2**failures, 8) * _jitter.uniform(0.75, 1)
                wait = backoff if error.wait is None else error.wait
                round.retries.append(f"{refused} Retried after {wait:.1f} s.")
                throttle = self._sending.throttle
                if not (error.status == 429 and throttle and throttle.slow(wait)):
                    failures += 1
                self._home.sleep(wait)
            else:
                raise self._explained(error, round)
        self._link.transcript = self._transcript

    def _attempt(self, round: Round, forced: bool) -> RequestError | None:
        from nbtools.models import transport

        link, sending, turn = self._link, self._sending, self._turns[-1]
        url, key, variable = self._reach(round)
        headers = credentials.headers(link.endpoint, key, variable, link.access.headers)
        transcript = self._follow(turn.setup, round)
        tail = transcript.tail(round.instruction)
        round.prefix, round.blind = transcript.prefix(tail), "no_images" in link.quirks
        choice = round.choice if forced or round.choice == "none" else "auto"
        secrets = [key, *urls.secrets(url, link.access.headers)]
        wire = round.wire = Exchange(
            url, credentials.hidden(headers, key), variable, secrets,
            self._head(turn.setup, choice), transcript.parts, len(transcript.parts), tail,
        )  # fmt: skip
        draft = round.draft = link.endpoint.protocol.draft()
        draft.slots.offered = {tool.name for tool in turn.setup.tools}
        round.first_token = None

        def on_token() -> None:
            round.first_token = turn.clock()

        try:
            with (
                sending.throttle.slot(self._home) if sending.throttle else contextlib.nullcontext()
            ):
                transport.post(
                    wire, headers, draft, timeout=sending.timeout, home=self._home,
                    keep_alive="no_keep_alive" not in link.quirks, on_token=on_token,
                )  # fmt: skip
            try:
                draft.finish(round)
            except transport.MALFORMED as error:
                return transport.unreadable(error, wire)
        except RequestError as error:
            error.message = keys.hide(error.message, secrets)
            return error
        finally:
            if round.stop is None and any(so_far := draft.so_far()):
                round.text, round.reasoning = so_far
            round.scripted = any(
                n.lower() == b"x-nbtools-scripted" for n, _ in wire.received_headers
            )
            round.draft = None
        return None

    def _reach(self, round: Round) -> tuple[str, str, str]:
        """The URL, the key and the key's variable."""
        endpoint, given = self._link.endpoint, self._link.access
        if server := self._link.ready(self._sending.report):
            round.model = server.model
            return server.url + endpoint.protocol.path, server.key, "API_KEY"
        key, variable = given.find(endpoint)
        if not key and given.expects_key(endpoint) and not (key := self._prompt(variable)):
            raise AuthError(
                f"There is no key for {endpoint.host}. Set {variable}, or pass api_key=."
            )
        return endpoint.url, key, variable

    def _prompt(self, variable: str) -> str:
        link = self._link
        named = "" if variable == "API_KEY" else f" ({variable} is not set)"
        with link.prompting:
            if not link.access.prompted:
                prompt = f"API key for {link.endpoint.host}{named}: "
                answer = self._home.call(lambda: self._sending.ask_key(prompt))
                link.access.prompted = credentials.cleaned(answer or "")
            return link.access.prompted

    def _follow(self, setup: Setup, round: Round) -> Transcript:
        link, old = self._link, self._transcript
        link.transcript = None  # until the reply has come: an Interrupt may leave it half written
        protocol = link.endpoint.protocol
        tools = setup.tools if protocol.binds_reasoning else ()
        target = Target(protocol, link.endpoint.origin, link.quirks, setup.system, tools)
        if old is None or self._stale or old.target != target or not old.leads_to(self._turns):
            old = self._transcript = Transcript(target, link.spoiled, old.parts if old else ())
            self._stale = False
        old.follow(self._turns, until=round)
        return old

    def _head(self, setup: Setup, choice: str) -> bytes:
        link, stream = self._link, self._sending.stream
        if (key := (choice, link.quirks)) not in self._heads:
            protocol = link.endpoint.protocol
            if names_tool(choice) and "no_named_choice" in link.quirks:
                setup = replace(setup, tools=tuple(t for t in setup.tools if t.name == choice))
                choice = "required"
            elif choice == "none" and "no_named_choice" in link.quirks:
                setup = replace(setup, tools=())  # Or the model would write its call as text.
            body = {"model": link.endpoint.model, "stream": stream}
            body |= protocol.options(setup, choice, stream, link.quirks)
            if choice == "auto" or not setup.tools:
                del body["tool_choice"]
            body["tools"] = [protocol.tool(tool) for tool in setup.tools] or None
            body |= self._sending.extra_body
            sent = {name: value for name, value in body.items() if value is not None}
            head = jsontext.write(sent)[:-1] + f',"{protocol.history_key}":['.encode()
            # Turns that send the same head share one copy of it.
            self._heads[key] = link.head = link.head if head == link.head else head
        return self._heads[key]

    def _adapt(self, error: RequestError, round: Round, tried: set[Quirk]) -> str:
        """Change what the server objected to, and say what changed."""
        link, wire = self._link, round.wire
        if isinstance(error, AuthError):
            if not wire.secrets[0] and link.endpoint.url and self._prompt(wire.variable):
                return "with the key"
            link.access.prompted = ""  # A mistyped key is asked for again next time.
            return ""
        if remedies.blames_choice(error):
            return ""
        if remedy := remedies.remedy_for(error, wire.body(), round.protocol, tried):
            tried.add(remedy.quirk)
            link.quirks = (
                link.quirks | {remedy.quirk} if remedy.on else link.quirks - {remedy.quirk}
            )
            if remedy.quirk == "no_reasoning_back":
                link.quirks -= {"needs_reasoning"}
            return remedy.note
        if remedies.blames_reasoning(error) and self._transcript and self._transcript.has_native:
            link.spoiled.update(r for turn in self._turns for r in turn.rounds if r is not round)
            self._stale = True
            return "earlier reasoning is left out"
        return ""

    def _unforce(self, round: Round) -> bool:
        if demand(round.choice) not in round.instruction:
            round.instruction = f"{round.instruction} {demand(round.choice)}".lstrip()
        round.notes.append(
            "The server refuses a forced choice, so the model was told to call instead."
        )
        return False

    def _explained(self, error: RequestError, round: Round) -> RequestError:
        wire: Exchange = round.wire
        fix = remedies.fix_for(
            error, round.model, wire.shown_url, wire.variable, bool(wire.secrets[0])
        )
        source = f"{round.host} answered {error.status}" if error.status else round.host
        # A fresh exception: the old one's arguments and traceback may hold a key.
        final = type(error)(
            error.message, status=error.status, code=error.code,
            transient=error.transient, wait=error.wait,
        )  # fmt: skip
        final.args = (f"{source}: {error.message}\n{fix}".strip(),)
        return final


# Its own generator, so that a retry leaves the user's seeded one as it was.
_jitter = random.Random()


def _unexplained(error: RequestError) -> bool:
    return type(error) is RequestError and error.status == 400 and not error.transient
