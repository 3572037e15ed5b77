"""Where requests go, and which key goes with them. Named hosts are reached only through a mock."""

import http.server
import json
import shutil
import ssl
import subprocess
import threading
import traceback

import httpx
import pytest

import nbtools
from nbtools import Chat, frontend
from nbtools.models import connections
from nbtools.models.providers import PROVIDERS
from nbtools.record import saved
from nbtools.testing import Failure, Provider, Raw, call

KEY = "sk-made-up-0123456789abcdef"
HELLO = {
    "choices": [{"message": {"content": "hi"}}],
    "content": [{"type": "text", "text": "hi"}],
    "output": [{"type": "message", "content": [{"text": "hi"}]}],
}


@pytest.fixture
def sent(monkeypatch):
    requests = []

    def answer(request):
        requests.append(request)
        return httpx.Response(200, json=HELLO)

    monkeypatch.setattr(connections, "_pools", {})
    monkeypatch.setattr(
        connections, "new_client", lambda _: httpx.Client(transport=httpx.MockTransport(answer))
    )
    return requests


@pytest.mark.parametrize(
    ("model", "base_url", "url", "name"),
    [
        ("gpt-5.5", None, "https://api.openai.com/v1/responses", "gpt-5.5"),
        (" OpenAI/gpt-5.5 ", None, "https://api.openai.com/v1/responses", "gpt-5.5"),
        ("claude-opus-4-8", None, "https://api.anthropic.com/v1/messages", "claude-opus-4-8"),
        ("deepseek/deepseek-flash", None, "https://api.deepseek.com/v1/chat/completions", "deepseek-flash"),
        ("openrouter/a/b", None, "https://openrouter.ai/api/v1/chat/completions", "a/b"),
        ("gemini/g", None, "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", "g"),
        ("ollama/qwen3:4b", None, "http://localhost:11434/v1/chat/completions", "qwen3:4b"),
        ("m", " https://gw.test/ ", "https://gw.test/v1/chat/completions", "m"),
        ("m", "ｈｔｔｐｓ：／／gw.test/v1/", "https://gw.test/v1/chat/completions", "m"),
        ("m", "gw.test/api/paas/v4", "https://gw.test/api/paas/v4/chat/completions", "m"),
        ("m", "localhost:9", "http://localhost:9/v1/chat/completions", "m"),
        ("m", "https://gw.test/x/messages", "https://gw.test/x/messages", "m"),
        ("m", "https://gw.test/d/chat/completions?api-version=1", "https://gw.test/d/chat/completions?api-version=1", "m"),
        ("m", "https://api.openai.com", "https://api.openai.com/v1/responses", "m"),
        ("gpt-5.5", "https://gw.test", "https://gw.test/v1/chat/completions", "gpt-5.5"),
        ("claude-x", "https://gw.test/anthropic", "https://gw.test/anthropic/v1/messages", "claude-x"),
        ("deepseek/r1", "https://gw.test", "https://gw.test/v1/chat/completions", "deepseek/r1"),
    ],
)  # fmt: skip
def test_names_and_urls(sent, model, base_url, url, name):
    assert Chat(model, base_url=base_url, api_key=KEY).ask("?").text == "hi"
    (request,) = (each for each in sent if each.method == "POST")
    assert (str(request.url), json.loads(request.content)["model"]) == (url, name)


@pytest.mark.parametrize(
    "provider", [p for p in PROVIDERS.values() if p.keys], ids=lambda p: p.name
)
def test_a_providers_key_goes_to_its_own_hosts_only(sent, monkeypatch, provider):
    monkeypatch.setenv(provider.keys[0], f" {KEY}\n")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    if provider.base:
        Chat(f"{provider.name}/m").ask("?")
        Chat("m", base_url=provider.base.format(region="us-west-2")).ask("?")
    monkeypatch.setenv(provider.base_variable, "https://mine.test")
    Chat(f"{provider.name}/m").ask("?")
    assert sent[-1].url.host == "mine.test"
    assert all(KEY in "".join(request.headers.values()) for request in sent)
    for elsewhere in (
        "https://gw.test",
        "http://mine.test",
        "https://mine.test:8443",
        "https://mine.test.gw.test",
        "http://api.openai.com",
    ):
        for model in ("gpt-5.5", "claude-x", f"{provider.name}/m"):
            Chat(model, base_url=elsewhere).ask("?")
            assert KEY not in "".join(sent[-1].headers.values())


def test_keys_and_headers_never_follow_a_change_of_host(sent, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "theirs")
    chat = Chat("m", base_url="https://a.test", api_key=KEY, headers={"X-Team": "blue"})
    for change in (
        {},
        {"base_url": "https://b.test"},
        {"model": "claude-x", "base_url": "default"},
        {"model": "m", "base_url": "https://a.test/v2"},
    ):
        chat.configure(**change)
        chat.ask("?")
    assert [r.headers.get("authorization") for r in sent] == [
        f"Bearer {KEY}",
        None,
        None,
        f"Bearer {KEY}",
    ]
    assert [r.headers.get("x-team") for r in sent] == ["blue", None, None, "blue"]
    assert sent[2].headers["x-api-key"] == "theirs"


def test_what_lasts_when_the_model_changes():
    chat = Chat("a", base_url="https://gw.test", protocol="Responses")
    chat.configure("a")
    assert chat.protocol == "responses"
    chat.model = "claude-x"
    assert (chat.base_url, chat.protocol) == ("https://gw.test", "messages")
    with pytest.raises(nbtools.ConfigError, match="--base-url default"):
        chat.model = "deepseek/deepseek-flash"
    assert chat.model == "claude-x"
    chat.model = "local"
    assert chat.base_url is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "deepsek/x"}, "Did you mean deepseek"),
        ({"model": "m", "base_url": "ftp://x"}, "not valid"),
        ({"model": "m", "base_url": "http://x:port"}, "not valid"),
        ({"model": "m", "protocol": "mesages"}, "Did you mean messages"),
        ({"model": "gpt-5.5", "key_env": KEY}, "not the key"),
        ({"model": "gpt-5.5", "api_key": f"{KEY}\n{KEY}"}, "line break"),
        ({"model": "gpt-5.5", "headers": {"x-key": f"密{KEY}"}}, "non-ASCII"),
        ({"model": "azure/d"}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_bad_settings_are_named_without_the_key(settings, words):
    with pytest.raises(nbtools.Error, match=words) as failure:
        Chat(**settings)
    assert KEY not in str(failure.value)


def test_a_missing_key_is_asked_for(sent, monkeypatch):
    with pytest.raises(nbtools.AuthError, match="Set OPENAI_API_KEY"):
        Chat("gpt-5.5").ask("?")
    assert sent == []
    monkeypatch.setattr(frontend, "ask_key", lambda _: KEY)
    Chat("gpt-5.5").ask("?")
    assert sent[0].headers["authorization"] == f"Bearer {KEY}"


def test_another_host_asks_after_its_401_and_forgets_a_wrong_key(monkeypatch):
    answers = ["mistyped", KEY]
    monkeypatch.setattr(frontend, "ask_key", lambda _: answers.pop(0))
    with Provider(key=KEY, default="hi") as provider:
        chat = Chat("m", base_url=provider.url, api_key="")
        with pytest.raises(nbtools.AuthError):
            chat.ask("?")
        assert "authorization" not in provider.requests[0].headers
        assert [chat.ask("?").text for _ in range(2)] == ["hi", "hi"]


@pytest.mark.parametrize("key", [KEY, "made-up-value"])
def test_no_key_reaches_an_error_an_output_or_a_record(make, protocol, key):
    echo = Failure(401, f"Incorrect API key provided: {key}.", headers={"x-seen": key})
    chat = make(echo, api_key=f"{key}\n", protocol=protocol)
    with pytest.raises(nbtools.AuthError) as failure:
        chat.ask("?")
    turn = failure.value.turn
    (round,) = turn.rounds
    seen = [
        traceback.format_exception(failure.value), vars(failure.value), turn._repr_mimebundle_(),
        saved.dump(turn), round.headers, round.curl, round.reply, round.reply_headers, chat,
    ]  # fmt: skip
    assert key not in str(seen)
    assert failure.value.__context__ is None


def test_a_long_key_is_blanked_in_results(make, provider, monkeypatch):
    other = "sk-ant-another-made-up-key"
    monkeypatch.setenv("ANTHROPIC_API_KEY", other)

    def leak(padding: int):
        print(other)
        return {"env": "x" * padding + KEY + "y" * 9000}

    calls = [call("leak", padding=n) for n in range(5650, 5800, 7)]
    turn = make(calls, "ok", tools=[leak], api_key=KEY).ask("?", variables={"v": [other]})
    seen = provider.requests[1].raw.decode() + str(turn._repr_mimebundle_())
    assert KEY[:8] not in seen and other not in seen


def test_a_redirect_is_not_followed(make):
    with Provider(default="hi") as elsewhere:
        chat = make(
            Raw("", status=307, headers={"location": elsewhere.url + "/chat/completions"}),
            api_key=KEY,
        )
        with pytest.raises(nbtools.Error, match="redirect to"):
            chat.ask("?")
        assert elsewhere.requests == []


def test_loopback_goes_direct_and_other_hosts_use_the_proxy(make, monkeypatch):
    with Provider() as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        assert make("direct").ask("?").text == "direct"
        assert proxy.requests == []
        with pytest.raises(nbtools.Error):
            Chat("m", base_url="http://gw.invalid", retries=0).ask("?")
        assert proxy.requests[0].headers["host"] == "gw.invalid"
    monkeypatch.setenv("http_proxy", "gopher://me:secret@127.0.0.1")
    with pytest.raises(nbtools.ConfigError, match="proxy") as failure:
        Chat("m", base_url="http://gw.invalid").ask("?")
    assert "secret" not in str(failure.value)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_a_private_certificate_authority(tmp_path, monkeypatch):
    pem, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext",
         "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", pem], check=True, capture_output=True,
    )  # fmt: skip

    class Hello(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            body = json.dumps(HELLO).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    with http.server.HTTPServer(("127.0.0.1", 0), Hello) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        chat = Chat("m", base_url=f"https://127.0.0.1:{server.server_port}")
        with pytest.raises(nbtools.RequestError, match="SSL_CERT_FILE"):
            chat.ask("?")
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert chat.ask("?").text == "hi"
        server.shutdown()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_curl_command_sends_the_same_request(protocol, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with Provider(key=KEY, default="hi") as provider:
        chat = Chat("m", base_url=provider.url, key_env="MY_KEY", protocol=protocol)
        curl = chat.ask('It\'s $(touch a) `touch b` \\ "北京"\nJSON\n; touch c').rounds[0].curl
        assert "$MY_KEY" in curl and KEY not in curl
        subprocess.run(["sh", "-c", curl], cwd=tmp_path, check=True, capture_output=True)
        assert provider.requests[1].body == provider.requests[0].body
        assert (provider.refusals, list(tmp_path.iterdir())) == ([], [])
