"""A model's name and a base URL, as people type them, to a URL and a protocol."""

import contextlib
import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import SplitResult, urlsplit

from nbtools import keys, protocols
from nbtools.errors import ConfigError
from nbtools.models import dialects, homes
from nbtools.models.providers import LLAMA_CPP, PROVIDERS, Provider
from nbtools.protocols.base import Protocol, Quirks
from nbtools.util import urls
from nbtools.util.text import fingerprint, normalize

# The text is not repeated, since it may be a key that was pasted into the wrong place.
BAD_URL = "The base URL is not valid; it should look like https://host/v1."

_VERSION = re.compile(r"/v\d+[a-z\d]*(/|$)", re.IGNORECASE)
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Endpoint:
    """Where one model's requests go, and in which protocol."""

    model: str
    """The name as it is sent."""
    url: str
    """It is empty for a local model, whose port is known only once it runs."""
    protocol: Protocol
    provider: Provider | None = None
    """The provider whose key variable may go to this host."""
    quirks: Quirks = frozenset()
    may_switch: bool = False
    """The user named no protocol, so the server may ask for another."""

    @property
    def is_local(self) -> bool:
        return not self.url

    @cached_property
    def site(self) -> str:
        """The scheme, host and port, to which a key or a header is bound."""
        if self.is_local:
            return "local"
        return _site(urlsplit(self.url))

    @cached_property
    def host(self) -> str:
        if self.is_local:
            return "local"
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @cached_property
    def origin(self) -> str:
        """What reasoning is bound to. Behind a gateway, another model is another server."""
        return fingerprint(self.site, urlsplit(self.url).path, self.protocol.name, self.model)

    def __repr__(self) -> str:
        return f"<Endpoint {self.model} at {self.host}, {self.protocol.name}>"


def is_local(model: str) -> bool:
    return normalize(model).partition("/")[0].lower() == "local"


def provider_named(model: str) -> Provider | None:
    """The provider in a name of the form provider/model."""
    prefix, slash, _ = normalize(model).partition("/")
    if not slash:
        return None
    return PROVIDERS.get(prefix.lower())


def resolve(model: str, base_url: str | None = None, protocol: str | None = None) -> Endpoint:
    chosen = protocols.named(protocol) if protocol else None
    if not model.strip():
        raise ConfigError("The model's name is empty.")
    if base_url:
        return _at_url(normalize(model), _parsed(base_url), chosen, None)
    if is_local(model):
        quirks: Quirks = frozenset({*LLAMA_CPP, "no_images", "output_cap_8k"})
        return Endpoint(_local_name(model), "", chosen or protocols.named("chat"), quirks=quirks)
    provider, model = _provider_of(normalize(model))
    base_url = provider.moved_to or provider.base
    if not base_url:
        raise ConfigError(
            f"Set {provider.base_variable} to your resource's URL, "
            f"as with `%env {provider.base_variable}=URL`."
        )
    return _at_url(model, _parsed(base_url), chosen, provider)


def _local_name(model: str) -> str:
    """The name of a local model, which is refused at once if there is no such model."""
    from nbtools.models.local import catalog

    # A file's name must stay as it is, full-width letters and all.
    name = model.strip() if model.strip().lower().endswith(".gguf") else normalize(model)
    if name.lower() != "local":
        catalog.find(name)
    return name


def _at_url(
    model: str, url: SplitResult, chosen: Protocol | None, provider: Provider | None
) -> Endpoint:
    """The protocol is the one chosen, else the one that the path spells, else the usual one."""
    usual = protocols.named("chat")
    if _is_claude(model) or provider is PROVIDERS["anthropic"]:
        usual = protocols.named("messages")
    provider = provider or _provider_at(_site(url), chosen or usual)
    quirks: Quirks = frozenset()
    owner = ""
    if provider and _is_own_server(provider, url):
        owner = provider.name
        quirks = frozenset(provider.quirks)
        if provider.protocol != "chat":
            usual = protocols.named(provider.protocol)
    base_path, spelled = _split_path(url.path.rstrip("/"), provider)
    protocol = chosen or spelled or usual
    quirks |= dialects.quirks_of(owner, model, protocol.name)
    if provider is PROVIDERS["azure"] and protocol.name != "chat":
        # It is only Azure's Chat Completions that has no part for a file.
        quirks -= {"no_pdfs"}
    whole = url._replace(path=base_path + protocol.path, fragment="").geturl()
    return Endpoint(model, whole, protocol, provider, quirks, not (chosen or spelled))


def _is_claude(model: str) -> bool:
    return model.lower().startswith("claude-")


def _is_own_server(provider: Provider, url: SplitResult) -> bool:
    """What a provider's own host does says nothing of a gateway in its BASE_URL variable."""
    if not provider.base or not provider.needs_key:
        return True  # It has no one host: each user runs or rents their own.
    return _site(url) == _site(urlsplit(provider.base))


def _split_path(path: str, provider: Provider | None) -> tuple[str, Protocol | None]:
    """The path up to a protocol's own part, and the protocol if the path spells one."""
    for protocol in protocols.PROTOCOLS.values():
        if path.lower().endswith(protocol.path):
            return path[: -len(protocol.path)], protocol
    if _VERSION.search(path):
        return path, None
    if provider is PROVIDERS["azure"] and not path:
        return "/openai/v1", None
    return f"{path}/v1", None


def _provider_of(model: str) -> tuple[Provider, str]:
    """The provider that a name means, and the name without its prefix."""
    prefix, _, rest = model.partition("/")
    provider = provider_named(model)
    if provider:
        if not rest.strip():
            raise ConfigError(f"Name a model after {prefix}/.")
        return provider, rest.strip()
    if _is_claude(model) and not model.lower().endswith(".gguf"):
        return PROVIDERS["anthropic"], model
    if not homes.is_openai(model) and not PROVIDERS["openai"].moved_to:
        raise ConfigError(homes.refusal(model))
    return PROVIDERS["openai"], model


def _provider_at(site: str, protocol: Protocol) -> Provider | None:
    """The provider that lives at a site, or that its variable has moved there."""
    for provider in PROVIDERS.values():
        if provider.base and _site(urlsplit(provider.base)) == site:
            return provider
    moved = [provider for provider in PROVIDERS.values() if _has_moved_to(provider, site)]
    # One gateway may stand in for several providers, with a key for each.
    for provider in moved:
        if (provider.protocol == "messages") == (protocol.name == "messages"):
            return provider
    return next(iter(moved), None)


def _has_moved_to(provider: Provider, site: str) -> bool:
    if provider.moved_to:
        with contextlib.suppress(ConfigError):
            return _site(_parsed(provider.moved_to)) == site
    return False


def _parsed(base_url: str) -> SplitResult:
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


def _likely_scheme(address: str) -> str:
    guess = urls.split(f"http://{address}")
    if guess and urls.is_loopback(guess.hostname or ""):
        return "http"
    return "https"


def _site(url: SplitResult) -> str:
    return f"{url.scheme}://{url.hostname}:{url.port or _DEFAULT_PORTS.get(url.scheme)}"
