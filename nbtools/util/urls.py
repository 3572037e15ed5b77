"""Checks on the URLs and headers that users give, for models and MCP servers alike."""

import functools
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, unquote_plus, urlsplit

from nbtools import keys
from nbtools.errors import ConfigError


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def split(url: str) -> SplitResult | None:
    """The parts of a whole HTTP URL, or None for anything else."""
    if re.search(r"[\s\x00-\x1f]", url):
        return None
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return None
    if parts.scheme in ("http", "https") and parts.hostname and port != 0:
        return parts
    return None


def port(url: SplitResult) -> int:
    """The port that an HTTP URL names or implies."""
    return url.port or (443 if url.scheme == "https" else 80)


def header(name: str, value: object) -> tuple[str, str]:
    """A header as it will be sent. An HTTP library's own error would quote a bad value."""
    name = name.strip().lower()
    text = str(value).strip()
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ConfigError("A header's name may hold only ASCII letters, digits and dashes.")
    if not re.fullmatch(r"[ -~]*", text):
        raise ConfigError(f"The header {name} holds a line break or a non-ASCII character.")
    for secret in header_secrets({name: text}):
        keys.remember(secret)
    return name, text


def secrets(url: str, headers: Mapping[str, str]) -> list[str]:
    """The secrets that a request with this URL and these headers gives to its server."""
    return url_secrets(url) + header_secrets(headers)


def header_secrets(headers: Mapping[str, str]) -> list[str]:
    found = []
    for name, value in headers.items():
        # A scheme such as "Bearer" is no part of the secret.
        secret = value.rpartition(" ")[2]
        if keys.is_secret(name, secret) or keys.looks_random(secret):
            found.append(secret)
    return found


def url_secrets(url: str) -> list[str]:
    """Each secret in a URL's query and user info, both as written and decoded."""
    if "?" not in url and "@" not in url:
        return []
    parts = urlsplit(url)
    written = []
    for field in parts.query.split("&"):
        name, _, value = field.partition("=")
        # Azure Functions calls its key "code".
        if name == "code" or keys.is_secret(name, value) or keys.looks_random(value):
            written.append(value)
    password = parts.password or parts.username
    if password:
        written.append(password)
    return [*written, *map(unquote, written), *map(unquote_plus, written)]
