"""web_search through the loop, on each protocol that has it, against the strict provider."""

import dataclasses
import json

import pytest
from test_replayed_accidents import Interruptible

from nbtools import Chat, ConfigError, RequestError, tool
from nbtools.builtin import web_search
from nbtools.loop.plan import Options
from nbtools.models.replay import Recording, ReplayModel
from nbtools.record import saved
from nbtools.running.caller import run_blocking
from nbtools.testing import Reply, call, search
from nbtools.view import bundle, outline, rows

A, B = "https://a.test/oslo", "https://b.test/天气"
FOUND = search("Oslo 天气", {A: "Forecast", B: "天气预报"})
PENDING = search("Oslo 天气", {A: "Forecast"}, pending=True)
ANSWER = Reply("It is cold, and dry.", searches=[FOUND], cites={"It is cold": A, "dry": B})


def now() -> str:
    """The time."""
    return "12:00"


@pytest.fixture
def chat_on(make, provider, monkeypatch):
    def chat(protocol, *steps, **settings):
        settings = {"tools": [now, web_search], "retries": 0} | settings
        if protocol != "chat":
            return make(*steps, protocol=protocol, **settings)
        provider.add(*steps)
        monkeypatch.setenv("OPENROUTER_BASE_URL", provider.url)
        monkeypatch.setenv("OPENROUTER_API_KEY", "k")
        return Chat("openrouter/scripted", **settings)

    return chat


def reloaded(turns):
    return [saved.load(saved.dump(turn)) for turn in turns]


def test_a_search_is_a_row_and_its_citations_are_links(chat_on, provider, protocol, stream):
    chat = chat_on(protocol, [FOUND, call("now")], ANSWER, "Bye.", stream=stream)
    turn = chat.ask("Weather?")
    assert provider.requests[0].tools == ["now", "web_search"]
    assert provider.requests[1].results == ["12:00"]
    assert (turn.status, turn.text, turn.usage.searches) == ("done", ANSWER.text, 2)
    assert [(each.by_provider, each.status) for each in turn.calls] == [
        (True, "ok"),
        (False, "ok"),
        (True, "ok"),
    ]
    assert [source.url for source in turn.calls[0].sources] == [A, B]
    assert [(each.url, each.title) for each in turn.citations] == [(A, "Forecast"), (B, "天气预报")]

    (loaded,) = reloaded([turn])
    shown = bundle(loaded)
    assert f"[1] Forecast {A}\n[2] 天气预报 {B}" in shown["text/plain"]
    assert f'href="{B}"' in shown["text/html"] and "2 searches" in shown["text/html"]
    if protocol != "chat":
        assert turn.calls[0].arguments == {"query": "Oslo 天气"}
        assert "It is cold [1], and dry [2]." in shown["text/plain"]

    assert "web_search(" not in turn.code() and "now(" in turn.code()
    with pytest.raises(ConfigError, match="provider ran web_search"):
        turn.calls[0].rerun()
    chat.ask("Thanks")
    kept = {"messages": b"encrypted_index", "responses": b"url_citation", "chat": b"and dry."}
    assert kept[protocol] in provider.requests[-1].raw


@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_a_failed_search_is_shown_and_not_counted(chat_on, protocol):
    turn = chat_on(protocol, [search("x", error="too_many_requests"), "No luck."]).ask("?")
    assert (turn.text, turn.calls[0].status, turn.usage.searches) == ("No luck.", "error", 0)
    assert "Search failed" in bundle(turn)["text/plain"]


def test_titles_stay_text_and_only_the_web_is_linked(chat_on):
    pages = {"javascript:alert(1)": "<b>x</b>", 'https://a.test/"><i>': "<img src=x>\n[2] y"}
    cites = dict(zip(["One", "two"], pages, strict=True))
    reply = Reply("One, two.", searches=[search("<u>", pages)], cites=cites)
    shown = bundle(chat_on("messages", reply).ask("?"))
    for markup in ('href="javascript', "<b>x", "<img", '"><i>', "<u>"):
        assert markup not in shown["text/html"]
    assert "&lt;b&gt;x&lt;/b&gt; javascript:alert(1)" in shown["text/html"]
    assert shown["text/plain"].count("\n[2]") == 1


def test_a_number_never_goes_into_code(chat_on):
    reply = Reply("Run `pip list` now.", searches=[FOUND], cites={"pip": A, "now": B})
    assert "Run `pip list` now [2]." in bundle(chat_on("responses", reply).ask("?"))["text/plain"]


@pytest.mark.parametrize(
    "first",
    [Reply(searches=[PENDING], stop="pause"), Reply(calls=[call("now")], searches=[PENDING])],
)
def test_a_search_that_ends_in_the_next_reply_has_one_row(chat_on, first, stream):
    chat = chat_on("messages", first, "Cold.", "Bye.", stream=stream)
    turn = chat.ask("?")
    (row,) = [each for each in turn.calls if each.by_provider]
    assert (row.arguments, row.status, turn.usage.searches) == ({"query": "Oslo 天气"}, "ok", 1)
    assert (turn.text, chat.ask("Thanks").text) == ("Cold.", "Bye.")

    # With no round left, the search is closed before the model is told to answer.
    turn = chat_on("messages", first, "Unknown.").ask("?", max_rounds=1)
    assert (turn.status, turn.calls[-1].status) == ("limit", "skipped")

    chat = chat_on("messages", first, Reply(cut=True), "Bye.", stream=stream)
    with pytest.raises(RequestError):
        chat.ask("?")
    assert chat.ask("And now?").text == "Bye."


@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_an_interrupt_in_mid_search(chat_on, provider, protocol):
    chat = chat_on(protocol, Reply("Looking", searches=[PENDING], stall=True), "Bye.")
    live = []

    def listen(event):
        if event.kind == "text_streamed" and not live:
            live.extend(rows.line(item).note for item in outline.items(event.turn) if item.call)
            task.token.cancel()

    plan = dataclasses.replace(chat.plan(Options()), listeners=[listen])
    task = Interruptible(chat.question(plan, "?"), at_once=False)
    with pytest.raises(KeyboardInterrupt):
        run_blocking(task)
    assert live == ["searching"]
    (turn,) = reloaded(chat.turns)
    assert (turn.status, turn.calls[0].status) == ("interrupted", "interrupted")
    assert chat.ask("And now?").text == "Bye."


@pytest.mark.parametrize("later", ["chat", "messages", "responses"])
def test_the_history_outlasts_the_tool_and_the_protocol(chat_on, provider, protocol, later):
    first = chat_on(protocol, dataclasses.replace(ANSWER, reasoning="Hm."))
    first.ask("Weather?")
    chat = chat_on(later, "Bye.", tools=[now])
    chat.turns = reloaded(first.turns)
    assert chat.ask("Which source?").text == "Bye."
    assert (A in provider.requests[-1].raw.decode()) == ((protocol, later) != ("chat", "chat"))


def test_a_search_is_replayed_from_its_record(chat_on, provider, protocol):
    first = chat_on(protocol, [FOUND, call("now")], ANSWER)
    before = first.ask("Weather?")
    chat = chat_on(protocol, "Bye.")
    recording = Recording(dict.fromkeys(reloaded([before])), live=False)
    plan = chat.plan(Options(), ReplayModel(recording, "Weather?", None, chat.route.model))
    turn = run_blocking(chat.question(plan, "Weather?"))
    assert (turn.digest, turn.citations) == (before.digest, before.citations)
    assert turn.calls[0].sources == before.calls[0].sources and len(provider.requests) == 2
    assert chat.ask("Thanks").text == "Bye."


@pytest.mark.parametrize("choice", ["required", "web_search"])
def test_a_search_obeys_a_forced_choice(chat_on, provider, protocol, choice):
    turn = chat_on(protocol, ANSWER).ask("?", choice=choice)
    assert (turn.status, len(turn.rounds)) == ("done", 1)
    request = provider.requests[0]
    if choice == "web_search" and protocol != "messages":
        assert (request.tools, request.choice) == (["web_search"], "required")
    else:
        assert request.choice == choice


def test_structured_output_comes_after_the_search(chat_on, protocol):
    answer = call("answer", value=3)
    assert chat_on(protocol, [FOUND, answer]).ask("?", schema=int).value == 3
    turn = chat_on(protocol, ANSWER, answer).ask("?", schema=int, choice="web_search")
    assert (turn.value, len(turn.citations)) == (3, 2)


def test_map_searches_in_each_row(chat_on):
    turns = chat_on("messages", ANSWER, ANSWER).map(["Oslo?", "Lima?"])
    assert [turn.usage.searches for turn in turns] == [1, 1]


@pytest.mark.parametrize("model", ["local", "deepseek/x", "ollama/x", "scripted"])
def test_an_endpoint_with_no_search_is_refused_before_anything_is_sent(
    provider, monkeypatch, model
):
    for name in ("DEEPSEEK_BASE_URL", "OLLAMA_BASE_URL"):
        monkeypatch.setenv(name, provider.url)
    chat = Chat(model, [web_search], base_url=provider.url if model == "scripted" else None)
    with pytest.raises(ConfigError, match="%tools remove web_search"):
        chat.plan(Options())
    assert (chat.turns, provider.requests) == ([], [])


@pytest.mark.parametrize("flags", [{"confirm": True}, {"timeout": 5}, {"name": "look"}])
def test_a_flag_that_could_not_be_kept_is_refused(flags):
    with pytest.raises(ConfigError, match="web_search"):
        tool(web_search, **flags)


def test_a_function_of_that_name_is_an_ordinary_tool(make):
    own = tool(lambda query: json.dumps([query]), name="web_search")
    turn = make(call("web_search", query="x"), "Done.", tools=[own]).ask("?", choice="web_search")
    assert (turn.calls[0].value, turn.usage.searches) == ('["x"]', 0)


def test_a_search_that_is_handed_back_as_a_call_is_an_error(chat_on):
    turn = chat_on("messages", call("web_search", query="x"), "Sorry.").ask("?")
    assert turn.calls[0].status == "error" and "only at the provider" in turn.calls[0].content
