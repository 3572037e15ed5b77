"""The one proxy, if any, that the environment names for a URL.

httpx would parse every proxy variable at once, and fail on an entry that has no bearing on the URL.
"""

import importlib.util
import ipaddress
import re
from urllib.parse import urlsplit
from urllib.request import getproxies

from nbtools.errors import ConfigError
from nbtools.util import fixes, urls

_KINDS = ("http", "https", "socks", "socks5", "socks5h")


def proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    host = parts.hostname or ""
    if urls.is_loopback(host):
        return None
    proxies = getproxies()
    exemptions = re.findall(r"[^,;\s]+", proxies.get("no", "").lower())
    if any(_exempts(entry, host, urls.port(parts)) for entry in exemptions):
        return None
    proxy = (proxies.get(parts.scheme) or proxies.get("all") or "").strip()
    if not proxy:
        return None
    return _checked(proxy, parts.scheme)


def _checked(proxy: str, scheme: str) -> str:
    """A proxy's URL as httpx takes it. httpx's own errors would repeat its password."""
    kind, _, address = proxy.rpartition("://")
    kind = kind.lower() or "http"
    if kind not in _KINDS or urls.split(f"http://{address}") is None:
        raise ConfigError(
            f"The proxy in {scheme.upper()}_PROXY or ALL_PROXY cannot be used. "
            "It should look like http://host:port or socks5://host:port."
        )
    if kind.startswith("socks") and importlib.util.find_spec("socksio") is None:
        fix = fixes.install(*fixes.EXTRAS["socks"])
        raise ConfigError(f"A SOCKS proxy needs the socks extra. {fix}")
    # Desktop settings write socks://, which httpx knows only with its version.
    if kind == "socks":
        kind = "socks5"
    return f"{kind}://{address}"


def _exempts(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY covers a host: as a domain, an address or a network."""
    if entry == "*":
        return True
    name = entry.rpartition("://")[2].rstrip("/")
    with_port = re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", name)
    if with_port:
        if with_port[2] != str(port):
            return False
        name = with_port[1]
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(name.strip("[]"), strict=False)
    except ValueError:
        domain = name.lstrip("*.")
        return host == domain or host.endswith(f".{domain}")
