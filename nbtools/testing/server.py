"""A small HTTP/1.1 server on loopback, with a thread for each connection.

One thread accepts connections. Each connection's thread then receives a request, gives it to the
handler and sends the response, until either side ends the connection. `connection` does the
reading and writing.

Only a connection's own thread closes its socket. Any other thread shuts the socket down, which
wakes the owner from whatever read or wait it is in.
"""

import selectors
import socket
import threading
from collections.abc import Callable

from .connection import Connection, HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]


class HttpServer:
    """Answers requests with `handler`, from the moment it is made until `close()`.

    Attributes:
        port: The port that the system chose.
        connections: How many TCP connections have been accepted.
        hangups: How many responses lost their client before they ended.
    """

    def __init__(self, handler: Handler) -> None:
        self.connections = 0
        self.hangups = 0
        self._handler = handler
        # The lock guards the two counters and the set of open connections.
        self._lock = threading.Lock()
        self._open: set[Connection] = set()
        self._closed = False

        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]

        # Closing a listener does not wake a thread that waits on it, so `close` writes to this
        # pair of sockets instead.
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept_all, name=__name__, daemon=True)
        self._acceptor.start()

    def drop_idle(self) -> None:
        """End each connection that is between requests."""
        with self._lock:
            connections = list(self._open)
        for connection in connections:
            connection.end_if_idle()

    def close(self) -> None:
        """Stop listening and end every connection."""
        if self._closed:
            return
        self._closed = True
        self._wake_writer.send(b"!")
        self._acceptor.join()
        self._wake_writer.close()
        with self._lock:
            for connection in self._open:
                connection.end()

    def _accept_all(self) -> None:
        with self._listener, self._wake_reader, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._wake_reader, selectors.EVENT_READ)
            while selector.select() and not self._closed:
                self._accept()

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
            connection = Connection(client)
        except OSError:
            # The client may have left before its turn came.
            return
        with self._lock:
            self.connections += 1
            self._open.add(connection)
        threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: Connection) -> None:
        """Answer one connection's requests, then close it."""
        try:
            while request := connection.receive():
                response = self._handler(request)
                try:
                    connection.send(response)
                except OSError:
                    self._count_hangup()
                    return
        finally:
            with self._lock:
                self._open.remove(connection)
                connection.close()

    def _count_hangup(self) -> None:
        with self._lock:
            # A response that `close` broke off is not the client's doing.
            if not self._closed:
                self.hangups += 1
