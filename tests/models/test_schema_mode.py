"""Structured output on a server that refuses a forced choice."""

import json

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from nbtools import Chat, record
from nbtools.loop import text_answers
from nbtools.loop.plan import Options
from nbtools.models.replay import Recording, ReplayModel
from nbtools.record import saved
from nbtools.running.caller import run_blocking
from nbtools.testing import Failure, Provider, Reply, call
from nbtools.view import news, rounds
from nbtools.view.pen import Pen

NO_FORCING = Failure(400, 'tool_choice: type "tool" and "any" are not supported for this model.')
ANA = '{"name": "Ana", "age": 41}'


class Person(BaseModel):
    name: str = Field(min_length=1)
    age: int = Field(ge=0)


class Optional(BaseModel):
    name: str
    nickname: str = "none"


class Tree(BaseModel):
    children: list["Tree"]


def age_of(name: str) -> int:
    return 41


@pytest.fixture(params=["chat", "messages", "responses"])
def protocol(request):
    return request.param


@pytest.fixture
def server():
    with Provider(NO_FORCING, bind_thinking=True) as provider:
        yield provider
    assert provider.refusals == []


@pytest.fixture
def chat(server, protocol):
    return Chat("m", base_url=server.url, protocol=protocol)


def test_the_answer_comes_as_text_and_is_repaired(server, chat):
    server.add(Reply('{"name": "Ana", "age": -1}', reasoning="Hm."), ANA, "Bye")
    turn = chat.ask("Who?", schema=Person)
    assert turn.value == Person(name="Ana", age=41)
    assert [each.status for each in turn.calls] == ["invalid", "ok"]
    _, first, repair = server.requests
    assert (first.question, first.choice) == ("Who?", "none")
    assert first.schema == repair.schema
    assert list(first.schema["properties"]) == ["name", "age"]
    assert "age" in repair.results[0]

    for round in saved.load(saved.dump(turn)).rounds:
        assert (round.schema_mode, round.instruction, news.choice(round)) == (True, "", "none")
    assert chat.ask("Thanks").text == "Bye"
    assert server.requests[-1].schema is None


def test_a_saved_turn_replays_and_says_what_was_sent(server, chat):
    server.add('{"name": ""}', ANA)
    recorded = saved.load(saved.dump(chat.ask("Who?", schema=Person)))
    chat.reset()
    model = ReplayModel(Recording({recorded: None}, live=False), "Who?", None, chat.route.model)
    turn = run_blocking(chat.question(chat.plan(Options(schema=Person), model), "Who?"))
    assert (turn.value.age, len(server.requests)) == (41, 3)
    for each in (recorded, turn):
        opened = rounds.body(Pen(1), each, 1)
        assert "choice: none · JSON schema mode for Person" in opened
        assert "You must call" not in opened


def test_ollama_gets_the_mode_only_when_no_other_tool_is_wanted(monkeypatch):
    with Provider(call("age_of", name="Ana"), ANA, ANA) as provider:
        monkeypatch.setenv("OLLAMA_BASE_URL", provider.url)
        Chat("ollama/m", tools=[age_of]).ask("Who?", schema=Person)
        Chat("ollama/m").ask("Who?", schema=Person)
    asked = [request for request in provider.requests if request.body.get("messages")]
    assert [request.schema is not None for request in asked] == [False, False, True]


def test_words_before_a_search_are_no_part_of_the_answer():
    setup = record.Setup(tools=(record.Definition("Person", "", {}),), answer_tool="Person")
    search = record.Call("web_search", by_provider=True)
    parts = [record.Text("I will look."), search, record.Text(ANA)]
    reply = record.Reply(parts, "end", record.Usage(), None, [])
    read = text_answers.as_call(reply, setup, record.Round(choice="required", schema_mode=True))
    assert read.parts[-1].written == ANA


def test_other_tools_can_be_called_first(server, protocol):
    server.add(call("age_of", name="Ana"), ANA)
    chat = Chat("m", base_url=server.url, protocol=protocol, tools=[age_of])
    assert chat.ask("Who?", schema=Person).value.age == 41
    for request in server.requests[1:]:
        assert (request.choice, request.tools[0]) == ("auto", "age_of")
        assert request.schema


def test_another_tool_is_still_demanded_in_words(server, protocol):
    server.add(call("age_of", name="Ana"), ANA)
    chat = Chat("m", base_url=server.url, protocol=protocol, tools=[age_of])
    turn = chat.ask("Who?", schema=Person, choice="age_of")
    assert [round.schema_mode for round in turn.rounds] == [False, True]
    assert "You must call the tool age_of" in server.requests[1].question


@pytest.mark.parametrize(
    ("refusal", "remembered"),
    [("This response_format type is unavailable now", True), ("Schema is too complex", False)],
)
def test_a_refused_mode_falls_back_to_words(server, chat, refusal, remembered):
    server.add(Failure(400, refusal), call("Person", ANA), ANA)
    (round,) = chat.ask("Who?", schema=Person).rounds
    assert (round.schema_mode, round.unforced) == (False, True)
    assert server.requests[2].schema is None
    assert "You must call" in server.requests[2].question
    chat.ask("Again", schema=Person)
    assert (server.requests[3].schema is None) == remembered


def test_an_ignored_mode_falls_back_to_words(server, chat):
    server.add("She is Ana.", call("Person", ANA))
    assert chat.ask("Who?", schema=Person).value.name == "Ana"
    assert (server.requests[2].schema, server.requests[2].choice) == (None, "auto")


def test_a_cut_answer_is_no_answer(server, chat):
    server.add(Reply("[1, 2]", stop="length"))
    turn = chat.ask("Numbers?", schema=list[int])
    assert (turn.status, turn.value) == ("truncated", None)


def test_a_bound_that_cannot_be_enforced_is_described(server, chat, protocol):
    server.add(ANA)
    chat.ask("Who?", schema=Person)
    name, age = server.requests[1].schema["properties"].values()
    assert '"minLength": 1' in name["description"]
    assert ("minimum" in age) == (protocol != "messages")
    assert "minimum" in json.dumps(age)


@pytest.mark.parametrize(
    ("schema", "answer", "on_openai", "on_anthropic"),
    [
        (list[Person], '{"value": []}', "strict", "strict"),
        (Optional, '{"name": "A"}', "loose", "strict"),
        (Tree, '{"children": []}', "strict", "a type that holds itself"),
        (dict[str, int], '{"value": {"a": 1}}', "loose", "keys of the model's choosing"),
        (list, '{"value": [1]}', "loose", "a value of any type"),
    ],
)
def test_no_valid_answer_is_ruled_out(
    server, chat, protocol, schema, answer, on_openai, on_anthropic
):
    server.add(answer)
    turn = chat.ask("Go", schema=schema)
    assert turn.status == "done"
    expected = on_anthropic if protocol == "messages" else on_openai
    request = server.requests[1]
    if expected == "loose":
        assert request.schema == turn.setup.answer.parameters
        assert b'"strict":true' not in request.raw
    elif expected == "strict":
        assert request.schema["required"] == turn.setup.answer.parameters["required"]
        assert protocol == "messages" or b'"strict":true' in request.raw
    else:
        assert request.schema is None
        assert expected in turn.rounds[0].notes[0]


def test_the_fields_fit_the_vendors_own_types(server, protocol):
    anthropic = pytest.importorskip("anthropic.types")
    chat_types = pytest.importorskip("openai.types.shared_params")
    responses = pytest.importorskip("openai.types.responses")
    field, kind = {
        "chat": ("response_format", chat_types.ResponseFormatJSONSchema),
        "messages": ("output_config", anthropic.OutputConfigParam),
        "responses": ("text", responses.ResponseTextConfigParam),
    }[protocol]
    server.add(ANA)
    Chat("m", base_url=server.url, protocol=protocol, effort="low").ask("Who?", schema=Person)
    sent = server.requests[1].body[field]
    # Validation drops a key that the type does not know.
    assert TypeAdapter(kind).validate_python(sent) == sent
    assert protocol != "messages" or sent["effort"] == "low"
