"""Checks on the URLs and headers that users give, for models and MCP servers alike."""

import contextlib
import ipaddress
import re
from urllib.parse import SplitResult, parse_qsl, urlsplit

from nbtools import keys
from nbtools.errors import ConfigError


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def split(url: str) -> SplitResult | None:
    """None unless it is a whole HTTP URL."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if whole and not re.search(r"[\s\x00-\x1f]", url):
            return parts
    return None


def header(name: str, value: object) -> tuple[str, str]:
    """Checked here, because an HTTP library's own error would quote the value."""
    name, text = name.strip().lower(), str(value).strip()
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ConfigError("A header's name may hold only ASCII letters, digits and dashes.")
    if not re.fullmatch(r"[ -~]*", text):
        raise ConfigError(f"The header {name} holds a line break or a non-ASCII character.")
    for secret in secrets("", {name: text}):
        keys.remember(secret)
    return name, text


def secrets(url: str, headers: dict[str, str]) -> list[str]:
    parts = urlsplit(url)
    pairs = [*parse_qsl(parts.query), *headers.items()]
    named = [value.rpartition(" ")[2] for name, value in pairs if keys.suggests_secret(name)]
    return [*named, *filter(None, [parts.password or parts.username])]
