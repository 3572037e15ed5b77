"""A model's name and a base URL, as people type them, to a URL and a protocol."""

import contextlib
import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import SplitResult, urlsplit

from nbtools import keys, protocols
from nbtools.errors import ConfigError
from nbtools.models.providers import LLAMA_CPP, PROVIDERS, Provider
from nbtools.protocols.base import Protocol, Quirks
from nbtools.util import urls
from nbtools.util.text import fingerprint, normalize, suggest

_VERSION = re.compile(r"/v\d+[a-z\d]*(/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Endpoint:
    model: str
    """As it is sent."""
    url: str
    """Empty for a local model, whose port is known only once it runs."""
    protocol: Protocol
    provider: Provider | None = None
    """The provider whose key variable may go to this host."""
    quirks: Quirks = frozenset()

    @cached_property
    def site(self) -> str:
        """What a key or a header is bound to."""
        return _site(urlsplit(self.url)) if self.url else "local"

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2] if self.url else "local"

    @cached_property
    def origin(self) -> str:
        """What reasoning is bound to. Behind a gateway, another model is another server."""
        return fingerprint(self.site, urlsplit(self.url).path, self.protocol.name, self.model)

    def __repr__(self) -> str:
        return f"<Endpoint {self.model} at {self.host}, {self.protocol.name}>"


def is_local(model: str) -> bool:
    return normalize(model).partition("/")[0].lower() == "local"


def provider_named(model: str) -> Provider | None:
    prefix, slash, _ = normalize(model).partition("/")
    return PROVIDERS.get(prefix.lower()) if slash else None


def resolve(model: str, base_url: str | None = None, protocol: str | None = None) -> Endpoint:
    chosen = protocols.named(protocol) if protocol else None
    if not model.strip():
        raise ConfigError("The model's name is empty.")
    if not base_url and is_local(model):
        chosen = chosen or protocols.named("chat")
        return Endpoint(model.strip(), "", chosen, quirks=frozenset({*LLAMA_CPP, "no_images"}))
    model, provider = normalize(model), None
    if not base_url:
        provider, model = _provider_of(model)
        base_url = provider.moved_to or provider.base
        if not base_url:
            raise ConfigError(f"Set {provider.base_variable} to your resource's URL.")
    url = _parsed(base_url)
    usual = "messages" if model.lower().startswith("claude-") else "chat"
    if provider is PROVIDERS["anthropic"]:
        usual = "messages"
    provider = provider or _provider_at(_site(url), chosen.name if chosen else usual)
    # What a provider's own host does says nothing of a gateway in its BASE_URL variable.
    at_home = provider is not None and (
        not provider.base or _site(url) == _site(urlsplit(provider.base)) or not provider.needs_key
    )

    path = url.path.rstrip("/")
    spelled = next((p for p in protocols.PROTOCOLS.values() if path.lower().endswith(p.path)), None)
    if spelled:
        path = path[: -len(spelled.path)]
    elif not _VERSION.search(path):
        path += "/openai/v1" if provider is PROVIDERS["azure"] and not path else "/v1"
    if provider and at_home and provider.protocol != "chat":
        usual = provider.protocol
    chosen = chosen or spelled or protocols.named(usual)
    quirks = frozenset(provider.quirks if provider and at_home else ())
    whole = url._replace(path=path + chosen.path, fragment="").geturl()
    return Endpoint(model, whole, chosen, provider, quirks)


def _provider_of(model: str) -> tuple[Provider, str]:
    prefix, slash, rest = model.partition("/")
    if provider := provider_named(model):
        if not rest.strip():
            raise ConfigError(f"Name a model after {prefix}/.")
        return provider, rest.strip()
    if model.lower().startswith("claude-"):
        return PROVIDERS["anthropic"], model
    if slash and not PROVIDERS["openai"].moved_to:
        raise ConfigError(
            f"There is no provider {prefix!r}.{suggest(prefix, [*PROVIDERS, 'local'])} "
            f"Give a base URL, or use one of: {', '.join(PROVIDERS)}."
        )
    return PROVIDERS["openai"], model


def _provider_at(site: str, protocol: str) -> Provider | None:
    for provider in PROVIDERS.values():
        if provider.base and _site(urlsplit(provider.base)) == site:
            return provider
    # One gateway may stand in for several providers, with a key for each.
    for provider in sorted(
        PROVIDERS.values(), key=lambda p: (p.protocol == "messages") != (protocol == "messages")
    ):
        with contextlib.suppress(ConfigError):
            if provider.moved_to and _site(_parsed(provider.moved_to)) == site:
                return provider
    return None


def _parsed(base_url: str) -> SplitResult:
    text = normalize(base_url).strip("\"'<>").strip()
    if "://" not in text and (guess := urls.split(f"http://{text}")):
        text = f"{'http' if urls.is_loopback(guess.hostname or '') else 'https'}://{text}"
    if (url := urls.split(text)) is None:
        # The text is not repeated: it may be a key pasted into the wrong place.
        raise ConfigError("The base URL is not valid; it should look like https://host/v1.")
    for secret in urls.secrets(text, {}):
        keys.remember(secret)
    return url


def _site(url: SplitResult) -> str:
    return f"{url.scheme}://{url.hostname}:{url.port or (443 if url.scheme == 'https' else 80)}"
