"""Which model a chat talks to: the settings, their rules, and what is kept for each host."""

import os
from collections.abc import Mapping

from nbtools import protocols
from nbtools.errors import ConfigError
from nbtools.models import endpoint as endpoints
from nbtools.models.credentials import Credentials
from nbtools.models.endpoint import Endpoint
from nbtools.models.http_model import Link
from nbtools.util.text import normalize

NO_MODEL = (
    "No model is chosen. Run `%chat local` for one on this machine (3 GB, no key), "
    "`%chat gpt-5.5`, `%chat claude-opus-4-8` or `%chat NAME --base-url URL`; "
    "or set NBTOOLS_MODEL."
)


class Route:
    def __init__(self) -> None:
        self.model: str | None = None
        self.base_url: str | None = None
        self.protocol: str | None = None
        self.endpoint: Endpoint | None = None
        self._access: dict[str, Credentials] = {}
        self._unbound: Credentials | None = None
        """A key that was given before there was a host to bind it to."""
        self._links: dict[Endpoint, Link] = {}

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
        texts = {"model": model, "base_url": base_url, "protocol": protocol, "api_key": api_key}
        for name, value in (texts | {"key_env": key_env}).items():
            if not isinstance(value, str | None):
                raise ConfigError(f"{name} must be text, not a {type(value).__name__}.")
        model, base_url, protocol = self._merged(model, base_url, protocol)
        # Without a model, a base URL is still checked, and still names the host of a key.
        found = (
            endpoints.resolve(model or "model", base_url, protocol) if model or base_url else None
        )
        if api_key is not None or key_env is not None or headers is not None:
            given = self._access.get(found.site) if found else self._unbound
            given = given or Credentials()
            given.give(api_key, key_env, headers)
            self._unbound = given
        if found and self._unbound:
            self._access[found.site], self._unbound = self._unbound, None
        self.model, self.base_url, self.protocol = model, base_url, protocol
        self.endpoint = found if model else None

    def link(self, model: str | None = None) -> Link:
        """The link for the chosen model, or for another one without choosing it."""
        if model is None and self.endpoint is None:
            if not (default := os.environ.get("NBTOOLS_MODEL", "").strip()):
                raise ConfigError(NO_MODEL)
            self.change(default)
        endpoint = self.endpoint
        if model is not None:
            name, base_url, protocol = self._merged(model, None, None)
            endpoint = endpoints.resolve(name or "", base_url, protocol)
        assert endpoint
        given = self._access.setdefault(endpoint.site, Credentials())
        link = self._links.setdefault(endpoint, Link(endpoint, given))
        link.access = given
        return link

    def _merged(
        self, model: str | None, base_url: str | None, protocol: str | None
    ) -> tuple[str | None, str | None, str | None]:
        new_model = model is not None and model.strip() != self.model
        if base_url is not None:
            base_url = None if normalize(base_url).lower() in ("", "default") else base_url.strip()
        elif new_model and model and endpoints.is_local(model):
            base_url = None
        else:
            base_url = self.base_url
            if base_url and new_model and model and endpoints.provider_named(model):
                host = endpoints.resolve(model, base_url).host
                raise ConfigError(
                    f"Is {model.strip()} a provider's own model, or a model at {host}? "
                    "Add `--base-url default` for the provider, or repeat the base URL."
                )
        if protocol is not None:
            protocol = protocols.named(protocol).name
        elif not (new_model and self.model) and base_url == self.base_url:
            protocol = self.protocol
        return model.strip() if model is not None else self.model, base_url, protocol
