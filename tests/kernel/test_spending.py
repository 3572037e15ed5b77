"""Limits and prices through the magics, in a real kernel."""

import pytest

from nbtools.testing import Reply

ANSWER = Reply("Done.", usage=(1000, 100, 0))


def test_limits_from_setting_to_lifting(kernel, provider):
    provider.add(*[ANSWER] * 3)
    shown = kernel.ok("%chat --cost-limit $0.20 --token-limit 1，000，000 --price 80， 200").text
    assert "$80 in, $200 out for a million tokens" in shown
    assert "$0.00 of $0.2 · 0 of 1,000,000 tokens" in shown
    for _ in range(2):
        ran = kernel.ok("%%ask\nHello?", "a")
    assert "≈$0.10" in ran.text
    assert ran.turn.usage.cost == pytest.approx(0.1)
    assert "$0.20 of $0.2 · 2,200 of 1,000,000 tokens" in kernel.ok("%chat --reset").text
    assert "BudgetError" in kernel.run("%%ask\nAgain?", "b").error

    assert "--token-limit takes" in kernel.run("%chat other --cost-limit 9 --token-limit x").error
    assert "of $0.2 " in kernel.ok("%chat").text
    kernel.ok("%config NBTools.cost_limit = None")
    assert "No price" not in kernel.ok("%%ask\ngo on", "c").text
    assert "$0.30 · 3,300 tokens" in kernel.ok("%chat --token-limit none\n%chat").text

    kernel.ok("%chat --cost-limit 5")
    assert "No price is known for other" in kernel.run("%%ask --model other\nHi", "d").error
    assert "Price" not in kernel.ok("%chat other").text
    assert "$1 in, $2 out" in kernel.ok("%config NBTools.price = (1, 2)\n%chat").text
    assert len(provider.requests) == 3


def test_an_interrupted_stream_is_counted(kernel, provider):
    provider.add(Reply("word " * 80 + "end", stall=True))
    kernel.ok("%chat --price 80,200")
    interrupted = []

    def interrupt(_, content):
        if not interrupted and "word end" in str(content):
            interrupted.append(True)
            kernel.manager.interrupt_kernel()

    usage = kernel.run("%%ask\nHello?", "a", watch=interrupt).turn.usage
    assert (usage.output, usage.estimated) == (101, True)
    assert usage.cost > 0.02
    assert f"{usage.tokens} tokens · partly estimated" in kernel.ok("%chat").text


def test_the_answer_is_shown_before_the_list_is_loaded_and_the_record_has_the_cost(kernel):
    pytest.importorskip("genai_prices")
    kernel.ok("""
import httpx, os
from nbtools.models import connections
choice = {"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
reply = {"choices": [choice], "usage": {"prompt_tokens": 10**6, "completion_tokens": 10**5}}
transport = httpx.MockTransport(lambda _: httpx.Response(200, json=reply))
connections.new_client = lambda _: httpx.Client(transport=transport)
os.environ["GATE_KEY"] = "a-key-for-the-mock"
%chat gpt-4o --base-url https://gw.test --key-env GATE_KEY
""")
    ran = kernel.ok("%%ask\nHi", "a")
    pages = [str(each["content"]) for each in ran.messages if "Hello." in str(each["content"])]
    assert "≈$" not in pages[0]
    assert "≈$3.50" in ran.text
    assert ran.turn.usage.cost == 3.5
