"""Each provider's spelling of a request. Hosts are only resolved, and never contacted."""

import json

import pytest

from nbtools import Chat
from nbtools.models import sources
from nbtools.models.endpoint import resolve
from nbtools.protocols import PROTOCOLS
from nbtools.protocols.base import Use
from nbtools.record import Setup
from nbtools.testing import Failure, Provider, Raw, call

OFF = {"thinking": {"type": "disabled"}}
ON = {"thinking": {"type": "enabled"}}
ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}
USUAL = ("model", "stream", "stream_options", "messages", "input", "store", "max_tokens")


def level(name):
    return {"reasoning_effort": name}


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


def fields(model, protocol=None, **setup):
    endpoint = resolve(model, None, protocol, sources.read())
    head = endpoint.protocol.head(endpoint.model, Setup(**setup), "auto", True, endpoint.quirks, {})
    body = json.loads(head + b"]}")
    if endpoint.protocol.name == "messages":
        body.pop("cache_control", None)
    return {key: value for key, value in body.items() if key not in USUAL}


def now():
    return "noon"


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("claude-haiku-4-5", "low", budget(2048)),
        ("claude-sonnet-4-20250514", "medium", budget(8192)),
        ("claude-haiku-5-5", " High", ADAPTIVE | {"output_config": {"effort": "high"}}),
        ("claude-opus-4-8", "minimal", ADAPTIVE | {"output_config": {"effort": "low"}}),
        ("claude-opus-4-8", "none", OFF),
        ("qwen/qwen-plus", "low", {"enable_thinking": True, "thinking_budget": 2048}),
        ("qwen-intl/qwen-plus", "none", {"enable_thinking": False}),
        ("qwen/qwen-plus", "hihg", level("hihg")),
        ("qwen/qwen-plus", None, {}),
        ("siliconflow/Qwen/Qwen3-8B", "none", {"enable_thinking": False}),
        ("deepseek/deepseek-flash", "none", OFF),
        ("deepseek/deepseek-flash", "max", level("max")),
        ("moonshot/kimi-k2.6", "high", ON),
        ("moonshot-cn/kimi-k3", "medium", level("high")),
        ("zhipu/glm-4.7", "low", ON),
        ("zhipu/glm-5.2", "none", OFF),
        ("zhipu/glm-5.3", "none", level("low")),
        ("ark/doubao-seed-2-1-pro-260628", "none", level("minimal")),
        ("minimax/MiniMax-M2", "low", budget(2048)),
        ("xai/grok-4.3", "none", level("none")),
        ("xai/grok-4.6", "none", level("low")),
        ("together/zai-org/GLM-5", "none", {"reasoning": {"enabled": False}}),
        ("fireworks/accounts/fireworks/models/glm-5p2", "high", level("high")),
        ("cerebras/gpt-oss-120b", "none", level("low")),
        ("mistral/mistral-small-latest", "low", level("high")),
        ("openrouter/anthropic/claude-opus-4.8", None, {"cache_control": {"type": "ephemeral"}}),
        ("openrouter/openai/gpt-5.5", None, {}),
    ],
)
def test_effort_and_caching(model, effort, expected):
    assert fields(model, effort=effort) == expected


def test_a_budget_leaves_room_for_the_answer():
    assert fields("claude-haiku-4-5", effort="high", max_tokens=4000) == budget(3000)


def test_azure_is_asked_for_encrypted_reasoning(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com")
    assert fields("azure/gpt", protocol="responses") == {"include": ["reasoning.encrypted_content"]}


def message(model, uses, native=None):
    quirks = resolve(model, None, None, sources.read()).quirks
    return PROTOCOLS["chat"].assistant("Hi", uses, native, quirks)[0]


def test_every_assistant_message_has_reasoning_where_that_is_needed():
    assert message("moonshot/kimi-k2.5", [])["reasoning_content"] == " "
    own = [{"reasoning_content": "Hm"}]
    assert message("deepseek/deepseek-flash", [], own)["reasoning_content"] == "Hm"


def test_glm_on_cerebras_gets_its_reasoning_in_tags():
    sent = message("cerebras/zai-glm-4.7", [], [{"reasoning": "Hm"}])
    assert sent == {"role": "assistant", "content": "<think>Hm</think>Hi"}


def test_gemini_gets_a_stand_in_only_for_a_missing_signature():
    own = {"extra_content": {"google": {"thought_signature": "abc"}}}
    for native, expected in [(None, "skip_thought_signature_validator"), (own, "abc")]:
        uses = [Use("a", "f", "{}", native), Use("b", "f", "{}", None)]
        first, second = message("gemini/gemini-3-pro", uses)["tool_calls"]
        assert first["extra_content"]["google"]["thought_signature"] == expected
        assert "extra_content" not in second


def test_a_gateway_that_wants_a_signature_gets_one():
    missing = Failure(400, "Function call is missing a thought_signature in functionCall parts.")
    with Provider(call("now"), missing, "Noon") as provider:
        assert Chat("m", base_url=provider.url, tools=[now]).ask("Time?").text == "Noon"
    assert b"skip_thought_signature_validator" in provider.requests[2].raw


def test_thinking_chunks_go_back():
    content = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
        {"type": "text", "text": "Hi"},
    ]
    draft = PROTOCOLS["chat"].draft(())
    draft.feed_body(json.dumps({"choices": [{"message": {"content": content}}]}))
    assert message("mistral/magistral", [], draft.finish().native)["content"] == content


@pytest.mark.parametrize(
    "refusal",
    [
        "max_tokens: 32000 > 4096, which is the maximum allowed number of output tokens",
        "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
        "This model's maximum context length is 32768 tokens. However, you requested 33000 tokens "
        "(1000 in the messages, 32000 in the completion).",
    ],
)
def test_the_usual_output_cap_is_lowered_if_refused(refusal):
    def reply(request):
        return Failure(400, refusal) if request.body["max_tokens"] > 4096 else "Hi"

    with Provider(default=reply) as provider:
        Chat("m", base_url=provider.url, protocol="messages").ask("Hello")
    assert [request.body["max_tokens"] for request in provider.requests] == [32_000, 8192, 4096]


def test_a_model_that_refuses_an_effort_gets_a_budget():
    refusal = Failure(400, "This model does not support the effort parameter.")
    with Provider(refusal, "Hi") as provider:
        Chat("m", base_url=provider.url, protocol="messages", effort="low").ask("Hello")
    assert provider.requests[1].body["thinking"] == budget(2048)["thinking"]
    assert "output_config" not in provider.requests[1].body


def test_thinking_tokens_are_counted():
    usage = {"output_tokens": 9, "output_tokens_details": {"thinking_tokens": 7}}
    body = {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn", "usage": usage}
    with Provider(Raw(json.dumps(body))) as provider:
        turn = Chat("m", base_url=provider.url, protocol="messages", stream=False).ask("Hello")
    assert turn.usage.reasoning == 7


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_tools_of_extra_body_join_the_users(protocol):
    extra_body = {"tools": [{"type": "hosted", "name": "theirs"}]}
    with Provider("Hi", strict=False) as provider:
        chat = Chat("m", base_url=provider.url, protocol=protocol, extra_body=extra_body)
        chat.tools.add(now)
        chat.ask("Hello")
    assert provider.requests[0].tools == ["now", "theirs"]


def test_a_call_at_the_round_limit_that_groq_rejects_is_corrected():
    rejected = Failure(400, "Tool choice is none, but model called a tool", "tool_use_failed")
    with Provider(call("now"), rejected, "Noon") as provider:
        turn = Chat("m", base_url=provider.url, tools=[now]).ask("Time?", max_rounds=1)
    assert (turn.status, turn.text) == ("limit", "Noon")
    assert "Call no tool" in provider.requests[2].question
