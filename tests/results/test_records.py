"""A Turn, a Round or a Call reaches a model as what was said, and never as its internals."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, computed_field

import nbtools
from nbtools.results.describe import describe
from nbtools.testing import Failure, call

QUESTION = "A private question?"
ANSWER = "Oslo, " + "of course, " * 8 + "in Norway."


@dataclass
class City:
    name: str


@dataclass
class Box:
    held: Any


class Report(BaseModel):
    """Its computed field means that it is described by its dump."""

    held: Any

    @computed_field
    def again(self) -> Any:
        return [self.held]


@pytest.fixture
def turn(make):
    return make(ANSWER).ask(QUESTION)


@pytest.fixture
def failed(make):
    with pytest.raises(nbtools.RequestError) as raised:
        make(Failure(400, "No such thing.")).ask(QUESTION)
    return raised.value.turn


def test_a_tool_that_returns_a_turn_gives_its_answer(make, provider, turn):
    def delegate():
        return turn

    done = make(call("delegate"), "ok", tools=[delegate]).ask("?").calls[0]
    assert done.value is turn
    assert provider.requests[-1].results == [ANSWER]


def test_a_question_that_mentions_a_turn_gives_its_answer(make, provider, turn):
    make("ok").ask("Is it right?", variables={"earlier": turn})
    sent = provider.requests[-1].raw.decode()
    assert f"earlier: {ANSWER}" in sent and QUESTION not in sent


@pytest.mark.parametrize(
    "hold",
    [
        lambda item: item,
        lambda item: [{"a": (item,)}],
        lambda item: {item},
        lambda item: {item: 1},
        lambda item: Box([item]),
        lambda item: Report(held={"a": [Box(item)]}),
        lambda item: pd.DataFrame({"a": [item], "b": [[item]]}),
        lambda item: np.array([item], dtype=object),
    ],
)
def test_a_record_at_any_depth_reads_as_what_was_said(make, hold):
    def look():
        return ANSWER

    turn = make(call("look"), ANSWER, tools=[look]).ask(QUESTION)
    for record in (turn, turn.rounds[-1], turn.calls[0]):
        text = describe(hold(record)).text
        assert text.count(ANSWER) == describe(hold(ANSWER)).text.count(ANSWER) > 0
        assert QUESTION not in text and "status" not in text and "scripted" not in text


def test_a_batch_is_its_answers(make):
    batch = make("Yes.", "Yes.").map(["a", "b"])
    assert describe(batch).text == '["Yes.", "Yes."]'


def test_structured_output_is_its_value(make):
    city = make(call("City", name="Oslo")).ask(QUESTION, schema=City)
    nothing = make(call("answer", value=[])).ask(QUESTION, schema=list[int])
    assert describe(city).text == '{"name": "Oslo"}'
    assert describe([city, nothing]).text == '[{"name": "Oslo"}, []]'


def test_the_formatter_of_a_structured_answer_applies(make):
    @dataclass
    class Price:
        amount: int

    nbtools.formatter(Price)(lambda price: f"${price.amount}")
    turn = make(call("Price", amount=5)).ask(QUESTION, schema=Price)
    assert (describe(turn).text, describe([turn]).text) == ("$5", '["$5"]')


def test_a_turn_that_did_not_end_well_says_so(failed):
    expected = {"status": "failed", "error": failed.error, "answer": ""}
    assert "No such thing." in failed.error
    assert json.loads(describe(failed).text) == expected
    assert json.loads(describe([failed]).text) == [expected]
    assert "failed" in describe(pd.Series([failed])).text
