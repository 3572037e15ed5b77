"""History to a request, and a reply to a round, with no I/O."""

from nbtools.errors import ConfigError
from nbtools.protocols.base import Protocol
from nbtools.protocols.chat import ChatCompletions
from nbtools.protocols.messages import Messages
from nbtools.protocols.responses import Responses
from nbtools.util.text import normalize, suggest

PROTOCOLS: dict[str, Protocol] = {p.name: p for p in (ChatCompletions(), Messages(), Responses())}


def named(name: str) -> Protocol:
    if protocol := PROTOCOLS.get(normalize(name).lower()):
        return protocol
    raise ConfigError(
        f"There is no protocol {name!r}; choose chat, messages or responses."
        + suggest(name, PROTOCOLS)
    )
