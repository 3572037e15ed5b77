"""Limits on spending, against the scripted provider."""

import json
import threading
import time

import pytest

from nbtools import BudgetError, Chat, ConfigError, RequestError, tool
from nbtools.record import saved
from nbtools.testing import Failure, Raw, Reply, call, search

# At this price, a reply with this usage costs ten cents.
PRICE = (80, 200)
DIME = (1000, 100, 0)
ANSWER = Reply("Done.", usage=DIME)


def whole(usage=None, text="Hello there, you."):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return Raw(json.dumps({"choices": [choice], "usage": usage}))


@pytest.mark.parametrize(("setting", "limit"), [("cost_limit", 0.2), ("token_limit", 2200)])
def test_a_turn_stops_at_the_limit_and_goes_on_once_it_is_raised(
    make, provider, protocol, setting, limit
):
    sent = []

    def mail(to: str) -> str:
        sent.append(to)
        return f"sent to {to}"

    steps = [Reply(calls=[call("mail", to=to)], usage=DIME) for to in "ab"]
    chat = make(*steps, ANSWER, tools=[mail], price=PRICE, protocol=protocol, **{setting: limit})
    with pytest.raises(BudgetError, match=f"--{setting.replace('_', '-')}") as raised:
        chat.ask("Mail them.")
    assert len(provider.requests) == 2
    assert raised.value.turn.usage.cost == pytest.approx(0.2)
    assert raised.value.turn.rounds[-1].live.exchange is None

    setattr(chat, setting, limit * 2)
    assert chat.ask("go on").text == "Done."
    assert sent == ["a", "b"]
    assert b"sent to b" in provider.requests[-1].raw
    assert chat.spent.cost == pytest.approx(0.3)


def test_nothing_is_given_back(make, provider, cache):
    chat = make(*[ANSWER] * 10, price=PRICE, cost_limit=1)
    chat.map(list("abcdefg"))
    chat.ask("One")
    chat.turns.pop()
    chat.ask("Two")
    chat.reset()
    chat.model = "another"
    chat.price = PRICE
    chat.ask("Three")
    with pytest.raises(BudgetError, match=r"\$1.00 of its cost_limit of \$1,"):
        chat.ask("Four")
    assert (len(provider.requests), chat.spent.tokens, chat.usage.tokens) == (10, 11_000, 1100)


def test_loaded_turns_keep_their_cost_and_are_not_charged(make, provider, tmp_path):
    chat = make(ANSWER, ANSWER, price=PRICE)
    chat.ask("One")
    chat.save(tmp_path / "chat.json")
    later = Chat.load(
        tmp_path / "chat.json", "scripted", base_url=provider.url, price=(8, 20), cost_limit=0.05
    )
    later.ask("Two")
    assert [turn.usage.cost for turn in later.turns] == pytest.approx([0.1, 0.01])
    assert later.spent.cost == pytest.approx(0.01)


def test_an_unknown_price_is_refused_before_anything_is_sent(make, provider):
    chat = make(ANSWER, cost_limit=5)
    with pytest.raises(BudgetError, match="--price IN,OUT"):
        chat.ask("?")
    assert provider.requests == []
    chat.price = (0, 0)
    chat.cost_limit = 0
    assert chat.ask("?").usage.cost == 0


def test_a_price_belongs_to_one_model_at_one_host(make, provider):
    chat = make(ANSWER, price=PRICE, cost_limit=5)
    chat.model = "dearer"
    assert chat.price is None
    with pytest.raises(BudgetError, match="dearer"):
        chat.ask("?")
    chat.configure("scripted", base_url="https://elsewhere.test")
    assert chat.price is None
    chat.base_url = provider.url
    assert chat.ask("?").usage.cost == pytest.approx(0.1)


def test_a_price_waits_for_the_first_model():
    chat = Chat(price=PRICE)
    chat.model = "gpt-a"
    assert chat.price[:2] == PRICE
    chat.model = "gpt-b"
    assert chat.price is None


def test_searches_need_a_price(make, provider):
    from nbtools.builtin import web_search

    found = Reply("Yes.", searches=[search("q", {"https://example.com/": "A"})], usage=DIME)
    chat = make(found, tools=[web_search], protocol="messages", price=PRICE, cost_limit=5)
    with pytest.raises(BudgetError, match="--price 80,200,search=USD"):
        chat.ask("?")
    assert provider.requests == []
    chat.price = "80,200,search=0.01"
    assert chat.ask("?").usage.cost == pytest.approx(0.11)


@pytest.mark.parametrize(
    ("usage", "estimated"),
    [(None, True), ({"prompt_tokens": 7}, True), ({"prompt_tokens": 7, "completion_tokens": 5}, False)],
)  # fmt: skip
def test_usage_that_is_left_out_is_estimated(make, provider, usage, estimated):
    turn = make(whole(usage), price=PRICE).ask("word " * 400)
    assert turn.usage.input == 7 if usage else 500 < turn.usage.input < 560
    assert (turn.usage.output, turn.usage.estimated) == (5, estimated)
    assert saved.load(saved.dump(turn)).usage == turn.usage
    assert ("estimated" in turn._repr_mimebundle_()["text/plain"]) == estimated


def test_an_image_is_not_counted_by_its_bytes(make, tmp_path):
    from PIL import Image

    Image.effect_noise((600, 600), 80).save(tmp_path / "noise.png")
    turn = make(whole()).ask("What is this?", attach=tmp_path / "noise.png")
    assert 1500 < turn.usage.input < 1700


def test_an_attempt_that_broke_off_is_counted_with_its_retry(make, protocol, no_backoff):
    chat = make(Failure(500), Reply("word " * 80, cut=True), ANSWER, protocol=protocol, price=PRICE)
    usage = chat.ask("?").usage
    assert (usage.output, usage.estimated) == (200, True)
    assert 1000 < usage.input < 1100
    assert chat.spent.tokens == usage.tokens
    assert chat.spent.cost == pytest.approx(usage.cost)


def test_a_retry_does_not_pass_the_limit(make, provider, no_backoff):
    chat = make(Reply("word " * 80, cut=True), ANSWER, token_limit=100)
    with pytest.raises(BudgetError):
        chat.ask("?")
    assert len(provider.requests) == 1


def test_a_refused_request_costs_nothing_and_one_left_waiting_does(make):
    chat = make(Failure(400), Reply("Late.", delay=1), retries=0, stream=False)
    with pytest.raises(RequestError):
        chat.ask("?")
    assert chat.spent.tokens == 0
    chat.timeout = 0.2
    with pytest.raises(RequestError, match="silent"):
        chat.ask("?")
    assert chat.spent.input > 0
    assert chat.spent.estimated


@pytest.mark.parametrize("limit", [{"cost_limit": 3.05}, {"token_limit": 33_500}])
def test_a_map_passes_its_limit_by_one_request_at_most(make, provider, cache, limit):
    chat = make(*[Reply("Done.", usage=DIME, delay=0.01)] * 60, price=PRICE, **limit)
    prompts = [f"Row {number}" for number in range(60)]
    with pytest.raises(BudgetError):
        chat.map(prompts, concurrency=32)
    assert len(provider.requests) == 31
    assert sum(turn.ended_well for turn in chat.last_map) == 31

    chat.cost_limit = chat.token_limit = None
    assert [turn.text for turn in chat.map(prompts, concurrency=32)] == ["Done."] * 60
    assert len(provider.requests) == 60


def test_a_limit_lets_the_calls_that_are_running_finish(make, provider, cache):
    sent = []

    @tool(parallel=True)
    def mail(to: str) -> str:
        if to == "slow":
            # It goes on until the other row has been refused.
            deadline = time.monotonic() + 20
            while not any(turn.status == "failed" for turn in chat.last_map):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            time.sleep(0.1)
        sent.append(to)
        return "sent"

    steps = [Reply(calls=[call("mail", to=to)], usage=DIME) for to in ("slow", "quick")]
    chat = make(*steps, ANSWER, ANSWER, tools=[mail], token_limit=2200)
    with pytest.raises(BudgetError):
        chat.map(["a", "b"])
    assert [turn.calls[0].status for turn in chat.last_map] == ["ok", "ok"]

    chat.token_limit = None
    assert [turn.text for turn in chat.map(["a", "b"])] == ["Done."] * 2
    assert (sent, len(provider.requests)) == (["quick", "slow"], 4)


def test_far_from_its_limit_a_map_keeps_its_workers_busy(make, cache):
    together = threading.Barrier(8, timeout=20)

    def with_the_others(_):
        together.wait()
        return ANSWER

    chat = make(ANSWER, *[with_the_others] * 8, price=PRICE, cost_limit=100)
    assert all(turn.ended_well for turn in chat.map(list("abcdefghi"), concurrency=8))


@pytest.mark.parametrize("bad", [{"cost_limit": -1}, {"cost_limit": float("nan")}, {"token_limit": 0.5}])  # fmt: skip
def test_a_bad_limit_is_refused(bad):
    with pytest.raises(ConfigError, match="_limit must be"):
        Chat(**bad)
