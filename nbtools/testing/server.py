"""A small HTTP/1.1 server on loopback that can be slow, hang or break off on demand."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import BinaryIO

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass
class Response:
    """A body of `bytes` goes out with its length; any other goes out as one chunk a piece."""

    status: int
    headers: dict[str, str]
    body: bytes | Iterable[bytes]
    delay: float = 0.0
    pace: float = 0.0
    cut: bool = False
    stall: bool = False
    # Unpaced pieces are gathered into writes of about this many bytes.
    batch: int = 16384


Handler = Callable[[str, str, dict[str, str], bytes], Response]


class HttpServer:
    """Gives each request's method, path, headers and body to `handler`, a thread a connection."""

    def __init__(self, handler: Handler) -> None:
        self.connections = 0
        self.hangups = 0
        self._handler = handler
        self._lock = threading.Lock()
        self._open: set[_Connection] = set()
        self._closed = False
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._alarm, self._bell = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name=__name__, daemon=True)
        self._acceptor.start()

    def drop_idle(self) -> None:
        with self._lock:
            connections = list(self._open)
        for connection in connections:
            connection.end_if_idle()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._bell.send(b"!")
        self._acceptor.join()
        self._bell.close()
        with self._lock:
            for connection in self._open:
                connection.end()

    def _accept(self) -> None:
        with self._listener, self._alarm, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._alarm, selectors.EVENT_READ)
            while selector.select() and not self._closed:
                try:
                    connection = _Connection(self._listener.accept()[0])
                except OSError:
                    continue
                with self._lock:
                    self.connections += 1
                    self._open.add(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: "_Connection") -> None:
        try:
            while request := connection.receive():
                response = self._handler(*request)
                try:
                    connection.send(response)
                except OSError:
                    with self._lock:
                        self.hangups += not self._closed
                    break
                wishes = request[2].get("connection"), response.headers.get("connection")
                if response.cut or "close" in wishes:
                    break
        finally:
            with self._lock:
                self._open.remove(connection)
                connection.close()


class _Connection:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(True)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = sock
        self._reader = sock.makefile("rb")
        self._idle = True
        # Held over a reply's last write, so a client that has its reply finds the connection idle.
        self._finishing = threading.Lock()

    def receive(self) -> tuple[str, str, dict[str, str], bytes] | None:
        """The next request, or None if the client has left or does not speak HTTP."""
        try:
            method, path, _ = self._reader.readline().decode("latin-1").split()
            self._idle = False
            headers = {}
            while line := self._reader.readline().strip():
                name, _, value = line.decode("latin-1").partition(":")
                headers[name.lower()] = value.strip()
            return method, path, headers, _read_body(self._reader, headers)
        except (OSError, ValueError):
            return None

    def send(self, response: Response) -> None:
        """Raises OSError if the client leaves before the reply ends."""
        self._wait(response.delay)
        body, unfinished = response.body, response.cut or response.stall
        if isinstance(body, bytes):
            pending = _head(response, {"content-length": str(len(body))})
            pending += body[: len(body) // 2] if unfinished else body
        else:
            pending = _head(response, {"transfer-encoding": "chunked"})
            for index, piece in enumerate(body):
                if index and (response.pace or len(pending) > response.batch):
                    self._socket.sendall(pending)
                    pending.clear()
                    self._wait(response.pace)
                pending += b"%x\r\n%b\r\n" % (len(piece), piece)
            if not unfinished:
                pending += b"0\r\n\r\n"
        with self._finishing:
            self._socket.sendall(pending)
            self._idle = not unfinished
        while response.stall:
            self._wait(1.0)

    def _wait(self, seconds: float) -> None:
        """Sleep, but raise as soon as the connection ends."""
        self._socket.settimeout(seconds)
        try:
            if not self._socket.recv(1, socket.MSG_PEEK):
                raise ConnectionResetError
            time.sleep(seconds)  # The client has sent its next request early.
        except (TimeoutError, BlockingIOError):
            pass
        finally:
            self._socket.settimeout(None)

    def end_if_idle(self) -> None:
        if self._finishing.acquire(timeout=1.0):
            if self._idle:
                self.end()
            self._finishing.release()

    def end(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.end()
        self._reader.close()
        self._socket.close()


def _read_body(reader: BinaryIO, headers: dict[str, str]) -> bytes:
    if headers.get("transfer-encoding") == "chunked":
        pieces = []
        while size := int(reader.readline(), 16):
            pieces.append(reader.read(size + 2)[:size])
        reader.readline()
        return b"".join(pieces)
    size = int(headers.get("content-length", 0))
    body = reader.read(size)
    if len(body) < size:
        raise ConnectionResetError
    return body


def _head(response: Response, framing: dict[str, str]) -> bytearray:
    status = f"HTTP/1.1 {response.status} {_PHRASES.get(response.status, 'Unknown')}\r\n"
    fields = "".join(f"{k}: {v}\r\n" for k, v in (framing | response.headers).items())
    return bytearray(f"{status}{fields}\r\n".encode())
