"""Reach a server over a child process's stdio, or over HTTP."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from nbtools.mcp import garbled, warden
from nbtools.mcp.target import Target
from nbtools.util.pipes import LogTail

# The package's own limit on an event, 1 MB, is less than one screenshot.
_EVENT_BYTES = warden.LINE_BYTES
# Reading has no limit, because a tool may take as long as it likes to answer.
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)


class Transport:
    """The way to one server. It also keeps the clues that the `mcp` package's errors leave out.

    Attributes:
        refusal: The status of the latest POST if it failed, such as "HTTP 401 Unauthorized".
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.refusal = ""
        self._log: LogTail | None = None

    @property
    def stderr(self) -> str:
        """The end of the server's stderr, if it is a child process. It may hold secrets."""
        if self._log is None:
            return ""
        return self._log.text()

    def connect(self) -> AbstractAsyncContextManager[Any]:
        """A context manager that gives the pair of streams that `mcp.Client` talks over."""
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

    @asynccontextmanager
    async def _connect_http(self) -> AsyncIterator[Any]:
        http = httpx2.AsyncClient(
            headers=self.target.headers,
            timeout=_HTTP_TIMEOUT,
            # A proxy from the environment could not reach this computer's loopback.
            trust_env=not self.target.on_loopback,
            event_hooks={"response": [self._note_refusal]},
        )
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
        # Every message goes in a POST. A server may refuse other methods and still work.
        if response.request.method != "POST":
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
