"""A provider that, like Ollama, cuts a request to fit its context and does not say so."""

from dataclasses import replace

from .connection import HttpRequest, HttpResponse
from .context import text_tokens
from .provider import Provider, _render_raw
from .request import Request
from .steps import Failure, Raw, Reply, Step
from .wire import Json, dumps

_AROUND_A_MESSAGE = 4


class Ollama(Provider):
    """A `Provider` with Ollama's handling of a full context, on Chat Completions.

        with Ollama("Hello.", model="qwen3:4b", context=4096) as server:
            chat = nbtools.Chat("qwen3:4b", base_url=server.url)

    It keeps the system prompt, the tools and the latest messages that fit, and counts only those.
    Once a request has loaded the model, `GET /api/ps` lists it. A request for a single token uses
    no step.

    Args:
        needs_question: Answer 500 once no user message is left, as Qwen's template does.

    Attributes:
        context: The size of the context in tokens. A test may change it.
        dropped: For each reply, how many messages the model did not see.
    """

    def __init__(
        self, *steps: Step, model: str, context: int = 4096, needs_question: bool = False
    ) -> None:
        self.context = context
        self.dropped: list[int] = []
        self._model = model if ":" in model else f"{model}:latest"
        self._needs_question = needs_question
        super().__init__(*steps)

    def _handle(self, received: HttpRequest) -> HttpResponse:
        if (received.method, received.path) != ("GET", "/api/ps"):
            return super()._handle(received)
        model = {"name": self._model, "model": self._model, "context_length": self.context}
        return _render_raw(Raw(dumps({"models": [model] if self.requests else []})))

    def _next_step(self) -> Step:
        return self._answer

    def _answer(self, request: Request) -> Step:
        if request.body.get("max_tokens") == 1:
            return Reply("The", stop="length")
        return super()._next_step()

    def _render_reply(self, reply: Reply, request: Request) -> HttpResponse:
        messages = [each for each in request.body["messages"] if each["role"] != "system"]
        system = [each for each in request.body["messages"] if each["role"] == "system"]
        tools = dumps(request.body.get("tools"))
        count = _tokens([*system, *messages]) + text_tokens(tools)
        kept = list(messages)
        while count > self.context and len(kept) > 1:
            count -= _tokens([kept.pop(0)])
        self.dropped.append(len(messages) - len(kept))
        if self._needs_question and not any(each["role"] == "user" for each in kept):
            return self._render_failure(Failure(500, "no user query found in messages"), request)

        written = text_tokens(reply.text)
        counted = replace(reply, usage=reply.usage or (min(count, self.context), written, 0))
        response = super()._render_reply(counted, request)
        if isinstance(response.body, bytes):
            signed = _signed(response.body)
            return _render_raw(Raw(signed))
        response.body = map(_signed, response.body)
        return response


def _tokens(messages: list[Json]) -> int:
    count = 0
    for message in messages:
        calls = [each["function"]["arguments"] for each in message.get("tool_calls", ())]
        text = " ".join([str(message["content"] or ""), *calls])
        count += _AROUND_A_MESSAGE + text_tokens(text)
    return count


def _signed(document: bytes) -> bytes:
    return document.replace(b"{", b'{"system_fingerprint":"fp_ollama",', 1)
