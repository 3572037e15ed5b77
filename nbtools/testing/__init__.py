"""A scripted, strict model provider on loopback, for testing tools without a model.

    with Provider(call("get_weather", city="Oslo"), "It is cold.") as provider:
        chat = nbtools.Chat("scripted", base_url=provider.url, tools=[get_weather])
        assert chat.ask("Weather in Oslo?").text == "It is cold."

This package shares no code with the rest of nbtools, so it is an independent check of the client.
"""

from .ollama import Ollama
from .provider import Provider
from .request import Request
from .steps import Call, Failure, Raw, Reply, Search, Step, call, search

__all__ = [
    "Call",
    "Failure",
    "Ollama",
    "Provider",
    "Raw",
    "Reply",
    "Request",
    "Search",
    "Step",
    "call",
    "search",
]
