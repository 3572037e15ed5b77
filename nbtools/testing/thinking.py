"""Messages' thinking blocks: signing them, and binding them to what came before."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from .checks import refuse, required
from .ledger import Ledger, Prefix
from .request import Request
from .wire import Json

_INVALID = "Invalid `signature` in `thinking` block"
_canonical = json.JSONEncoder(sort_keys=True).encode


def sign(text: str, request: Request, ledger: Ledger) -> Json:
    signature = ledger.new_id("Esig")
    prefix = list(_prefixes(request.body))[-1][2] if ledger.bind_thinking else None
    ledger.thinking[signature] = text, prefix
    return {"type": "thinking", "thinking": text, "signature": signature}


def check_signature(block: Json, where: str, ledger: Ledger) -> None:
    issued = ledger.thinking.get(required(block, "signature", str, where))
    if issued is None:
        refuse(where, _INVALID)
    if block.get("thinking") != issued[0]:
        refuse(where, f"{_INVALID}. `thinking` blocks cannot be modified.")


def check_binding(request: Request, ledger: Ledger) -> None:
    binding = (request.body.get("thinking") or {}).get("block_binding") or {}
    beta = "thinking-binding-controls" in request.headers.get("anthropic-beta", "")
    if beta and binding.get("prefix_mismatch_behavior") == "drop_block":
        return
    for where, signature, now in _prefixes(request.body):
        if signature is None or (then := ledger.thinking[signature][1]) is None:
            continue
        # Earlier thinking may have been stripped from the start, but not from the middle.
        unbroken = now.last_signature in (None, then.last_signature)
        if now.digest != then.digest or now.signatures > then.signatures or not unbroken:
            refuse(where, f"{_INVALID}. The block is bound to a different conversation.")


def _prefixes(body: Json) -> Iterator[tuple[str, str | None, Prefix]]:
    """The path, signature and prefix of each thinking block, and last of the reply to come."""
    digest = hashlib.sha256(
        _canonical([_plain(body.get("system")), _plain(body.get("tools"))]).encode()
    )
    count, last = 0, None
    for i, message in enumerate(body["messages"]):
        for j, block in enumerate(_plain(message["content"])):
            if block["type"] == "thinking":
                prefix = Prefix(digest.digest(), count, last)
                count, last = count + 1, block["signature"]
                yield f"messages.{i}.content.{j}", last, prefix
            else:
                digest.update(_canonical([message["role"], block]).encode())
    yield "", None, Prefix(digest.digest(), count, last)


def _plain(content: Any) -> list[Json]:
    """Content as the model sees it: in blocks, without cache markers."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [
        {k: _plain(v) if k == "content" else v for k, v in block.items() if k != "cache_control"}
        for block in content or ()
    ]
