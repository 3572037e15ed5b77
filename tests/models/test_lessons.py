"""What a refusal changes, for how long, and what the user hears when nothing helps."""

import json
import socket
import time

import httpx
import pytest

import nbtools
from nbtools import Chat
from nbtools.models import connections, waits
from nbtools.stopping.token import CancelToken
from nbtools.testing import Failure, Raw, Reply, call
from nbtools.util.threads import spawn

NO_OPTIONS = Failure(400, "Unrecognized request argument: stream_options")
VAGUE = Failure(400, "Bad request.")
USE_RESPONSES = Failure(
    400, "Function tools with reasoning_effort are not supported. Please use /v1/responses instead."
)


def now():
    return "noon"


@pytest.fixture
def picture(tmp_path):
    from PIL import Image

    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def slept(monkeypatch):
    seconds = []
    monkeypatch.setattr(CancelToken, "sleep", lambda _, wait: seconds.append(wait))
    return seconds


# A change lasts only if it helped


@pytest.mark.parametrize(
    ("protocol", "complaint", "part"),
    [
        ("chat", NO_OPTIONS.message, b"stream_options"),
        ("chat", "tool_choice is not supported", b"tool_choice"),
        ("messages", "Invalid `signature` in `thinking` block", b'"signature"'),
        ("responses", "The encrypted content could not be verified", b"encrypted_content"),
    ],
)
def test_a_change_that_did_not_help_is_forgotten(make, provider, protocol, complaint, part):
    steps = Reply("Hi.", reasoning="hm"), Failure(400, complaint), Failure(403), call("now"), "ok"
    chat = make(*steps, tools=[now], protocol=protocol)
    chat.ask("Hi")
    with pytest.raises(nbtools.RequestError):
        chat.ask("?", choice="required")
    chat.ask("again", choice="required")
    assert [part in request.raw for request in provider.requests[1:4]] == [True, False, True]
    assert b"You must call" not in provider.requests[-1].raw


def test_reasoning_comes_back_after_a_failure_later_in_a_turn(make, provider):
    first = Reply(calls=[call("now")], reasoning="hm")
    chat = make(first, Failure(400, "bad signature"), Failure(403), "ok", protocol="messages")
    chat.tools = [now]
    with pytest.raises(nbtools.RequestError):
        chat.ask("?")
    chat.ask("again")
    assert b'"signature"' in provider.requests[-1].raw


def test_a_limit_on_images_that_did_not_help_is_forgotten(make, provider, picture):
    chat = make(Failure(400, "Too many images: at most 1 image"), Failure(403), "ok")
    other = picture.with_name("b.png")
    other.write_bytes(picture.read_bytes())
    with pytest.raises(nbtools.RequestError):
        chat.ask("?", attach=[picture, other])
    chat.ask("again")
    assert [len(request.attachments) for request in provider.requests] == [2, 1, 2]


def test_a_reset_forgets(make, provider):
    chat = make(NO_OPTIONS, "a", "b", "c")
    chat.ask("?")
    chat.ask("?")
    chat.reset()
    chat.ask("?")
    assert ["stream_options" in r.body for r in provider.requests] == [True, False, False, True]


def test_the_magics_reset_forgets(kernel, provider):
    provider.add(NO_OPTIONS, "a", "b")
    kernel.ok("%%ask\nOne")
    kernel.ok("%chat --reset")
    kernel.ok("%%ask\nTwo")
    assert ["stream_options" in r.body for r in provider.requests] == [True, False, True]


# A refusal with no reason


@pytest.mark.parametrize(
    ("refuses_forcing", "refuses_images"), [(True, False), (False, True), (True, True)]
)
def test_only_the_guess_that_helped_is_kept(
    make, provider, protocol, picture, refuses_forcing, refuses_images
):
    def server(request):
        if refuses_forcing and request.choice != "auto":
            return VAGUE
        if refuses_images and request.attachments:
            return VAGUE
        return "ok" if request.results else call("now")

    chat = make(*[server] * 8, tools=[now], protocol=protocol)
    assert chat.ask("?", choice="required", attach=[picture]).text == "ok"
    turn = chat.ask("again", choice="required")
    assert turn.rounds[0].retries == []
    assert (provider.requests[-2].choice == "auto") == refuses_forcing
    assert (not provider.requests[-2].attachments) == refuses_images


def test_the_first_error_is_reported_when_no_guess_helps(make, provider, picture):
    errors = [Failure(400, f"Problem {number}.") for number in range(4)]
    chat = make(*errors, call("now"), "ok", tools=[now])
    with pytest.raises(nbtools.RequestError, match="Problem 0") as failure:
        chat.ask("?", choice="required", attach=[picture])
    assert failure.value.turn.rounds[0].notes == []
    chat.ask("again", choice="required")
    assert (provider.requests[4].choice, len(provider.requests[4].attachments)) == ("required", 1)


def test_a_filtered_request_is_not_sent_in_other_forms(make, provider, picture):
    chat = make(Failure(400, "Filtered.", "content_filter"), tools=[now])
    with pytest.raises(nbtools.RequestError, match="Filtered"):
        chat.ask("?", choice="required", attach=[picture])
    assert len(provider.requests) == 1


# Tools only on Responses


def test_a_server_that_names_responses_gets_it(make, provider, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-for-both-paths")
    chat = make(USE_RESPONSES, call("now"), "a", "b", "c", tools=[now], key_env="MY_KEY")
    assert [round.protocol for round in chat.ask("?").rounds] == ["responses"] * 2
    chat.ask("again")
    chat.reset()
    chat.ask("afresh")
    assert [r.protocol for r in provider.requests] == ["chat", *["responses"] * 3, "chat"]
    assert {r.headers["authorization"] for r in provider.requests} == {"Bearer sk-for-both-paths"}
    assert not any(b'"none"' in request.raw for request in provider.requests)


def test_an_azure_deployment_moves_to_the_shared_responses_path(monkeypatch):
    asked = []

    def azure(request):
        asked.append((str(request.url), json.loads(request.read())["model"]))
        if len(asked) == 1:
            return httpx.Response(400, json={"error": {"message": USE_RESPONSES.message}})
        return httpx.Response(200, json={"status": "completed", "output": []})

    transport = httpx.MockTransport(azure)
    monkeypatch.setattr(connections, "new_client", lambda *_: httpx.Client(transport=transport))
    url = "https://mine.example/openai/deployments/prod?api-version=2025-04-01"
    Chat("gpt-6", base_url=url, api_key="k", tools=[now]).ask("?")
    assert asked[1] == ("https://mine.example/openai/v1/responses", "prod")


def test_reasoning_is_turned_off_only_where_there_is_no_responses(make, provider):
    chat = make(USE_RESPONSES, Failure(404, "Not Found"), "a", "b", tools=[now])
    assert chat.ask("?").rounds[0].protocol == "chat"
    chat.ask("again")
    sent = [(r.protocol, r.body.get("reasoning_effort")) for r in provider.requests]
    assert sent == [("chat", None), ("responses", None), ("chat", "none"), ("chat", "none")]


@pytest.mark.parametrize(
    ("protocol", "between", "fix"),
    [("chat", [], "--protocol responses"), (None, [Failure(404)], "no Responses API")],
)
def test_no_advice_to_unset_an_effort_that_was_never_set(make, protocol, between, fix):
    no_none = Failure(400, "Unsupported value: 'reasoning_effort' does not support 'none'.")
    chat = make(USE_RESPONSES, *between, no_none, tools=[now], protocol=protocol)
    with pytest.raises(nbtools.RequestError, match=f"(?s)Function tools.*{fix}"):
        chat.ask("?")


def test_a_map_changes_protocol_under_its_rows(make):
    def server(request):
        if request.protocol == "chat":
            return USE_RESPONSES
        return "ok" if request.results else call("now")

    turns = make(*[server] * 60, tools=[now]).map(list("abcdefghijkl"), concurrency=4)
    assert [turn.text for turn in turns] == ["ok"] * 12


# A call that the server rejects

GROQ = {"message": "Failed to call a function.", "code": "tool_use_failed"}
GROQ_ERROR = json.dumps({"error": GROQ | {"failed_generation": "<function=now{oops"}})
GEMINI = {"message": {}, "finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}


@pytest.mark.parametrize(
    ("rejection", "heard"),
    [
        (Raw(GROQ_ERROR, status=400), "<function=now{oops"),
        (Raw(f"event: error\ndata: {GROQ_ERROR}\n\n", "text/event-stream"), "<function=now{oops"),
        (Raw(json.dumps({"choices": [GEMINI]})), "could not be read"),
    ],
)
def test_the_model_hears_why_its_call_was_rejected(make, provider, rejection, heard):
    chat = make(call("now"), rejection, call("now"), "Noon.", tools=[now], retries=0)
    assert chat.ask("?").text == "Noon."
    corrected, last = provider.requests[2:]
    assert heard in corrected.question
    assert last.body["messages"][:4] == corrected.body["messages"]


def test_corrections_are_bounded_and_leave_no_trace(make, provider):
    chat = make(*[Raw(GROQ_ERROR, status=400)] * 3, "ok", tools=[now])
    with pytest.raises(nbtools.ModelError, match="3 times: Failed to call"):
        chat.ask("?")
    chat.ask("again")
    assert b"oops" not in provider.requests[-1].raw


def test_a_model_that_ignores_a_forced_choice_is_still_forced(make, provider):
    ignored = Failure(400, "Tool choice is required, but model did not call a tool", GROQ["code"])
    make(ignored, call("now"), "ok", tools=[now]).ask("?", choice="required")
    assert provider.requests[1].choice == "required"
    assert "You must call" in provider.requests[1].question


def test_a_corrected_turn_replays(make):
    from nbtools.loop.plan import Options
    from nbtools.models.replay import Recording, ReplayModel
    from nbtools.running.caller import run_blocking

    chat = make(Raw(GROQ_ERROR, status=400), call("now"), "Noon.", tools=[now])
    saved = chat.ask("?")
    chat.reset()
    model = ReplayModel(Recording({saved: None}, False), "?", None, chat.route.model)
    again = run_blocking(chat.question(chat.plan(Options(), model), "?"))
    assert (again.text, again.digest) == ("Noon.", saved.digest)


# Sizes and waits


def test_an_overflow_has_its_numbers_and_teaches_the_context(make):
    chat = make(Failure(400, "prompt is too long: 9000 tokens > 8192 maximum"), "ok")
    with pytest.raises(nbtools.ContextError) as failure:
        chat.ask("?")
    assert (failure.value.context_tokens, failure.value.request_tokens) == (8192, 9000)
    assert chat.ask("again").context_tokens == 8192


def test_a_request_over_a_minutes_limit_is_not_sent_again(make, provider):
    chat = make(Failure(413, "Request too large for model `m` on tokens per minute (TPM)"), "ok")
    with pytest.raises(nbtools.RequestError, match="in a minute") as failure:
        chat.ask("Huge")
    assert type(failure.value) is nbtools.RequestError
    chat.ask("Small")
    assert b"Huge" not in provider.requests[-1].raw


def test_a_rate_limit_with_no_hint_waits_for_seconds(make, slept, monkeypatch):
    monkeypatch.setattr(waits._jitter, "uniform", lambda *_: 1.0)
    make(Failure(429), Failure(429), "ok").ask("?")
    assert slept == [4, 8]


def test_a_long_wait_is_on_the_timeline_and_can_be_interrupted(kernel, provider):
    kernel.ok("%config NBTools.widget = False")
    provider.add(Failure(429, "Please try again in 1m50s."), "ok")
    interrupts = [kernel.manager.interrupt_kernel]

    def interrupt_once_shown(kind, content):
        if interrupts and "waiting 110 s to try again" in str(content.get("data")):
            interrupts.pop()()

    assert kernel.run("%%ask\nOne", watch=interrupt_once_shown).turn.status == "interrupted"
    assert kernel.ok("%%ask\nTwo").turn.text == "ok"


def test_a_long_wait_is_printed(make, monkeypatch, capsys):
    chat = make(Failure(429, "Please try again in 42s."), "ok")
    seen = []

    def look(_, seconds):
        seen.extend([seconds, capsys.readouterr().out])

    monkeypatch.setattr(CancelToken, "sleep", look)
    assert chat.ask("?").text == "ok"
    assert seen[0] == 42 and "Waiting 42 s" in seen[1]


@pytest.mark.parametrize(
    ("kind", "keep_alive"),
    [
        ("text/event-stream", b": keep-alive\n\n"),
        ("text/event-stream", b'event: ping\ndata: {"type": "ping"}\n\n'),
        ("application/json", b"\n"),
    ],
)
def test_keep_alives_do_not_hold_off_the_timeout(kind, keep_alive):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\n\r\n".encode())
            for _ in range(200):
                connection.sendall(keep_alive)
                time.sleep(0.03)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        spawn(serve)
        url = f"127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(nbtools.RequestError, match=r"only keep-alives for 0.5 s.\n.*timeout"):
            Chat("m", base_url=url, timeout=0.5, retries=0).ask("?")


def test_a_slow_reply_may_outlast_the_timeout(make):
    slow = Reply("abcdefghijklmnopqrst", chunk=1, pace=0.05)
    assert make(slow, timeout=0.5, retries=0).ask("?").text == slow.text
