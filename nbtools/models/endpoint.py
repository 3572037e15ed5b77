"""A model's name and a base URL, as people type them, to a URL and a protocol."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import SplitResult, urlsplit

from nbtools import protocols
from nbtools.errors import ConfigError
from nbtools.models import base_urls, dialects, homes
from nbtools.models.providers import BY_NAME, LLAMA_CPP, PROVIDERS, REGION_VARIABLES, Provider
from nbtools.models.sources import Sources, Variable
from nbtools.protocols.base import Protocol, Quirks
from nbtools.util.text import fingerprint, normalize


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
    adds_version: bool = False
    """`url` has a /v1 that the base URL lacked. Only the server can tell whether it wants one."""
    moved_by: Variable | None = None
    """The variable that gave the base URL, if one did."""

    @property
    def is_local(self) -> bool:
        return not self.url

    @cached_property
    def site(self) -> str:
        """The scheme, host and port, to which a key or a header is bound."""
        if self.is_local:
            return "local"
        return base_urls.site(urlsplit(self.url))

    @cached_property
    def host(self) -> str:
        if self.is_local:
            return "local"
        return base_urls.host(urlsplit(self.url))

    @cached_property
    def origin(self) -> str:
        """What reasoning is bound to. Behind a gateway, another model is another server."""
        return fingerprint(self.site, urlsplit(self.url).path, self.protocol.name, self.model)

    def url_with(self, quirks: Quirks) -> str:
        """Where a request goes, given what has been learned of the server."""
        if "no_added_version" not in quirks:
            return self.url
        return self.url.replace(f"/v1{self.protocol.path}", self.protocol.path, 1)

    def __repr__(self) -> str:
        return f"<Endpoint {self.model} at {self.host}, {self.protocol.name}>"


def is_local(model: str) -> bool:
    return normalize(model).partition("/")[0].lower() == "local"


def provider_named(model: str) -> Provider | None:
    """The provider in a name of the form provider/model."""
    prefix, slash, _ = normalize(model).partition("/")
    if not slash:
        return None
    return BY_NAME.get(prefix.lower())


def resolve(model: str, base_url: str | None, protocol: str | None, sources: Sources) -> Endpoint:
    chosen = protocols.named(protocol) if protocol else None
    if not model.strip():
        raise ConfigError("The model's name is empty.")
    if base_url:
        return _at_url(normalize(model), base_urls.parsed(base_url), chosen, None, sources)
    if is_local(model):
        quirks: Quirks = frozenset({*LLAMA_CPP, "no_images", "output_cap_8k"})
        return Endpoint(_local_name(model), "", chosen or protocols.named("chat"), quirks=quirks)
    provider, model = _provider_of(normalize(model), sources)
    moved_by = sources.find(provider.base_variables)
    url = _moved_url(moved_by) if moved_by else _usual_url(provider, sources)
    return replace(_at_url(model, url, chosen, provider, sources), moved_by=moved_by)


def _moved_url(variable: Variable) -> SplitResult:
    try:
        return base_urls.parsed(variable.value)
    except ConfigError as error:
        raise ConfigError(f"{error} It comes from {variable.place}.") from None


def _usual_url(provider: Provider, sources: Sources) -> SplitResult:
    if not provider.base:
        raise ConfigError(
            f"Set {provider.base_variable} to your resource's URL, beside its key: "
            f"in a .env file, or with `%env {provider.base_variable}=URL`."
        )
    if not provider.is_regional:
        return base_urls.parsed(provider.base)
    variable = sources.find(REGION_VARIABLES)
    region = normalize(variable.value).lower() if variable else ""
    # Anything but a region's name could spell another host.
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", region):
        raise ConfigError(
            "Set AWS_REGION to a region: in a .env file, or with `%env AWS_REGION=us-east-1`."
        )
    return base_urls.parsed(provider.base.format(region=region))


def _local_name(model: str) -> str:
    """The name of a local model, which is refused at once if there is no such model."""
    from nbtools.models.local import catalog

    # A file's name must stay as it is, full-width letters and all.
    name = model.strip() if model.strip().lower().endswith(".gguf") else normalize(model)
    if name.lower() != "local":
        catalog.find(name)
    return name


def _at_url(
    model: str,
    url: SplitResult,
    chosen: Protocol | None,
    provider: Provider | None,
    sources: Sources,
) -> Endpoint:
    """The protocol is the one chosen, else the one that the path spells, else the usual one."""
    path, spelled = base_urls.split_path(url.path)
    usual = protocols.named("chat")
    if _is_claude(model) or provider is PROVIDERS["anthropic"] or base_urls.is_for_messages(path):
        usual = protocols.named("messages")
    provider = provider or _provider_at(base_urls.site(url), chosen or spelled or usual, sources)
    owner = provider if provider and _is_own_server(provider, url) else None
    if owner and owner.protocol != "chat":
        usual = protocols.named(owner.protocol)
    if provider is PROVIDERS["bedrock"] and not spelled:
        path, name = base_urls.bedrock_route(path, model)
        usual = protocols.named(name)
    protocol = chosen or spelled or usual
    quirks = _quirks(owner, model, protocol)
    if not spelled and (provider is PROVIDERS["azure"] or base_urls.is_azure(url)):
        path = base_urls.azure_path(path, protocol)
    adds_version = not spelled and base_urls.may_lack_version(path)
    if adds_version:
        path += "/v1"
    whole = url._replace(path=path + protocol.path, fragment="").geturl()
    return Endpoint(model, whole, protocol, provider, quirks, not (chosen or spelled), adds_version)


def _quirks(owner: Provider | None, model: str, protocol: Protocol) -> Quirks:
    """What is known in advance. `owner` is None for a gateway."""
    if owner is None:
        return dialects.quirks_of("", model, protocol.name)
    quirks = dialects.quirks_of(owner.name, model, protocol.name).union(owner.quirks)
    if owner is PROVIDERS["azure"] and protocol.name != "chat":
        # It is only Azure's Chat Completions that has no part for a file.
        quirks -= {"no_pdfs"}
    return quirks


def _is_claude(model: str) -> bool:
    return model.lower().startswith("claude-")


def _is_own_server(provider: Provider, url: SplitResult) -> bool:
    """What a provider's own host does says nothing of a gateway in its BASE_URL variable."""
    if not provider.base or not provider.needs_key:
        return True  # It has no one host: each user runs or rents their own.
    return provider.lives_at(base_urls.site(url))


def _provider_of(model: str, sources: Sources) -> tuple[Provider, str]:
    """The provider that a name means, and the name without its prefix."""
    prefix, _, rest = model.partition("/")
    provider = provider_named(model)
    if provider:
        if not rest.strip():
            raise ConfigError(f"Name a model after {prefix}/.")
        return provider, rest.strip()
    if _is_claude(model) and not model.lower().endswith(".gguf"):
        return PROVIDERS["anthropic"], model
    if not homes.is_openai(model) and not sources.find(PROVIDERS["openai"].base_variables):
        raise ConfigError(homes.refusal(model))
    return PROVIDERS["openai"], model


def _provider_at(site: str, protocol: Protocol, sources: Sources) -> Provider | None:
    """The provider that lives at a site, or that its variable has moved there."""
    for provider in PROVIDERS.values():
        if provider.lives_at(site):
            return provider
    moved = [each for each in PROVIDERS.values() if _has_moved_to(each, site, sources)]
    # One gateway may stand in for several providers, with a key for each.
    for provider in moved:
        if (provider.protocol == "messages") == (protocol.name == "messages"):
            return provider
    return next(iter(moved), None)


def _has_moved_to(provider: Provider, site: str, sources: Sources) -> bool:
    if not sources.sets_any(provider.base_variables):
        return False
    return any(offer.url and offer.is_for(site) for offer in sources.offers(provider, ()))
