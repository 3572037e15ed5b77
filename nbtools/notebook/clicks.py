"""Hear one widget while its cell is still running.

A widget's messages normally queue behind the running cell. This takes them off the kernel's
shell stream and leaves every other message in its order, so Run All and stop-on-error hold.
It leans on a private attribute of pyzmq; where that is missing, there are no clicks.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from nbtools.record import Json


def available(kernel: Any) -> bool:
    stream = getattr(kernel, "shell_stream", None)
    return callable(getattr(stream, "_recv_callback", None)) and hasattr(kernel, "session")


class Clicks:
    """Make and close it on the kernel's thread; call `poll` often, from one other thread."""

    def __init__(self, kernel: Any, comm_id: str, handle: Callable[[Json], None]) -> None:
        self._comm_id = comm_id
        self._session, self._stream, self._handle = kernel.session, kernel.shell_stream, handle
        self._deliver = self._stream._recv_callback
        # ipykernel 7 reads the stream on a thread of its own. On 6, nobody reads it during a cell.
        self._threaded = getattr(kernel, "shell_channel_thread", None) is not None
        self._held: list[Any] = []
        if self._threaded:
            self._listen(self._tap)

    def poll(self) -> None:
        import zmq

        while not self._threaded:
            try:
                frames = self._stream.socket.recv_multipart(zmq.NOBLOCK, copy=False)
            except zmq.Again:
                return
            if not self._ours(frames):
                self._held.append(frames)

    def close(self) -> None:
        if self._threaded:
            self._listen(self._deliver)
            return
        for frames in self._held:
            self._deliver(frames)
        # Polling may have swallowed the socket's one signal that messages are waiting.
        self._stream.on_recv(self._deliver, copy=False)
        self._stream.flush(1)

    def _listen(self, callback: Callable[[Any], object]) -> None:
        self._stream.io_loop.add_callback(self._stream.on_recv, callback, copy=False)

    def _tap(self, frames: Any) -> object:
        return None if self._ours(frames) else self._deliver(frames)

    def _ours(self, frames: Any) -> bool:
        # Whatever is wrong with a message is for the kernel to report.
        with contextlib.suppress(Exception):
            parts = self._session.feed_identities(frames, copy=False)[1]
            message = self._session.deserialize(parts, content=False, copy=False)
            if message["msg_type"] == "comm_msg":
                content = self._session.unpack(message["content"])
                if content["comm_id"] == self._comm_id and content["data"]["method"] == "custom":
                    self._handle(content["data"]["content"])
                    return True
        return False
