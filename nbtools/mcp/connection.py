"""One session with a server, held open by a task on an event loop of its own.

The `mcp` package's client is an async context manager, and its cancel scopes belong to the task
that entered it. But a server is added by synchronous code, called from other event loops, and
closed from any thread or by the garbage collector. So one task, `_hold`, lives as long as the
session does:

1. It enters the client, lists the tools and sets `_settled`, for which `open` waits. If any of
   that fails, it notes why and sets `_settled` all the same.
2. It sleeps. Each call runs as another task on the same loop.
3. `abandon` cancels it. It leaves the client, which stops a server that it started, and sets
   `_ended`, for which `close` waits.
"""

import asyncio
import functools
import logging
import os
import threading
import time
from typing import Any

import anyio
import mcp

from nbtools.errors import ConfigError, ToolError
from nbtools.mcp import content, failures
from nbtools.mcp.listing import Listing
from nbtools.mcp.target import Target
from nbtools.mcp.transports import Transport
from nbtools.record import Json
from nbtools.util.threads import start_event_loop

_CLOSE_SECONDS = 8
_POLL_SECONDS = 0.02

# The package logs a traceback for each line of a server's stdout that is not a message, such as a
# banner. With no handler, Python would print those under whichever cell is running.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """The loop that all sessions share. It is kept by process id, since a fork needs a new one.

    It is not the loop that runs async tools, because the user's code may block that one.
    """
    return start_event_loop("nbtools-mcp")


class Connection:
    """A session with one server, which can be opened once.

    Attributes:
        name: What the server calls itself, once the session is open.
        listing: The server's tools, once the session is open.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.name = ""
        self.listing = Listing()
        self._transport = Transport(target)
        self._loop = _loop_of(os.getpid())
        self._client: mcp.Client | None = None
        self._scope: anyio.CancelScope | None = None
        self._settled = threading.Event()
        self._ended = threading.Event()
        self._closing = False
        self._failure = ""

    def open(self, seconds: float) -> None:
        """Connect and list the tools. Raises ConfigError if that fails or takes too long."""
        deadline = time.monotonic() + seconds
        try:
            # The loop holds its tasks only weakly, so this reference keeps the task alive.
            self._held = asyncio.run_coroutine_threadsafe(self._hold(), self._loop)
            self._wait_until_settled(deadline)
        except BaseException:
            self.abandon()
            raise
        if self._client is not None:
            return
        # The message is made first, so that it quotes nothing that closing makes the server log.
        reason = self._failure or failures.too_slow(seconds)
        message = failures.not_added(reason, self._transport)
        self.close()
        raise ConfigError(message)

    def abandon(self) -> None:
        """Start closing, without waiting. Any thread may, and so may the garbage collector."""
        self._closing = True
        self._loop.call_soon_threadsafe(self._cancel_hold)

    def close(self) -> None:
        """End the session, and wait a few seconds at most for the server to stop."""
        self.abandon()
        self._ended.wait(_CLOSE_SECONDS)

    async def call(self, name: str, arguments: Json) -> Any:
        """Call a tool, from any event loop. Cancelling this tells the server to stop."""
        sent = asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop)
        result = await asyncio.wrap_future(sent)
        # Decoding and shrinking an image is slow enough to hold up the caller's loop.
        return await asyncio.to_thread(content.value_of, result)

    def _wait_until_settled(self, deadline: float) -> None:
        # The waits are short so that an Interrupt can land between them.
        while not self._settled.wait(_POLL_SECONDS):
            if time.monotonic() >= deadline:
                return

    # The methods below run on the session's loop.

    def _cancel_hold(self) -> None:
        # If `_hold` has not started yet, it will see `_closing` when it does.
        if self._scope is not None:
            self._scope.cancel()

    async def _hold(self) -> None:
        """Run the session from start to end, and tell the waiting threads how it went."""
        try:
            with anyio.CancelScope() as self._scope:
                if not self._closing:
                    await self._run_either_transport()
        except Exception as error:
            self._failure = await failures.reason(error, self._transport)
        finally:
            self._client = None
            self._settled.set()
            self._ended.set()

    async def _run_either_transport(self) -> None:
        """A URL does not say which transport it speaks, so the older one is tried second."""
        transport = self._transport
        try:
            await self._run_session()
        except Exception as error:
            if self._settled.is_set() or not transport.may_be_sse:
                raise
            first_error, first_refusal = error, transport.refusal
        else:
            return
        transport.uses_sse = True
        self.listing = Listing()
        try:
            await self._run_session()
        except Exception:
            if transport.has_streamed or transport.wants_key:
                raise
            # It is no SSE server either, so the first failure says more.
            transport.refusal = first_refusal
            raise first_error from None

    async def _run_session(self) -> None:
        async with mcp.Client(
            self._transport.connect(),
            middleware=[self.listing.drop_malformed],
            validate_tool_results=False,
            cache=None,
            # The SSE transport is older than any other way to open a session.
            mode="legacy" if self._transport.uses_sse else "auto",
        ) as client:
            if client.server_capabilities.tools is not None:
                await self.listing.fetch(client)
            if client.server_info:
                self.name = client.server_info.name
            self._client = client
            self._settled.set()
            await anyio.sleep_forever()

    async def _call(self, name: str, arguments: Json) -> Json:
        if self._client is None or self._closing:
            raise ToolError(failures.CLOSED)
        try:
            result = await self._client.call_tool(name, arguments)
        except Exception as error:
            raise ToolError(await failures.call_failed(error, self._transport)) from None
        return result.model_dump(mode="json", by_alias=True)
