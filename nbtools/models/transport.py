"""One HTTP request, and its response fed to a protocol's draft.

Nothing here looks at the cancel token while it reads. The watchdog shuts the socket down instead,
which ends a blocked read at once. It does the same to a server that leaves a finished stream open.

Until there is a socket, as during a DNS lookup, nothing can wake the thread. So a request that must
first connect is sent from another thread, which a stop can leave behind.
"""

import codecs
import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from httpx_sse import EventSource

from nbtools.errors import Error, NotFoundError, RequestError
from nbtools.models import connections
from nbtools.models.connections import Connection, Pool
from nbtools.models.model import KEPT_REPLY_BYTES
from nbtools.protocols import failures
from nbtools.protocols.draft import MALFORMED, Draft
from nbtools.record import Reply
from nbtools.stopping.token import CancelToken, Stopped
from nbtools.stopping.watchdog import Watch
from nbtools.util.text import one_line
from nbtools.util.threads import spawn

MAX_REPLY_BYTES = 64 << 20
CONNECT_SECONDS = 10.0
# How long a server may be silent after its stop reason, when only the usage can still come.
AFTER_STOP_SECONDS = 10.0
# The same after its last event, when only the end of the body can.
AFTER_END_SECONDS = 0.2

_DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


class _NotConnectedError(Exception):
    """httpx found that a kept connection had expired, and was about to make a new one."""


class Post:
    """One attempt. What was received stays here for the record, however the attempt ended."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        body: bytes,
        draft: Draft,
        timeout: float | None,
        token: CancelToken,
    ) -> None:
        self._request = _request(connections.parse(url), headers, body)
        self._draft = draft
        self._timeout = timeout
        self._token = token
        self.status: int | None = None
        self.response_headers: list[tuple[bytes, bytes]] = []
        self.received = bytearray()
        """The start of the body."""
        self.size = 0
        self._progress = 0
        """How many events, or pieces of a whole body, have come. Keep-alives do not count."""
        self._last_progress = (-1, 0, 0.0)
        """The progress at the watchdog's last look, with the size and the time when it was new."""
        self._stalled = False
        self._was_sent = False

    @property
    def was_taken(self) -> bool:
        """Whether the whole request went out, and the server has not refused it."""
        if self.status is None:
            return self._was_sent
        return httpx.codes.is_success(self.status)

    def send(self, pool: Pool, keep_alive: bool, on_growth: Callable[[], bool]) -> Reply:
        """Raises RequestError. `on_growth` hears that the draft has grown, until it says False."""
        connection = pool.take()
        finished = False
        try:
            with (
                self._token.on_cancel(connection.abort),
                Watch(self._is_overdue, connection.abort),
            ):
                self._exchange(connection, on_growth)
            finished = True
        except RequestError:
            if not self._stalled:
                raise
        except httpx.HTTPError as error:
            # A reply that has its stop reason is whole, whatever became of the connection.
            if self._draft.reason is None and not self._draft.over and not self._stalled:
                raise _unreachable(error, self._timeout) from None
        finally:
            if finished and keep_alive and not connection.aborted:
                pool.put_back(connection)
            else:
                connection.close()
            # After a stop, whatever went wrong was only the effect of the shutdown.
            self._token.check()
        if self._stalled:
            message = f"The server sent only keep-alives for {self._timeout:g} s."
            raise RequestError(message, code="silent", transient=True)
        with self._reading():
            return self._draft.finish()

    def _exchange(self, connection: Connection, on_growth: Callable[[], bool]) -> None:
        response = self._open(connection)
        try:
            self.status = response.status_code
            self.response_headers = response.headers.raw
            with self._reading():
                self._read(response, on_growth)
        finally:
            response.close()
            # A response and its stream refer to each other, which would keep the body alive.
            response.stream = httpx.ByteStream(b"")

    def _open(self, connection: Connection) -> httpx.Response:
        """Send the request, and wait for the head of the response."""
        if connection.reused:
            # If the server has dropped the idle connection, that is no failure of this request.
            with contextlib.suppress(_NotConnectedError, *_DROPPED):
                return self._send(connection, may_connect=False)
        self._token.check()
        sending = spawn(lambda: self._send(connection, may_connect=True))
        if not self._token.wait(sending):
            raise Stopped
        return sending.result()

    def _send(self, connection: Connection, may_connect: bool) -> httpx.Response:
        token = self._token

        def trace(event: str, info: dict[str, Any]) -> None:
            if event.endswith("connect_tcp.started") and not may_connect:
                raise _NotConnectedError
            connection.trace(event, info)
            if event.endswith("send_request_headers.started"):
                token.check()  # A stop may have come while there was no socket to shut down.
            # The CONNECT that opens a proxy's tunnel is not this request.
            if event.endswith("receive_response_headers.started"):
                self._was_sent = info["request"].method != b"CONNECT"

        connect = min(self._timeout or CONNECT_SECONDS, CONNECT_SECONDS)
        timeout = httpx.Timeout(self._timeout, connect=connect)
        self._request.extensions = {"timeout": timeout.as_dict(), "trace": trace}
        return connection.client.send(self._request, stream=True)

    def _read(self, response: httpx.Response, on_growth: Callable[[], bool]) -> None:
        chunks = self._counted(response)
        if not response.is_success:
            raise _refusal(response, self._whole(chunks).decode(errors="replace"))
        start = _first_bytes(chunks)
        body = itertools.chain([start], chunks)
        # Proxies mislabel both kinds of body, and each is plain from its first character.
        first = start.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
        if first in (b"{", b"["):
            self._draft.feed_body(self._whole(body).decode("utf-8-sig", "replace"))
        elif first == b"<":
            raise NotFoundError(failures.excerpt(start.decode(errors="replace")))
        else:
            self._stream(body, on_growth)
            # Reading the body's own end is what frees the connection.
            list(itertools.islice(chunks, 3))
            self._require_events(response, empty=not start)

    def _whole(self, chunks: Iterator[bytes]) -> bytes:
        pieces = []
        for chunk in chunks:
            pieces.append(chunk)
            if not chunk.isspace():
                self._progress += 1
        return b"".join(pieces)

    def _stream(self, body: Iterator[bytes], on_growth: Callable[[], bool]) -> None:
        draft = self._draft
        wanted = True
        for event in EventSource(_EventStream(body)).iter_sse():
            data = event.data
            # Once a reply has begun, a ping may be all that shows of a model that is thinking.
            if data and (self._progress or not _is_ping(data, event.event)):
                self._progress += 1
            draft.feed(data, event.event)
            if draft.over:
                return
            if wanted and draft.begun:
                wanted = on_growth()

    def _require_events(self, response: httpx.Response, empty: bool) -> None:
        if self._draft.over or b"data:" in self.received:
            return
        streamed = "event-stream" in response.headers.get("content-type", "")
        message = f"The reply is not an API reply: {failures.excerpt(self._text())}"
        raise RequestError(message, transient=streamed or empty)

    def _counted(self, response: httpx.Response) -> Iterator[bytes]:
        for chunk in response.iter_bytes():
            if self.size < KEPT_REPLY_BYTES:
                self.received += chunk[: 2 * KEPT_REPLY_BYTES]
            self.size += len(chunk)
            if self.size > MAX_REPLY_BYTES:
                limit = f"{MAX_REPLY_BYTES >> 20} MB"
                raise RequestError(f"The reply is larger than the limit of {limit}.")
            yield chunk

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """Turn a decoder's own exceptions into a failure that shows the reply."""
        try:
            yield
        except Error:
            raise
        except MALFORMED as error:
            reason = one_line(str(error), 100)
            message = f"The reply cannot be read ({reason}). It starts: {one_line(self._text())}"
            raise RequestError(message, transient="EOF while parsing" in reason) from None

    def _text(self) -> str:
        return self.received.decode(errors="replace")

    def _is_overdue(self) -> bool:
        """Whether to stop waiting for the rest of the response. The watchdog asks this."""
        if self.status is None:
            return False
        now = time.monotonic()
        progress, size, since = self._last_progress
        if self._progress != progress:
            self._last_progress = (self._progress, self.size, now)
            return False
        if self._draft.over:
            return now - since > AFTER_END_SECONDS
        if self._draft.reason is not None:
            return now - since > AFTER_STOP_SECONDS
        # httpx times plain silence itself, but any byte starts its clock again.
        if self._timeout is not None and self.size != size:
            self._stalled = now - since > self._timeout
        return self._stalled


class _EventStream(httpx.Response):
    """A body as httpx-sse wants it: labelled as events, and UTF-8 whatever the server said."""

    def __init__(self, body: Iterator[bytes]) -> None:
        headers = {"content-type": "text/event-stream"}
        super().__init__(200, headers=headers, stream=httpx.ByteStream(b""))
        self._body = body

    def iter_text(self, chunk_size: int | None = None) -> Iterator[str]:
        # The blank line delivers a last event that the server left unterminated.
        return itertools.chain(codecs.iterdecode(self._body, "utf-8-sig", "replace"), ["\n\n"])


def _request(url: httpx.URL, headers: dict[str, str], body: bytes) -> httpx.Request:
    """Given a stream, httpx adds no headers of its own, which halves the cost of making it."""
    framing = {"host": url.netloc.decode(), "content-length": str(len(body))}
    return httpx.Request("POST", url, headers=framing | headers, stream=httpx.ByteStream(body))


def _is_ping(data: str, name: str) -> bool:
    return name in ("ping", "keepalive") or not data.lstrip().startswith("{")


def _first_bytes(chunks: Iterator[bytes]) -> bytes:
    """Enough of a body to get past white space and a byte order mark."""
    start = b""
    for chunk in chunks:
        start = start.lstrip() + chunk
        if len(start.strip()) > len(codecs.BOM_UTF8):
            break
    return start


def _refusal(response: httpx.Response, body: str) -> RequestError:
    if response.has_redirect_location:
        target = one_line(response.headers["location"].partition("?")[0], 200)
        said = f"a redirect to {target}, which is not followed so that the key stays with its host"
        return NotFoundError(said, status=response.status_code)
    error = failures.from_status(response.status_code, body)
    should_retry = response.headers.get("x-should-retry")
    if should_retry and type(error) is RequestError:
        error.transient = should_retry == "true"
    wait = _retry_after(response.headers)
    if wait is not None:
        error.wait = wait
    return error


def _retry_after(headers: httpx.Headers) -> float | None:
    """The wait that the server asks for, in milliseconds, in seconds or as a date."""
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
        message = f"Could not connect ({reason})."
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            return RequestError(message, code="certificate")
        return RequestError(message, code="connect", transient=True)
    if isinstance(error, httpx.TimeoutException) and timeout is not None:
        message = f"The server was silent for {timeout:g} s."
        return RequestError(message, code="silent", transient=True)
    return RequestError(f"The reply was cut off before its end ({reason}).", transient=True)
