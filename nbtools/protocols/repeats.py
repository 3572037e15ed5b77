"""End a reply in which a model writes the same calls over and over.

A small model that is made to call a tool it has no use for can go round in circles until it runs
out of tokens. The same call twice may be meant, as in rolling two dice, so it takes a third.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable

from nbtools.protocols.draft import Draft
from nbtools.record import Call, Reply

_TOO_MANY = 3
_NOTE = "The model kept repeating its calls, so its reply was cut at the first repeat."


def end_if_repeating(draft: Draft) -> None:
    """Have the transport stop reading a draft that has begun to go round in circles."""
    if not draft.slots or not draft.slots[-1].closed:
        return
    if _repeats(call for slot in draft.slots for call in slot.calls()):
        draft.stop("tool_calls")
        draft.over = True


def without_repeats(reply: Reply) -> Reply:
    """A reply that went round in circles, up to its first repeat. Any other is unchanged."""
    calls = [part for part in reply.parts if isinstance(part, Call)]
    if not _repeats(calls):
        return reply
    # What follows the first repeat is left out, since it may also have been cut off midway.
    distinct: dict[tuple[str, str], Call] = {}
    for call in calls:
        if (call.name, call.written) in distinct:
            break
        distinct[call.name, call.written] = call
    # The server's own form of the reply holds the repeats too, so it must not be sent back.
    parts = list(distinct.values())
    return dataclasses.replace(reply, parts=parts, stop="end", native=None, notes=[_NOTE])


def _repeats(calls: Iterable[Call]) -> bool:
    counts = Counter((call.name, call.written) for call in calls if not call.problem)
    return any(count >= _TOO_MANY for count in counts.values())
