"""A round's curl command, run by real shells against the scripted provider."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from nbtools import Chat, ConfigError
from nbtools.models import local
from nbtools.models.local import servers
from nbtools.record import saved
from nbtools.testing import Provider, call

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")

KEY = "sk-made-up-for-the-curl-tests"
PIECES = [
    "'",
    '"',
    "$(touch a)",
    "`touch b`",
    "\\",
    "\nJSON\n",
    "J北",
    "😀",
    "  ",
    "!!",
    "\r",
    "\t",
]


def run(command, shell="sh", **variables):
    env = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(shell, input=command.encode(), env=env, capture_output=True, timeout=30)


def awkward(pieces):
    return "?" + "".join(random.Random(pieces).choices(PIECES, k=pieces))


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_large_round_is_sent_again_byte_for_byte(protocol, shell, tmp_path, monkeypatch):
    def echo(words: str):
        return words

    monkeypatch.setenv("MY_KEY", KEY)
    photo = tmp_path / "photo.png"
    Image.frombytes("RGB", (200, 200), random.Random(0).randbytes(120_000)).save(photo)
    with Provider(call("echo", words=awkward(50)), key=KEY, default="hi") as provider:
        chat = Chat("m", [echo], base_url=provider.url, key_env="MY_KEY", protocol=protocol)
        command = chat.ask(awkward(60_000), attach=[photo]).rounds[1].curl
        assert KEY not in command and len(command) > 200_000
        assert max(len(line.encode()) for line in command.split("\n")) < 4096
        assert run(command, shell, MY_KEY=KEY).returncode == 0
        _, sent, again = provider.requests
        assert again.raw == sent.raw and again.path == sent.path and not provider.refusals


def test_characters_that_a_page_would_drop_are_escaped(make, provider):
    command = make("Hi.", "Hi.").ask("a\u00a0b\u202ec\x7f\x9b\x1b[0m\\\u2028d").rounds[0].curl
    assert command.isascii()
    run(command)
    assert provider.requests[1].body == provider.requests[0].body


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("login", ["", "me:secret@"])
def test_each_hidden_value_is_read_from_a_variable(provider, shell, login):
    values = {"URL_LOGIN": "me:secret"} if login else {"API_KEY": "short-key"}
    values |= {
        "HEADER_X_TEAM": "blue team",
        "URL_CODE": "open-sesame",
        "BODY_ROUTE_0_TOKEN": "pa$$word",
    }
    provider.add("Hi.", "Hi.")
    chat = Chat(
        "m",
        base_url=provider.url.replace("//", f"//{login}") + "?code=open-sesame&api-version=1",
        api_key="short-key",
        headers={"X-Team": "blue team"},
        extra_body={"route": [{"token": "Bearer pa$$word"}]},
    )
    command = chat.ask(awkward(3000) + "[key hidden: BODY_OTHER]").rounds[0].curl
    assert not any(value in command for value in values.values())

    for missing in values:
        others = {name: value for name, value in values.items() if name != missing}
        assert f"{missing}: set it to".encode() in run(command, shell, **others).stderr
    assert len(provider.requests) == 1

    run(command, shell, **values)
    sent, again = provider.requests
    assert (again.raw, again.path) == (sent.raw, sent.path)
    assert sent.headers.items() <= again.headers.items()


def test_a_local_servers_key_is_read_from_a_private_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NBTOOLS_CACHE", str(tmp_path / "it's 缓存"))
    with Provider(key=KEY, default="hi") as provider:
        alive = [servers.LocalServer(provider.url, KEY, "local/smollm2-135m", "")]
        monkeypatch.setattr(local, "serve", lambda *_: alive[0])
        monkeypatch.setattr(servers, "running", lambda: alive)
        turn = Chat("local/smollm2-135m").ask("?")
        turn._repr_mimebundle_()
        assert not list(tmp_path.iterdir())

        command = turn.rounds[0].curl
        run(command)
        sent, again = provider.requests
        assert (again.raw, again.headers["authorization"]) == (sent.raw, f"Bearer {KEY}")
    (file,) = Path(tmp_path).rglob("*.key")
    assert KEY not in command and file.stat().st_mode & 0o077 == 0

    alive.clear()
    with pytest.raises(ConfigError, match="has stopped"):
        _ = turn.rounds[0].curl


def test_a_restored_round_says_why_it_has_no_command(make):
    turn = saved.load(saved.dump(make("Hi.").ask("?")))
    with pytest.raises(ConfigError, match="keeps no URL, headers or bytes"):
        _ = turn.rounds[0].curl
