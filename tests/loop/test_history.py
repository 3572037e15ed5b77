"""Whatever happens in a chat, its history is one that a strict server and the SDKs accept."""

import contextlib
import json
import random
from collections.abc import Iterable

import anthropic
import openai
import PIL.Image
import pydantic
import pytest
from conftest import PROTOCOLS

import nbtools
from nbtools import Chat, tool
from nbtools.record import saved
from nbtools.testing import Failure, Provider, Raw, Reply, call


def echo(text: str = ""):
    return text


def picture():
    return PIL.Image.new("RGB", (2, 2))


def stop():
    raise KeyboardInterrupt


class Answer(pydantic.BaseModel):
    n: int


def step(rng):
    calls = [
        call("echo", text=rng.choice(["", " ", "北京"])), call("echo", "{"), call("echo", text=1),
        call("天气 ?"), call("picture"), call("stop"), call("Answer", n=1), call("Answer"),
    ]  # fmt: skip
    if rng.random() < 0.1:
        return Failure(rng.choice([400, 500]))
    return Reply(
        rng.choice(["", "\n", "Hi."]), rng.sample(calls, rng.choice([0, 0, 1, 1, 3])),
        reasoning=rng.choice(["", "hm"]), cut=rng.random() < 0.05,
        stop=rng.choice([None] * 8 + ["length", "refusal", "pause"]),
    )  # fmt: skip


@pytest.mark.parametrize("seed", range(25))
def test_any_sequence_gives_a_history_that_is_accepted(seed, no_backoff):
    rng = random.Random(seed)
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(Provider(default=lambda _: step(rng), bind_thinking=True))
            for _ in "ab"
        ]
        chat = Chat(
            "m",
            [echo, picture, tool(stop, parallel=False)],
            base_url=servers[0].url,
            protocol="messages",
        )
        for number in range(25):
            match rng.randrange(14):
                case 0 | 1:
                    chat.configure(base_url=rng.choice(servers).url, protocol=rng.choice(PROTOCOLS))
                case 2:
                    chat.system = rng.choice([None, "A", "B"])
                case 3:
                    chat.tools.add(echo, name=f"extra{number}")
                case 4:
                    del chat.turns[rng.randrange(len(chat.turns) + 1) :]
                case 5:
                    chat.restore(
                        [saved.load(saved.dump(turn)) for turn in chat.turns[rng.randrange(2) :]]
                    )
                case 6:
                    chat.stream = not chat.stream
            schema = rng.choice([None, None, Answer])
            choice = rng.choice(["auto", "auto", "required", "echo", "auto" if schema else "none"])
            try:
                chat.ask(f"Question {number}", choice, rng.choice([1, 3]), schema)
            except nbtools.RequestError as error:
                assert "scripted failure" in error.message or "cut off" in error.message
            except nbtools.ModelError as error:
                assert schema or choice not in ("auto", "none"), error
            except KeyboardInterrupt:
                assert "stop" in [c.name for c in chat.turns[-1].calls if c.status == "interrupted"]
            assert chat.turns[-1].question == f"Question {number}"
        assert [why for server in servers for why in server.refusals] == []
        assert sum(len(server.requests) for server in servers) >= 25


def test_reasoning_goes_back_to_its_own_endpoint_and_no_other(make, provider, protocol):
    chat = make(
        Reply(calls=[call("echo", text="kept")], reasoning="my secret plan"),
        "a",
        "b",
        "c",
        tools=[echo],
        protocol=protocol,
    )
    assert chat.ask("?").rounds[0].reasoning == "my secret plan"
    with Provider(default="ok") as other:
        for changed in PROTOCOLS:
            chat.configure(base_url=other.url, protocol=changed)
            chat.ask("elsewhere")
        assert all(
            b"secret plan" not in r.raw and r.raw.count(b"kept") == 2 for r in other.requests
        )
        assert other.refusals == []
    chat.configure("another-model", base_url=provider.url, protocol=protocol)
    chat.ask("same host")
    chat.configure("scripted", protocol=protocol)
    chat.ask("back")
    assert [b"secret plan" in request.raw for request in provider.requests] == [
        False,
        True,
        False,
        True,
    ]


def test_odd_ids_stay_at_home_and_are_made_legal_elsewhere(make, provider):
    calls = [{"id": "functions.echo:0", "function": {"name": "echo", "arguments": "{}"}}]
    chat = make(
        Raw(json.dumps({"choices": [{"message": {"tool_calls": calls}}]})), "a", "b", tools=[echo]
    )
    chat.ask("?")
    chat.protocol = "messages"
    chat.ask("?")
    assert [b"functions.echo:0" in request.raw for request in provider.requests] == [
        False,
        True,
        False,
    ]


REQUESTS = {
    "chat": openai.types.chat.completion_create_params.CompletionCreateParamsStreaming,
    "responses": openai.types.responses.response_create_params.ResponseCreateParamsStreaming,
    "messages": anthropic.types.message_create_params.MessageCreateParamsStreaming,
}


def drained(value):
    """The SDKs' types are Iterables, which pydantic checks only as they are read."""
    if isinstance(value, dict):
        return {key: drained(item) for key, item in value.items()}
    return (
        [drained(item) for item in value]
        if isinstance(value, Iterable) and not isinstance(value, str)
        else value
    )


def test_our_requests_fit_the_official_sdks_types(make, provider, protocol):
    first = Reply(
        "Looking.",
        [call("echo", text="a"), call("picture"), call("echo", text=1)],
        reasoning="" if protocol == "chat" else "hm",
    )
    chat = make(
        first, "Done.", call("Answer", n=1), call("echo"), "Out.", tools=[echo, picture],
        protocol=protocol, system="S", max_tokens=100, effort="low",
    )  # fmt: skip
    chat.ask("?", choice="echo"), chat.ask("?", schema=Answer), chat.ask("?", max_rounds=1)
    adapter = pydantic.TypeAdapter(REQUESTS[protocol])
    for request in provider.requests:
        # Equality also shows that no field was unknown, and so dropped.
        assert drained(adapter.validate_python(request.body)) == request.body


def test_a_chat_saves_loads_and_exports(make, provider, protocol, tmp_path):
    first = Reply(calls=[call("picture"), call("echo", text="北京")], reasoning="hm")
    chat = make(first, "a", "b", "b", tools=[echo, picture], protocol=protocol, system="S")
    chat.ask("?")
    chat.save(tmp_path / "聊天.json")
    loaded = Chat.load(
        tmp_path / "聊天.json",
        "scripted",
        base_url=provider.url,
        tools=[echo, picture],
        protocol=protocol,
    )
    exported = loaded.export()
    chat.ask("next"), loaded.ask("next")
    assert provider.requests[-1].raw == provider.requests[-2].raw
    sent = provider.requests[-1].body
    history = "input" if protocol == "responses" else "messages"
    assert exported == {name: sent[name] for name in exported} | {history: sent[history][:-1]}
    assert Chat.load(tmp_path / "聊天.json").model is None
    with pytest.raises(nbtools.RecordError, match="notebook"):
        chat.save(tmp_path / "mine.ipynb")
