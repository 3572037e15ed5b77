"""Kept-alive connections, shared by the chats that talk to one server and closed with the last."""

import contextlib
import functools
import os
import socket
import ssl
import weakref
from typing import Any

import httpx

from nbtools.errors import ConfigError
from nbtools.models.base_urls import BAD_URL
from nbtools.util.proxies import proxy_for
from nbtools.util.threads import after_fork
from nbtools.util.urls import is_loopback

_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_ENVIRONMENT = (*_CA_VARIABLES, *_PROXY_VARIABLES, *(name.upper() for name in _PROXY_VARIABLES))
_IDLE_SECONDS = 50


class Connection:
    """An httpx client that serves one request at a time, and so has one socket.

    One client shared by many threads is several times slower, and could not be cut off singly.
    """

    def __init__(self, url: httpx.URL) -> None:
        self.client = new_client(url)
        self.reused = False
        """The socket has served an earlier request, so the server may have dropped it since."""
        self.aborted = False
        self._socket: socket.socket | None = None

    def trace(self, event: str, info: dict[str, Any]) -> None:
        """Follow httpx's trace extension, which is how it tells of a new socket."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")

    def abort(self) -> None:
        """From any thread. Closing would leave a reader blocked, where a shutdown wakes it."""
        self.aborted = True
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.abort()
        self.client.close()


class _NoCookies(httpx.Cookies):
    """Cookies are never sent back, and looking for them is a tenth of the cost of a request."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class _Client(httpx.Client):
    """A client that keeps no cookies."""

    cookies: Any = _NoCookies()


class Pool:
    """The idle connections to one server. They close once no model holds this."""

    def __init__(self, url: httpx.URL) -> None:
        self._url = url
        self._idle: list[Connection] = []
        weakref.finalize(self, _close_all, self._idle)

    def take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return Connection(self._url)

    def put_back(self, connection: Connection) -> None:
        connection.reused = True
        self._idle.append(connection)

    def forget(self) -> None:
        """Let go of the connections without shutting down their sockets."""
        self._idle.clear()


_pools: weakref.WeakValueDictionary[object, Pool] = weakref.WeakValueDictionary()


def pool_for(url: str) -> Pool:
    """A change to the proxy or certificate variables gives a new pool, so that it applies."""
    parsed = parse(url)
    key: list[object] = [parsed.scheme, parsed.netloc]
    if parsed.scheme != "http" or not is_loopback(parsed.host):
        key += map(os.environ.get, _ENVIRONMENT)
    pool = _pools.get(tuple(key))
    if pool is None:
        pool = _pools.setdefault(tuple(key), Pool(parsed))
    return pool


@functools.lru_cache(maxsize=64)
def parse(url: str) -> httpx.URL:
    try:
        return httpx.URL(url)
    except httpx.InvalidURL:
        raise ConfigError(BAD_URL) from None


def new_client(url: httpx.URL) -> httpx.Client:
    proxy = proxy_for(str(url))
    try:
        return _Client(
            verify=_tls_context(url),
            proxy=proxy,
            trust_env=False,
            limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
        )
    except OSError as error:
        variables = " or ".join(_CA_VARIABLES)
        raise ConfigError(f"The certificates in {variables} cannot be read: {error}") from None
    except (ValueError, httpx.InvalidURL):
        raise ConfigError("The proxy's host is not a valid name or address.") from None


def _tls_context(url: httpx.URL) -> ssl.SSLContext:
    if url.scheme == "https":
        return _trusting(*map(os.environ.get, _CA_VARIABLES))
    return _trusting_nobody()


@functools.cache
def _trusting(file: str | None, folder: str | None, bundle: str | None) -> ssl.SSLContext:
    """httpx reads the first two variables itself. They are arguments for the cache's sake."""
    if bundle and not file:
        return ssl.create_default_context(cafile=bundle)
    return httpx.create_ssl_context()


@functools.cache
def _trusting_nobody() -> ssl.SSLContext:
    """Plain HTTP never uses its context, and loading certificates takes 20 ms."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _close_all(idle: list[Connection]) -> None:
    while idle:
        idle.pop().close()


def _leave_the_parents_sockets() -> None:
    """Two processes must not share a socket."""
    for pool in list(_pools.values()):
        pool.forget()


after_fork(_leave_the_parents_sockets)
