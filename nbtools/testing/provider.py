"""The provider: admit a request, take the next step, serve it."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from . import chat, messages, responses
from .checks import Refusal, parse, required
from .ledger import Ledger
from .request import Protocol, Request
from .server import HttpServer, Response
from .steps import Failure, Raw, Reply, Step, resolve
from .wire import dumps, openai_error

_PATHS: dict[str, Protocol] = {
    "/v1/chat/completions": "chat",
    "/v1/messages": "messages",
    "/v1/responses": "responses",
}
_PROTOCOLS = {"chat": chat, "messages": messages, "responses": responses}


class Provider:
    """`Provider(call("get_weather", city="Oslo"), "It is cold.")` serves those two replies.

    It listens at `url` from the moment it is made until `close()` or the end of its `with` block.

    Args:
        steps: One for each request, in order. A refused request uses none.
        key: The API key to require, as a Bearer token or in `x-api-key`.
        default: The step to serve when the script is empty.
        strict: Refuse what the real APIs refuse.
        bind_thinking: Also refuse a thinking block if anything before it has changed.
        record: Keep every request in `requests`.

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
    ) -> None:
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
        """`provider.add("Goodbye.")` appends to the script."""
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

    def _handle(self, method: str, path: str, headers: dict[str, str], raw: bytes) -> Response:
        protocol = _PATHS.get(path.partition("?")[0])
        likely: Protocol = "messages" if "anthropic-version" in headers else "chat"
        request = Request(protocol or likely, path, headers, raw, {})
        try:
            try:
                self._admit(request, routed=method == "POST" and protocol is not None)
            finally:
                if self._record:
                    self.requests.append(request)
            return self._render(resolve(self._next_step(), request), request)
        except Refusal as refusal:
            failure = refusal.failure
        except Exception as error:
            # A 400 reaches the test at once, where a 500 would be retried and use up the script.
            failure = Failure(400, f"Could not answer: {type(error).__name__}: {error}")
        self.refusals.append(failure.message)
        return self._render(failure, request)

    def _admit(self, request: Request, routed: bool) -> None:
        """Fill in the request's body, and raise Refusal unless the real API would take it."""
        if not routed:
            with suppress(Refusal):
                request.body.update(parse(request.raw, strict=False))
            raise Refusal(Failure(404, f"Invalid URL ({request.path})"))
        request.body.update(parse(request.raw, self._strict))
        bearer, key = request.headers.get("authorization"), request.headers.get("x-api-key")
        if self._key is not None and bearer != f"Bearer {self._key}" and key != self._key:
            code = None if request.protocol == "messages" else "invalid_api_key"
            raise Refusal(Failure(401, "Incorrect API key provided.", code))
        if self._strict:
            required(request.body, "model", str)
            _PROTOCOLS[request.protocol].check(request, self._ledger)

    def _next_step(self) -> Step:
        try:
            return self._script.popleft()
        except IndexError:
            if self._default is None:
                raise Refusal(Failure(400, "The script ran out of steps.")) from None
            return self._default

    def _render(self, step: Reply | Failure | Raw, request: Request) -> Response:
        match step:
            case Reply():
                return self._reply(step, request)
            case Failure():
                anthropic = request.protocol == "messages"
                error = messages.error(step, self._ledger) if anthropic else openai_error(step)
                headers = _headers("application/json", step.headers)
                return Response(step.status, headers, _encode(dumps(error)))
            case Raw(body=body, chunk=size):
                data = body.encode() if isinstance(body, str) else body
                pieces = (
                    [data[at : at + size] for at in range(0, len(data), size)] if size else data
                )
                headers = _headers(step.content_type, step.headers)
                return Response(step.status, headers, pieces, batch=0)

    def _reply(self, reply: Reply, request: Request) -> Response:
        protocol = _PROTOCOLS[request.protocol]
        whole = protocol.answer(reply, request, self._ledger)
        manner = reply.delay, reply.pace, reply.cut, reply.stall
        if request.body.get("stream"):
            events = map(_encode, protocol.stream(whole, reply, request))
            return Response(200, _headers("text/event-stream; charset=utf-8"), events, *manner)
        return Response(200, _headers("application/json"), _encode(dumps(whole)), *manner)


def _encode(text: str) -> bytes:
    # A scripted lone surrogate has no UTF-8 form, so it goes out as its JSON escape.
    return text.encode(errors="backslashreplace")


def _headers(content_type: str, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    given = {name.lower(): value for name, value in (extra or {}).items()}
    return {"content-type": content_type, **given, "x-nbtools-scripted": "1"}
