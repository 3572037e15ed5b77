"""A model hub on loopback, which can refuse, stall and drop a download."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    """Answers every file with `body`.

    Attributes:
        status: The status of every answer, except for the owners that `statuses` names.
        missing: How many more bytes than it has that a file is said to have.
        stall_at: The offset at which a download waits for `flowing`, and then is dropped.
        ranges: Whether it honours a Range header.
        offsets: The offset from which each download was asked for.
        owners: The owner of each repository that was asked for.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.body = b"junk"
        self.status = 200
        self.statuses = {}
        self.missing = 0
        self.stall_at = None
        self.flowing = threading.Event()
        self.ranges = True
        self.offsets = []
        self.owners = set()

    def handle_error(self, request, client_address):
        """A client that is killed midway is no error here."""


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        owner = self.path.split("/")[1]
        hub.owners.add(owner)
        self.send_response(hub.statuses.get(owner, hub.status))
        self.send_header("Content-Length", str(len(hub.body) + hub.missing))
        self.send_header("ETag", f'"{hashlib.sha256(hub.body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        if "/resolve/" not in self.path:
            # The hub's client also asks for things that are not files.
            self.send_error(404)
            return
        hub = self.server
        size = len(hub.body)
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        hub.offsets.append(start)
        if start and hub.ranges:
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        else:
            start = 0
            self.send_response(200)
        self.send_header("Content-Length", str(size - start))
        self.end_headers()

        stall_at, hub.stall_at = hub.stall_at, None
        self.wfile.write(hub.body[start:stall_at])
        if stall_at is not None:
            hub.flowing.wait(30)

    def log_message(self, *args):
        pass
