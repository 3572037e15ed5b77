"""Providers' addresses, pasted base URLs, proxies and prices. No named host is ever contacted."""

import os
import socket
import sys
import threading

import httpx
import pytest
from test_endpoints import HELLO, KEY, sent  # noqa: F401

import nbtools
from nbtools import Chat
from nbtools.models import connections
from nbtools.models.providers import BY_NAME, PROVIDERS
from nbtools.record import saved
from nbtools.util.proxies import proxy_for

BEDROCK = "https://bedrock-mantle.eu-west-1.api.aws"
AZURE = "https://r.services.ai.azure.com"


@pytest.mark.parametrize(
    ("model", "base_url", "url"),
    [
        ("GLM/glm-5", None, "https://open.bigmodel.cn/api/paas/v4/chat/completions"),
        ("z.ai/glm-5", None, "https://api.z.ai/api/paas/v4/chat/completions"),
        ("doubao/ep-1", None, "https://ark.cn-beijing.volces.com/api/v3/chat/completions"),
        ("kimi/k2", None, "https://api.moonshot.ai/v1/chat/completions"),
        ("dashscope/q", None, "https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions"),
        ("hf/a/b:groq", None, "https://router.huggingface.co/v1/chat/completions"),
        ("minimax-cn/M2", None, "https://api.minimaxi.com/anthropic/v1/messages"),
        ("M2", "https://api.minimax.io/v1", "https://api.minimax.io/v1/chat/completions"),
        ("M2", "https://api.minimax.io/anthropic", "https://api.minimax.io/anthropic/v1/messages"),
        ("bedrock/anthropic.claude-x", None, f"{BEDROCK}/anthropic/v1/messages"),
        ("bedrock/openai.gpt-5.5", None, f"{BEDROCK}/openai/v1/responses"),
        ("bedrock/openai.gpt-oss-120b", None, f"{BEDROCK}/v1/chat/completions"),
        ("us.anthropic.claude-x", f"{BEDROCK}/v1", f"{BEDROCK}/anthropic/v1/messages"),
        ("m", "https://eu.api.openai.com", "https://eu.api.openai.com/v1/responses"),
        ("m", AZURE, f"{AZURE}/openai/v1/chat/completions"),
        ("claude-x", AZURE, f"{AZURE}/anthropic/v1/messages"),
        ("azure/claude-x", None, f"{AZURE}/anthropic/v1/messages"),
        ("m", f"{AZURE}/openai/deployments/x?api-version=1", f"{AZURE}/openai/deployments/x/chat/completions?api-version=1"),
        ("m", "https://vm.eastus.cloudapp.azure.com", "https://vm.eastus.cloudapp.azure.com/v1/chat/completions"),
        ("m", "https://openrouter.ai/api", "https://openrouter.ai/api/v1/chat/completions"),
    ],
)  # fmt: skip
def test_addresses(sent, monkeypatch, model, base_url, url):  # noqa: F811
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{AZURE}/openai/v1/")
    Chat(model, base_url=base_url, api_key=KEY).ask("?")
    assert [str(request.url) for request in sent] == [url]
    if BEDROCK in url:
        assert sent[0].headers["authorization"] == f"Bearer {KEY}"
        assert "x-api-key" not in sent[0].headers


@pytest.mark.parametrize("region", ["", "gw.test/"])
def test_bedrock_needs_a_region(monkeypatch, region):
    monkeypatch.setenv("AWS_REGION", region)
    with pytest.raises(nbtools.ConfigError, match="AWS_REGION"):
        Chat("bedrock/openai.gpt-5.5")


def test_names_are_unique_and_a_shared_key_moves_with_one_variable():
    assert len(BY_NAME) == sum(1 + len(provider.aliases) for provider in PROVIDERS.values())
    movers = {}
    for provider in PROVIDERS.values():
        for key in provider.keys:
            assert movers.setdefault(key, provider.base_variable) == provider.base_variable


@pytest.fixture
def gateway(monkeypatch):
    """gateway(answer) gives the list of the paths that are then requested."""

    def serve(answer):
        paths = []

        def handle(request):
            paths.append(request.url.path)
            return answer(request.url.path)

        transport = httpx.MockTransport(handle)
        monkeypatch.setattr(connections, "_pools", {})
        monkeypatch.setattr(connections, "new_client", lambda _: httpx.Client(transport=transport))
        return paths

    return serve


@pytest.mark.parametrize("root", ["", "/inference", "/models"])
@pytest.mark.parametrize("status", [404, 405, 200])
def test_a_base_url_that_wants_no_version(gateway, root, status):
    def answer(path):
        if path == f"{root}/chat/completions":
            return httpx.Response(200, json=HELLO)
        return httpx.Response(status, text=f"<html>Cannot POST {path}</html>")

    paths = gateway(answer)
    chat = Chat("m", base_url=f"https://gw.test{root}", retries=0)
    assert [chat.ask("?").text for _ in range(2)] == ["hi", "hi"]
    assert paths == [f"{root}/v1/chat/completions", *[f"{root}/chat/completions"] * 2]


@pytest.mark.parametrize(("message", "tries"), [("No such model: m", 1), ("Not found", 2)])
def test_another_404_does_not_cost_a_base_url_its_version(gateway, message, tries):
    paths = gateway(lambda _: httpx.Response(404, json={"error": {"message": message}}))
    chat = Chat("m", base_url="https://gw.test/api")
    for _ in range(2):
        with pytest.raises(nbtools.NotFoundError, match=message):
            chat.ask("?")
    assert paths == ["/api/v1/chat/completions", "/api/chat/completions"][:tries] * 2


@pytest.fixture
def proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_exempt"),
    [
        ("::1/128,[::1],fe80::/10,<local>", "https://gw.test", False),
        ("[::1], GW.test", "https://a.gw.test", True),
        ("*.gw.test;x", "https://a.gw.test", True),
        ("w.test", "https://gw.test", False),
        ("gw.test:443", "https://gw.test", True),
        ("gw.test:8443", "https://gw.test", False),
        ("https://gw.test/", "https://gw.test", True),
        ("192.0.2.0/24", "https://192.0.2.7", True),
        ("[2001:db8::1]:443", "https://[2001:db8::1]", True),
        ("x,*", "https://gw.test", True),
    ],
)
def test_only_the_proxy_that_applies_matters(proxies, no_proxy, url, is_exempt):
    proxies("https_proxy", "127.0.0.1:9")
    proxies("all_proxy", "gopher://127.0.0.1:9")
    proxies("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if is_exempt else "http://127.0.0.1:9")
    connections.new_client(httpx.URL(url)).close()


def test_a_socks_proxy_names_its_extra(proxies, monkeypatch):
    proxies("all_proxy", "socks://127.0.0.1:9")
    monkeypatch.setitem(sys.modules, "socksio", None)
    with pytest.raises(nbtools.ConfigError, match=r"pip install .socksio"):
        connections.new_client(httpx.URL("https://gw.test"))


def test_a_question_through_a_socks_proxy(proxies):
    pytest.importorskip("socksio")
    heard = []

    def serve():
        """A proxy that answers for the host itself."""
        with listener.accept()[0] as connection:
            for reply in (b"\x05\x00", b"\x05\x00\x00\x01" + bytes(6)):
                heard.append(connection.recv(4096))
                connection.sendall(reply)
            connection.recv(4096)
            body = httpx.Response(200, json=HELLO).content
            connection.sendall(
                b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
            )
            while connection.recv(4096):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        proxies("all_proxy", f"socks://127.0.0.1:{listener.getsockname()[1]}/")
        assert Chat("m", base_url="http://gw.invalid", retries=0).ask("?").text == "hi"
    assert b"gw.invalid" in heard[1]


def test_list_prices_are_only_for_a_host_that_can_charge(gateway):
    pytest.importorskip("genai_prices")
    usage = {"prompt_tokens": 10**6, "completion_tokens": 10**5}
    gateway(lambda _: httpx.Response(200, json=HELLO | {"usage": usage}))

    def cost(base_url, **given):
        turn = Chat("gpt-4o", base_url=base_url, **given).ask("?")
        assert saved.load(saved.dump(turn)).usage.cost == turn.usage.cost
        return turn.usage.cost

    assert cost("https://gw.test", api_key=KEY) == 3.5
    assert cost("https://gw.test", headers={"api-key": KEY}) == 3.5
    assert cost("http://gpu.test:11434") is None
    assert cost("http://localhost:11434") == 0
    assert cost("http://[::1]:8000", api_key=KEY) is None
