"""A value with exactly one lossless reading is converted, and any other is refused."""

import collections
import datetime as dt
import enum
import importlib
import ipaddress
import json
import subprocess
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import pydantic
import pytest
from binding import annotated, answered, bound, from_schema, got
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import core_schema

from nbtools import ConfigError, Tool, tool
from nbtools.running.validation import InvalidCallError
from nbtools.testing import call


class Side(enum.Enum):
    BUY = enum.auto()
    SELL = enum.auto()


class Color(enum.Enum):
    RED = "red"
    青 = "青色"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Planet(enum.Enum):
    EARTH = (5.97, 6.37)


@dataclass
class Where:
    customer: str | None = None
    limit: int = 10
    seen: int = field(default=0, init=False)


class Row(TypedDict):
    id: int
    tags: NotRequired[list[str]]


class Point(NamedTuple):
    x: int
    y: float = 0.0


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    n: int = 0


class Aliased(BaseModel):
    model_config = ConfigDict(populate_by_name=True, strict=True)
    day: dt.date = Field(alias="Day")
    n: int = Field(0, validation_alias=pydantic.AliasChoices("N", pydantic.AliasPath("p", 0)))


class Buy(BaseModel):
    side: Literal[Side.BUY]
    price: Decimal


class Sell(BaseModel):
    side: Literal[Side.SELL]
    lots: int


class Legacy(BaseModel):
    name: str = ""
    color: Color = Color.RED
    side: Side = Side.SELL

    @pydantic.model_validator(mode="before")
    @classmethod
    def renamed(cls, given):
        if "title" in given:
            given["name"] = given.pop("title")
        assert isinstance(given.get("color", ""), str)
        return given


class Informed(BaseModel):
    unit: str = ""
    at: dt.date | None = None
    size: int = 0

    @pydantic.field_validator("at", mode="before")
    @classmethod
    def unchanged(cls, given, info):
        return given

    @pydantic.field_validator("size", mode="before")
    @classmethod
    def without_unit(cls, given, info):
        return str(given).removesuffix(info.data["unit"])


class Node(BaseModel):
    n: int = 0
    kids: list["Node"] = []


class Code(str):
    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        from_text = core_schema.no_info_after_validator_function(cls, core_schema.str_schema())
        return core_schema.json_or_python_schema(from_text, core_schema.is_instance_schema(cls))


Order = Annotated[Buy | Sell, Field(discriminator="side")]
Hex = Annotated[int, BeforeValidator(lambda text: int(text, 16))]
Tags = Annotated[list[str], BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)]
Stripped = Annotated[dt.datetime, BeforeValidator(str.strip)]

# Each of these holds for an annotation, and also for the JSON Schema that is made of it.
CONVERTED = [
    (int, '"7"', 7), (int, "7.0", 7), (int, '" -1e3 "', -1000), (int, "9007199254740993.0", 2**53 + 1),
    (float, '"0.5"', 0.5), (float, "0.10000000000000001", 0.1), (bool, '"true"', True), (bool, '"No"', False),
    (str, "600123", "600123"), (str, "1.50", "1.50"), (str, '"null"', "null"), (str, '"[1]"', "[1]"),
    (Literal[1, 3], '"3"', 3), (Literal["1", "a"], "1", "1"), (Literal[1, "1"], '"1"', "1"),
    (int | None, '"null"', None), (Literal["a"] | None, '"None"', None), (str | None, '"null"', "null"),
    (int | str, '"7"', "7"), (int | str, "7.0", 7), (float | int, "7", 7), (int | float, '"2.5"', 2.5),
    (list[str], '"[\\"a\\"]"', ["a"]), (list[str], "\"['a', \\\"it's\\\", '说 \\\"好\\\"']\"", ["a", "it's", '说 "好"']),
    (list[str], '"[1.50]"', ["1.50"]), (list[list[int]], '["[1]", ["2"]]', [[1], [2]]),
    (dict[str, bool], "\"{'None': True}\"", {"None": True}), (list[str] | str, '"[1]"', "[1]"),
    (list[Row], '[{"id": "1", "tags": null}, "{\\"id\\": 2}"]', [{"id": 1}, {"id": 2}]),
    (Any, '{"a": [1.5, "7"]}', {"a": [1.5, "7"]}),
]  # fmt: skip
REFUSED = [
    (int, "true", "an integer"), (int, "1.5", "an integer"), (int, '"1,000"', "an integer"), (int, '""', "an integer"),
    (int, '"1e999999999"', "digits"), (float, "true", "a number"), (float, "12345678901234567.89", "without loss"),
    (float, "1e400", "without loss"), (float, "1e-400", "without loss"), (bool, "2", "true or false"),
    (str, "true", "a string"), (str, "null", "a string"), (str, "[1]", "a string"), (Literal[1, 3], "true", "1 or 3"),
    (list[str], '"a, b"', "a list"), (list[int], '[1, "x"]', "x.1: should"), (str | bool, "1", "more than one reading"),
    (list[str], '"[\'\\\\ud83c\']"', "a list"), (set[int], '[1, "1"]', "repeats|non-unique"),
    (list[Row], '[{"id": 1, "tag": []}]', r"x.0.tag: there is no such key \(the keys are: id, tags"),
    (Row | None, "{}", "x.id: this is required"), (dict[str, int], '{"a": 1, "a": 2}', "twice"),
    (Any, "[12345678901234567.89]", "without loss"),
]  # fmt: skip
PYTHON_CONVERTED = [
    (Decimal, "12345678901234567.89", Decimal("12345678901234567.89")), (Decimal, "1.50", Decimal("1.50")),
    (float, str(2**63), 2.0**63), (float, '"-inf"', float("-inf")), (float | Decimal, '"0.1"', Decimal("0.1")),
    (dt.datetime, '"2031-05-06"', dt.datetime(2031, 5, 6)), (dt.date | None, '"null"', None),
    (dt.timedelta, '"PT5M"', dt.timedelta(minutes=5)), (uuid.UUID | None, '"None"', None),
    (Side, '"SELL"', Side.SELL), (Side, "2", Side.SELL), (Side | int, '"BUY"', Side.BUY), (Color, '"青色"', Color.青),
    (Color, '"RED"', Color.RED), (Access, '"READ"', Access.READ), (Access, "3", Access.READ | Access.WRITE),
    (Planet, '"EARTH"', Planet.EARTH), (dict[Side, int], '{"BUY": "1"}', {Side.BUY: 1}),
    (Where, '{"limit": null, "customer": 7}', Where("7")), (tuple[int, str], '"(1, 2)"', (1, "2")),
    (Point, '["1"]', Point(1)), (Point, '{"x": 1, "y": 2}', Point(1, 2.0)), (Sequence[int], '["1"]', [1]),
    (dict[int, str], '{"1": 2}', {1: "2"}), (collections.deque[str], "[1]", collections.deque(["1"])),
    (collections.defaultdict[str, int], '{"a": "1"}', collections.defaultdict(int, a=1)),
    (Path, "2024", Path("2024")), (bytes, '"é"', "é".encode()), (Fraction, '"1/3"', Fraction(1, 3)),
    (ipaddress.IPv4Address, '"192.0.2.1"', ipaddress.IPv4Address("192.0.2.1")), (Code, '"a"', Code("a")),
    (Open, '{"n": "1", "more": [1.5]}', Open(n=1, more=[1.5])), (Node, '{"kids": [{"n": "1"}]}', Node(kids=[Node(n=1)])),
    (Aliased, '{"Day": "2031-05-06", "p": [2]}', Aliased(day=dt.date(2031, 5, 6), n=2)),
    (Aliased, '{"day": "2031-05-06"}', Aliased(day=dt.date(2031, 5, 6))),
    (Order, '{"side": "BUY", "price": 0.10}', Buy(side=Side.BUY, price=Decimal("0.10"))),
    (Informed, '{"unit": "kg", "size": "5kg"}', Informed(unit="kg", size=5)),
    (Hex, '"10"', 16), (Tags, '"a,b"', ["a", "b"]), (Legacy, '{"title": "t"}', Legacy(name="t")),
    (Legacy, '{"name": 5, "color": "青色", "side": "BUY"}', Legacy(name="5", color="青色", side=1)),
    (Annotated[Color, BeforeValidator(str.lower)], '"red"', Color.RED),
    (Annotated[Decimal, BeforeValidator(lambda text: text.lstrip("¥"))], '"¥1.50"', Decimal("1.50")),
]  # fmt: skip
PYTHON_REFUSED = [
    (dt.datetime, '"20310506"', "2031-05-06T"), (dt.datetime, '"1998"', "such as"), (dt.date, "0", "such as"),
    (dt.time, "1430", "14:30"), (dt.timedelta, "5", "duration"), (dt.timedelta, '"P1M"', "fixed length"),
    (dt.date, '"2031-05-06T10:00"', "zero time"), (dt.time, '"10:00:00.1234567"', "microsecond"), (Stripped, '" 1998"', "such as"),
    (float, str(2**53 + 1), "without loss"), (Decimal, "true", "decimal"), (Side, "true", '"BUY" or "SELL"'), (Access, "true", "READ"),
    (Where, '{"customer_name": "bo"}', "customer_name: there is no such key"), (Where, '{"seen": 1}', "no such key"),
    (Informed, '{"at": 0}', "such as"), (Legacy, '{"titel": "t"}', "no such key"), (Legacy, '{"title": "t", "z": 1}', "no such key"),
    (Node, '{"kids": [{"m": 1}]}', "kids.0.m"), (dict[int, str], '{"1": "a", "01": "b"}', "same key"),
    (Order, '{"side": "SELL", "lots": 1.5}', "lots: should be an integer"), (pydantic.StrictInt, '"7"', "an integer"),
    (Aliased, '{"Day": "2031-05-06", "day": "2031-05-07"}', "day"), (ipaddress.IPv4Address, "1", "IPv4"),
    (Annotated[int, Field(gt=0)], '"0"', "greater than 0"), (tuple[int, int], "[1, 2, 3]", "at most 2"),
]  # fmt: skip


def as_json_tool(annotation):
    schema = annotated(annotation).schema
    return Tool.from_schema({"name": "f", "parameters": schema}, lambda x: x)


@pytest.mark.parametrize(("annotation", "text", "meant"), CONVERTED + PYTHON_CONVERTED)
def test_one_reading_is_converted(annotation, text, meant):
    assert repr(got(annotated(annotation), text)) == repr(meant)
    assert repr(answered(list[annotation], f"[{text}]")) == repr([meant])


@pytest.mark.parametrize(("annotation", "text", "words"), REFUSED + PYTHON_REFUSED)
def test_any_other_is_refused(annotation, text, words):
    with pytest.raises(InvalidCallError, match=words):
        got(annotated(annotation), text)
    with pytest.raises(InvalidCallError):
        answered(list[annotation], f"[{text}]")


@pytest.mark.parametrize(("annotation", "text", "meant"), CONVERTED)
def test_a_json_schema_converts_alike(annotation, text, meant):
    assert repr(got(as_json_tool(annotation), text)) == repr(meant)


@pytest.mark.parametrize(("annotation", "text", "words"), REFUSED)
def test_a_json_schema_refuses_alike(annotation, text, words):
    with pytest.raises(InvalidCallError, match=words):
        got(as_json_tool(annotation), text)


INTEGER = {"type": "integer"}
HAS_A = {"type": "object", "properties": {"a": INTEGER}}


@pytest.mark.parametrize(
    ("member", "text", "meant"),
    [
        ({"type": "object"}, '{"z": "1"}', {"z": "1"}),
        (HAS_A | {"additionalProperties": True}, '{"a": "1", "z": "1"}', {"a": 1, "z": "1"}),
        (HAS_A | {"additionalProperties": INTEGER}, '{"z": "1"}', {"z": 1}),
        (HAS_A | {"patternProperties": {"^n_": INTEGER}}, '{"n_1": "1"}', {"n_1": 1}),
        ({"allOf": [HAS_A, {"properties": {"b": INTEGER}}]}, '{"a": "1", "b": "2"}', {"a": 1, "b": 2}),
        (HAS_A | {"if": {"required": ["a"]}, "then": {"properties": {"b": INTEGER}}}, '{"a": 1, "b": 2}', {"a": 1, "b": 2}),
        (HAS_A | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, '{"a": "1"}', {"a": 1}),
        ({"type": ["array", "integer"], "items": {"$ref": "#/properties/x"}}, '[["1"]]', [[1]]),
        ({"type": "number", "multipleOf": 0.01}, "19.99", 19.99),
        ({"type": "number"}, f'"{2**63 + 1}"', 2**63 + 1),
    ],
)  # fmt: skip
def test_the_keywords_of_json_schema(member, text, meant):
    assert repr(got(from_schema(member), text)) == repr(meant)


def test_a_json_tool_passes_on_unknown_arguments_only_if_it_lists_none():
    with pytest.raises(InvalidCallError, match="y: there is no such key"):
        bound(from_schema(INTEGER), '{"x": 1, "y": 2}')
    lists_none = Tool.from_schema({"name": "f"}, lambda **given: given)
    assert bound(lists_none, '{"y": 2}').kwargs == {"y": 2}


def test_a_guessed_type_converts_but_refuses_nothing():
    def f(net, ids=None, overwrite=False, rate=1, code="x", anything=None):
        """Total.

        Args:
            net (int): Before tax.
            ids (list of int, optional): Which.
        """

    def read(**arguments):
        return bound(tool(f), json.dumps({"net": "40"} | arguments)).kwargs

    assert read(overwrite="false", ids='["1"]', code=7) == {
        "net": 40,
        "ids": [1],
        "overwrite": False,
        "code": "7",
    }
    rates = [read(rate=rate)["rate"] for rate in (0.5, "0.5", "auto", [1], True)]
    assert repr(rates) == "[0.5, 0.5, 'auto', [1], True]"
    assert read(rate=None, code="null", anything="7") == {
        "net": 40,
        "code": "null",
        "anything": "7",
    }
    assert read(net=None) == {"net": None}


def test_a_wrapped_answer_is_repaired(make):
    wrapped = call("Where", {"output": {"customer": "bo"}})
    turn = make(wrapped, call("Where", {"customer": "bo", "limit": "3"})).ask("?", schema=Where)
    assert [made.status for made in turn.calls] == ["invalid", "ok"]
    assert turn.value == Where("bo", 3)


def test_the_schema_says_what_its_keywords_cannot():
    def f(
        pair: Annotated[tuple[int, str], "A pair."],
        counts: dict[int, str],
        price: Annotated[Decimal, Field(gt=0)],
        legacy: Legacy,
        where: Where,
        side: Side = Side.BUY,
    ): ...

    shown = tool(f).schema["properties"]
    assert shown["pair"]["description"] == "A pair. In order: integer, string."
    assert shown["counts"]["description"] == "Each key is an integer."
    assert shown["price"]["description"] == "Above 0."
    assert shown["side"] == {"type": "string", "enum": ["BUY", "SELL"], "default": "BUY"}
    assert shown["legacy"]["properties"]["side"]["default"] == "SELL"
    assert shown["legacy"]["properties"]["color"]["enum"] == ["red", "青色"]
    assert list(shown["where"]["properties"]) == ["customer", "limit"]


class Sum(BaseModel):
    of: "Sum | Product | int"
    plus: int


class Product(BaseModel):
    of: "Sum | Product | int"
    times: int


def test_a_recursive_union_is_refused_without_trying_every_path():
    text = '{"times": "2", "of": ' * 60 + "1.5" + "}" * 60
    with pytest.raises(InvalidCallError, match="an integer"):
        got(annotated(Product), text)


def test_untyped_values_nest_as_deeply_as_the_parser_allows():
    text = '[{"a":' * 99 + "1" + "}]" * 99
    assert got(annotated(Any), text) == json.loads(text)


def test_imports_for_type_checkers(tmp_path, monkeypatch):
    (tmp_path / "checked_tools.py").write_text("""
from __future__ import annotations
import typing
if typing.TYPE_CHECKING:
    import datetime as dt
    from decimal import Decimal
    from not_installed import Session
def pay(amount: Decimal, days: list[dt.date], session: Session | None = None): ...
def mistyped(amount: Decimel): ...
""")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("checked_tools")
    made = tool(module.pay)
    assert bound(made, '{"amount": 1.10, "days": ["2031-05-06"]}').kwargs == {
        "amount": Decimal("1.10"),
        "days": [dt.date(2031, 5, 6)],
    }
    assert made.signature.untyped == ["session"]
    assert "Decimal" not in vars(module)
    with pytest.raises(ConfigError, match="Decimel"):
        tool(module.mistyped)


def test_scalars_need_neither_pydantic_nor_jsonschema():
    program = """
import sys, binding, nbtools
def f(a: int, b: str, c=1.5, d=None): ...
binding.bound(nbtools.tool(f), '{"a": "1", "b": 2, "c": 3, "d": [4]}')
print({"pydantic", "jsonschema"} & set(sys.modules))
"""
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, cwd=Path(__file__).parent, text=True) == "set()\n"
