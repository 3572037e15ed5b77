"""One HTTP request over a kept-alive connection. The only module that knows httpx."""

import atexit
import codecs
import contextlib
import functools
import itertools
import os
import socket
import ssl
import time
import types
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from httpx_sse import EventSource

from nbtools.errors import ConfigError, Error, NotFoundError, RequestError
from nbtools.protocols import failures
from nbtools.protocols.draft import Draft
from nbtools.record.exchange import KEPT_BYTES, Exchange
from nbtools.running.threads import Home
from nbtools.util.text import one_line
from nbtools.util.urls import is_loopback

MAX_REPLY_BYTES = 64 << 20
CONNECT_SECONDS = AFTER_STOP_SECONDS = 10.0
_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_ENVIRONMENT = (*_CA_VARIABLES, *_PROXY_VARIABLES, *(name.upper() for name in _PROXY_VARIABLES))
MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)


class _Line:
    """A client that serves one request at a time.

    One pool shared by many threads is several times slower, and could not be cut off singly.
    """

    def __init__(self, url: httpx.URL) -> None:
        self.client = new_client(url)
        self.socket: socket.socket | None = None
        self.reused = False

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.started"):
            self.reused = False
        elif event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self.socket = info["return_value"].get_extra_info("socket")

    def abort(self) -> None:
        # Closing would leave another thread blocked in its read; a shutdown wakes it.
        if self.socket:
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)


_idle: dict[object, list[_Line]] = {}


@atexit.register
def close_idle() -> None:
    while _idle:
        for line in _idle.popitem()[1]:
            line.client.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # Two processes must not share a socket.


def new_client(url: httpx.URL) -> httpx.Client:
    authorities = [os.environ.get(name) for name in _CA_VARIABLES]
    try:
        return httpx.Client(
            verify=_tls(*authorities) if url.scheme == "https" else _no_tls(),
            trust_env=not is_loopback(url.host),
            limits=httpx.Limits(keepalive_expiry=50),
        )
    except OSError as error:
        raise ConfigError(
            f"The certificates in {' or '.join(_CA_VARIABLES)} cannot be read: {error}"
        ) from None
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        reason = one_line(str(error).partition(" URL(")[0], 200)
        raise ConfigError(
            f"The proxy in HTTPS_PROXY or ALL_PROXY cannot be used: {reason}"
        ) from None


@functools.cache
def _tls(file: str | None, folder: str | None, bundle: str | None) -> ssl.SSLContext:
    if bundle and not file:
        return ssl.create_default_context(cafile=bundle)
    return httpx.create_ssl_context()


@functools.cache
def _no_tls() -> ssl.SSLContext:
    """Trusts nobody. Plain HTTP never uses it, and loading certificates takes 20 ms."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@functools.lru_cache(maxsize=64)
def _url(text: str) -> httpx.URL:
    try:
        return httpx.URL(text)
    except httpx.InvalidURL:
        raise ConfigError(
            "The base URL is not valid; it should look like https://host/v1."
        ) from None


def post(
    wire: Exchange,
    headers: dict[str, str],
    draft: Draft,
    *,
    timeout: float | None,
    keep_alive: bool,
    home: Home,
    on_token: Callable[[], None],
) -> None:
    """Send `wire` and feed the reply to `draft`."""
    url = _url(wire.url)
    route = () if is_loopback(url.host) and url.scheme == "http" else _ENVIRONMENT
    idle = _idle.setdefault((url.scheme, url.netloc, *map(os.environ.get, route)), [])
    try:
        line = idle.pop()
    except IndexError:
        line = _Line(url)
    limits = httpx.Timeout(timeout, connect=min(timeout or CONNECT_SECONDS, CONNECT_SECONDS))

    def trace(event: str, info: dict[str, Any]) -> None:
        line.trace(event, info)
        if event.endswith("send_request_headers.started"):
            home.check()  # A stop may have come while there was no socket to shut down.

    extensions = {"timeout": limits.as_dict(), "trace": trace}
    request = httpx.Request(
        "POST", url, headers=headers, content=wire.body(), extensions=extensions
    )
    failure, reusable = None, False
    home.aborts.add(line.abort)
    try:
        with contextlib.closing(_send(line, request, home)) as response:
            failure = _read(response, wire, draft, on_token)
        # A response and its stream refer to each other, which would keep the request's body alive.
        response.stream = httpx.ByteStream(b"")
        reusable = keep_alive
    except httpx.HTTPError as error:
        # A reply that has its stop reason is whole, whatever became of the connection.
        if draft.reason is None and not draft.over:
            failure = _unreachable(error, timeout)
    finally:
        home.aborts.discard(line.abort)
        if reusable:
            line.reused = True
            idle.append(line)
        else:
            line.abort()
            line.client.close()
    home.check()
    if failure:
        raise failure  # Raised here, it has no context that could hold the request's headers.


def _send(line: _Line, request: httpx.Request, home: Home) -> httpx.Response:
    try:
        return line.client.send(request, stream=True)
    except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
        if not line.reused or home.stopped:
            raise
    # The server had dropped the idle connection, which is no failure of this request.
    return line.client.send(request, stream=True)


def _read(
    response: httpx.Response, wire: Exchange, draft: Draft, on_token: Callable[[], None]
) -> RequestError | None:
    wire.status, wire.received_headers = response.status_code, response.headers.raw
    chunks = _bounded(response, wire)
    try:
        if not response.is_success:
            return _refusal(response, b"".join(chunks).decode(errors="replace"))
        start = b""
        while len(start.strip()) < 4 and (chunk := next(chunks, None)):
            start = start.lstrip() + chunk
        body = itertools.chain([start], chunks)
        # Proxies mislabel both kinds of body, and each is plain from its first character.
        match start.removeprefix(b"\xef\xbb\xbf").lstrip()[:1]:
            case b"{" | b"[":
                draft.feed_body(b"".join(body).decode("utf-8-sig", "replace"))
            case b"<":
                return NotFoundError(failures.excerpt(start.decode(errors="replace")))
            case _:
                with _impatient_after_the_end(response, draft):
                    _stream(body, draft, on_token)
                    # Reading the body's own end is what frees the connection.
                    list(itertools.islice(chunks, 3))
                if b"data:" not in wire.received and not draft.over:
                    streamed = "event-stream" in response.headers.get("content-type", "")
                    said = f"The reply is not an API reply: {failures.excerpt(wire.reply())}"
                    return RequestError(said, transient=streamed or not start)
    except RequestError as error:
        return error
    except Error:
        raise
    except MALFORMED as error:
        return unreadable(error, wire)
    return None


def unreadable(error: Exception, wire: Exchange) -> RequestError:
    reason = one_line(str(error), 100)
    cut = "EOF while parsing" in reason
    return RequestError(
        f"The reply cannot be read ({reason}). It starts: {one_line(wire.reply(), 120)}",
        transient=cut,
    )


def _bounded(response: httpx.Response, wire: Exchange) -> Iterator[bytes]:
    for chunk in response.iter_bytes():
        if wire.size < KEPT_BYTES:
            wire.received += chunk[:KEPT_BYTES]
        wire.size += len(chunk)
        if wire.size > MAX_REPLY_BYTES:
            raise RequestError(f"The reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MB.")
        yield chunk


class _Events(httpx.Response):
    """A body as httpx-sse wants it: labelled as events, and UTF-8 whatever the server said."""

    def __init__(self, body: Iterator[bytes]) -> None:
        super().__init__(200, headers={"content-type": "text/event-stream"})
        self._body = body

    def iter_text(self, chunk_size: int | None = None) -> Iterator[str]:
        # The blank line delivers a last event that the server left unterminated.
        return itertools.chain(codecs.iterdecode(self._body, "utf-8-sig", "replace"), ["\n\n"])


def _stream(body: Iterator[bytes], draft: Draft, on_token: Callable[[], None]) -> None:
    waiting = True
    for event in EventSource(_Events(body)).iter_sse():
        draft.feed(event.data, event.event)
        if draft.over:
            return
        if waiting and (any(draft.text[-1:]) or any(draft.reasoning[-1:]) or draft.slots):
            waiting = False
            on_token()


@contextlib.contextmanager
def _impatient_after_the_end(response: httpx.Response, draft: Draft) -> Iterator[None]:
    """Some servers leave a finished stream open, and httpx cannot change a time-out midway."""
    stream: Any = response.extensions.get("network_stream") or types.SimpleNamespace(read=None)
    read = stream.read

    def sooner(size: int, timeout: float | None = None) -> Any:
        if draft.over or draft.reason is not None:  # Only the usage can still come.
            timeout = 0.2 if draft.over else min(timeout or AFTER_STOP_SECONDS, AFTER_STOP_SECONDS)
        return read(size, timeout)

    stream.read = sooner
    try:
        yield
    finally:
        del stream.read


def _refusal(response: httpx.Response, body: str) -> RequestError:
    if response.has_redirect_location:
        target = one_line(response.headers["location"].partition("?")[0], 200)
        said = f"a redirect to {target}, which is not followed so that the key stays with its host"
        return NotFoundError(said, status=response.status_code)
    error = failures.from_status(response.status_code, body)
    if type(error) is RequestError and (advice := response.headers.get("x-should-retry")):
        error.transient = advice == "true"
    error.wait = _retry_after(response.headers)
    return error


def _retry_after(headers: httpx.Headers) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _unreachable(error: httpx.HTTPError, timeout: float | None) -> RequestError:
    reason = one_line(str(error)) or type(error).__name__
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        untrusted = "CERTIFICATE_VERIFY_FAILED" in reason
        code = "certificate" if untrusted else "connect"
        return RequestError(f"Could not connect ({reason}).", code=code, transient=not untrusted)
    if isinstance(error, httpx.TimeoutException):
        return RequestError(
            f"The server was silent for {timeout:g} s.", code="silent", transient=True
        )
    return RequestError(f"The reply was cut off before its end ({reason}).", transient=True)
