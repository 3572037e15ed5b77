"""History to a request, and a server's bytes to a reply, with no I/O.

Each protocol has two halves. Its `Protocol` writes requests, as in `messages.py`, and its `Draft`
reads replies, as in `messages_draft.py`. A new protocol needs those two classes and an entry in
`PROTOCOLS`. The other modules are shared:

    base, draft   the two base classes
    history       turns to messages that any server accepts
    slots         which call a streamed fragment belongs to
    arguments     a call's arguments, in the bent forms that servers send
    stops         what a stop reason means
    failures      what an error body means
    jsontext      reading and writing JSON
"""

from nbtools.errors import ConfigError
from nbtools.protocols.base import Protocol
from nbtools.protocols.chat import ChatCompletions
from nbtools.protocols.messages import Messages
from nbtools.protocols.responses import Responses
from nbtools.util.text import normalize, suggest

PROTOCOLS: dict[str, Protocol] = {
    protocol.name: protocol for protocol in (ChatCompletions(), Messages(), Responses())
}


def named(name: str) -> Protocol:
    """The protocol that a user means by `name`."""
    protocol = PROTOCOLS.get(normalize(name).lower())
    if protocol is None:
        raise ConfigError(
            f"There is no protocol {name!r}; choose one of: {', '.join(PROTOCOLS)}."
            + suggest(name, PROTOCOLS)
        )
    return protocol
