"""What one attempt used, by the server's count or, where that is missing, by an estimate."""

import math
import re
from dataclasses import replace

from nbtools.errors import RequestError
from nbtools.protocols.draft import MALFORMED, Draft
from nbtools.protocols.failures import BadCallError
from nbtools.record import Usage

# English takes about this many bytes of UTF-8 a token, and Chinese nearly as many.
_BYTES_PER_TOKEN = 4
# An image or a PDF is billed by what it shows, and not by the length of its base64.
_BASE64 = re.compile(rb'[",][A-Za-z0-9+/]{1000,}')
_TOKENS_PER_FILE = 1500


def of_reply(usage: Usage, body: bytes, draft: Draft) -> Usage:
    """The usage of a whole reply."""
    if usage.input and usage.output:
        return usage
    return _completed(usage, body, usage.output or _written(draft))


def of_failure(
    body: bytes, draft: Draft, error: RequestError | None, was_taken: bool
) -> Usage | None:
    """The usage of an attempt that gave no reply, or None if the model never began on it.

    `error` is None if the attempt was stopped. `was_taken` says that the whole request went out,
    and was not refused.
    """
    try:
        return _of_partial_reply(body, draft, error, was_taken)
    except MALFORMED:
        # The server did reply, but with something that cannot even be counted.
        return Usage(_sent(body), estimated=True)


def _of_partial_reply(
    body: bytes, draft: Draft, error: RequestError | None, was_taken: bool
) -> Usage | None:
    usage = draft.usage()
    if isinstance(error, BadCallError):
        return _completed(usage, body, max(usage.output, _tokens(error.written)))
    # A server goes on working for a client that has stopped waiting.
    was_left = was_taken and (error is None or error.code == "silent")
    if not (usage.tokens or draft.begun or was_left):
        return None
    if draft.reason is not None:
        return of_reply(usage, body, draft)
    # A count from the start of a stream says little of what followed.
    usage = replace(usage, estimated=True)
    return _completed(usage, body, max(usage.output, _written(draft)))


def _completed(usage: Usage, body: bytes, output: int) -> Usage:
    input = usage.input or _sent(body)
    if (input, output) == (usage.input, usage.output):
        return usage
    return replace(usage, input=input, output=output, estimated=True)


def _sent(body: bytes) -> int:
    text, files = _BASE64.subn(b"", body)
    return math.ceil(len(text) / _BYTES_PER_TOKEN) + files * _TOKENS_PER_FILE


def _written(draft: Draft) -> int:
    calls = [slot.name + "".join(slot.pieces) for slot in draft.slots]
    return _tokens("".join([*draft.text, *draft.reasoning, *calls]))


def _tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)
