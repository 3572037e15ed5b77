"""Hear one widget while its cell is still running.

A widget's messages normally queue behind the running cell. This takes them off the kernel's
shell stream and leaves every other message in its order, so Run All and stop-on-error hold.

ipykernel 7 reads the stream on a thread of its own, so there it is enough to put a filter in front
of the kernel's callback. Under ipykernel 6 nobody reads the stream during a cell. There, `poll`
reads the socket itself, and holds the other messages until `close` hands them to the kernel.

Both ways need the kernel's callback, which is a private attribute of pyzmq. Where that is missing,
there are no clicks.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from nbtools.record import Json


def available(kernel: Any) -> bool:
    """Whether this kernel is built in the way that `Clicks` relies on."""
    stream = getattr(kernel, "shell_stream", None)
    callback = getattr(stream, "_recv_callback", None)
    return callable(callback) and hasattr(kernel, "session")


class Clicks:
    """Passes the custom messages of one comm to `handle`, until it is closed.

    Make and close it on the kernel's thread. Call `poll` often, from one other thread.
    """

    def __init__(self, kernel: Any, comm_id: str, handle: Callable[[Json], None]) -> None:
        self._comm_id = comm_id
        self._handle = handle
        self._session = kernel.session
        self._stream = kernel.shell_stream
        self._deliver_to_kernel = self._stream._recv_callback
        self._has_shell_thread = getattr(kernel, "shell_channel_thread", None) is not None
        self._held: list[Any] = []
        if self._has_shell_thread:
            self._set_callback(self._filter)

    def poll(self) -> None:
        """Read the messages that are waiting, unless the kernel has a thread that does."""
        if self._has_shell_thread:
            return
        import zmq

        while True:
            try:
                frames = self._stream.socket.recv_multipart(zmq.NOBLOCK, copy=False)
            except zmq.Again:
                return
            if not self._handle_if_ours(frames):
                self._held.append(frames)

    def close(self) -> None:
        """Give the stream back to the kernel, with any messages that were held."""
        if self._has_shell_thread:
            self._set_callback(self._deliver_to_kernel)
            return
        import zmq

        for frames in self._held:
            self._deliver_to_kernel(frames)
        # A socket signals only once that messages are waiting, and polling may have swallowed
        # that signal. Setting the callback again and flushing makes the stream look for itself.
        self._stream.on_recv(self._deliver_to_kernel, copy=False)
        self._stream.flush(zmq.POLLIN)

    def _set_callback(self, callback: Callable[[Any], object]) -> None:
        # A stream may be touched only from the thread of its own event loop.
        self._stream.io_loop.add_callback(self._stream.on_recv, callback, copy=False)

    def _filter(self, frames: Any) -> object:
        if self._handle_if_ours(frames):
            return None
        return self._deliver_to_kernel(frames)

    def _handle_if_ours(self, frames: Any) -> bool:
        """Whether the message was for our widget, in which case it has now been handled."""
        # Whatever is wrong with a message is for the kernel to report.
        with contextlib.suppress(Exception):
            data = self._data_for_our_comm(frames)
            if data and data["method"] == "custom":
                self._handle(data["content"])
                return True
        return False

    def _data_for_our_comm(self, frames: Any) -> Any:
        _identities, parts = self._session.feed_identities(frames, copy=False)
        # With content=False the session does not note the signature as seen. If it did, the
        # kernel would later reject the same message as a replay.
        message = self._session.deserialize(parts, content=False, copy=False)
        if message["msg_type"] != "comm_msg":
            return None
        content = self._session.unpack(message["content"])
        if content["comm_id"] != self._comm_id:
            return None
        return content["data"]
