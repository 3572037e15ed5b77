"""The two sources of a provider's key and base URL: the environment, and the `.env` file.

Each source makes an offer: a key, a base URL, both or neither. An offer's key was given for the
offer's own URL, or for the provider's usual host if it has none, and it goes nowhere else. Both
sources are read at one moment, so a key is never paired with the URL of another time.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nbtools import keys
from nbtools.errors import ConfigError
from nbtools.models import base_urls
from nbtools.models.providers import BASE_VARIABLES, KEY_VARIABLES, REGION_VARIABLES, Provider
from nbtools.util import env_file
from nbtools.util.env_file import EnvFile

OPENAI_SCOPES = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
"""The headers that say whom OpenAI should bill, each with its variable."""

_key_variables = set(KEY_VARIABLES)
"""The providers' variables, and each that any chat has named with `key_env`."""
_watched = {*KEY_VARIABLES, *BASE_VARIABLES, *REGION_VARIABLES, *OPENAI_SCOPES.values()}


@dataclass(frozen=True, repr=False)
class Variable:
    """A variable that is set."""

    name: str
    value: str
    file: str = ""
    """The path of the `.env` file that sets it. It is empty for the environment."""

    @property
    def place(self) -> str:
        return f"{self.name} in {self.file or 'the environment'}"


@dataclass(frozen=True, repr=False)
class Offer:
    """What one source holds for one provider."""

    provider: Provider
    key: Variable | None
    url: Variable | None

    def is_for(self, site: str) -> bool:
        if self.url is None:
            return self.provider.lives_at(site)
        try:
            return base_urls.site(base_urls.parsed(self.url.value)) == site
        except ConfigError:
            return False

    def describe(self) -> str:
        """A clause that says where this source points."""
        if self.url is None:
            assert self.key is not None
            return f"{self.key.place} has no {self.provider.base_variable} beside it"
        return f"{self.url.place} names {base_urls.host(base_urls.parsed(self.url.value))}"


@dataclass(frozen=True, repr=False)
class Sources:
    """The variables that bear on providers, as they were at one moment."""

    environment: Mapping[str, str]
    file: EnvFile

    def find(self, names: Sequence[str]) -> Variable | None:
        """The first of these that the environment sets, or else the first that the file does."""
        return self._in_environment(names) or self._in_file(names)

    def sets_any(self, names: Sequence[str]) -> bool:
        return any(name in self.environment or name in self.file.values for name in names)

    def offers(self, provider: Provider, key_names: Sequence[str]) -> tuple[Offer, Offer]:
        """The environment's offer, and the file's."""
        url_names = provider.base_variables
        return (
            Offer(provider, self._in_environment(key_names), self._in_environment(url_names)),
            Offer(provider, self._in_file(key_names), self._in_file(url_names)),
        )

    def remember_keys(self) -> None:
        """Hide every key from now on, whether or not its host is in use."""
        for values in (self.environment, self.file.values):
            for name in values.keys() & _key_variables:
                keys.remember(trimmed(values[name]))

    def _in_environment(self, names: Sequence[str]) -> Variable | None:
        for name in names:
            if self.environment.get(name):
                return Variable(name, self.environment[name])
        return None

    def _in_file(self, names: Sequence[str]) -> Variable | None:
        for name in names:
            if value := self.file.get(name):
                return Variable(name, value, self.file.path)
        return None


def read() -> Sources:
    # One pass over the names is several times quicker than a look-up for each.
    names = _watched.intersection(os.environ)
    environment = {name: os.environ.get(name, "").strip() for name in names}
    return Sources(environment, env_file.nearest())


def watch_key(name: str) -> None:
    """Read this variable too from now on, and take its value for a key."""
    _key_variables.add(name)
    _watched.add(name)


def trimmed(key: str) -> str:
    """A key without what comes with it when it is pasted."""
    return key.strip().strip("\u200b\ufeff\"'“”‘’").removeprefix("Bearer ").strip()


def key_for(site: str, environment: Offer, file: Offer) -> Variable | None:
    """The key that was given for a site, if either source has one."""
    if environment.key and environment.is_for(site):
        _refuse_a_mixture(site, environment, file)
        return environment.key
    if file.key and file.is_for(site):
        return file.key
    return None


def refuse_disagreement(site: str, environment: Offer, file: Offer) -> None:
    """Raise if a source has chosen this site, while the key at hand was given for another."""
    holder = environment if environment.key else file
    if holder.key and not holder.is_for(site):
        raise _disagreement(environment, file)


def _refuse_a_mixture(site: str, environment: Offer, file: Offer) -> None:
    """`load_dotenv()` keeps what is set already, so it can join one's key to the other's URL."""
    if not (environment.key and environment.url and file.key):
        return
    same_key = trimmed(environment.key.value) == trimmed(file.key.value)
    if same_key and not file.is_for(site):
        raise _disagreement(environment, file)
    if not same_key and file.is_for(site) and not file.provider.lives_at(site):
        raise ConfigError(
            f"{file.describe()}, but {environment.key.place} is not the key beside it, so it may "
            f'be for another host. Run `del os.environ["{environment.key.name}"]` to use the '
            "file's key, or take that key out of the file to use the environment's."
        )


def _disagreement(environment: Offer, file: Offer) -> ConfigError:
    return ConfigError(
        f"The key may be for another host, so nothing was sent: {environment.describe()}, but "
        f"{file.describe()}. Keep the key and its URL in one of the two and remove them from the "
        "other, or choose the host with `%chat MODEL --base-url URL` (base_url= in Python)."
    )
