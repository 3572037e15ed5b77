"""Make a failed POST of the older SSE transport fail its own request.

In that transport every answer comes down one stream. If a POST fails, the `mcp` package only logs
it and stops sending, so the request would wait for ever, and the session would be lost.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import httpx2
from mcp import types
from mcp.shared.message import SessionMessage


class SseHttpClient(httpx2.AsyncClient):
    """Hands `deliver` an error in place of the answer, and tells the package that all went well."""

    def __init__(self, deliver: Callable[[Any], Awaitable[None]], **settings: Any) -> None:
        super().__init__(**settings)
        self._deliver = deliver

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except httpx2.TransportError as error:
            return await self._fail(request, f"{type(error).__name__}: {error}")
        if response.is_success or _will_be_followed(response):
            return response
        if response.is_redirect:
            return await self._fail(request, "A redirect was not followed")
        return await self._fail(request, "The server refused the message")

    async def _fail(self, request: httpx2.Request, reason: str) -> httpx2.Response:
        sent = json.loads(request.content)
        # Nothing waits for an answer to a notification or to a response.
        if "id" in sent and "method" in sent:
            error = types.ErrorData(code=types.INTERNAL_ERROR, message=reason)
            answer = types.JSONRPCError(jsonrpc="2.0", id=sent["id"], error=error)
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                await self._deliver(SessionMessage(answer))
        return httpx2.Response(202, request=request)


def _will_be_followed(response: httpx2.Response) -> bool:
    """The package follows a redirect only if it keeps the method and the origin."""
    following = response.next_request
    if following is None or following.method != "POST":
        return False
    old, new = response.request.url, following.url
    return (old.scheme, old.netloc) == (new.scheme, new.netloc)
