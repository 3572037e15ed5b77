"""The advice below an answer that the model gave with too little to work with."""

import pandas as pd
import pytest

from nbtools.builtin import sql
from nbtools.testing import call
from nbtools.view import rows

BIG = pd.DataFrame({"n": range(50_000)})


def weather(city: str): ...
def typed(tables: list[pd.DataFrame]): ...
def untyped(table): ...
def column(values: pd.Series): ...
def load():
    return BIG


def test_no_tool_was_offered(make):
    page = make("Hi.").ask("?")._repr_mimebundle_()
    assert "%%tools" in page["text/plain"] and "No tool was offered" in page["text/html"]
    assert rows.footnotes(make("Hi.", tools=[weather]).ask("?")) == []
    assert rows.footnotes(make("Hi.").ask("?", attach=__file__)) == []


@pytest.mark.parametrize(
    ("tools", "stranded"),
    [([], True), ([weather, column], True), ([typed], False), ([untyped], False), ([sql], False)],
)
def test_a_table_that_was_partly_shown(make, tools, stranded):
    (hint,) = rows.footnotes(make("Hi.", tools=tools).ask("?", variables={"销量": BIG}))
    assert "only part of 销量" in hint
    assert ("%%tools" in hint) == ("%tools use sql" in hint) == stranded


def test_a_result_that_was_partly_shown(make):
    (hint,) = rows.footnotes(make(call("load"), "Hi.", tools=[load]).ask("?"))
    assert "load_1, and no tool could take" in hint
    assert rows.footnotes(make(call("load"), "Hi.", tools=[load, typed]).ask("?")) == []
