"""No key is in a record, an output or another host's request, and nothing else is hidden."""

import os
import pickle
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nbtools
from nbtools import Chat, keys
from nbtools.record import saved
from nbtools.testing import Failure, Provider, call
from nbtools.util.text import Clipped, clip, one_line


@pytest.fixture
def key():
    """One that no other test has taught to nbtools."""
    return f"made/up+{os.urandom(9).hex()}=="


def everything(turn):
    """All that can be shown or kept of a turn, with the objects behind it."""
    wire = [(r.curl, r.request, r.headers, r.reply, r.reply_headers) for r in turn.rounds]
    return str([turn._repr_mimebundle_(), saved.dump(turn), wire, pickle.dumps(turn)])


def test_a_returned_or_mentioned_turn_is_its_answer(make):
    inner = make("Forty-two.", api_key="short-key").ask("?")
    with Provider(call("consult"), "Done.") as other:
        chat = Chat("m", [nbtools.tool(lambda: inner, "consult")], base_url=other.url)
        turn = chat.ask("?", variables={"earlier": inner})
    assert (turn.prompt, turn.calls[0].content) == ("earlier: Forty-two.\n\n?", "Forty-two.")
    assert "short-key" not in everything(inner) + everything(turn)


@pytest.mark.parametrize("size", ["long", "short"])
@pytest.mark.parametrize("place", ["extra_body", "nested", "code", "query", "path", "user"])
def test_a_key_outside_the_headers_is_sent_but_never_shown(provider, key, place, size):
    key = key if size == "long" else key[:12]
    encoded = quote(key, safe="")
    settings = {
        "extra_body": {"extra_body": {"api_key": key}},
        "nested": {"extra_body": {"route": [{"accessToken": f"Bearer {key}"}]}},
        "code": {"base_url": f"{provider.url}?api-version=1&code={encoded}"},
        "query": {"base_url": f"{provider.url}?key={encoded}"},
        "path": {"base_url": provider.url.replace("/v1", f"/{encoded}/v1"), "api_key": key},
        "user": {"base_url": provider.url.replace("//", f"//me:{encoded}@")},
    }[place]
    provider.add(Failure(404, f"Not for {key}, or {encoded}."))
    with pytest.raises(nbtools.RequestError) as failure:
        Chat("m", **{"base_url": provider.url} | settings).ask("?")
    (request,) = provider.requests
    assert key in request.raw.decode() or encoded in request.path or place == "user"
    shown = everything(failure.value.turn) + str(failure.value)
    assert key not in shown and encoded not in shown
    assert ("api-version=1" in shown) == (place == "code")


def test_a_key_env_key_is_hidden_from_the_first_turn(make, provider, key, monkeypatch):
    chat = make("Hi.", key_env="MY_OWN")
    monkeypatch.setenv("MY_OWN", key)
    turn = chat.ask(f"Is {key} right?", variables={"config": {"k": key}})
    assert key not in turn.prompt + provider.requests[0].raw.decode()
    assert provider.requests[0].headers["authorization"] == f"Bearer {key}"


def test_a_key_that_is_learned_late_goes_no_further(make, provider, key, tmp_path):
    chat = make("Noted.", "Hi.", system=f"Use {key}")
    turn = chat.ask(f"Remember {key}")
    chat.configure(api_key=key)
    chat.ask("And?")
    chat.save(tmp_path / "chat.json")
    later = [
        provider.requests[1].raw,
        chat.export("messages"),
        (tmp_path / "chat.json").read_text(),
    ]
    assert key not in str(
        [*later, turn._repr_mimebundle_(), turn.rounds[0].curl, turn.rounds[0].request]
    )


def test_what_is_no_secret_is_not_hidden(make, provider):
    address, route = "ana.lopez@example.com", "analysis-of-refunds"
    chat = make("Hi.", headers={"X-Author": address}, extra_body={"prompt_cache_key": route})
    chat.ask(f"Write to {address} about {route}")
    assert provider.requests[0].question == f"Write to {address} about {route}"


def test_a_value_is_never_changed(make, key):
    turn = make(call("leak"), "ok", tools=[nbtools.tool(lambda: [key], "leak")], api_key=key).ask(
        "?"
    )
    assert (turn.calls[0].value, turn.calls[0].content) == ([key], '["[key hidden]"]')


@pytest.mark.parametrize(
    "name",
    [
        "Authorization",
        "X-Api-Key",
        "apiKey",
        "GITHUB_PAT",
        "PGPASSWORD",
        "DB_PASS",
        "client_secret",
        "API_KEY_2",
        "AWS_ACCESS_KEY_ID",
        "数据库密码",
    ],
)
def test_names_of_secrets(name):
    assert keys.is_secret(name, "hunter2")


@pytest.mark.parametrize(
    ("name", "value"),
    [("X-Author", "someone"), ("MAX_TOKENS", "100000"), ("NO_AUTH", "1"), ("AUTH", "false"), ("KEYBOARD", "dvorak"),
     ("PASSENGERS", "many"), ("TOKEN_FILE", "/run/token"), ("AUTH_MODE", "basic"), ("tokenizer", "cl100k")],
)  # fmt: skip
def test_names_of_other_things(name, value):
    assert not keys.is_secret(name, value)


CUT_KEY = "ZQ" * 20


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 150), min_size=2, max_size=8), st.integers(60, 300), st.integers(1, 99)
)
def test_no_cut_leaves_part_of_a_key(gaps, limit, piece):
    keys.remember(CUT_KEY)
    text = CUT_KEY.join("." * gap + " " for gap in gaps)
    written = Clipped(limit)
    for start in range(0, len(text), piece):
        written.write(text[start : start + piece])
    for short in (clip(text, limit), str(written), one_line(text, limit)):
        assert len(short) <= limit and not set(short) & set("ZQ")
