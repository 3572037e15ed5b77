"""The provider, which admits a request, takes the script's next step and serves it.

Each protocol is a module with the same four functions:

- `check` raises `Refusal` for a request that the real API would not take.
- `answer` builds the whole response to a scripted `Reply`.
- `stream` spells that response out as server-sent events.
- `error` builds the body of a `Failure`.

Requests arrive on many threads at once. They share only the script, the ledger and the two lists
of records, and each change to those is one atomic operation.
"""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn, Self

from . import chat, messages, responses, schemas, searching
from .checks import Refusal, parse, required
from .connection import Delivery, HttpRequest, HttpResponse
from .context import Context
from .ledger import Ledger
from .request import Protocol, Request
from .server import HttpServer
from .steps import Failure, Raw, Reply, Step, resolve
from .wire import dumps

_PATHS: dict[str, Protocol] = {
    "/v1/chat/completions": "chat",
    "/v1/messages": "messages",
    "/v1/responses": "responses",
}
_PROTOCOLS = {"chat": chat, "messages": messages, "responses": responses}
_JSON = "application/json"
_EVENT_STREAM = "text/event-stream; charset=utf-8"


class Provider:
    """A model provider on loopback that answers each request with the next step of a script.

        with Provider(call("get_weather", city="Oslo"), "It is cold.") as provider:
            chat = nbtools.Chat("scripted", base_url=provider.url, tools=[get_weather])

    It listens at `url` from the moment it is made until `close()` or the end of its `with` block.

    Args:
        steps: One for each request, in order. A refused request uses none.
        key: The API key to require, as a Bearer token or in `x-api-key`.
        default: The step to serve when the script is empty.
        strict: Refuse what the real APIs refuse.
        bind_thinking: Also refuse a thinking block if anything before it has changed.
        record: Keep every request in `requests`.
        context: Refuse a request of more tokens than this, in the protocol's own words.
        states_context: Whether such a refusal gives the sizes of the context and the request.

    Attributes:
        url: The base URL, ending in `/v1`.
        requests: Every request, refused ones too.
        refusals: Why each refused request was refused.
    """

    def __init__(
        self,
        *steps: Step,
        key: str | None = None,
        default: "Step | None" = None,
        strict: bool = True,
        bind_thinking: bool = False,
        record: bool = True,
        context: int | None = None,
        states_context: bool = True,
    ) -> None:
        self._context = Context(context, states_context) if context else None
        self.requests: list[Request] = []
        self.refusals: list[str] = []
        self._script = deque(steps)
        self._key = key
        self._default = default
        self._strict = strict
        self._record = record
        self._ledger = Ledger(bind_thinking and strict)
        self._server = HttpServer(self._handle)
        self.url = f"http://127.0.0.1:{self._server.port}/v1"

    @property
    def connections(self) -> int:
        """How many TCP connections have been accepted."""
        return self._server.connections

    @property
    def hangups(self) -> int:
        """How many replies lost their client before they ended."""
        return self._server.hangups

    def add(self, *steps: Step) -> None:
        """Append steps to the script.

        For example, `provider.add(call("now"), "It is noon.")`.
        """
        self._script.extend(steps)

    def drop_connections(self) -> None:
        """Close the idle kept-alive connections, as a server does after a while."""
        self._server.drop_idle()

    def close(self) -> None:
        """Stop listening and end every connection, stalled replies included."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _handle(self, received: HttpRequest) -> HttpResponse:
        """Answer one request. Whatever goes wrong becomes an error response and a refusal."""
        routed = _PATHS.get(received.path.partition("?")[0])
        protocol = routed or _guess_protocol(received.headers)
        request = Request(protocol, received.path, received.headers, received.body, {})
        known_route = received.method == "POST" and routed is not None
        try:
            self._admit(request, known_route)
            step = resolve(self._next_step(), request)
            return self._render(step, request)
        except Refusal as refusal:
            failure = refusal.failure
        except Exception as error:
            # A 400 reaches the test at once, where a 500 would be retried and use up the script.
            failure = Failure(400, f"Could not answer: {type(error).__name__}: {error}")
        self.refusals.append(failure.message)
        return self._render_failure(failure, request)

    def _admit(self, request: Request, known_route: bool) -> None:
        """Fill in the request's body and record it. Raise Refusal if the real API would refuse."""
        try:
            if not known_route:
                _refuse_route(request)
            request.body.update(parse(request.raw, self._strict))
            self._check_key(request)
            if self._strict:
                required(request.body, "model", str)
                _PROTOCOLS[request.protocol].check(request, self._ledger)
                schemas.check(request)
            if self._context:
                self._context.check(request)
        finally:
            # This comes last so that a test on another thread never sees a half-made request.
            if self._record:
                self.requests.append(request)

    def _check_key(self, request: Request) -> None:
        if self._key is None:
            return
        if request.headers.get("authorization") == f"Bearer {self._key}":
            return
        if request.headers.get("x-api-key") == self._key:
            return
        code = None if request.protocol == "messages" else "invalid_api_key"
        raise Refusal(Failure(401, "Incorrect API key provided.", code))

    def _next_step(self) -> Step:
        try:
            return self._script.popleft()
        except IndexError:
            if self._default is None:
                raise Refusal(Failure(400, "The script ran out of steps.")) from None
            return self._default

    def _render(self, step: Reply | Failure | Raw, request: Request) -> HttpResponse:
        if isinstance(step, Reply):
            return self._render_reply(step, request)
        if isinstance(step, Failure):
            return self._render_failure(step, request)
        return _render_raw(step)

    def _render_reply(self, reply: Reply, request: Request) -> HttpResponse:
        protocol = _PROTOCOLS[request.protocol]
        if self._strict:
            searching.check_script(reply, request)
        if self._context:
            reply = self._context.counted(reply, request)
        whole = protocol.answer(reply, request, self._ledger)
        delivery = Delivery(delay=reply.delay, pace=reply.pace, cut=reply.cut, stall=reply.stall)
        if request.body.get("stream"):
            events = map(_encode, protocol.stream(whole, reply, request))
            return HttpResponse(200, _headers(_EVENT_STREAM), events, delivery)
        return HttpResponse(200, _headers(_JSON), _encode(dumps(whole)), delivery)

    def _render_failure(self, failure: Failure, request: Request) -> HttpResponse:
        error = _PROTOCOLS[request.protocol].error(failure, self._ledger)
        return HttpResponse(failure.status, _headers(_JSON, failure.headers), _encode(dumps(error)))


def _guess_protocol(headers: Mapping[str, str]) -> Protocol:
    """The protocol in which a client that asked for an unknown path expects its error."""
    if "anthropic-version" in headers:
        return "messages"
    return "chat"


def _refuse_route(request: Request) -> NoReturn:
    # The body is still parsed if it can be, for a test that looks at what was sent.
    with suppress(Refusal):
        request.body.update(parse(request.raw, strict=False))
    raise Refusal(Failure(404, f"Invalid URL ({request.path})"))


def _render_raw(raw: Raw) -> HttpResponse:
    headers = _headers(raw.content_type, raw.headers)
    body = raw.body.encode() if isinstance(raw.body, str) else raw.body
    if not raw.chunk:
        return HttpResponse(raw.status, headers, body)
    pieces = [body[start : start + raw.chunk] for start in range(0, len(body), raw.chunk)]
    # With no batching, each piece is a write of its own.
    return HttpResponse(raw.status, headers, pieces, Delivery(batch=0))


def _encode(text: str) -> bytes:
    # A scripted lone surrogate has no UTF-8 form, so it goes out as its JSON escape.
    return text.encode(errors="backslashreplace")


def _headers(content_type: str, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """A response's headers. The last one lets a client mark the reply as scripted."""
    given = {name.lower(): value for name, value in (extra or {}).items()}
    return {"content-type": content_type, **given, "x-nbtools-scripted": "1"}
