"""Keys and URLs from the environment and from .env. Named hosts are reached only through a mock."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from test_endpoints import sent  # noqa: F401

import nbtools
from nbtools import Chat, frontend
from nbtools.record import saved
from nbtools.testing import Failure, Provider, call
from nbtools.util import env_file

OWN, RESOLD = "sk-own-0123456789abcdef", "sk-resold-0123456789abcdef"
KEY, URL = "OPENAI_API_KEY", "OPENAI_BASE_URL"
OPENAI, GATEWAY = "api.openai.com", "https://gw.test/v1"


@pytest.fixture(autouse=True)
def dotenv(tmp_path, monkeypatch):
    """The path of a .env file in the working directory, which no test has written yet."""
    monkeypatch.setattr(env_file, "NAME", ".env")
    monkeypatch.chdir(tmp_path)
    return tmp_path / ".env"


@pytest.fixture
def asked(sent):  # noqa: F811
    """asked(chat) gives the host and the key of a new question."""

    def ask(chat):
        chat.ask("?")
        bearer = sent[-1].headers.get("authorization", "")
        return sent[-1].url.host, bearer.removeprefix("Bearer ")

    return ask


def write(path, variables):
    path.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))


def test_a_url_that_is_set_later_is_read_with_its_key(asked, monkeypatch):
    monkeypatch.setenv(KEY, OWN)
    chat = Chat("gpt-4o")
    assert asked(chat) == (OPENAI, OWN)
    monkeypatch.setenv(URL, GATEWAY)
    monkeypatch.setenv(KEY, RESOLD)
    assert asked(chat) == ("gw.test", RESOLD)
    assert "gw.test" in repr(chat)
    with pytest.raises(nbtools.AuthError, match="is for another host"):
        Chat("gpt-4o", base_url=f"https://{OPENAI}").ask("?")


def test_a_tool_that_changes_the_variables_does_not_split_the_pair(monkeypatch):
    def switch():
        monkeypatch.setenv(URL, GATEWAY)
        monkeypatch.setenv(KEY, RESOLD)

    with Provider(call("switch"), "Done.", key=OWN) as provider:
        monkeypatch.setenv(URL, provider.url)
        monkeypatch.setenv(KEY, OWN)
        assert Chat("gpt-4o", tools=[switch]).ask("?").text == "Done."
        assert [request.headers["authorization"] for request in provider.requests] == [
            f"Bearer {OWN}"
        ] * 2


@pytest.mark.parametrize(
    ("environment", "file", "expected"),
    [
        ({}, {KEY: OWN}, (OPENAI, OWN)),
        ({KEY: " "}, {KEY: RESOLD, URL: GATEWAY}, ("gw.test", RESOLD)),
        ({}, {KEY: RESOLD, "OPENAI_API_BASE": GATEWAY}, ("gw.test", RESOLD)),
        ({KEY: OWN}, {KEY: RESOLD}, (OPENAI, OWN)),
        ({KEY: OWN}, {URL: f"https://{OPENAI}/v1"}, (OPENAI, OWN)),
        ({URL: "https://GW.test:443"}, {KEY: RESOLD, URL: GATEWAY}, ("gw.test", RESOLD)),
        ({KEY: RESOLD, URL: GATEWAY}, {KEY: RESOLD, URL: GATEWAY}, ("gw.test", RESOLD)),
        ({KEY: RESOLD, URL: GATEWAY}, {KEY: OWN}, ("gw.test", RESOLD)),
        ({KEY: OWN}, {URL: GATEWAY}, None),
        ({KEY: OWN}, {KEY: RESOLD, URL: GATEWAY}, None),
        ({URL: GATEWAY}, {KEY: OWN}, None),
        ({URL: "https://other.test"}, {KEY: RESOLD, URL: GATEWAY}, None),
        # These two are what load_dotenv() makes of the last three.
        ({KEY: OWN, URL: GATEWAY}, {KEY: RESOLD, URL: GATEWAY}, None),
        ({KEY: OWN, URL: GATEWAY}, {KEY: OWN}, None),
    ],
)  # fmt: skip
def test_the_two_sources(asked, dotenv, monkeypatch, environment, file, expected):
    write(dotenv, file)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    if expected:
        assert asked(Chat("gpt-4o")) == expected
    else:
        with pytest.raises(nbtools.ConfigError, match="another host") as refusal:
            asked(Chat("gpt-4o"))
        assert str(dotenv) in str(refusal.value) and "in the environment" in str(refusal.value)
    assert dict(os.environ) == before


def test_a_base_url_chooses_between_the_sources(asked, dotenv, monkeypatch):
    monkeypatch.setenv(KEY, OWN)
    write(dotenv, {KEY: RESOLD, URL: GATEWAY})
    assert asked(Chat("gpt-4o", base_url=GATEWAY)) == ("gw.test", RESOLD)
    assert asked(Chat("gpt-4o", base_url=GATEWAY, key_env=KEY)) == ("gw.test", RESOLD)
    assert asked(Chat("gpt-4o", base_url=OPENAI)) == (OPENAI, OWN)


def test_a_files_url_gets_no_key_from_elsewhere(asked, dotenv, monkeypatch):
    monkeypatch.setenv("MINE", OWN)
    write(dotenv, {URL: GATEWAY, "theirs": RESOLD})
    for given in ({"api_key": OWN}, {"key_env": "MINE"}, {"headers": {"x-api-key": OWN}}):
        with pytest.raises(nbtools.ConfigError, match="another host"):
            asked(Chat("gpt-4o", **given))
    assert asked(Chat("gpt-4o", key_env="THEIRS")) == ("gw.test", RESOLD)
    assert asked(Chat("gpt-4o", api_key=RESOLD)) == ("gw.test", RESOLD)
    assert asked(Chat("m", base_url="b.test", key_env="theirs")) == ("b.test", RESOLD)


@pytest.mark.parametrize("seed", range(12))
def test_no_order_of_steps_sends_a_key_to_another_host(sent, dotenv, monkeypatch, seed):  # noqa: F811
    """Every key is new, and spells the host that it was given for."""
    chance = random.Random(seed)
    homes = {"OPENAI": OPENAI, "ANTHROPIC": "api.anthropic.com"}
    gateways = ["a.test", "b.test"]
    files = {maker: {} for maker in homes}
    chat = Chat("gpt-4o")

    def key_for(host):
        return f"{chance.getrandbits(40):x}@{host}"

    def pair(maker):
        """A key with its URL, either alone, or nothing."""
        host = chance.choice([homes[maker], *gateways])
        variables = {}
        if chance.random() < 0.7:
            variables[f"{maker}_API_KEY"] = key_for(host)
        if host != homes[maker]:
            variables[f"{maker}_BASE_URL"] = f"https://{host}"
        return variables

    def set_variables(maker):
        for name in (f"{maker}_API_KEY", f"{maker}_BASE_URL"):
            monkeypatch.delenv(name, raising=False)
        for name, value in pair(maker).items():
            monkeypatch.setenv(name, value)

    def write_file(maker):
        files[maker] = pair(maker)
        write(dotenv, files["OPENAI"] | files["ANTHROPIC"])

    def choose(maker):
        model = "gpt-4o" if maker == "OPENAI" else "claude-x"
        chat.configure(
            model, base_url=chance.choice(["default", "default", *gateways, *homes.values()])
        )

    def give_key(_):
        host = chance.choice(gateways)
        chat.configure(base_url=host, api_key=key_for(host))

    monkeypatch.setattr(frontend, "ask_key", lambda prompt: key_for(prompt.split()[3].rstrip(":")))
    for _ in range(40):
        step = chance.choice([set_variables, write_file, choose] * 3 + [give_key])
        step(chance.choice(list(homes)))
        try:
            chat.ask("?")
        except nbtools.ConfigError as refusal:
            assert "another host" in str(refusal)
        chat.reset()
    carried = [(r.url.host, value) for r in sent for value in r.headers.values() if "@" in value]
    assert carried and all(value.endswith(f"@{host}") for host, value in carried)


@pytest.mark.parametrize(
    "data",
    [
        f"\ufeff{KEY}={RESOLD}\r\n{URL}={GATEWAY}\r\n".encode(),
        f"{KEY}={RESOLD}\r\n{URL}={GATEWAY}\r\n".encode("utf-16"),
        f"# 密钥\r{KEY}={RESOLD}\r{URL}={GATEWAY}".encode("gbk"),
        f"export {KEY} = \"{RESOLD}\" # mine\n\n  {URL}\t= '{GATEWAY}'  \n".encode(),
        f"{KEY.lower()}=“{RESOLD}”\nnot a line\n{URL.title()}={GATEWAY}".encode(),
    ],
)
def test_the_file_as_it_is_saved(asked, dotenv, data):
    dotenv.write_bytes(data)
    assert asked(Chat("any-name")) == ("gw.test", RESOLD)


@pytest.mark.parametrize("line", [f"{URL}: {GATEWAY}", f"{URL}＝{GATEWAY}", f'{URL}="{GATEWAY}', f"set {URL}={GATEWAY}", f"$env:{URL}={GATEWAY}"])  # fmt: skip
def test_a_garbled_url_does_not_leave_its_key_to_the_provider(asked, dotenv, line):
    dotenv.write_text(f"{KEY}={RESOLD}\n{line}\n", encoding="utf-8")
    with pytest.raises(nbtools.ConfigError, match=f"line for {URL}"):
        asked(Chat("gpt-4o"))


def test_nothing_is_interpolated(asked, dotenv, monkeypatch):
    monkeypatch.setenv("OTHER", OWN)
    write(dotenv, {KEY: "${OTHER}", URL: GATEWAY})
    assert asked(Chat("gpt-4o")) == ("gw.test", "${OTHER}")


def test_the_nearest_file_counts_and_is_read_again(asked, dotenv, monkeypatch):
    write(dotenv, {KEY: OWN, "NBTOOLS_MODEL": "gpt-4o"})
    below = dotenv.parent / "a" / "b"
    (below / ".env").mkdir(parents=True)
    monkeypatch.chdir(below)
    chat = Chat()
    assert asked(chat) == (OPENAI, OWN)
    write(dotenv, {KEY: OWN[::-1]})
    assert asked(chat) == (OPENAI, OWN[::-1])
    write(below.parent / ".env", {"UNRELATED": "1"})
    with pytest.raises(nbtools.AuthError, match=rf"Set {KEY} in a \.env file"):
        asked(chat)


def test_another_users_file_and_a_huge_one_are_ignored(asked, dotenv, monkeypatch):
    write(dotenv, {KEY: OWN, "PADDING": "x" * 2**20})
    with pytest.raises(nbtools.AuthError, match="larger than 1 MB"):
        asked(Chat("gpt-4o"))
    write(dotenv, {KEY: OWN})
    monkeypatch.setattr(os, "geteuid", lambda: dotenv.stat().st_uid + 1, raising=False)
    with pytest.raises(nbtools.AuthError, match="another user owns it"):
        asked(Chat("gpt-4o"))


def test_the_files_secrets_are_hidden(sent, dotenv):  # noqa: F811
    secrets = {"GROQ_API_KEY": "only-letters-in-this-key", "DB_PASSWORD": "p4ssw0rd4the0database"}
    write(dotenv, {KEY: OWN, **secrets, "S3_KEY": "reports/2026/sales.csv"})
    turn = Chat("gpt-4o").ask(dotenv.read_text())
    seen = sent[0].content.decode() + json.dumps(saved.dump(turn))
    assert not any(secret in seen for secret in [OWN, *secrets.values()])
    assert "reports/2026/sales.csv" in seen


def test_dotenv_is_imported_only_for_a_file():
    code = (
        "import sys, nbtools; nbtools.Chat('gpt-4o').route.model(); print('dotenv' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_a_notebook_with_only_a_file(dotenv, tmp_path, cache):
    from kernels import Kernel

    with Provider("Hi.", "Hi.", Failure(401), key=RESOLD) as provider, Kernel(tmp_path) as kernel:
        variables = {"NBTOOLS_MODEL": "first", "SECOND": "second", KEY: RESOLD, URL: provider.url}
        dotenv.write_text(
            "".join(f"{n}={v}\r\n" for n, v in variables.items()), encoding="utf-8-sig"
        )
        shown = kernel.ok("%load_ext nbtools\n%chat").text
        assert f"from {KEY} in {dotenv}" in shown and f"from {URL} in {dotenv}" in shown
        assert "first" in shown and RESOLD not in shown
        kernel.ok("%%ask -o turn --model $SECOND\nHello?")
        assert provider.requests[0].body["model"] == "second"
        kernel.ok("open('curl.sh', 'w').write(turn.rounds[0].curl)")
        subprocess.run(
            ["sh", "curl.sh"], check=True, capture_output=True, env=os.environ | {KEY: OWN}
        )
        assert provider.requests[1].headers["authorization"] == f"Bearer {RESOLD}"
        assert f"Check the key in {KEY} in {dotenv}" in kernel.run("%%ask\nAgain?").error
