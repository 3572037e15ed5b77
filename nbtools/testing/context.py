"""A context of limited size, with a count of tokens that behaves like a real tokenizer's."""

import re
from dataclasses import dataclass, replace

from .checks import Refusal
from .request import Request
from .steps import Failure, Reply

# A short word is a token, and so is each digit, mark and Chinese character.
_TOKEN = re.compile(r"[A-Za-z]{1,6}|\S")
_AROUND_AN_OBJECT = 3
_FILE_TOKENS = 1000
# The fields that a model reads. The rest are settings.
_READ = ("system", "instructions", "tools", "messages", "input")
_FILES = ("image_url", "source", "file_data")
_UNREAD = ("id", "call_id", "tool_call_id", "tool_use_id", "signature", "encrypted_content")


@dataclass(frozen=True)
class Context:
    """The most tokens that a request may have, and whether a refusal says so."""

    size: int
    is_stated: bool

    def check(self, request: Request) -> None:
        tokens = _of_request(request)
        if tokens <= self.size:
            return
        code = None if request.protocol == "messages" else "context_length_exceeded"
        raise Refusal(Failure(400, self._complaint(request, tokens), code))

    def counted(self, reply: Reply, request: Request) -> Reply:
        """The reply, with usage by the same count unless the script gives its own."""
        written = [reply.text, reply.reasoning, *(call.arguments for call in reply.calls)]
        return replace(reply, usage=reply.usage or (_of_request(request), _tokens(written), 0))

    def _complaint(self, request: Request, tokens: int) -> str:
        if not self.is_stated:
            return "Your input exceeds the context window of this model."
        if request.protocol == "messages":
            return f"prompt is too long: {tokens} tokens > {self.size} maximum"
        return (
            f"This model's maximum context length is {self.size} tokens. "
            f"However, your messages resulted in {tokens} tokens."
        )


def text_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def _of_request(request: Request) -> int:
    return _tokens([request.body.get(name) for name in _READ])


def _tokens(value: object) -> int:
    if isinstance(value, str):
        return text_tokens(value)
    if isinstance(value, list):
        return sum(map(_tokens, value))
    if not isinstance(value, dict):
        return 0
    tokens = _AROUND_AN_OBJECT
    for name, item in value.items():
        if name in _FILES:
            tokens += _FILE_TOKENS
        elif name not in _UNREAD:
            tokens += _tokens(item)
    return tokens
