"""Reach a server over a child process's stdio, or over HTTP in either of its two ways."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from nbtools.mcp import garbled, warden
from nbtools.mcp.sse_posts import SseHttpClient
from nbtools.mcp.target import Target
from nbtools.util.pipes import LogTail
from nbtools.util.proxies import proxy_for

# The package's own limit on an event, 1 MB, is less than one screenshot.
_EVENT_BYTES = warden.LINE_BYTES
# Reading has no limit, because a tool may take as long as it likes to answer.
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)
# By the specification, this is how a server of the older SSE transport may answer a first POST.
_MAY_BE_SSE = ("HTTP 400", "HTTP 404", "HTTP 405")


class Transport:
    """The way to one server. It also keeps the clues that the `mcp` package's errors leave out.

    Attributes:
        refusal: The status of the latest POST if it failed, such as "HTTP 401 Unauthorized".
        uses_sse: Whether `connect` takes the older SSE transport.
        has_streamed: Whether the server has opened a stream of that transport.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.refusal = ""
        self.uses_sse = False
        self.has_streamed = False
        self._log: LogTail | None = None

    @property
    def stderr(self) -> str:
        """The end of the server's stderr, if it is a child process. It may hold secrets."""
        if self._log is None:
            return ""
        return self._log.text()

    @property
    def may_be_sse(self) -> bool:
        return self.refusal.startswith(_MAY_BE_SSE)

    @property
    def wants_key(self) -> bool:
        return self.refusal.startswith(("HTTP 401", "HTTP 403"))

    def connect(self) -> AbstractAsyncContextManager[Any]:
        """A context manager that gives the pair of streams that `mcp.Client` talks over."""
        if self.uses_sse:
            return self._connect_sse()
        if self.target.url:
            return self._connect_http()
        return self._connect_stdio()

    @asynccontextmanager
    async def _connect_stdio(self) -> AsyncIterator[Any]:
        program, *arguments = _supervised(self.target.command)
        # The package adds only HOME, PATH and the like to `env`, so the server inherits no key.
        server = StdioServerParameters(command=program, args=arguments, env=self.target.env)
        # By default the server would write to sys.stderr, which in a kernel is not a real file.
        reading, writing = os.pipe()
        self._log = LogTail(os.fdopen(reading, "rb", buffering=0))
        with open(writing, "w") as stderr:
            async with (
                stdio_client(server, stderr) as (received, sent),
                anyio.create_task_group() as tasks,
            ):
                mended_in, mended = anyio.create_memory_object_stream[Any](0)
                tasks.start_soon(_relay, received, mended_in)
                with mended:
                    yield mended, sent
                tasks.cancel_scope.cancel()

    def _http_settings(self) -> dict[str, Any]:
        return {
            "headers": self.target.headers,
            "timeout": _HTTP_TIMEOUT,
            "transport": httpx2.AsyncHTTPTransport(proxy=proxy_for(self.target.url)),
            "event_hooks": {"response": [self._note_refusal]},
        }

    @asynccontextmanager
    async def _connect_sse(self) -> AsyncIterator[Any]:
        mended_in, mended = anyio.create_memory_object_stream[Any](0)
        http = SseHttpClient(mended_in.send, **self._http_settings())
        # The package takes no address for messages that lies outside the origin.
        streams = sse_client(
            self.target.url,
            httpx_client_factory=lambda *_, **__: http,
            max_sse_event_size=_EVENT_BYTES,
        )
        with mended_in, mended:
            async with streams as (received, sent), anyio.create_task_group() as tasks:
                self.has_streamed = True
                tasks.start_soon(_relay, received, mended_in)
                yield mended, sent
                tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _connect_http(self) -> AsyncIterator[Any]:
        http = httpx2.AsyncClient(**self._http_settings())
        # The package follows no redirect that leaves the origin, so the headers go nowhere else.
        async with (
            http,
            streamable_http_client(
                self.target.url,
                http_client=http,
                max_sse_event_size=_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _note_refusal(self, response: httpx2.Response) -> None:
        # Every message goes in a POST. A server may refuse other methods and still work, unless
        # its answers come in a stream that a GET opens.
        if response.request.method != "POST" and not self.uses_sse:
            return
        if response.is_error:
            self.refusal = f"HTTP {response.status_code} {response.reason_phrase}"
        else:
            self.refusal = ""


async def _relay(source: Any, target: Any) -> None:
    """Pass on a server's messages, and make answers of the lines that could not be read."""
    with target, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
        async for message in source:
            if isinstance(message, Exception):
                message = garbled.recovered(message)
            await target.send(message)


def _supervised(command: list[str]) -> list[str]:
    """A command that runs `command` so that none of its processes can outlive this one."""
    if sys.platform == "win32":
        # There the package puts the server in a job object, which does the warden's work.
        return command
    # -I and -S keep the user's settings and packages out of the warden.
    return [sys.executable, "-I", "-S", warden.__file__, str(os.getpid()), *command]
