"""One request and its response as bytes, kept so that the user can inspect them.

Keys are hidden in each piece before it gets here, so an `Exchange` is safe to show and to pickle.
"""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from nbtools import keys
from nbtools.record.setup import Json


@dataclass(frozen=True, repr=False, slots=True)
class Body:
    """A request's JSON body, in pieces that the rounds of a chat share.

    Were each round to keep its whole body, memory would grow with the square of the chat.
    """

    head: bytes
    """The body up to the opening bracket of its history."""
    history: list[bytes]
    """The transcript's own list of messages, which goes on growing after this request."""
    length: int
    """How much of `history` this request held."""
    tail: bytes
    """The messages that were new in this request."""

    def joined(self) -> bytes:
        messages = self.history[: self.length]
        if self.tail:
            messages.append(self.tail)
        # One join copies a long history once, where adding the head to the whole would do it twice.
        messages[0] = self.head + messages[0]
        messages[-1] += b"]}"
        return b",".join(messages)


@dataclass(frozen=True, repr=False, slots=True)
class Response:
    """What a server sent back."""

    status: int | None = None
    headers: Sequence[tuple[str, str]] = ()
    start: bytes = b""
    """As much of the body as is kept."""
    more: int = 0
    """How many bytes followed `start`."""


@dataclass(frozen=True, repr=False, slots=True)
class Exchange:
    """One attempt at a round's request."""

    url: str
    headers: dict[str, str]
    key_variable: str
    """The environment variable from which `curl` should read the key."""
    body: Body
    response: Response = Response()

    def answered(self, response: Response) -> "Exchange":
        return Exchange(self.url, self.headers, self.key_variable, self.body, response)

    def request(self) -> Json:
        return dict(json.loads(self._text(self.body)))

    def news(self, with_tools: bool) -> tuple[Json, bool]:
        """The request without what earlier ones sent, and whether it is whole even so."""
        body = self.body
        whole = body.length <= 1
        if not whole:
            body = Body(body.head, [b'"... the messages so far ..."'], 1, body.tail)
        request: Json = json.loads(self._text(body))
        if "tools" in request and not with_tools:
            request["tools"] = "... as in round 1 ..."
            whole = False
        return request, whole

    def reply(self) -> str:
        text = self.response.start.decode(errors="replace")
        if self.response.more:
            return f"{text}\n[… {self.response.more:,} more bytes were not kept]"
        return text

    def reply_headers(self) -> dict[str, str]:
        return dict(self.response.headers)

    def curl(self, data: str | None = None) -> str:
        """The request as a shell command. `data`, such as "@file", stands in for its body."""
        lines = [f"curl -N {shlex.quote(self.url)}"]
        for name, value in self.headers.items():
            lines.append(f"-H {self._quoted_header(name, value)}")
        if data is not None:
            lines.append(f"--data-binary {shlex.quote(data)}")
            return " \\\n  ".join(lines)
        # A quoted here-document is literal and, unlike an argument, may be of any size.
        # The body is one line of JSON, so no line of it can end the document.
        lines.append(f"--data-binary @- <<'JSON'\n{self._text(self.body)}\nJSON")
        return " \\\n  ".join(lines)

    def _text(self, body: Body) -> str:
        # A question may hold a key that nbtools was given only later.
        return keys.hide(body.joined().decode())

    def _quoted_header(self, name: str, value: str) -> str:
        if value.endswith(keys.HIDDEN):
            scheme = value.removesuffix(keys.HIDDEN)
            return f'"{name}: {scheme}${self.key_variable}"'
        return shlex.quote(f"{name}: {value}")
