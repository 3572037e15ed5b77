"""Which key and headers go to a host. Each is bound to the host that it was given for."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from nbtools import keys
from nbtools.errors import AuthError, ConfigError
from nbtools.models.endpoint import Endpoint
from nbtools.models.providers import KEY_VARIABLES, PROVIDERS
from nbtools.util import urls
from nbtools.util.text import normalize

NO_VARIABLE = "API_KEY"
"""Stands in for the variable's name where a host has none."""

_KEY_LIKE = re.compile(r"(?=.*[a-z])[A-Za-z0-9]{24}")
_OPENAI_SCOPES = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True, repr=False)
class Key:
    """A key, which may be empty, and the variable that holds it or could."""

    value: str
    variable: str = NO_VARIABLE
    source: Literal["variable", "argument", "prompt"] = "variable"


@dataclass(repr=False)
class Credentials:
    """What the user gave for one host."""

    key: str | None = None
    key_env: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    prompted: str = ""
    """A key that was typed at the prompt."""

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

    def find_key(self, endpoint: Endpoint) -> Key:
        variables = self._variables(endpoint)
        usual = next(iter(variables), NO_VARIABLE)
        if self.key:
            return Key(self.key, usual, "argument")
        if self.key is not None:
            return Key(self.prompted, usual, "prompt")
        for variable in variables:
            value = cleaned(os.environ.get(variable, ""))
            if value:
                return Key(value, variable)
        return Key(self.prompted, usual, "prompt")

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
        if endpoint.provider is PROVIDERS["openai"] and not _speaks_messages(endpoint):
            headers |= _openai_scopes()
        if key.value:
            for name in _key_headers(endpoint, key):
                headers[name] = f"Bearer {key.value}" if name == "authorization" else key.value
        return headers | self.headers

    def _variables(self, endpoint: Endpoint) -> tuple[str, ...]:
        if self.key_env:
            return (self.key_env,)
        if endpoint.provider:
            return endpoint.provider.keys
        return ()


def cleaned(key: str) -> str:
    """A key without what comes with it when it is pasted. From now on it is hidden."""
    key = _trimmed(key)
    if not re.fullmatch(r"[!-~]*", key):
        raise AuthError(
            "The key holds a space, a line break or a non-ASCII character; copy it again."
        )
    keys.remember(key)
    return key


def remember_environment() -> None:
    """Learn every key that the environment holds now, whether or not its host is in use."""
    for variable in list(_key_variables):
        value = os.environ.get(variable)
        if value:
            keys.remember(_trimmed(value))


_key_variables = set(KEY_VARIABLES)
"""The providers' variables, and each that any chat has named with `key_env`."""


def _trimmed(key: str) -> str:
    return key.strip().strip("\u200b\ufeff\"'").removeprefix("Bearer ").strip()


def _variable_name(written: str) -> str:
    name = normalize(written).lstrip("$")
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name) or _KEY_LIKE.search(name):
        raise ConfigError("The key's variable must be a name such as MY_KEY, not the key.")
    _key_variables.add(name)
    return name


def _speaks_messages(endpoint: Endpoint) -> bool:
    return "x-api-key" in endpoint.protocol.key_headers


def _key_headers(endpoint: Endpoint, key: Key) -> tuple[str, ...]:
    """The protocol's own headers for a key, unless this host is known to want another."""
    if key.variable == "ANTHROPIC_AUTH_TOKEN":
        return ("authorization",)
    if _speaks_messages(endpoint):
        if endpoint.host == "api.anthropic.com":
            return ("x-api-key",)
    elif endpoint.provider is PROVIDERS["azure"] or endpoint.host.endswith(".azure.com"):
        return ("api-key",)
    return endpoint.protocol.key_headers


def _openai_scopes() -> dict[str, str]:
    scopes = []
    for name, variable in _OPENAI_SCOPES.items():
        value = os.environ.get(variable, "").strip()
        if value:
            scopes.append(urls.header(name, value))
    return dict(scopes)
