"""Say why a server could not be added or a call failed, and what the user can do about it.

The `mcp` package's errors are often bare. These messages add what the transport saw: the HTTP
status, or the end of the server's stderr. A server may echo a secret in any of that, so secrets
are hidden before a text is shortened, while they are still whole.
"""

import asyncio

import httpx2
import mcp
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from nbtools import keys
from nbtools.mcp.transports import Transport
from nbtools.util.pipes import last_lines
from nbtools.util.text import one_line, printable

_REASON_CHARACTERS = 1000
_STDERR_LINES = 12
_STDERR_CHARACTERS = 1500
_STDERR_DELAY = 0.05

_ADD_AGAIN = "The user can add the server again to restart it."
CLOSED = f"The MCP server has been closed. {_ADD_AGAIN}"


def too_slow(seconds: float) -> str:
    return f"It did not answer within {seconds:g} s; --start-timeout allows longer."


def not_added(why: str, transport: Transport) -> str:
    """The message for the user when a session could not be opened."""
    explained = _with_stderr(why, transport)
    return f"The MCP server ({transport.target.label}) could not be added. {explained}"


async def call_failed(error: Exception, transport: Transport) -> str:
    """The message for the model when a call got no result."""
    message = await reason(error, transport)
    if isinstance(error, ConnectionClosedError):
        message = _server_gone(message, transport)
    elif isinstance(error, SessionNotFoundError):
        message = f"The MCP server has forgotten this session. {_ADD_AGAIN}"
    return keys.hide(message, transport.target.secrets)


async def reason(error: BaseException, transport: Transport) -> str:
    """An error as one line that ends in a full stop."""
    # The package's task groups wrap an error once for each group that it passes through.
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        # A dying server's stderr comes down another pipe, so give it a moment to arrive.
        await asyncio.sleep(_STDERR_DELAY)

    hidden = keys.hide(_describe(error, transport.refusal), transport.target.secrets)
    sentence = one_line(hidden, _REASON_CHARACTERS).rstrip(".") + "."
    if transport.wants_key:
        return f'{sentence} Check the key in --header "Authorization: Bearer $TOKEN".'
    return sentence


def _describe(error: BaseException, refusal: str) -> str:
    # The package's own errors read as sentences. Any other needs its type to make sense.
    text = str(error)
    if not isinstance(error, mcp.MCPError):
        text = f"{type(error).__name__}: {text}"

    if isinstance(error, httpx2.HTTPStatusError) and refusal:
        return refusal  # The error's own text quotes the URL, which may hold a secret.
    if isinstance(error, ConnectionClosedError):
        if isinstance(error.__cause__, httpx2.ConnectError):
            return f"No connection: {error.__cause__}"
        return text
    if refusal:
        return f"{refusal}: {text}"
    return text


def _server_gone(why: str, transport: Transport) -> str:
    message = f"The MCP server is gone; a call under way may have had effects. {why}"
    # Adding a server again restarts it only if nbtools started it.
    if transport.target.command:
        message += f" {_ADD_AGAIN}"
    return _with_stderr(message, transport)


def _with_stderr(message: str, transport: Transport) -> str:
    log = keys.hide(transport.stderr, transport.target.secrets)
    tail = printable(last_lines(log, _STDERR_LINES)[-_STDERR_CHARACTERS:])
    if not tail:
        return message
    return f"{message} Its stderr ends:\n{tail}"
