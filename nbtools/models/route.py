"""Which model a chat talks to: what was chosen, what lasts through a change, and for which host."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nbtools import protocols
from nbtools.errors import ConfigError
from nbtools.models import base_urls, sources
from nbtools.models import endpoint as endpoints
from nbtools.models.credentials import Credentials
from nbtools.models.endpoint import Endpoint
from nbtools.models.http_model import HttpModel
from nbtools.models.prices import Price
from nbtools.models.sources import Sources
from nbtools.util import env_file
from nbtools.util.text import normalize

NO_MODEL = (
    "No model is chosen. Run `%chat local` for one on this machine (3 GB, no key), "
    "`%chat gpt-5.5`, `%chat claude-opus-4-8` or `%chat NAME --base-url URL`; "
    "in Python, give Chat a model's name."
)


@dataclass(frozen=True, repr=False)
class Selection:
    """What the user has named. None is what they have not."""

    model: str | None = None
    base_url: str | None = None
    protocol: str | None = None

    def changed(self, model: str | None, base_url: str | None, protocol: str | None) -> "Selection":
        """This selection with what is given, and without what that makes stale."""
        model = self.model if model is None else model.strip()
        base_url = self._next_base_url(model, base_url)
        same_model = not self.model or model == self.model
        if protocol is not None:
            protocol = protocols.named(protocol).name
        elif same_model and base_url == self.base_url:
            protocol = self.protocol
        return Selection(model, base_url, protocol)

    def resolve(self, current: Sources) -> Endpoint | None:
        """Without a model, a base URL is still checked, and still names the host of a key."""
        if not self.model and not self.base_url:
            return None
        return endpoints.resolve(self.model or "model", self.base_url, self.protocol, current)

    def _next_base_url(self, model: str | None, given: str | None) -> str | None:
        if given is not None:
            dropped = normalize(given).lower() in ("", "default")
            return None if dropped else given.strip()
        if not model or model == self.model:
            return self.base_url
        if endpoints.is_local(model):
            return None
        if self.base_url and endpoints.provider_named(model):
            host = base_urls.host(base_urls.parsed(self.base_url))
            raise ConfigError(
                f"Is {model} a provider's own model, or a model at {host}? "
                f"Run `%chat {model} --base-url default` for the provider, or repeat the base URL."
            )
        return self.base_url


@dataclass(frozen=True, repr=False)
class _Resolved:
    """The endpoint that a selection gave. It holds for as long as the sources stay the same."""

    selection: Selection
    sources: Sources
    endpoint: Endpoint


class Route:
    """A chat's selection, with the credentials of each host and the state of each endpoint."""

    def __init__(self) -> None:
        self.selection = Selection()
        self.endpoint: Endpoint | None = None
        self.default = ""
        """The model to use if none is chosen. It comes before NBTOOLS_MODEL."""
        self._credentials: dict[str, Credentials] = {}
        self._unbound: Credentials | None = None
        """A key that was given before there was a host to bind it to."""
        self._models: dict[Endpoint, HttpModel] = {}
        self._latest: _Resolved | None = None
        self._prices: dict[tuple[str, str] | None, Price | None] = {}
        """The prices that the user gave, by model and site. That under None awaits a model."""

    @property
    def price(self) -> Price | None:
        """The price that the user gave for the chosen model."""
        return self._prices.get(_price_key(self.endpoint))

    @price.setter
    def price(self, price: Price | None) -> None:
        self._prices[_price_key(self.endpoint)] = price

    def change(
        self,
        model: str | None = None,
        base_url: str | None = None,
        protocol: str | None = None,
        api_key: str | None = None,
        key_env: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Set what is given, or raise and change nothing."""
        _require_text(
            model=model, base_url=base_url, protocol=protocol, api_key=api_key, key_env=key_env
        )
        selection = self.selection.changed(model, base_url, protocol)
        endpoint = selection.resolve(sources.read())
        if (api_key, key_env, headers) != (None, None, None):
            given = self._credentials.get(endpoint.site) if endpoint else self._unbound
            given = given or Credentials()
            given.give(api_key, key_env, headers)
            self._unbound = given
        if endpoint and self._unbound:
            self._credentials[endpoint.site] = self._unbound
            self._unbound = None
        self._latest = None
        self.selection = selection
        self.endpoint = endpoint if selection.model else None
        if self.endpoint and None in self._prices:
            self.price = self._prices.pop(None)

    def choose_default(self) -> None:
        self.change(self.default or env_file.variable("NBTOOLS_MODEL"))

    @contextlib.contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """Go back to the present model if the block fails, as when a new one will not start."""
        before = self.selection, self.endpoint, dict(self._prices)
        try:
            yield
        except BaseException:
            self.selection, self.endpoint, self._prices = before
            raise

    def model(self, name: str | None = None) -> HttpModel:
        """The chosen model, or another one without choosing it. Its URL and key are read anew."""
        selection = self._chosen() if name is None else self.selection.changed(name, None, None)
        current = sources.read()
        latest = self._latest
        if latest is None or (latest.selection, latest.sources) != (selection, current):
            latest = self._latest = _Resolved(selection, current, self._resolve(selection, current))
        if name is None:
            self.endpoint = latest.endpoint
        model = self._models[latest.endpoint]
        model.price = self._prices.get(_price_key(latest.endpoint))
        return model

    def _chosen(self) -> Selection:
        if not self.selection.model:
            self.choose_default()
        if not self.selection.model:
            raise ConfigError(NO_MODEL)
        return self.selection

    def _resolve(self, selection: Selection, current: Sources) -> Endpoint:
        """Find the endpoint, and have a model ready for it with the key of the same moment."""
        self._latest = None
        name = selection.model or ""
        endpoint = endpoints.resolve(name, selection.base_url, selection.protocol, current)
        given = self._credentials.setdefault(endpoint.site, Credentials())
        given.read(endpoint, current)
        if endpoint not in self._models:
            self._models[endpoint] = HttpModel(endpoint, given)
        self._models[endpoint].credentials = given
        return endpoint

    def forget_lessons(self) -> None:
        """Forget what each endpoint's refusals have taught."""
        for model in self._models.values():
            model.forget_lessons()


def _price_key(endpoint: Endpoint | None) -> tuple[str, str] | None:
    if endpoint is None:
        return None
    return endpoint.model, endpoint.site


def _require_text(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str | None):
            raise ConfigError(f"{name} must be text, not a {type(value).__name__}.")
