"""Hear widgets while their cell is still running.

A widget's messages normally queue behind the running cell. This takes them off the kernel's
shell stream and leaves every other message in its order, so Run All and stop-on-error hold.

ipykernel 7 reads the stream on a thread of its own, so there it is enough to put a filter in front
of the kernel's callback. So it is under ipykernel 6 while a cell awaits. But while a cell blocks,
nobody reads the stream. Then `poll` reads the socket itself, and holds the other messages until
`close` hands them to the kernel.

Both ways need the kernel's callback, which is a private attribute of pyzmq. Where that is missing,
there are no clicks.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from nbtools.record import Json

# A page sends these as it connects to the kernel and looks for its widgets.
_GREETINGS = ("kernel_info_request", "comm_info_request", "comm_open")


def available(kernel: Any) -> bool:
    """Whether this kernel is built in the way that `Clicks` relies on."""
    stream = getattr(kernel, "shell_stream", None)
    callback = getattr(stream, "_recv_callback", None)
    return callable(callback) and hasattr(kernel, "session")


class Clicks:
    """Passes on the custom messages of the comms whose ids start with `prefix`, until it is closed.

    Make and close it on the kernel's thread. If that thread is blocked meanwhile, call `poll`
    often, from one thread.
    """

    def __init__(
        self,
        kernel: Any,
        prefix: str,
        on_message: Callable[[str, Json], None],
        on_greeting: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_message` gets the comm's id and the message. `on_greeting` tells of a new page."""
        self.prefix = prefix
        self.on_message = on_message
        self.on_greeting = on_greeting
        self._tap = _tap_on(kernel)
        self._tap.add(self)

    def poll(self) -> None:
        """Read the messages that are waiting, unless the kernel has a thread that does."""
        self._tap.poll()

    def close(self) -> None:
        self._tap.remove(self)


class _Tap:
    """The one filter on a kernel's shell stream, which turns that run together share."""

    def __init__(self, kernel: Any) -> None:
        self._session = kernel.session
        self._stream = kernel.shell_stream
        self._deliver_to_kernel = self._stream._recv_callback
        self._has_shell_thread = getattr(kernel, "shell_channel_thread", None) is not None
        self._listeners: list[Clicks] = []
        self._held: list[Any] = []

    def add(self, listener: Clicks) -> None:
        self._listeners = [*self._listeners, listener]
        self._set_callback(self._filter)

    def remove(self, listener: Clicks) -> None:
        self._listeners = [other for other in self._listeners if other is not listener]
        held, self._held = self._held, []
        for frames in held:
            self._deliver_to_kernel(frames)
        self._set_callback(self._filter if self._listeners else self._deliver_to_kernel)
        if not self._has_shell_thread:
            import zmq

            # A socket signals only once that messages are waiting, and polling may have swallowed
            # that signal. Setting the callback again and flushing makes the stream look for itself.
            self._stream.flush(zmq.POLLIN)

    def poll(self) -> None:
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

    def _set_callback(self, callback: Callable[[Any], object]) -> None:
        if self._has_shell_thread:
            # A stream may be touched only from the thread of its own event loop.
            self._stream.io_loop.add_callback(self._stream.on_recv, callback, copy=False)
        else:
            self._stream.on_recv(callback, copy=False)

    def _filter(self, frames: Any) -> object:
        if self._handle_if_ours(frames):
            return None
        return self._deliver_to_kernel(frames)

    def _handle_if_ours(self, frames: Any) -> bool:
        """Whether the message was for one of our widgets, in which case it has now been handled."""
        # Whatever is wrong with a message is for the kernel to report.
        with contextlib.suppress(Exception):
            _identities, parts = self._session.feed_identities(frames, copy=False)
            # With content=False the session does not note the signature as seen. If it did, the
            # kernel would later reject the same message as a replay.
            message = self._session.deserialize(parts, content=False, copy=False)
            if message["msg_type"] == "comm_msg":
                return self._pass_on(self._session.unpack(message["content"]))
            if message["msg_type"] in _GREETINGS:
                for listener in self._listeners:
                    listener.on_greeting()
        return False

    def _pass_on(self, content: Json) -> bool:
        comm_id, data = content["comm_id"], content["data"]
        for listener in self._listeners:
            if comm_id.startswith(listener.prefix) and data["method"] == "custom":
                listener.on_message(comm_id, data["content"])
                return True
        return False


_tap_on = functools.cache(_Tap)
