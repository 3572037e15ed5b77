"""Which key and headers go to a host. Each is bound to the host that it was given for."""

import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from nbtools import keys
from nbtools.errors import AuthError, ConfigError
from nbtools.models import sources
from nbtools.models.endpoint import Endpoint
from nbtools.models.providers import PROVIDERS, Provider
from nbtools.models.sources import Sources, Variable
from nbtools.util import urls
from nbtools.util.text import normalize

NO_VARIABLE = "API_KEY"
"""Stands in for the variable's name where a host has none."""

_KEY_LIKE = re.compile(r"(?=.*[a-z])[A-Za-z0-9]{24}")


@dataclass(frozen=True, repr=False)
class Key:
    """A key, which may be empty, and the variable that holds it or could."""

    value: str
    variable: str = NO_VARIABLE
    source: Literal["variable", "argument", "prompt"] = "variable"
    file: str = ""
    """The path of the `.env` file that sets the variable, if it is not from the environment."""
    note: str = ""
    """Why a key that the user may have counted on is not used."""

    @property
    def command(self) -> str:
        """A shell command that prints the key, if it is in a file. A shell has no such variable."""
        if not self.file:
            return ""
        module = "nbtools.models.print_key"
        return shlex.join([sys.executable, "-P", "-m", module, self.file, self.variable])


@dataclass(frozen=True, repr=False)
class _Reading:
    """What the sources held for an endpoint, at the moment when they also gave its URL."""

    key: Variable | None = None
    scopes: Mapping[str, str] = field(default_factory=dict)
    note: str = ""


_NOTHING_READ = _Reading()


@dataclass(repr=False)
class Credentials:
    """What the user gave for one host."""

    key: str | None = None
    key_env: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    prompted: str = ""
    """A key that was typed at the prompt."""
    _readings: dict[Provider | None, _Reading] = field(default_factory=dict)
    """One gateway may stand in for several providers, with a key for each."""

    def give(self, key: str | None, key_env: str | None, headers: Mapping[str, str] | None) -> None:
        """Set what is not None, or raise and change nothing."""
        if key_env is not None:
            key_env = _variable_name(key_env)
        if key is not None:
            key = cleaned(key)
        if headers is not None:
            self.headers = dict(urls.header(name, value) for name, value in headers.items())
        if key is not None or key_env is not None:
            self.key = key
            self.key_env = key_env

    def read(self, endpoint: Endpoint, current: Sources) -> None:
        """Take an endpoint's key from the sources that gave its URL, or raise if they disagree.

        A turn keeps to that key, even if one of its tools changes the variables.
        """
        self._refuse_a_files_url(endpoint, current)
        key = self._key_in(current, endpoint) if self.key is None else None
        scopes = _openai_scopes(current) if endpoint.provider is PROVIDERS["openai"] else {}
        note = "" if key else self._why_no_key(current, endpoint)
        self._readings[endpoint.provider] = _Reading(key, scopes, note)

    def find_key(self, endpoint: Endpoint) -> Key:
        usual = next(iter(self._variables(endpoint)), NO_VARIABLE)
        if self.key:
            return Key(self.key, usual, "argument")
        reading = self._readings.get(endpoint.provider, _NOTHING_READ)
        if reading.key and (value := cleaned(reading.key.value)):
            return Key(value, reading.key.name, file=reading.key.file)
        return Key(self.prompted, usual, "prompt", note=reading.note)

    def expects_key(self, endpoint: Endpoint) -> bool:
        """Whether a request without a key is bound to fail."""
        if self.key_env:
            return True
        if self.key is not None or any(re.search("auth|key", name) for name in self.headers):
            return False
        return endpoint.provider is not None and endpoint.provider.needs_key

    def headers_for(self, endpoint: Endpoint, key: Key) -> dict[str, str]:
        headers = {"content-type": "application/json", "user-agent": "nbtools"}
        headers |= endpoint.protocol.headers
        if not _speaks_messages(endpoint):
            headers |= self._readings.get(endpoint.provider, _NOTHING_READ).scopes
        if key.value:
            for name in _key_headers(endpoint, key):
                headers[name] = f"Bearer {key.value}" if name == "authorization" else key.value
        return headers | self.headers

    def _key_in(self, current: Sources, endpoint: Endpoint) -> Variable | None:
        names = self._variables(endpoint)
        if endpoint.provider is None:
            return current.find(names)
        offers = current.offers(endpoint.provider, names)
        if endpoint.moved_by:
            sources.refuse_disagreement(endpoint.site, *offers)
        key = sources.key_for(endpoint.site, *offers)
        if key is None and self.key_env and not endpoint.moved_by:
            # The user has named both the host and the variable, so either source will do.
            return current.find(names)
        return key

    def _why_no_key(self, current: Sources, endpoint: Endpoint) -> str:
        if endpoint.provider and self.key is None:
            for offer in current.offers(endpoint.provider, self._variables(endpoint)):
                if offer.key and not offer.is_for(endpoint.site):
                    return f"{offer.key.place} is for another host, so it is not sent here."
        return current.file.ignored

    def _refuse_a_files_url(self, endpoint: Endpoint, current: Sources) -> None:
        """A file that came with a project must not redirect a key that is given in code."""
        moved_by, provider = endpoint.moved_by, endpoint.provider
        if not (moved_by and moved_by.file and provider) or provider.lives_at(endpoint.site):
            return
        given = [self.key, *urls.header_secrets(self.headers)]
        if any(secret and secret not in current.file.values.values() for secret in given):
            raise ConfigError(
                f"The key may be for another host, so nothing was sent: {moved_by.place} names "
                f"{endpoint.host}, but the key is from api_key= or headers=. "
                "Give base_url= beside it, or put the key in that file."
            )

    def _variables(self, endpoint: Endpoint) -> tuple[str, ...]:
        if self.key_env:
            return (self.key_env,)
        if endpoint.provider:
            return endpoint.provider.keys
        return ()


def cleaned(key: str) -> str:
    """A key without what comes with it when it is pasted. From now on it is hidden."""
    key = sources.trimmed(key)
    if not re.fullmatch(r"[!-~]*", key):
        raise AuthError(
            "The key holds a space, a line break or a non-ASCII character; copy it again."
        )
    keys.remember(key)
    return key


def remember_environment() -> None:
    """Learn every key that the environment and the `.env` file hold now."""
    sources.read().remember_keys()


def _variable_name(written: str) -> str:
    name = normalize(written).lstrip("$")
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name) or _KEY_LIKE.search(name):
        raise ConfigError("The key's variable must be a name such as MY_KEY, not the key.")
    sources.watch_key(name)
    return name


def _speaks_messages(endpoint: Endpoint) -> bool:
    return "x-api-key" in endpoint.protocol.key_headers


def _key_headers(endpoint: Endpoint, key: Key) -> tuple[str, ...]:
    """The protocol's own headers for a key, unless this host is known to want another."""
    if key.variable == "ANTHROPIC_AUTH_TOKEN" or endpoint.provider is PROVIDERS["bedrock"]:
        return ("authorization",)
    if _speaks_messages(endpoint):
        if endpoint.host == "api.anthropic.com":
            return ("x-api-key",)
    elif endpoint.provider is PROVIDERS["azure"] or endpoint.host.endswith(".azure.com"):
        return ("api-key",)
    return endpoint.protocol.key_headers


def _openai_scopes(current: Sources) -> dict[str, str]:
    scopes = []
    for header, name in sources.OPENAI_SCOPES.items():
        variable = current.find([name])
        if variable:
            scopes.append(urls.header(header, variable.value))
    return dict(scopes)
