"""Which endpoints can search the web. Some that cannot would ignore the tool in silence."""

from nbtools.errors import ConfigError
from nbtools.models.endpoint import Endpoint

# The providers that search, and on which protocols.
_PROTOCOLS = {
    "openai": ("responses", "messages"),
    "anthropic": ("messages", "responses"),
    "azure": ("responses", "messages"),
    "openrouter": ("chat",),
}
# Any other host may be a gateway to OpenAI or Anthropic.
_AT_A_GATEWAY = ("responses", "messages")

_WITHOUT = "go on without it: %tools remove web_search"


def require_search(endpoint: Endpoint) -> None:
    """Raises ConfigError, with the fix, unless the endpoint has a web search."""
    protocols = _protocols(endpoint)
    if endpoint.protocol.name in protocols:
        return
    if not protocols:
        where = "a local model" if endpoint.is_local else endpoint.host
        raise ConfigError(
            f"web_search runs at the provider, and is not available with {where}. "
            f"Choose a model of OpenAI, Anthropic or OpenRouter, or {_WITHOUT}"
        )
    raise ConfigError(
        f"web_search runs at the provider, and {endpoint.host} has none on the protocol "
        f"{endpoint.protocol.name}. If it speaks {protocols[0]}, add --protocol {protocols[0]} "
        f"to %chat (protocol= in Python). Or {_WITHOUT}"
    )


def _protocols(endpoint: Endpoint) -> tuple[str, ...]:
    if endpoint.is_local:
        return ()
    if endpoint.provider is None:
        return _AT_A_GATEWAY
    return _PROTOCOLS.get(endpoint.provider.name, ())
