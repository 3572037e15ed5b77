"""Prices as users give them, and list prices. No named host is ever contacted."""

import copy
import pickle
import random
import subprocess
import sys
from datetime import UTC, datetime

import httpx
import pytest
from test_endpoints import HELLO, KEY
from test_hosts import gateway  # noqa: F401

from nbtools import Chat, ConfigError, Usage
from nbtools.models import price_list, prices
from nbtools.models.prices import Price
from nbtools.util import amounts


@pytest.mark.parametrize(
    "given",
    [(0.5, 15), [0.5, 15.0], {"input": 0.5, "output": 15}, "0.5,15", "$0.50, $15", "０．５，１５", ".5/15", "0.5 15", "(0.5、15)"],
)  # fmt: skip
def test_a_price_as_people_give_it(given):
    assert prices.read(given) == Price(0.5, 15)


@pytest.mark.parametrize(
    "given",
    [3, "3", "", "0,5,1,5", "3,15,1", (3,), (-1, 2), (3, None), (True, 1), (float("nan"), 1), "¥3,¥15", "3,15,cache=1", {"input": 3}],
)  # fmt: skip
def test_a_price_with_no_plain_reading_is_refused(given):
    with pytest.raises(ConfigError, match="--price 3,15"):
        prices.read(given)


def test_amounts_as_people_type_them():
    for text in ("2", "$2", "＄２", "2.00", "2$", "US$2", "2 USD", "2美元"):
        assert amounts.read_dollars(text) == 2
    for text in (
        "200000",
        "200,000",
        "200，000",
        "200_000",
        "200k",
        "200 K",
        "0.2M",
        "20万",
        "2e5",
    ):
        assert amounts.read_tokens(text) == 200_000
    for text in ("1,5", "0,500", "-2", "€2", "2元", "nan", "inf", ""):
        assert amounts.read_dollars(text) is None
    for text in ("200.000", "1.5", "1,5k", "$2", "0.0001k"):
        assert amounts.read_tokens(text) is None


def test_a_sum_is_unknown_if_any_part_that_used_something_is():
    assert (Usage() + Usage(1, 1, cost=2.0) + Usage(1, 1, cost=1.0)).cost == 3
    assert (Usage(1, 1) + Usage(1, 1, cost=2.0)).cost is None


def test_a_deferred_cost_is_like_any_other():
    def deferred():
        return Usage(1, 1).deferred(lambda: 0.5)

    assert sum((deferred() for _ in range(20_000)), Usage()).cost == 10_000
    for same in (deferred(), copy.deepcopy(deferred()), pickle.loads(pickle.dumps(deferred()))):
        assert same + Usage() == Usage(1, 1, cost=0.5)


def test_list_prices_agree_with_the_package():
    package = pytest.importorskip("genai_prices")
    chance = random.Random(1)
    now = datetime.now(UTC)
    hosts = ["api.openai.com", "api.anthropic.com", "api.deepseek.com", "api.x.ai", "openrouter.ai"]
    compared = 0
    for host in [*hosts, "generativelanguage.googleapis.com", "api.perplexity.ai"]:
        where = {"provider_api_url": f"https://{host}", "genai_request_timestamp": now}
        provider = package.data_snapshot.get_snapshot().find_provider(None, None, f"https://{host}")
        for model in provider.models:
            size = chance.choice([5000, 400_000])
            price = price_list.find(model.id, host, size, now)
            if price is None or not provider.find_model(model.id):
                continue
            usage = Usage(size, 900, 1000, 500, 300, searches=2 if price.search else 0)
            theirs = package.Usage(
                input_tokens=size,
                output_tokens=900,
                cache_read_tokens=1000,
                cache_write_tokens=500,
                output_reasoning_tokens=300,
                web_searches=usage.searches,
            )
            expected = package.calc_price(theirs, model.id, **where).total_price
            assert price.of(usage) == pytest.approx(float(expected)), model.id
            compared += 1
    assert compared > 200


def test_a_list_price_keeps_a_limit(gateway):  # noqa: F811
    pytest.importorskip("genai_prices")
    usage = {"prompt_tokens": 10**5, "completion_tokens": 10**4}
    paths = gateway(lambda _: httpx.Response(200, json=HELLO | {"usage": usage}))
    chat = Chat("gpt-4o", protocol="chat", api_key=KEY, cost_limit=0.3)
    assert chat.ask("?").usage.cost == pytest.approx(0.35)
    with pytest.raises(Exception, match="spent"):
        chat.ask("?")
    assert len(paths) == 1


def test_the_list_is_imported_only_once_a_cost_is_read():
    pytest.importorskip("genai_prices")
    reply = HELLO | {"usage": {"prompt_tokens": 10**6, "completion_tokens": 10**5}}
    program = f"""
import sys, httpx, nbtools
from nbtools.models import connections
transport = httpx.MockTransport(lambda _: httpx.Response(200, json={reply!r}))
connections.new_client = lambda _: httpx.Client(transport=transport)
sys.addaudithook(lambda event, _: event == "socket.connect" and sys.exit("connected"))
chat = nbtools.Chat("gpt-4o", base_url="https://gw.test", api_key={KEY!r})
turns = [chat.ask("?"), chat.ask("?")]
print(chat.usage.tokens, chat.spent.tokens, "genai_prices" in sys.modules)
print(turns[0].usage.cost, chat.usage.cost, chat.spent.cost)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "2200000 2200000 False\n3.5 7.0 7.0\n", ran.stderr
