"""One request and its reply as bytes, kept for inspection without a copy of the history."""

import json
import shlex
from dataclasses import dataclass, field

from nbtools import keys
from nbtools.record.turn import Json

KEPT_BYTES = 1 << 20


@dataclass(repr=False, slots=True)
class Exchange:
    url: str
    headers: dict[str, str]
    """With the key already hidden."""
    variable: str
    secrets: list[str]
    head: bytes
    """The body up to the opening bracket of its history."""
    parts: list[bytes]
    """The transcript's own list, which goes on growing."""
    length: int
    tail: bytes
    status: int | None = None
    received_headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    received: bytearray = field(default_factory=bytearray)
    size: int = 0

    def body(self) -> bytes:
        history = self.parts[: self.length]
        if self.tail:
            history.append(self.tail)
        history[0] = self.head + history[0]
        history[-1] += b"]}"
        return b",".join(history)

    def request(self) -> Json:
        return dict(json.loads(keys.hide(self.body().decode())))

    def news(self, with_tools: bool) -> tuple[Json, bool]:
        """The request with its earlier messages left out, and whether it is whole even so."""
        earlier = self.length > 1
        parts = [b'"... the messages so far ..."'] if earlier else self.parts[: self.length]
        text = (self.head + b",".join(filter(None, [*parts, self.tail])) + b"]}").decode()
        request: Json = json.loads(keys.hide(text))
        if "tools" in request and not with_tools:
            request["tools"] = "... as in round 1 ..."
            return request, False
        return request, not earlier

    def reply(self) -> str:
        text = keys.hide(self.received.decode(errors="replace"), self.secrets)
        more = self.size - len(self.received)
        return f"{text}\n[… {more:,} more bytes were not kept]" if more else text

    def reply_headers(self) -> dict[str, str]:
        pairs = [
            (n.decode("latin-1").lower(), v.decode("latin-1")) for n, v in self.received_headers
        ]
        return {n: "[hidden]" if "cookie" in n else keys.hide(v, self.secrets) for n, v in pairs}

    @property
    def shown_url(self) -> str:
        return keys.hide(self.url, self.secrets)

    def curl(self, data: str | None = None) -> str:
        lines = [f"curl -N {shlex.quote(self.shown_url)}"]
        for name, value in self.headers.items():
            if value.endswith(keys.HIDDEN):
                lines.append(f'-H "{name}: {value.removesuffix(keys.HIDDEN)}${self.variable}"')
            else:
                lines.append(f"-H {shlex.quote(f'{name}: {value}')}")
        if data is not None:
            return " \\\n  ".join([*lines, f"--data-binary {shlex.quote(data)}"])
        # A quoted here-document is literal and, unlike an argument, may be of any size.
        # The body is one line of JSON, so no line of it can end the document.
        command = " \\\n  ".join([*lines, "--data-binary @- <<'JSON'"])
        return f"{command}\n{keys.hide(self.body().decode())}\nJSON"
