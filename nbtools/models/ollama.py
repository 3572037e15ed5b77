"""Notice when Ollama has cut a request to fit its context, which it does without a word.

Ollama keeps the system prompt, the tools and as many of the latest messages as fit, and reports the
tokens of what it kept. `GET /api/ps` gives the context of each loaded model. No route counts
tokens, so a request's size is known only between two bounds. Those settle nearly every case. In the
rest, the request goes once more for one token, with its oldest message a few words longer: the
count grows only if the model sees that message.
"""

import contextlib
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx

from nbtools.errors import ContextError
from nbtools.models import connections, transport
from nbtools.protocols import jsontext
from nbtools.protocols.base import Protocol
from nbtools.record import Json, Usage
from nbtools.stopping.token import CancelToken

_LOOKUP_SECONDS = 2.0
# The most tokens that a chat template puts around a message, around the tools, and for an image.
_AROUND_A_MESSAGE = 16
_AROUND_THE_TOOLS = 300
_IMAGE_TOKENS = 4096
# A single message that is too long is cut to the context, or to about half of it.
_NEAR_HALF = 8
_PADDING = " one two three"
# The fields whose text every template shows. Earlier reasoning, for one, is often dropped.
_SHOWN_FIELDS = ("content", "text", "arguments", "output")

# Common tokenizers make at least a token of each match of the first, and at most one of the second.
_FEWEST = re.compile(r"[a-zA-Z]+|\d{1,3}|[\u4e00-\u9fff]{1,3}")
_MOST = re.compile(rb" ?[A-Z]?[a-z]{1,3}|[\x80-\xff]{1,2}|.", re.DOTALL)


class Size(NamedTuple):
    """Bounds on a number of tokens."""

    least: int
    most: int


def loaded_context(url: str, headers: dict[str, str], model: str) -> int | None:
    """The context with which `model` is loaded, if the server at `url` says."""
    parsed = connections.parse(url)
    root = parsed.path.rpartition("/v1/")[0]
    names = (model.lower(), f"{model.lower()}:latest")
    connection = connections.pool_for(url).take()
    # Whatever stands at this address may be no Ollama, or too old a one.
    unanswered = (httpx.HTTPError, ValueError, TypeError, LookupError, AttributeError)
    with contextlib.closing(connection), contextlib.suppress(*unanswered):
        listing = parsed.copy_with(path=f"{root}/api/ps")
        response = connection.client.get(listing, headers=headers, timeout=_LOOKUP_SECONDS)
        for loaded in response.json()["models"]:
            if loaded["name"].lower() in names:
                return int(loaded["context_length"]) or None
    return None


def overflow(context_tokens: int) -> ContextError:
    message = (
        f"The chat and its answer do not fit the model's context of {context_tokens:,} tokens. "
        "Ollama drops the oldest part without saying so, so no answer could be trusted."
    )
    error = ContextError(message, code="ollama_context")
    error.context_tokens = context_tokens
    return error


class Prompt:
    """One request, measured against a context of `context_tokens`."""

    def __init__(self, body: bytes, protocol: Protocol, context_tokens: int) -> None:
        self._protocol = protocol
        self._context = context_tokens
        self._body: Json = json.loads(body)
        history = self._body[protocol.history_key]
        system = [message for message in history if message.get("role") == "system"]
        self._messages = history[len(system) :]
        self._sizes = [_size(message) for message in self._messages]

        always = [self._body.get(name) for name in ("tools", "system", "instructions")]
        self._most_always = _size([system, always]).most + _AROUND_THE_TOOLS
        self._least = _size(system).least + sum(size.least for size in self._sizes)
        self._most = self._most_always + sum(size.most for size in self._sizes)

    @property
    def cannot_fit(self) -> bool:
        return self._least > self._context

    def was_cut(self, usage: Usage, recount: Callable[[bytes], int]) -> bool:
        """Whether the model lost any of it. `recount` gives the input tokens of another body."""
        if usage.input + usage.output >= self._context:
            return True  # To go on writing, the server shifts the start out.
        if self._most <= self._context:
            return False
        if not usage.input:
            return (self._least + self._most) / 2 > self._context
        if usage.input < self._least:
            return True
        if not self._a_cut_would_explain(usage.input):
            return False
        return recount(self._lengthened()) <= usage.input

    def _a_cut_would_explain(self, counted: int) -> bool:
        """Whether some latest messages may have this count, with no room for the one before."""
        if abs(counted - self._context // 2) <= _NEAR_HALF:
            return True
        most_kept = self._most
        for dropped in self._sizes[:-1]:
            most_kept -= dropped.most
            if counted <= most_kept and counted + dropped.most > self._context:
                return True
        return False

    def _lengthened(self) -> bytes:
        oldest = self._messages[0]
        if isinstance(oldest["content"], str):
            oldest["content"] += _PADDING
        else:
            kind = "input_text" if self._protocol.name == "responses" else "text"
            oldest["content"].append({"type": kind, "text": _PADDING})
        cap = "max_output_tokens" if self._protocol.name == "responses" else "max_tokens"
        body = self._body | {"stream": False, cap: 1}
        body.pop("stream_options", None)
        return jsontext.write(body)


def input_tokens(
    url: str,
    headers: dict[str, str],
    protocol: Protocol,
    timeout: float | None,
    token: CancelToken,
    body: bytes,
) -> int:
    """How many tokens of this request the model is given."""
    post = transport.Post(url, headers, body, protocol.draft(()), timeout, token)
    try:
        return post.send(connections.pool_for(url), True, lambda: False).usage.input
    except ContextError:
        return 0


def _size(part: Any) -> Size:
    least = 0
    most = _AROUND_A_MESSAGE
    pending: list[tuple[str, Any]] = [("", part)]
    while pending:
        field, value = pending.pop()
        if field in ("image_url", "source"):
            most += _IMAGE_TOKENS
        elif isinstance(value, dict):
            most += 4 * len(value)  # A field's name and its punctuation.
            pending += value.items()
        elif isinstance(value, list):
            pending += [(field, item) for item in value]
        elif isinstance(value, str):
            most += len(_MOST.findall(value.encode()))
            if field in _SHOWN_FIELDS:
                least += len(_FEWEST.findall(value))
    return Size(least, most)
