"""The strict provider with no socket. Only this module reaches into nbtools.testing."""

import json

from nbtools.protocols import PROTOCOLS
from nbtools.testing import Request, chat, messages, responses
from nbtools.testing.ledger import Ledger

_SIDES = {"chat": chat, "messages": messages, "responses": responses}


class StrictServer:
    """Signs its reasoning, binds it to the request, and takes no other server's."""

    def __init__(self):
        self._ledger = Ledger(bind_thinking=True)

    def answer(self, name, raw, reply):
        """The body that gives a scripted reply. Raises if the real API would refuse the request."""
        protocol = PROTOCOLS[name]
        request = Request(name, protocol.path, dict(protocol.headers), raw, json.loads(raw))
        _SIDES[name].check(request, self._ledger)
        return _SIDES[name].answer(reply, request, self._ledger)
