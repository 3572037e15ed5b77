"""Ollama cuts a long request in silence, and no answer to such a request may be shown."""

import json
import random

import httpx
import pytest

from nbtools import Chat, ContextError
from nbtools.loop.fitting import Fitter
from nbtools.models import connections
from nbtools.testing import Ollama, Reply, call

WORDS = [
    "the",
    "quarterly",
    "refunds",
    "of",
    "each",
    "region",
    "grew",
    "12",
    "345",
    "while",
    "北京",
    "sales",
    "fell,",
    "sharply",
]


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def report(words: int):
    return prose(words)


def chat_on(server, **settings):
    return Chat("qwen3", base_url=server.url, tools=[report], **settings)


@pytest.mark.parametrize("needs_question", [False, True], ids=["answers", "fails"])
def test_a_reply_to_a_lost_question_is_withdrawn(stream, needs_question):
    def answer(request):
        return "Read." if "cut to fit" in request.results[0] else "Made up."

    steps = call("report", words=3500), answer, answer
    with Ollama(*steps, model="qwen3", needs_question=needs_question) as server:
        chat = chat_on(server, stream=stream, max_result=100_000)
        turn = chat.ask("Sum up the report.")
        assert max(server.dropped) > 0 and server.dropped[-1] == 0
        assert turn.text == "Read." and turn.rounds[-1].shortening.context_tokens == 4096
        assert "Made up" not in str(turn._repr_mimebundle_())


def test_a_long_chat_loses_nothing_in_silence():
    sizes = random.Random(0)
    with Ollama(*["Fine."] * 200, model="qwen3", context=2048) as server:
        chat = chat_on(server)
        for index in range(60):
            assert chat.ask(prose(sizes.choice([3, 20, 150, 400]), index)).text == "Fine."
    assert chat.turns[-1].rounds[-1].shortening.summarized_turns and not any(server.dropped)


def test_an_answer_is_given_exactly_when_nothing_was_dropped(monkeypatch):
    # With no shortening, the context fills and the check alone stands between the user and a loss.
    monkeypatch.setattr(Fitter, "_shorten", lambda *_, **__: False)
    seen = set()
    for seed in range(25):
        sizes = random.Random(seed)
        with Ollama(*["Fine."] * 40, model="qwen3", context=2048) as server:
            chat = chat_on(server)
            for index in range(40):
                before = len(server.dropped)
                try:
                    chat.ask(prose(sizes.choice([3, 20, 150, 400]), index))
                except ContextError:
                    # A request that was refused unsent has no entry.
                    if server.dropped[before:] and not server.dropped[before]:
                        assert chat.turns[-2].usage.input > 1400
                        seen.add("full")
                    break
                assert server.dropped[before] == 0
                seen.add("recounted" if len(server.dropped) > before + 1 else "plain")
            else:
                pytest.fail("The context never filled.")
    assert seen >= {"plain", "recounted"}


def test_an_answer_that_outgrew_the_context():
    server = Ollama(Reply("Lost.", usage=(100, 5000, 0)), model="qwen3")
    with server, pytest.raises(ContextError, match="4,096 tokens"):
        chat_on(server).ask("Think hard.")


def test_a_request_that_cannot_fit_is_not_sent_until_the_context_is_larger():
    with Ollama("Hi.", "Read.", model="qwen3") as server:
        chat = chat_on(server)
        chat.ask("Hi")
        with pytest.raises(ContextError, match="OLLAMA_CONTEXT_LENGTH"):
            chat.ask(prose(6000))
        assert len(server.requests) == 1
        server.context = 32768
        assert chat.ask(prose(6000)).text == "Read."


def test_each_turn_records_the_context_by_which_its_results_were_cut():
    steps = [call("report", words=600), "Done."] * 2
    with Ollama(*steps, model="qwen3") as server:
        chat = chat_on(server)
        first, second = chat.ask("Go"), chat.ask("Again")
    assert (first.context_tokens, bool(first.calls[0].cut)) == (None, False)
    assert (second.context_tokens, bool(second.calls[0].cut)) == (4096, True)


def test_the_rows_of_a_map_record_what_was_known_when_it_began():
    with Ollama("A", "B", model="qwen3") as server:
        turns = chat_on(server).map(["a", "b"], concurrency=1)
    assert [turn.context_tokens for turn in turns] == [None, None]


@pytest.mark.parametrize(
    ("listing", "size"),
    [
        (json.dumps({"models": [{"name": "qwen3:latest", "context_length": 8192}]}), 8192),
        (json.dumps({"models": [{"name": "other:latest", "context_length": 8192}]}), None),
        (json.dumps({"models": [{"name": "qwen3:latest"}]}), None),
        ("404 page not found", None),
        ("[]", None),
    ],
)
def test_the_context_is_known_before_the_first_request(monkeypatch, listing, size):
    asked = []

    def answer(request):
        asked.append(str(request.url))
        return httpx.Response(200, text=listing)

    transport = httpx.MockTransport(answer)
    monkeypatch.setattr(connections, "new_client", lambda *_: httpx.Client(transport=transport))
    assert Chat("ollama/qwen3").route.model().context_tokens == size
    assert asked == ["http://localhost:11434/api/ps"]
