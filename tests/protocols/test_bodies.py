"""The head of a request, byte for byte, and what else a protocol owns."""

import json

import pytest

from nbtools.errors import ConfigError
from nbtools.protocols import PROTOCOLS, named
from nbtools.protocols.base import demand, forces, names_tool
from nbtools.record import Definition, Setup

TOOLS = (Definition("f", "Doc", {"type": "object"}), Definition("g", "", {"type": "object"}))
FULL = Setup("S", TOOLS, max_tokens=50, temperature=0.0, effort="low")
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def body(protocol, setup=FULL, choice="auto", stream=True, quirks=(), **extra_body):
    head = PROTOCOLS[protocol].head("m", setup, choice, stream, frozenset(quirks), extra_body)
    return json.loads(head + b"]}")


HEADS = {
    "chat": '{"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":50,"temperature":0.0,"reasoning_effort":"low","tool_choice":{"type":"function","function":{"name":"f"}},"tools":[{"type":"function","function":{"name":"f","description":"Doc","parameters":{"type":"object"}}},{"type":"function","function":{"name":"g","parameters":{"type":"object"}}}],"messages":[',
    "messages": '{"model":"m","stream":true,"max_tokens":50,"temperature":0.0,"thinking":{"type":"adaptive","display":"summarized"},"output_config":{"effort":"low"},"cache_control":{"type":"ephemeral"},"system":"S","tool_choice":{"type":"tool","name":"f"},"tools":[{"name":"f","description":"Doc","input_schema":{"type":"object"}},{"name":"g","input_schema":{"type":"object"}}],"messages":[',
    "responses": '{"model":"m","stream":true,"store":false,"max_output_tokens":50,"temperature":0.0,"reasoning":{"effort":"low","summary":"auto"},"tool_choice":{"type":"function","name":"f"},"tools":[{"type":"function","name":"f","description":"Doc","parameters":{"type":"object"},"strict":false},{"type":"function","name":"g","parameters":{"type":"object"},"strict":false}],"input":[',
}


@each_protocol
def test_a_full_head(protocol):
    assert (
        PROTOCOLS[protocol].head("m", FULL, "f", True, frozenset(), {}).decode() == HEADS[protocol]
    )


@pytest.mark.parametrize(
    ("protocol", "rest"),
    [
        ("chat", {"messages": []}),
        ("messages", {"max_tokens": 8192, "cache_control": {"type": "ephemeral"}, "messages": []}),
        ("responses", {"store": False, "input": []}),
    ],
)
def test_what_is_unset_is_not_sent(protocol, rest):
    assert body(protocol, Setup(), "none", stream=False) == {"model": "m", "stream": False} | rest


@pytest.mark.parametrize(
    ("protocol", "required", "none"),
    [
        ("chat", "required", "none"),
        ("messages", {"type": "any"}, {"type": "none"}),
        ("responses", "required", "none"),
    ],
)
def test_choices(protocol, required, none):
    assert "tool_choice" not in body(protocol)
    assert body(protocol, choice="required")["tool_choice"] == required
    assert body(protocol, choice="none")["tool_choice"] == none


@each_protocol
def test_a_choice_that_cannot_be_named_narrows_the_offer(protocol):
    quirks = ["no_named_choice"]
    only_g = Setup(tools=TOOLS[1:])
    assert body(protocol, Setup(tools=TOOLS), "g", quirks=quirks) == body(
        protocol, only_g, "required"
    )
    assert body(protocol, choice="none", quirks=quirks).keys().isdisjoint(["tools", "tool_choice"])
    assert body(protocol, quirks=quirks) == body(protocol)


@pytest.mark.parametrize(
    ("protocol", "quirk", "changes"),
    [
        ("chat", "max_completion_tokens", {"max_tokens": None, "max_completion_tokens": 50}),
        ("chat", "no_stream_options", {"stream_options": None}),
        ("chat", "effort_none", {"reasoning_effort": "none"}),
        ("messages", "no_cache_control", {"cache_control": None}),
        ("messages", "no_thinking_option", {"thinking": None}),
        ("responses", "no_thinking_option", {"reasoning": {"effort": "low"}}),
    ],
)
def test_a_quirk_changes_only_its_own_fields(protocol, quirk, changes):
    expected = {k: v for k, v in (body(protocol) | changes).items() if v is not None}
    assert body(protocol, quirks=[quirk]) == expected


@each_protocol
def test_extra_body_adds_replaces_and_removes(protocol):
    sent = body(protocol, seed=1, model="other", temperature=None)
    assert (sent["seed"], sent["model"], "temperature" in sent) == (1, "other", False)


def test_paths_and_headers():
    assert {name: (p.path, dict(p.headers), p.key_headers) for name, p in PROTOCOLS.items()} == {
        "chat": ("/chat/completions", {}, ("authorization",)),
        "messages": (
            "/messages",
            {"anthropic-version": "2023-06-01"},
            ("authorization", "x-api-key"),
        ),
        "responses": ("/responses", {}, ("authorization",)),
    }


def test_a_protocol_is_found_as_people_type_it():
    assert named(" Ｃhat ") is PROTOCOLS["chat"]
    with pytest.raises(ConfigError, match="Did you mean messages"):
        named("mesages")


def test_kinds_of_choice():
    choices = ["auto", "none", "required", "f"]
    assert list(filter(forces, choices)) == ["required", "f"]
    assert list(filter(names_tool, choices)) == ["f"]
    assert demand("f") == "You must call the tool f now. Do not answer in text."
    assert "one of the tools" in demand("required")
