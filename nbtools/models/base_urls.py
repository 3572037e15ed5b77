"""A base URL as people paste it: its host, and the path that a protocol's own part follows."""

import functools
import re
from urllib.parse import SplitResult

from nbtools import keys, protocols
from nbtools.errors import ConfigError
from nbtools.protocols.base import Protocol
from nbtools.util import urls
from nbtools.util.text import normalize

# The text is not repeated, since it may be a key that was pasted into the wrong place.
BAD_URL = "The base URL is not valid; it should look like https://host/v1."

_VERSION = re.compile(r"/v\d+[a-z\d]*(/|$)", re.IGNORECASE)
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/[^/]+$", re.IGNORECASE)
_AZURE_HOSTS = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")
_AZURE_ROOTS = ("", "/openai", "/openai/v1")
_BEDROCK_ROOTS = ("", "/v1", "/openai/v1", "/anthropic", "/anthropic/v1")


@functools.lru_cache(maxsize=128)
def parsed(base_url: str) -> SplitResult:
    text = normalize(base_url).strip("\"'<>").strip()
    if "://" not in text:
        text = f"{_likely_scheme(text)}://{text}"
    url = urls.split(text)
    # No host has these signs. They come from a variable that nothing expanded.
    if url is None or re.search(r"[${}]", url.hostname or ""):
        raise ConfigError(BAD_URL)
    for secret in urls.url_secrets(text):
        keys.remember(secret)
    return url


def site(url: SplitResult) -> str:
    """The scheme, host and port, to which a key or a header is bound."""
    return f"{url.scheme}://{url.hostname}:{urls.port(url)}"


def host(url: SplitResult) -> str:
    """The host as it is shown: with its port, and without a user or a password."""
    return url.netloc.rpartition("@")[2]


def is_azure(url: SplitResult) -> bool:
    return (url.hostname or "").endswith(_AZURE_HOSTS)


def split_path(path: str) -> tuple[str, Protocol | None]:
    """The path up to a protocol's own part, and the protocol if the path spells one."""
    path = path.rstrip("/")
    for protocol in protocols.PROTOCOLS.values():
        if path.lower().endswith(protocol.path):
            return path[: -len(protocol.path)], protocol
    return path, None


def is_for_messages(path: str) -> bool:
    """Hosts that speak several protocols keep Messages under this name."""
    return path.lower().endswith(("/anthropic", "/anthropic/v1"))


def may_lack_version(path: str) -> bool:
    return not _VERSION.search(path) and not _AZURE_DEPLOYMENT.search(path)


def azure_path(path: str, protocol: Protocol) -> str:
    """One resource serves Claude under one path, and all other models under another."""
    if path.lower() not in _AZURE_ROOTS:
        return path
    return "/anthropic/v1" if protocol.name == "messages" else "/openai/v1"


def bedrock_route(path: str, model: str) -> tuple[str, str]:
    """The path and the protocol's name, which depend on the maker that begins a model's id."""
    if re.search(r"(^|\.)anthropic\.|^claude-", model, re.IGNORECASE):
        usual_path, protocol = "/anthropic/v1", "messages"
    elif re.search(r"(^|\.)openai\.(?!gpt-oss)", model, re.IGNORECASE):
        usual_path, protocol = "/openai/v1", "responses"
    else:
        usual_path, protocol = "/v1", "chat"
    if path.lower() in _BEDROCK_ROOTS:
        return usual_path, protocol
    return path, protocol


def _likely_scheme(address: str) -> str:
    guess = urls.split(f"http://{address}")
    if guess and urls.is_loopback(guess.hostname or ""):
        return "http"
    return "https"
