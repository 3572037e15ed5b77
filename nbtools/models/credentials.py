"""Which key and headers go to a host. Each is bound to the host that it was given for."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from nbtools import keys
from nbtools.errors import AuthError, ConfigError
from nbtools.models.endpoint import Endpoint
from nbtools.models.providers import KEY_VARIABLES, PROVIDERS
from nbtools.util import urls
from nbtools.util.text import normalize

_KEY_LIKE = re.compile(r"(?=.*[a-z])[A-Za-z0-9]{24}")
_OPEN_HEADERS = ("content-type", "user-agent", "anthropic-version", "anthropic-beta")
_OPENAI_SCOPES = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(repr=False)
class Credentials:
    """What the user gave for one host."""

    key: str | None = None
    key_env: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    prompted: str = ""

    def give(self, key: str | None, key_env: str | None, headers: Mapping[str, str] | None) -> None:
        if key_env is not None:
            key_env = normalize(key_env).lstrip("$")
            if not re.fullmatch(r"[A-Za-z_]\w{0,63}", key_env) or _KEY_LIKE.search(key_env):
                raise ConfigError("The key's variable must be a name such as MY_KEY, not the key.")
        checked = dict(urls.header(*pair) for pair in (headers or {}).items())
        if key is not None or key_env is not None:
            self.key, self.key_env = None if key is None else cleaned(key), key_env
        if headers is not None:
            self.headers = checked

    def find(self, endpoint: Endpoint) -> tuple[str, str]:
        """The key, which may be empty, and the variable that holds it or could."""
        variables = endpoint.provider.keys if endpoint.provider else ()
        if self.key_env:
            variables = (self.key_env,)
        usual = variables[0] if variables else "API_KEY"
        if self.key is not None:
            return self.key or self.prompted, usual
        for variable in variables:
            if key := cleaned(os.environ.get(variable, "")):
                return key, variable
        return self.prompted, usual

    def expects_key(self, endpoint: Endpoint) -> bool:
        """Whether a request without a key is bound to fail."""
        own_header = any(re.search("auth|key", name) for name in self.headers)
        known = endpoint.provider is not None and endpoint.provider.needs_key
        return bool(self.key_env) or (known and self.key is None and not own_header)


def cleaned(key: str) -> str:
    key = key.strip().strip("\u200b\ufeff\"'").removeprefix("Bearer ").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise AuthError(
            "The key holds a space, a line break or a non-ASCII character; copy it again."
        )
    keys.remember(key)
    return key


def remember_environment() -> None:
    """A tool may print the environment, with the keys of providers that are not in use."""
    for variable in KEY_VARIABLES:
        keys.remember(os.environ.get(variable, "").strip())


def headers(endpoint: Endpoint, key: str, variable: str, extra: dict[str, str]) -> dict[str, str]:
    sent = {"content-type": "application/json", "user-agent": "nbtools"}
    names = ["authorization"]
    if endpoint.protocol.name == "messages":
        sent["anthropic-version"] = "2023-06-01"
        if variable != "ANTHROPIC_AUTH_TOKEN":
            # Gateways differ in which of the two they read.
            names = ["x-api-key"] if endpoint.host == "api.anthropic.com" else [*names, "x-api-key"]
    elif endpoint.provider is PROVIDERS["azure"] or endpoint.host.endswith(".azure.com"):
        names = ["api-key"]
    elif endpoint.provider is PROVIDERS["openai"]:
        scopes = {name: os.environ.get(source, "") for name, source in _OPENAI_SCOPES.items()}
        sent |= dict(urls.header(name, value) for name, value in scopes.items() if value.strip())
    if key:
        sent |= {name: f"Bearer {key}" if name == "authorization" else key for name in names}
    return sent | extra


def hidden(sent: dict[str, str], key: str) -> dict[str, str]:
    """Headers that are safe to show: any that nbtools does not know to be harmless is hidden."""
    shown = {}
    for name, value in sent.items():
        if name in _OPEN_HEADERS:
            shown[name] = value
        elif key and value in (key, f"Bearer {key}"):
            shown[name] = value.removesuffix(key) + keys.HIDDEN
        else:
            shown[name] = "[hidden]"
    return shown
