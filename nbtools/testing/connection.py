"""One HTTP connection, on which a response can be slow, hang or break off on demand.

h11 parses each request, frames each response and decides whether the connection can be used
again. This module adds the socket and the timing.

A response is built up in a buffer, so that a short one takes a single write. A stream flushes the
buffer when it is full and before each pause. Every pause watches the socket, so a client that
leaves is noticed at once.

A response that is cut or stalled is never ended. h11 then regards the connection as still in the
middle of a message, so `receive` takes no further request from it.
"""

import socket
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import h11

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_READ_BYTES = 65536
_BATCH_BYTES = 16384


@dataclass(frozen=True)
class HttpRequest:
    """A request as it arrived, except that header names are in lower case."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Delivery:
    """How a response goes out.

    Attributes:
        delay: Seconds before it starts.
        pace: Seconds between the pieces of a streamed body.
        cut: Leave it unfinished, and close the connection.
        stall: Leave it unfinished, and stay silent until the client leaves.
        batch: Unpaced pieces are gathered into writes of about this many bytes.
    """

    delay: float = 0.0
    pace: float = 0.0
    cut: bool = False
    stall: bool = False
    batch: int = _BATCH_BYTES

    @property
    def finishes(self) -> bool:
        return not (self.cut or self.stall)


_PROMPTLY = Delivery()


class HttpResponse:
    """A response to send. Making one raises if HTTP cannot carry its status or headers.

    A body of `bytes` goes out with its length. Any other is streamed, one chunk for each piece.
    """

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes],
        delivery: Delivery = _PROMPTLY,
    ) -> None:
        if isinstance(body, bytes):
            fields = {"content-length": str(len(body)), **headers}
        else:
            fields = {"transfer-encoding": "chunked", **headers}
        # h11 would encode a str as ASCII, and a script may want more than that.
        encoded = [(name.encode(), str(value).encode().strip()) for name, value in fields.items()]
        reason = _PHRASES.get(status, "Unknown")
        self.head = h11.Response(status_code=status, reason=reason, headers=encoded)
        self.body = body
        self.delivery = delivery


class Connection:
    """An accepted socket. Any thread may end it, but only one may receive, send and close."""

    def __init__(self, client: socket.socket) -> None:
        client.setblocking(True)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = client
        self._http = h11.Connection(h11.SERVER)
        self._idle = True
        # This is held over a response's last write and the update of `_idle`. So once a client
        # has its whole response, `end_if_idle` is sure to find the connection idle.
        self._finishing = threading.Lock()

    def receive(self) -> HttpRequest | None:
        """The next request, or None if the connection is over or the client does not speak HTTP."""
        if self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        if self._http.our_state is not h11.IDLE:
            return None
        try:
            return self._read_request()
        except (OSError, h11.RemoteProtocolError):
            return None

    def send(self, response: HttpResponse) -> None:
        """Send a response. Raises OSError if the client leaves before it ends."""
        delivery = response.delivery
        self._pause(delivery.delay)
        buffer = bytearray(self._http.send(response.head))
        if isinstance(response.body, bytes):
            buffer += self._frame_whole(response.body, delivery)
        else:
            self._stream(response.body, delivery, buffer)
        if delivery.finishes:
            buffer += self._frame_end()

        with self._finishing:
            self._socket.sendall(buffer)
            self._idle = delivery.finishes
        # Only the OSError from the end of the connection leaves this loop.
        while delivery.stall:
            self._pause(1.0)

    def end_if_idle(self) -> None:
        # If the last write takes this long, the client is not reading, and so is not idle.
        if not self._finishing.acquire(timeout=1.0):
            return
        if self._idle:
            self.end()
        self._finishing.release()

    def end(self) -> None:
        """Shut the socket down, which wakes the thread that is using it."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.end()
        self._socket.close()

    def _read_request(self) -> HttpRequest | None:
        head = self._next_event()
        if not isinstance(head, h11.Request):
            return None
        self._idle = False
        pieces = []
        while isinstance(event := self._next_event(), h11.Data):
            pieces.append(event.data)
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        path = head.target.decode("latin-1")
        return HttpRequest(head.method.decode(), path, headers, b"".join(pieces))

    def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._socket.recv(_READ_BYTES))
        return event

    def _frame_whole(self, body: bytes, delivery: Delivery) -> bytes:
        """Frame an unstreamed body, or its first half if the response is to stay unfinished."""
        if not delivery.finishes:
            body = body[: len(body) // 2]
        try:
            return self._http.send(h11.Data(body))
        except h11.LocalProtocolError:
            # A script may contradict its own head, say with a false content-length. Its bytes go
            # out all the same, and h11 allows no further request on this connection.
            return body

    def _frame_end(self) -> bytes:
        try:
            return self._http.send(h11.EndOfMessage())
        except h11.LocalProtocolError:
            # The body was not as long as the head said. Closing the connection will end it.
            return b""

    def _stream(self, pieces: Iterable[bytes], delivery: Delivery, buffer: bytearray) -> None:
        """Send the pieces after what is in `buffer`, and leave the last write in it."""
        # HTTP/1.0 has no chunks. There h11 announces a body that ends with the connection.
        chunked = self._http.their_http_version != b"1.0"
        for index, piece in enumerate(pieces):
            write_is_due = delivery.pace or len(buffer) > delivery.batch
            if index > 0 and write_is_due:
                self._socket.sendall(buffer)
                buffer.clear()
                self._pause(delivery.pace)
            if chunked:
                # This bypasses h11, whose state machine would cost more for each piece than all
                # the rest of the server. It is safe because h11 keeps no count of chunks.
                buffer += b"%x\r\n%b\r\n" % (len(piece), piece)
            else:
                buffer += piece

    def _pause(self, seconds: float) -> None:
        """Sleep, but raise OSError as soon as the connection ends."""
        self._socket.settimeout(seconds)
        try:
            if not self._socket.recv(1, socket.MSG_PEEK):
                raise ConnectionResetError
            # The client has sent its next request early, so the socket cannot time the pause.
            time.sleep(seconds)
        except (TimeoutError, BlockingIOError):
            pass
        finally:
            self._socket.settimeout(None)
