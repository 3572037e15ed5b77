"""Retries, refused fields, and errors that name their fix."""

import socket

import pytest

import nbtools
from nbtools import Chat
from nbtools.stopping.token import CancelToken
from nbtools.testing import Failure, Raw, Reply, call

pytestmark = pytest.mark.usefixtures("no_backoff")


@pytest.mark.parametrize(
    "fault",
    [
        Failure(429),
        Failure(500),
        Failure(529),
        Reply("Hal", [call("count")], cut=True),
        Reply("Hal", stall=True),
    ],
)
def test_a_transient_failure_is_retried_visibly_and_no_tool_runs_twice(
    make, protocol, stream, fault
):
    ran = []

    def count():
        ran.append(1)

    chat = make(
        call("count"), fault, "Whole.", tools=[count], protocol=protocol, stream=stream, timeout=0.3
    )
    turn = chat.ask("?")
    assert (turn.text, ran, len(turn.rounds[1].retries)) == ("Whole.", [1], 1)
    assert "retried once" in turn._repr_mimebundle_()["text/html"]


def test_a_cut_stream_is_never_a_whole_answer(make, provider, protocol):
    chat = make(*[Reply("It is cl", cut=True)] * 3, "Next.", protocol=protocol)
    with pytest.raises(nbtools.RequestError, match="cut off") as failure:
        chat.ask("?")
    shown = failure.value.turn._repr_mimebundle_()
    assert all("It is cl" in form and "incomplete" in form for form in shown.values())
    chat.ask("again")
    assert rb"It is cl\n\n[The answer broke off here" in provider.requests[-1].raw


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({"retry-after": "7"}, 7), ({"retry-after-ms": "250", "retry-after": "7"}, 0.25),
     ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0), ({"retry-after": "soon"}, 0)],
)  # fmt: skip
def test_retry_after(make, monkeypatch, headers, seconds):
    waits = []
    monkeypatch.setattr(CancelToken, "sleep", lambda _, wait: waits.append(wait))
    make(Failure(429, headers=headers), "ok").ask("?")
    assert waits == [seconds]


@pytest.mark.parametrize(
    ("fault", "kind", "fix"),
    [
        (Failure(429, "You exceeded it", code="insufficient_quota"), nbtools.QuotaError, "Add credit"),
        (Failure(400, "Your credit balance is too low"), nbtools.QuotaError, "Add credit"),
        (Failure(402, "Pay"), nbtools.QuotaError, "Add credit"),
        (Failure(429, "Later", headers={"retry-after": "3600"}), nbtools.RequestError, "3,600 s"),
        (Failure(503, "No", headers={"x-should-retry": "false"}), nbtools.RequestError, "No"),
        (Failure(401, "Bad key"), nbtools.AuthError, "--key-env"),
        (Failure(404, "model: nope"), nbtools.NotFoundError, "model's name"),
        (Failure(404, "Not Found"), nbtools.NotFoundError, "Check the base URL"),
        (Failure(400, "prompt is too long: 9 > 8"), nbtools.ContextError, "--new"),
        (Failure(400, "temperature is not supported"), nbtools.RequestError, "unset temperature"),
        (Raw("<!doctype html><title>Log in</title>" + "<p>" * 9999, "text/html"), nbtools.NotFoundError, "HTML page.*Log in\nCheck the base URL"),
        (Raw('[{"error": {"message": "signature absent"}}]', status=400), nbtools.RequestError, "signature absent"),
        (Raw('{"error": "no such thing"}', status=400), nbtools.RequestError, "no such thing"),
        (Raw('{"code": 1, "msg": "令牌无效"}'), nbtools.RequestError, "令牌无效"),
        (Raw("Welcome to nginx", "text/plain"), nbtools.RequestError, "Welcome to nginx"),
    ],
)  # fmt: skip
def test_a_permanent_failure_is_two_lines_and_no_retry(make, provider, protocol, fault, kind, fix):
    chat = make(fault, "Next.", protocol=protocol, api_key="k")
    with pytest.raises(kind, match=fix) as failure:
        chat.ask("?")
    assert len(provider.requests) == 1 and str(failure.value).count("\n") <= 1
    assert chat.ask("again").text == "Next."


def test_a_server_that_is_not_running():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        chat = Chat("m", base_url=f"127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(nbtools.RequestError, match="server is running"):
            chat.ask("?")


def test_a_stale_connection_costs_nothing(make, provider, monkeypatch):
    chat = make("a", "b", retries=0)
    chat.ask("?")
    provider.drop_connections()
    # The worst case: the connection still looks alive when the request goes out.
    monkeypatch.setattr("httpcore._sync.http11.HTTP11Connection.has_expired", lambda _: False)
    assert (chat.ask("?").rounds[0].retries, provider.connections) == ([], 2)


def test_a_server_that_keeps_a_finished_stream_open():
    from nbtools.util.threads import spawn

    def serve():
        connection = listener.accept()[0]
        with connection:
            connection.recv(65536)
            connection.sendall(
                b'HTTP/1.1 200 OK\r\n\r\ndata: {"choices":[{"delta":{"content":"hi"}}]}\n\ndata: [DONE]\n\n'
            )
            while connection.recv(65536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        spawn(serve)
        chat = Chat("m", base_url=f"127.0.0.1:{listener.getsockname()[1]}", timeout=None)
        assert chat.ask("?").text == "hi"


@pytest.mark.parametrize(
    ("protocol", "complaint", "gone", "new"),
    [
        ("chat", 'Unknown name "additionalProperties"', '"additionalProperties"', ""),
        ("chat", "Unrecognized request argument: stream_options", '"stream_options"', ""),
        ("chat", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", '"max_tokens"', '"max_completion_tokens":50'),
        ("chat", "property 'reasoning_content' is unsupported", '"reasoning_content"', ""),
        ("chat", "Function tools with reasoning_effort are not supported", '"low"', '"reasoning_effort":"none"'),
        ("chat", "text content blocks must be non-empty", '"content":""', '"content":null'),
        ("messages", "cache_control: Extra inputs are not permitted", '"cache_control"', ""),
        ("messages", "Invalid `signature` in `thinking` block", '"signature"', ""),
        ("messages", "adaptive thinking is not supported on this model", '"adaptive"', ""),
        ("responses", "The encrypted content could not be verified", '"encrypted_content"', ""),
        ("responses", "You must be verified to generate reasoning summaries", '"summary":"auto"', ""),
    ],
)  # fmt: skip
def test_a_refused_optional_field_is_changed_once_and_for_all(
    make, provider, protocol, complaint, gone, new
):
    steps = Reply(calls=[call("len", obj="a")], reasoning="hm"), Failure(400, complaint), "ok", "ok"
    chat = make(*steps, tools=[len], protocol=protocol, max_tokens=50, effort="low")
    assert complaint.rstrip(".") in chat.ask("?").rounds[1].retries[0]
    chat.ask("again")
    refused, *later = (request.raw.decode() for request in provider.requests[1:])
    assert gone in refused
    assert all(gone not in body and new in body for body in later)
