"""Functions as people write them become tools, unchanged."""

import datetime
import enum
import functools
import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import jsonschema
import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field

import nbtools
from nbtools import Tool, tool
from nbtools.testing import call


@pytest.fixture
def run(make):
    """Call one tool through the strictest protocol, and return the Call."""

    def go(fn, arguments, **variables):
        made = tool(fn)
        jsonschema.Draft202012Validator.check_schema(made.schema)
        json.dumps(made.schema, allow_nan=False)
        chat = make(call(made.definition.name, arguments), "ok", tools=[made], protocol="messages")
        return chat.ask("?", variables=variables).calls[0]

    return go


def defined(source, name):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace[name]


def test_the_schema_is_tight():
    def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> dict:
        """Current weather in a city.

        Args:
            city: Its name.
        """

    made = tool(get_weather)
    assert made.description == "Current weather in a city."
    assert made.schema == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name."},
            "unit": {"type": "string", "enum": ["celsius", "fahrenheit"], "default": "celsius"},
        },
        "required": ["city"],
        "additionalProperties": False,
    }


def test_postponed_annotations(run):
    source = """
from __future__ import annotations
from dataclasses import dataclass
@dataclass
class Spot:
    lat: float
@dataclass
class Place:
    city: str
    spot: Spot
def visit(p: Place) -> NotImported: return p.spot.lat
def broken(fine: int, p: list[Missing]): ...
"""
    assert run(defined(source, "visit"), {"p": {"city": "Oslo", "spot": {"lat": 60}}}).value == 60
    with pytest.raises(nbtools.ConfigError, match=r"parameter p .*Missing"):
        tool(defined(source, "broken"))


def test_optionals_and_unions(run):
    def find(
        key: int | str,
        top: int | None = None,
        tag: int | None = None,
        cap: int | None = 5,
        n: int = 1,
    ):
        return key, top, cap, n

    properties = tool(find).schema["properties"]
    assert properties["top"] == properties["tag"] == {"type": "integer"}
    assert {"type": "null"} in properties["cap"]["anyOf"]
    assert run(find, {"key": "7", "top": None, "cap": None, "n": None}).value == (
        "7",
        None,
        None,
        1,
    )


class Unit(enum.Enum):
    C = 1
    F = 2


def test_enums(run):
    def temp(u: Unit, days: Literal[1, 7] = 1):
        return u.name

    assert tool(temp).schema["properties"]["u"] == {"type": "string", "enum": ["C", "F"]}
    assert run(temp, {"u": "F"}).value == run(temp, {"u": 2}).value == "F"
    assert '"C" or "F"' in run(temp, {"u": 3}).content


@dataclass
class Stop:
    city: str


class Node(BaseModel):
    kids: list["Node"] = []


class Tree(TypedDict):
    title: str
    kids: NotRequired[list["Tree"]]


def test_nested_and_recursive_types(run):
    def pick(stops: list[Stop], n: int, note: str = ""):
        return stops[n].city + note

    def count(root: Node):
        return 1 + sum(map(count, root.kids))

    def walk(tree: Tree):
        return tree["kids"][0]["title"]

    assert run(pick, {"stops": [{"city": "Oslo"}], "n": 0.0}).value == "Oslo"
    assert run(pick, {"stops": '[{"city": "Oslo"}]', "n": 0, "note": "[1]"}).value == "Oslo[1]"
    assert run(count, {"root": {"kids": [{}]}}).value == 2
    jsonschema.validate({"root": {"kids": [{"kids": []}]}}, tool(count).schema)
    assert run(walk, {"tree": {"title": "a", "kids": [{"title": "b"}]}}).value == "b"
    assert "tree.title" in run(walk, {"tree": {}}).content


def test_awkward_parameter_names(run):
    def fit(
        self,
        title: str,
        model_config: str,
        schema: str,
        json: bool,
        required: int = 0,
        _seed: int = 1,
    ):
        return locals()

    arguments = {
        "self": 1,
        "title": "t",
        "model_config": "m",
        "schema": "s",
        "json": True,
        "required": 2,
        "_seed": 3,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(tool(fit).schema["properties"]) == list(arguments)
    assert run(fit, arguments).value == arguments


def test_variadic_and_positional_only(run):
    def scale(x: float, /, by: float = 2, *rest, **opts):
        return x * by

    assert list(tool(scale).schema["properties"]) == ["x", "by"]
    assert run(scale, {"x": 3}).value == 6
    assert run(scale, {"x": 3, "z": 1}).status == "invalid"


def test_chinese_names(run):
    def 天气(城市: str):
        """查天气。

        参数：
            城市：城市的名字
        """
        return f"{城市}晴"

    def 时间(): ...

    made = tool(天气)
    assert made.definition.name != tool(时间).definition.name
    assert made.description == "天气: 查天气。"
    ((name, member),) = made.schema["properties"].items()
    assert member["description"] == "城市: 城市的名字"
    done = run(天气, {name: "北京"})
    assert (done.name, done.arguments, done.value) == ("天气", {"城市": "北京"}, "北京晴")


UNSET = object()


def test_defaults_that_are_not_json_or_are_secret(run):
    def top(
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        n: int = Field(3, ge=1, description="How many."),
        cap: float = float("inf"), key: str = UNSET, password: str = "hunter2",
        url: str = "postgres://me:pw@host/db",
    ):  # fmt: skip
        return len(tags), n, key is UNSET

    schema = tool(top).schema
    assert "required" not in schema
    assert schema["properties"]["n"] == {
        "type": "integer",
        "minimum": 1,
        "description": "How many.",
        "default": 3,
    }
    assert "hunter2" not in str(schema) and "postgres" not in str(schema)
    assert run(top, {}).value == (0, 3, True)
    assert run(top, {"n": 0}).status == "invalid"


def test_conversions(run):
    def convert(
        point: tuple[float, float], day: datetime.date, path: Path, price: Decimal,
        when: pd.Timestamp, n: np.int64, size: Annotated[int, "In pixels.", Field(gt=0)],
    ):  # fmt: skip
        return point, day, path, price, when, n

    properties = tool(convert).schema["properties"]
    assert properties["point"] == {
        "type": "array",
        "items": {"type": "number"},
        "minItems": 2,
        "maxItems": 2,
    }
    assert properties["size"] == {
        "type": "integer",
        "exclusiveMinimum": 0,
        "description": "In pixels.",
    }
    arguments = {
        "point": [1, 2],
        "day": "2027-01-02",
        "path": "a/b",
        "price": "0.10",
        "when": "2027-01-02",
        "n": 3,
        "size": 1,
    }
    value = run(convert, arguments).value
    assert value == (
        (1, 2),
        datetime.date(2027, 1, 2),
        Path("a/b"),
        Decimal("0.10"),
        pd.Timestamp("2027-01-02"),
        3,
    )
    assert [type(item) for item in value[-2:]] == [pd.Timestamp, np.int64]


@pytest.mark.parametrize(
    ("docstring", "words"),
    [
        ("Args:\n        n: One of:\n            fast or slow.\n    ", "One of: fast or slow."),
        (
            "Count.\n\n    More.\n\n    Parameters\n    ----------\n    n : int\n        How many.\n",
            "How many.",
        ),
        ("Count.\r\n\r\n    :param n: How many.\r\n", "How many."),
        (":::\n:param\nArgs:\n  ???", None),
        (None, None),
    ],
)
def test_docstrings(docstring, words):
    def count(n: int): ...

    count.__doc__ = docstring
    assert tool(count).schema["properties"]["n"].get("description") == words


def test_methods_partials_and_callables(run):
    class Db:
        def get(self, key: str, token: str = ""):
            """Look a key up."""
            return key + token

        @tool
        def size(self):
            return 3

        def __call__(self, n: int):
            return n

    partial = functools.partial(Db().get, token="private")
    assert run(Db().get, {"key": "k"}).value == "k"
    assert (tool(partial).name, tool(partial).description) == ("get", "Look a key up.")
    assert list(tool(partial).schema["properties"]) == ["key"]
    assert run(partial, {"key": "k"}).value == "kprivate"
    assert run(partial, {"key": "k", "token": "mine"}).status == "invalid"
    assert (run(Db().size, {}).value, run(Db(), {"n": 2}).value) == (3, 2)


def test_a_coroutine_behind_a_plain_wrapper(run):
    async def now():
        return "12:00"

    assert run(functools.wraps(now)(lambda: now()), {}).value == "12:00"


def test_objects_go_by_name(run):
    frame, other = pd.DataFrame({"a": [1]}), np.ones(3)

    def typed(data: pd.DataFrame, more: list[pd.DataFrame] | None = None, label: str = ""):
        return data is frame, more and more[0] is frame, label

    def untyped(data, column):
        return data is frame, column

    assert tool(typed).schema["properties"]["data"]["type"] == "string"
    arguments = {"data": "sales", "more": ["sales"], "label": "sales"}
    assert run(typed, arguments, sales=frame).value == (True, True, "sales")
    assert run(untyped, {"data": "sales", "column": "a"}, sales=frame, a=5).value == (True, "a")
    assert "not a DataFrame" in run(typed, {"data": "other"}, other=other).content
    for reach in ("frame", "sales.head()", "__import__('os')", "globals()", ["sales"]):
        assert run(typed, {"data": reach}, sales=frame).status == "invalid"


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "double", "parameters": SCHEMA}},
        {"type": "function", "name": "double", "parameters": SCHEMA},
        {"name": "double", "input_schema": SCHEMA},
    ],
)
def test_from_schema(run, definition):
    made = Tool.from_schema(definition, lambda *, n: "ab" * n)
    assert made.schema == SCHEMA | {"additionalProperties": False}
    assert run(made, {"n": 2.0}).value == "abab"
    assert "should be an integer" in run(made, {"n": "x"}).content


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: tool(lambda: 1), "needs a name"),
        (lambda: tool(5), "must be a function"),
        (lambda: tool(len, timeout=-1), "positive"),
        (lambda: Tool.from_schema({"description": "x"}, len), "with a name"),
        (lambda: Tool.from_schema({"name": "x", "parameters": {"required": 5}}, len), "not valid"),
        (lambda: nbtools.Chat(tools=[len, tool(abs, name="len")]), "Two tools"),
    ],
)
def test_what_cannot_be_a_tool_says_why(build, words):
    with pytest.raises(nbtools.ConfigError, match=words):
        build()


def test_a_wrapper_keeps_a_tools_approval():
    @tool(confirm=True, timeout=3)
    def drop(table: str, db: str): ...

    for wrapped in (
        functools.partial(drop, db="x"),
        functools.cache(drop),
        functools.wraps(drop)(lambda **kw: drop(**kw)),
    ):
        assert (tool(wrapped).confirm, tool(wrapped).timeout) == (True, 3)


def test_names_where_text_might_be_meant(run):
    def count(text: str, column="sales"):
        return len(text), column

    frame = pd.DataFrame({"sales": [1]})
    assert run(
        count, {"text": "{{essay}}", "column": "sales"}, essay="a" * 9000, sales=frame
    ).value == (9000, "sales")


def test_an_iterable_is_checked_before_the_call(run):
    def total(values: Iterable[int]):
        return sum(values), sum(values)

    assert run(total, {"values": [1, 2]}).value == (3, 3)
    assert run(total, {"values": [1, "a"]}).status == "invalid"


@pytest.mark.parametrize(
    "parameters",
    [
        "Args:\n    n: How many,\n        at most.\n",
        "Parameters\n----------\nn : int\n    How many,\n    at most.\n",
        ":param n: How many,\n    at most.\n",
    ],
)
def test_all_of_a_docstring_but_its_parameters_is_the_description(parameters):
    def drop(n: int): ...

    drop.__doc__ = f"Drop.\n\n{parameters}\n注意：会删除数据。\n\nNotes\n-----\nOnly in the EU."
    assert tool(drop).description == "Drop.\n\n注意：会删除数据。\n\nNotes\n-----\nOnly in the EU."
    assert tool(drop).schema["properties"]["n"]["description"].startswith("How many, at most.")


def test_only_a_real_request_for_a_name_is_added_to_a_description():
    @dataclass
    class Town:
        """The name of a town, with its country."""

        name: str

    def visit(town: Annotated[Town, "Where to go."], data: Annotated[pd.DataFrame, "Prices."]): ...

    properties = tool(visit).schema["properties"]
    assert properties["town"]["description"] == "Where to go."
    assert properties["data"]["description"].startswith("Prices. The name of a DataFrame")
