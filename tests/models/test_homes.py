"""Which names reach OpenAI, and the fixes that errors name. No named host is ever contacted."""

import tomllib
from pathlib import Path

import pytest

import nbtools
from nbtools import Chat, frontend
from nbtools.testing import Failure
from nbtools.util import fixes


@pytest.mark.parametrize(
    "name",
    ["gpt-6", "GPT-4o", "o5", "o4-mini", "ft:gpt-4.1:acme::x1", "chatgpt-4o-latest", "codex-mini", "openai/new"],
)  # fmt: skip
def test_openais_names_pass(name):
    assert Chat(name).route.endpoint.host == "api.openai.com"


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("locl", "Did you mean local?"),
        ("smollm2-1.7b", "local/smollm2-1.7b?"),
        ("Ollama", "ollama/NAME"),
        ("olama", "Did you mean ollama/NAME?"),
        ("deepseek-chat", "deepseek/deepseek-chat?"),
        ("ｑｗｅｎ-plus", "qwen/qwen-plus?"),
        ("glm-4.6", "zhipu/glm-4.6?"),
        ("doubao-seed-2", "ark/doubao-seed-2?"),
        ("MiniMax-M2", "minimax/MiniMax-M2?"),
        ("grok-4", "xai/grok-4?"),
        ("us.anthropic.claude-x-v1:0", "bedrock/us.anthropic.claude-x-v1:0?"),
        ("accounts/fireworks/models/x", "fireworks/accounts/fireworks/models/x"),
        ("meta-llama/Llama-4", "huggingface/meta-llama/Llama-4"),
        ("kimi", "kimi/NAME"),
        ("bad.gguf", "local/bad.gguf"),
        ("models/gpt-4.gguf", "local/models/gpt-4.gguf"),
        ("gpt-oss:20b", "ollama/gpt-oss:20b?"),
        ("gpt-oss-120b", "--base-url URL"),
        ("gpt5", "gpt-5?"),
        ("olmo2", "--base-url URL"),
        ("local/smolm2", "Did you mean local/smollm2"),
    ],
)
def test_other_names_are_refused_and_change_nothing(name, fix, monkeypatch):
    chat = Chat("gpt-5.5")
    for choose in (chat.configure, chat.route.model, Chat):
        with pytest.raises(nbtools.ConfigError) as refusal:
            choose(name)
        assert fix in str(refusal.value) and "\n" not in str(refusal.value)
    assert chat.model == "gpt-5.5"
    assert Chat(name, base_url="https://gw.test").route.endpoint.host == "gw.test"
    if not name.startswith("local/"):
        monkeypatch.setenv("OPENAI_BASE_URL", "https://gw.test")
        assert Chat(name).route.endpoint.host == "gw.test"


def test_dropping_a_base_url_does_not_move_its_model_to_openai():
    chat = Chat("private", base_url="https://gw.test")
    with pytest.raises(nbtools.ConfigError):
        chat.base_url = None
    assert chat.route.endpoint.host == "gw.test"


def test_a_key_or_a_variable_in_the_wrong_place():
    with pytest.raises(nbtools.ConfigError, match="looks like a key") as refusal:
        Chat("sk-made-up")
    assert "made-up" not in str(refusal.value)
    with pytest.raises(nbtools.ConfigError, match="base URL"):
        Chat("m", base_url="$BASE")


@pytest.mark.parametrize(
    "failure", [Failure(401), Failure(403), Failure(402), Failure(400, "API key not valid")]
)
def test_a_typed_key_that_fails_is_asked_for_again(make, provider, monkeypatch, failure):
    answers = ["typed-first", "typed-second"]
    monkeypatch.setattr(frontend, "ask_key", lambda _: answers.pop(0))
    chat = make(failure, "hi", key_env="UNSET_VARIABLE")
    with pytest.raises(nbtools.RequestError) as refusal:
        chat.ask("?")
    assert "UNSET_VARIABLE" not in str(refusal.value)
    assert chat.ask("?").text == "hi"
    assert provider.requests[-1].headers["authorization"] == "Bearer typed-second"


def test_the_extras_that_fixes_name_are_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extra, requirements in fixes.EXTRAS.items():
        assert requirements == project["optional-dependencies"][extra]
