"""How much a model is sent, what the user is told of that, and answers that come as text."""

import dataclasses
import decimal
import json

import pytest

import nbtools
from nbtools import Chat, tool
from nbtools.loop.plan import Options
from nbtools.testing import Raw, call
from nbtools.view.approval import full_call


def document():
    return "word " * 10_000


@pytest.mark.parametrize(
    ("own", "chats", "size"),
    [(None, None, 24_000), (None, 3000, 3000), (700, 3000, 700), (60_000, None, 50_000)],
)
def test_max_result(make, own, chats, size):
    chat = make(call("document"), "ok", tools=[tool(document, max_result=own)], max_result=chats)
    turn = chat.ask("?", variables={"notes": document()})
    (made,) = turn.calls
    assert size - 100 < len(made.content) < size + 100 and made.cut == (size < 50_000)
    assert (chats or 24_000) - 100 < len(turn.prompt) < (chats or 24_000) + 100
    page = turn._repr_mimebundle_()
    assert ("cut ·" in page["text/plain"]) == ("got only part" in page["text/html"]) == made.cut
    assert all("saw only part of notes" in form for form in page.values())


def test_a_small_context_gets_less():
    assert Chat("local/smollm2-135m").plan(Options()).max_result == 4096
    assert Chat("local", max_result=9000).plan(Options()).max_result == 9000


def test_a_variable_that_cannot_be_shown_is_named(make, provider):
    class Broken:
        def __str__(self):
            raise KeyError("inner")

    with pytest.raises(
        nbtools.ConfigError, match=r"variable 订单 cannot be shown.*KeyError"
    ) as failure:
        make().ask("?", variables={"fine": 1, "订单": [Broken()]})
    assert "\n" not in str(failure.value) and provider.requests == []


@dataclasses.dataclass
class Price:
    amount: decimal.Decimal


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (Price, ' {"amount": "1.10"}\n', Price(decimal.Decimal("1.10"))),
        (Price, 'Here it is:\n```JSON\r\n{"amount": "2"}\r\n```\nAnything else?', Price(2)),
        (list[int], "```\n[1, 2]\n```", [1, 2]),
        (list[int], '{"value": [3]}', [3]),
        (dict[str, int], '{"北京": 1}', {"北京": 1}),
    ],
)
def test_a_structured_answer_may_come_as_text(make, protocol, schema, text, value):
    chat = make(text, "Next.", protocol=protocol)
    assert chat.ask("?", schema=schema).value == value
    assert chat.ask("And?").text == "Next."


def test_a_wrong_answer_in_text_is_repaired_and_two_are_not_guessed_at(make, provider):
    two = '```\n{"amount": "1"}\n``` or ```\n{"amount": "2"}\n```'
    turn = make('{"amount": "lots"}', two, '{"amount": "3"}').ask("?", schema=Price)
    assert ([c.status for c in turn.calls], turn.value) == (["invalid", "ok"], Price(3))
    assert "amount" in provider.requests[1].results[0]


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("Six by seven: multiply.</think>42", "Six by seven: multiply.", "42"),
        ("先乘。\n</think>\n\n42", "先乘。", "42"),
        ("</think>42", "", "42"),
        *[
            (answer, "", answer)
            for answer in (
                "Close it with `</think>`.",
                "The </think> tag ends it.",
                "Write <think>a</think>.",
                "```\n</think>\n```",
            )
        ],
    ],
)
def test_reasoning_with_no_opening_tag(make, content, reasoning, text):
    turn = make(Raw(json.dumps({"choices": [{"message": {"content": content}}]}))).ask("?")
    assert (turn.rounds[0].reasoning, turn.text) == (reasoning, text)


@dataclasses.dataclass
class Mail:
    to: str
    body: str = dataclasses.field(repr=False)
    urgent: bool = False


def test_approval_shows_all_that_the_model_wrote_and_the_size_of_what_it_named(make):
    def send(mails: list[Mail], rows: list, copies: int = 1): ...

    prompts = []
    mails = [{"to": "ana", "body": "密码\u200b is 7"}]
    chat = make(
        call("send", mails=mails, rows="orders"),
        "ok",
        tools=[tool(send, confirm=True)],
        approve=lambda c: prompts.append(full_call(c)),
    )
    chat.ask("?", variables={"orders": list(range(5000))})
    assert prompts == [
        "send(mails=[Mail(to='ana', urgent=False)] "
        '[from [{"to": "ana", "body": "密码\\u200b is 7"}]], rows=orders (list, 5,000 items), copies=1)'
    ]


def test_digits_survive_a_server_that_sends_arguments_as_an_object(make):
    def pay(amount: decimal.Decimal, code: str):
        return amount, code

    block = '{"type":"tool_use","id":"a","name":"pay","input":{"amount":12345678901234567.89,"code":1.50}}'
    reply = Raw(f'{{"content":[{block}],"stop_reason":"tool_use"}}')
    turn = make(reply, "ok", tools=[pay], protocol="messages").ask("?")
    assert turn.calls[0].value == (decimal.Decimal("12345678901234567.89"), "1.50")


def test_a_mentioned_generator_is_not_handed_out_empty(make):
    def total(rows):
        return sum(rows)

    chat = make(
        call("total", rows="numbers"), "ok", call("total", rows="numbers"), "ok", tools=[total]
    )
    assert chat.ask("?", variables={"numbers": iter(range(5))}).calls[0].value == 10
    assert "only once" in chat.ask("Again?").calls[0].content


def test_a_text_is_shown_under_the_name_that_takes_it(make, provider):
    def occurrences(text: str, word: str):
        return text.count(word)

    chat = make(
        call("occurrences", text="{{contract}}", word="contract"), "ok", tools=[occurrences]
    )
    turn = chat.ask("?", variables={"contract": "this contract " * 5000})
    assert turn.calls[0].value == 5000 and provider.requests[0].question.startswith(
        "{{contract}}: this"
    )


def test_digits_survive_a_stream_that_sends_arguments_as_an_object(make):
    def pay(amount: decimal.Decimal):
        return amount

    function = '{"name":"pay","arguments":{"amount":12345678901234567.89}}'
    delta = f'{{"tool_calls":[{{"index":0,"id":"a","function":{function}}}]}}'
    event = f'{{"choices":[{{"delta":{delta},"finish_reason":"tool_calls"}}]}}'
    turn = make(Raw(f"data: {event}\n\ndata: [DONE]\n\n"), "ok", tools=[pay]).ask("?")
    assert turn.calls[0].value == decimal.Decimal("12345678901234567.89")
