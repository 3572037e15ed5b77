"""One request and its response as bytes, kept so that the user can inspect them.

Keys are hidden in each piece before it gets here, so an `Exchange` is safe to show and to pickle.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from nbtools import keys
from nbtools.record import curl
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
    key_is_in_variable: bool = True
    """Whether nbtools read it from there too. Otherwise it was typed, or given as an argument."""
    key_file: Callable[[str], str] | None = None
    """For a local server: given `url`, it writes the key to a file, and returns the path."""
    key_command: str = ""
    """For a key in a `.env` file: a shell command that prints it."""

    @property
    def is_keyless(self) -> bool:
        """Whether nothing in the URL or the headers had to be hidden, as a key would be."""
        shown = " ".join([self.url, *self.headers.values()])
        return keys.HIDDEN not in shown and keys.HIDDEN_VALUE not in shown

    def answered(self, response: Response) -> "Exchange":
        return replace(self, response=response)

    def request(self) -> Json:
        return dict(json.loads(self.text()))

    def reply(self) -> str:
        text = self.response.start.decode(errors="replace")
        if self.response.more:
            return f"{text}\n[… {self.response.more:,} more bytes were not kept]"
        return text

    def reply_headers(self) -> dict[str, str]:
        return dict(self.response.headers)

    def curl(self) -> curl.Command:
        return curl.command(self)

    def text(self) -> str:
        """The request's body."""
        # A question may hold a key that nbtools was given only later.
        return keys.hide(self.body.joined().decode())
