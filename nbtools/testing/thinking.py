"""Messages' thinking blocks: signing them, and binding them to what came before.

A signature here is only an id, under which the ledger keeps the block's text. A block that comes
back must have a known signature and the same text.

With `bind_thinking`, the ledger also keeps the block's `Prefix`, which sums up the conversation
before it. Each later request has its prefixes worked out again and compared with those.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .checks import refuse, required
from .ledger import Ledger, Prefix, Thought
from .request import Request
from .wire import Json

_INVALID = "Invalid `signature` in `thinking` block"
_canonical = json.JSONEncoder(sort_keys=True).encode


class _Place(NamedTuple):
    """Where a thinking block stands in a history. The reply to come has no signature yet."""

    where: str
    signature: str | None
    prefix: Prefix


def sign(text: str, request: Request, ledger: Ledger) -> Json:
    """Issue a thinking block for the reply to `request`."""
    signature = ledger.new_id("Esig")
    prefix = None
    if ledger.bind_thinking:
        *_, reply_place = _places(request.body)
        prefix = reply_place.prefix
    ledger.thinking[signature] = Thought(text, prefix)
    return {"type": "thinking", "thinking": text, "signature": signature}


def check_signature(block: Json, where: str, ledger: Ledger) -> None:
    """Refuse a block that this provider did not issue, or that has been edited."""
    issued = ledger.thinking.get(required(block, "signature", str, where))
    if issued is None:
        refuse(where, _INVALID)
    if block.get("thinking") != issued.text:
        refuse(where, f"{_INVALID}. `thinking` blocks cannot be modified.")


def check_binding(request: Request, ledger: Ledger) -> None:
    """Refuse a block if the conversation before it has changed since it was issued."""
    if _drops_mismatches(request):
        return
    for place in _places(request.body):
        if place.signature is None:
            continue
        issued = ledger.thinking[place.signature].prefix
        if issued is not None and not _still_holds(issued, place.prefix):
            refuse(place.where, f"{_INVALID}. The block is bound to a different conversation.")


def _drops_mismatches(request: Request) -> bool:
    """Whether the client asked for such blocks to be dropped, which takes a beta header."""
    settings = request.body.get("thinking") or {}
    binding = settings.get("block_binding") or {}
    if "thinking-binding-controls" not in request.headers.get("anthropic-beta", ""):
        return False
    return binding.get("prefix_mismatch_behavior") == "drop_block"


def _still_holds(issued: Prefix, now: Prefix) -> bool:
    if now.digest != issued.digest:
        return False
    # Earlier thinking may have been stripped from the start, but not from the middle.
    if now.signatures > issued.signatures:
        return False
    return now.last_signature in (None, issued.last_signature)


def _places(body: Json) -> Iterator[_Place]:
    """The place of each thinking block in the history, and last that of the reply to come."""
    preamble = [_plain(body.get("system")), _plain(body.get("tools"))]
    digest = hashlib.sha256(_canonical(preamble).encode())
    signatures = 0
    last_signature = None
    for message_index, message in enumerate(body["messages"]):
        for block_index, block in enumerate(_plain(message["content"])):
            if block["type"] != "thinking":
                digest.update(_canonical([message["role"], block]).encode())
                continue
            where = f"messages.{message_index}.content.{block_index}"
            prefix = Prefix(digest.digest(), signatures, last_signature)
            yield _Place(where, block["signature"], prefix)
            signatures += 1
            last_signature = block["signature"]
    yield _Place("", None, Prefix(digest.digest(), signatures, last_signature))


def _plain(content: Any) -> list[Json]:
    """Content as the model sees it: in blocks, without cache markers."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_plain_block(block) for block in content or ()]


def _plain_block(block: Json) -> Json:
    plain = {**block}
    plain.pop("cache_control", None)
    # The content of a failed search is one object, which has no markers.
    if "content" in plain and not isinstance(plain["content"], dict):
        plain["content"] = _plain(plain["content"])
    return plain
