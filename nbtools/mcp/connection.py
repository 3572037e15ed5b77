"""One session with a server, held open by a task on a loop of its own."""

import asyncio
import contextlib
import functools
import logging
import os
import sys
import threading
import time
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2
import mcp
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from nbtools import keys
from nbtools.errors import ConfigError, ToolError
from nbtools.mcp import content, warden
from nbtools.mcp.target import Target
from nbtools.record import Json
from nbtools.running.threads import POLL, start_loop
from nbtools.tools.json_signature import JsonSignature
from nbtools.util.text import one_line, printable

MOST_PAGES = 100
MOST_TOOLS = 1000
# The package's own limit on an event, 1 MB, is less than one screenshot.
_EVENT_BYTES = 64_000_000
_CLOSE_SECONDS = 8
_AGAIN = "The user can add the server again to restart it."

# Or each line of a server's banner would print a traceback under whichever cell is running.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Not the async tools' loop, which the user's code may block. A fork needs a new one."""
    return start_loop("nbtools-mcp")


class Connection:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.name = ""
        """What the server calls itself."""
        self.listed: list[Json] = []
        self.notes: list[str] = []
        self._loop = _loop_of(os.getpid())
        self._client: mcp.Client | None = None
        self._scope: anyio.CancelScope | None = None
        self._settled, self._ended = threading.Event(), threading.Event()
        self._closing = False
        self._failure = self._refusal = ""
        self._stderr = b""

    def open(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        try:
            # The loop holds its tasks only weakly.
            self._held = asyncio.run_coroutine_threadsafe(self._hold(), self._loop)
            while not self._settled.wait(POLL) and time.monotonic() < deadline:
                pass
        except BaseException:
            self.abandon()
            raise
        if self._client is None:
            late = f"It did not answer within {seconds:g} s; --start-timeout allows longer."
            why = self._explained(self._failure or late)
            self.close()
            raise ConfigError(f"The MCP server ({self.target.label}) could not be added. {why}")

    def abandon(self) -> None:
        """Start closing, without waiting. Any thread may, and so may the garbage collector."""
        self._closing = True
        self._loop.call_soon_threadsafe(lambda: self._scope.cancel() if self._scope else None)

    def close(self) -> None:
        self.abandon()
        self._ended.wait(_CLOSE_SECONDS)

    async def call(self, name: str, arguments: Json) -> Any:
        """From any loop. Cancelling tells the server to stop."""
        sent = asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop)
        result = await asyncio.wrap_future(sent)
        return await asyncio.to_thread(content.value_of, result, self.target.secrets)

    async def _call(self, name: str, arguments: Json) -> Json:
        if self._client is None or self._closing:
            raise ToolError(f"The MCP server has been closed. {_AGAIN}")
        try:
            result = await self._client.call_tool(name, arguments)
        except Exception as error:
            words = await self._reason(error)
            if isinstance(error, ConnectionClosedError):
                again = f" {_AGAIN}" if self.target.command else ""
                words = f"The MCP server is gone; a call under way may have had effects. {words}"
                words = self._explained(words + again)
            elif isinstance(error, SessionNotFoundError):
                words = f"The MCP server has forgotten this session. {_AGAIN}"
            raise ToolError(keys.hide(words, self.target.secrets)) from None
        return result.model_dump(mode="json", by_alias=True)

    async def _hold(self) -> None:
        """One task must both enter and leave the client, whose cancel scopes belong to it."""
        try:
            with anyio.CancelScope() as self._scope:
                if self._closing:
                    return
                transport = self._http() if self.target.url else self._stdio()
                async with mcp.Client(
                    transport, middleware=[self._sift], validate_tool_results=False, cache=None
                ) as client:
                    if client.server_capabilities.tools is not None:
                        await self._list(client)
                    self.name = client.server_info.name if client.server_info else ""
                    self._client = client
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = await self._reason(error)
        finally:
            self._client = None
            self._settled.set()
            self._ended.set()

    async def _list(self, client: mcp.Client) -> None:
        cursors: list[str | None] = [None]
        for _ in range(MOST_PAGES):
            page = await client.list_tools(cursor=cursors[-1])
            self.listed += (tool.model_dump(mode="json", by_alias=True) for tool in page.tools)
            if len(self.listed) > MOST_TOOLS:
                break
            if not page.next_cursor or page.next_cursor in cursors:
                return
            cursors.append(page.next_cursor)
        del self.listed[MOST_TOOLS:]
        self.notes.append(f"The server's list was cut at {len(self.listed):,} tools.")

    async def _sift(self, message: Any, send: Any) -> Any:
        """The package refuses a whole page for one malformed tool, so drop those first."""
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        kept = []
        for tool in result["tools"]:
            try:
                signature = JsonSignature(tool)
                hints = tool.get("annotations") or {}
                kept.append({
                    "name": signature.name,
                    "description": signature.description or str(tool.get("title") or ""),
                    "inputSchema": signature.full,
                    "annotations": {"readOnlyHint": hints.get("readOnlyHint") is True},
                })  # fmt: skip
            except Exception as error:
                self.notes.append(f"A tool was left out. {one_line(str(error), 200)}")
        return result | {"tools": kept}

    @contextlib.asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        command = self.target.command
        if sys.platform != "win32":  # There the package's job object does the warden's work.
            command = [sys.executable, "-I", "-S", warden.__file__, str(os.getpid()), *command]
        # The package adds only HOME, PATH and the like to `env`, and so no key.
        server = StdioServerParameters(command=command[0], args=command[1:], env=self.target.env)
        # A kernel's sys.stderr is no file that a process could write to.
        reading, writing = os.pipe()
        threading.Thread(target=self._drain, args=[reading], daemon=True).start()
        with open(writing, "w") as log:
            async with stdio_client(server, log) as streams:
                yield streams

    def _drain(self, pipe: int) -> None:
        with open(pipe, "rb", buffering=0) as stream:
            while chunk := stream.read(65536):
                self._stderr = (self._stderr + chunk)[-16_000:]

    @contextlib.asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            # The package's error for a 401 or a 502 leaves the status out.
            if response.request.method == "POST":
                status = f"HTTP {response.status_code} {response.reason_phrase}"
                self._refusal = status if response.is_error else ""

        # The transport itself follows no redirect that leaves the origin.
        async with (
            httpx2.AsyncClient(
                headers=self.target.headers,
                timeout=httpx2.Timeout(30, read=None),
                trust_env=not self.target.on_loopback,
                event_hooks={"response": [note]},
            ) as http,
            streamable_http_client(
                self.target.url,
                http_client=http,
                max_sse_event_size=_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        words = (
            str(error) if isinstance(error, mcp.MCPError) else f"{type(error).__name__}: {error}"
        )
        if isinstance(error, ConnectionClosedError):
            await asyncio.sleep(0.05)  # Its last words are on another pipe.
            if isinstance(error.__cause__, httpx2.ConnectError):
                words = f"No connection: {error.__cause__}"
        elif self._refusal:
            words = f"{self._refusal}: {words}"
        words = one_line(keys.hide(words, self.target.secrets), 1000).rstrip(".") + "."
        if self._refusal.startswith(("HTTP 401", "HTTP 403")):
            words += ' Check the key in --header "Authorization: Bearer $TOKEN".'
        return words

    def _explained(self, words: str) -> str:
        log = keys.hide(self._stderr.decode(errors="replace"), self.target.secrets)
        tail = printable("\n".join(log.strip().splitlines()[-12:])[-1500:])
        return f"{words} Its stderr ends:\n{tail}" if tail else words
