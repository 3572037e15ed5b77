"""All three protocols against the real llama.cpp server and SmolLM2-135M."""

import json
from dataclasses import dataclass

import httpx
import numpy as np
import pandas as pd
import pytest

from nbtools import Chat
from nbtools.loop.plan import Options
from nbtools.models import local
from nbtools.models.local import catalog
from nbtools.testing import call


def get_weather(city: str):
    """Get the current weather in a city."""
    return "22 degrees and sunny"


@dataclass
class Person:
    name: str
    age: int


@pytest.fixture(scope="module", autouse=True)
def stop_the_server():
    yield
    local.stop()


def test_a_real_model_calls_a_tool_and_answers_from_it(protocol, stream):
    chat = Chat(
        "local/smollm2-135m", [get_weather], protocol=protocol, stream=stream, max_tokens=100
    )
    turn = chat.ask("What is the weather in Tokyo?", choice="get_weather")
    assert [(c.arguments, c.status) for c in turn.calls] == [({"city": "Tokyo"}, "ok")]
    assert "22" in turn.text and turn.usage.input > 100
    assert not any(round.retries or round.scripted for round in turn.rounds)


def test_structured_output_from_a_real_model(protocol):
    chat = Chat("local/smollm2-135m", protocol=protocol, max_tokens=100)
    assert chat.ask("Alice is 30 years old.", schema=Person).value == Person("Alice", 30)


def test_the_local_model_in_a_kernel_survives_an_interrupt(kernel):
    kernel.ok("%chat local/smollm2-135m")
    kernel.ok("%%tools\ndef add(a: int, b: int):\n    'Add two numbers.'\n    return a + b")
    sleeping = kernel.send("print(1, flush=True); import time; time.sleep(60)")
    kernel.finish(
        sleeping, watch=lambda kind, _: kind == "stream" and kernel.manager.interrupt_kernel()
    )
    ran = kernel.ok("%%ask --choice add\nWhat is 17 plus 25?")
    assert ran.turn.calls[0].content == "42" and len(ran.outputs) == 1


def test_choice_none_gets_words_from_a_real_model():
    turn = Chat("local/smollm2-135m", [get_weather], max_tokens=30).ask(
        "Is it hot in Lima?", "none"
    )
    assert turn.text.strip() and "tool_call" not in turn.text


def test_a_forced_call_has_no_prose_before_it(protocol):
    chat = Chat("local/smollm2-135m", [get_weather], protocol=protocol, max_tokens=40)
    chat.ask("Say hello.", "none")
    turn = chat.ask("Write a long poem about the sea.", "required")
    assert [call.name for call in turn.rounds[0].calls] == ["get_weather"]
    assert turn.rounds[0].text == ""


def test_a_profiled_table_a_long_result_and_a_reply_fit_the_smallest_context(make, provider):
    numbers = np.random.default_rng(0).normal(size=(50_000, 40))
    orders = pd.DataFrame(numbers).add_prefix("amount_")

    def query(text: str):
        """Run one query."""
        return orders.head(500)

    max_result = Chat("local").plan(Options()).max_result
    chat = make(call("query", text="from orders"), "Done.", tools=[query], max_result=max_result)
    chat.ask("What do the orders come to?", variables={"orders": orders})

    # The 135M has the 1.7B's tokenizer, which spends a token on every digit.
    server = local.serve("local/smollm2-135m", lambda *_: None)
    tokens = httpx.post(
        server.url.replace("/v1", "/tokenize"),
        headers={"Authorization": f"Bearer {server.key}"},
        json={"content": json.dumps(provider.requests[-1].body)},
        trust_env=False,
    ).json()["tokens"]
    assert max_result < len(tokens) < catalog.SMALL.context - 1024
