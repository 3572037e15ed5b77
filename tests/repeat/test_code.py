"""`turn.code()`: running the cell gives each function what the turn gave it."""

import ast
import copy
import dataclasses
import datetime
import enum
import functools
import json
import random
import statistics
import sys
import types
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple

import pandas as pd
import pydantic
import pytest
from IPython.core.inputtransformer2 import TransformerManager

from nbtools import Chat, Tool, tool
from nbtools.errors import RecordError
from nbtools.record import saved
from nbtools.testing import call

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclasses.dataclass
class Stay:
    start: datetime.date
    size: Size = Size.SMALL


@dataclasses.dataclass
class Taxed:
    price: Decimal

    def __post_init__(self):
        self.price *= 2


class Order(pydantic.BaseModel):
    stays: list[Stay]
    folder: Path | None = None
    tags: list[str] = []


class Doubled(pydantic.BaseModel):
    n: Annotated[int, pydantic.AfterValidator(lambda n: n * 2)]


class Aliased(pydantic.BaseModel):
    origin: str = pydantic.Field(alias="from")


class Point(NamedTuple):
    x: float
    y: float


@pytest.fixture
def user(monkeypatch):
    """The globals of a script of the user's."""
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    return vars(main)


def loaded(chat, tmp_path):
    chat.save(tmp_path / "chat.json")
    return Chat.load(tmp_path / "chat.json").turns[-1]


@pytest.mark.parametrize(
    ("kind", "written", "spelled"),
    [
        (datetime.date, "2026-05-01", "date(2026, 5, 1)"),
        (datetime.datetime, "2026-05-01T08:00:00.5+05:30", "timezone(timedelta(hours=5.5))"),
        (datetime.datetime, "2026-05-01T08:00:00Z", "datetime(2026, 5, 1, 8, 0, tzinfo=timezone.utc)"),
        (datetime.time, "08:30:05", "time(8, 30, 5)"),
        (datetime.timedelta, "P1DT5S", "timedelta(days=1, seconds=5)"),
        (Decimal, "19.90", 'Decimal("19.90")'),
        (uuid.UUID, str(uuid.UUID(int=7)), 'UUID("0000'),
        (Size, "l", "Size.LARGE"),
        (Path, "a/北京.csv", 'Path("a/北京.csv")'),
        (set[int], [2, 1], "{1, 2}"),
        (set[int], [], "set()"),
        (frozenset[Size], ["s"], "frozenset({Size.SMALL})"),
        (tuple[int], [1], "(1,)"),
        (bytes, "abc", "b'abc'"),
        (float, 2, "2.0"),
        (dict[int, list[Decimal]], {"1": ["2"]}, '{1: [Decimal("2")]}'),
        (dict, {"name": "x", "symbol": ["os", "system"]}, '{"name": "x", "symbol": ["os", "system"]}'),
        (Point, [1, 2], "Point(x=1.0, y=2.0)"),
        (Order, {"stays": [{"start": "2026-05-01"}], "folder": "a"}, 'Order(stays=[Stay(start=date(2026, 5, 1))], folder=Path("a"))'),
        (Doubled, {"n": 2}, "Doubled.model_construct(n=4)"),
        (Aliased, {"from": "a"}, 'Aliased.model_construct(origin="a")'),
        (Taxed, {"price": "1.10"}, "call_as_written("),
        (pydantic.SecretStr, "word", "call_as_written("),
    ],
)  # fmt: skip
def test_arguments_have_their_real_types(make, user, tmp_path, kind, written, spelled):
    got = []

    def take(value: kind):
        got.append(copy.deepcopy(value))
        if isinstance(value, set | dict):
            value.clear()
        if isinstance(value, Order):
            value.stays.pop()

    user["take"] = take
    chat = make(call("take", value=written), "ok", tools=[take])
    code = chat.ask("?").code()
    assert spelled in code
    assert loaded(chat, tmp_path).code() == code
    exec(code, user)
    assert got[0] == got[1] and type(got[0]) is type(got[1])


def test_every_kind_of_tool(make, user, capsys):
    class Shop:
        def stock(self, item: str):
            return f"3 {item}"

        @tool(name="cost")
        def price(self, item: str):
            return f"5 a {item}"

    async def later(n: int):
        return n + 1

    async def stream(n: int):
        yield n

    def power(base: int, exponent: int = 2, /):
        return base**exponent

    def squares(n: int):
        yield from (i * i for i in range(n))

    schema = {"name": "odd", "parameters": {"properties": {"from": {}, "a b": {}, "ｘ": {}}}}
    user.update(shop=Shop(), later=later, stream=stream, power=power, squares=squares)
    with ThreadPoolExecutor(1) as pool:
        tools = [user["shop"], later, stream, tool(power, name="raised", executor=pool), squares]
        tools += [tool(statistics.median), Tool.from_schema(schema, lambda **given: list(given))]
        tools += [tool(functools.partial(power, 2), name="doubling")]
        calls = [call("stock", item="a"), call("cost", item="b"), call("later", n=1)]
        calls += [call("stream", n=7), call("raised", base=3), call("squares", n=3)]
        calls += [
            call("median", data=[1, 5, 9]),
            call("odd", {"from": 1}),
            call("doubling", exponent=5),
        ]
        user["my_chat"] = make(*calls, "ok", tools=tools)
        turn = user["my_chat"].ask("?", max_rounds=12)
    assert [each.status for each in turn.calls] == ["ok"] * 9
    code = turn.code()
    assert 'shop.price(item="b")' in code and "power(3, 2)" in code
    assert "from statistics import median" in code and 'my_chat.tools["odd"](**{"from": 1})' in code
    capsys.readouterr()
    exec(code, user)
    assert capsys.readouterr().out.splitlines() == [str(each.value) for each in turn.calls]


def test_an_mcp_tool(make, user, capsys):
    chat = user["chat"] = make(call("add", a=2, b=3), "ok")
    with chat.tools.mcp([sys.executable, str(FIXTURES / "mcp_server.py")], confirm=False):
        exec(chat.ask("?").code(), user)
    assert capsys.readouterr().out == "5\n"


def frame_tools(user):
    def load(n: int):
        return pd.DataFrame({"a": range(n)})

    def total(frame: pd.DataFrame, start: int = 0):
        return int(frame.a.sum()) + start

    user.update(load=load, total=total)
    return [load, total]


def test_earlier_calls_come_along_only_if_they_are_needed(make, user, tmp_path, capsys):
    script = [call("load", n=2), call("load", n=4), "ok"]
    script += [call("total", frame="nothing"), call("total", frame="load_2"), "ok"]
    chat = make(*script, tools=frame_tools(user))
    chat.ask("Load")
    code = chat.ask("Sum").code()
    assert "load_2 = load(n=4)" in code and "load_1" not in code and "nothing" not in code
    assert loaded(chat, tmp_path).code() == code
    exec(code, user)
    assert capsys.readouterr().out == "6\n"


def test_mentions_go_by_name_and_equal_values_do_not(make, user):
    def pick(items: list[int], kinds: set[int], n: int, m: int):
        return [items, kinds, n, m]

    user.update(pick=pick, rows=[1, 2], three=3, sales="another")
    by_name = call("pick", items="sales", kinds=[1], n="{{three}}", m=3)
    converted = call("pick", items=[1], kinds="sales", n=1, m=1)
    chat = make(by_name, "ok", converted, "ok", tools=[pick])
    code = chat.ask("?", variables={"sales": user["rows"], "three": 3}).code()
    assert "pick(items=rows, kinds={1}, n=three, m=3)" in code
    shown = []
    exec(chat.ask("?").code(), user | {"print": shown.append})
    assert shown == [[[1], {1, 2}, 1, 1]]


def test_what_needed_approval_is_commented_out_with_all_that_depends_on_it(make, user):
    load, total = frame_tools(user)
    script = [call("load", n=2), call("total", frame="load_1"), "ok"]
    chat = make(*script, tools=[tool(load, confirm=True), total], approve=lambda _: True)
    code = chat.ask("?").code()
    assert ast.parse(code).body == []
    assert "# load_1 = load(n=2)" in code and "# print(total(frame=load_1))" in code


def test_no_variable_of_the_users_is_replaced(make, user):
    def book(day: datetime.date, seats: set[int]):
        return [day, seats]

    mine = {"date": "mine", "date_": 1, "set": 2, "print": 3, "book": book}
    user.update(mine)
    code = make(call("book", day="2026-05-01", seats=[]), "ok", tools=[book]).ask("?").code()
    exec(code, user)
    assert "date__(2026, 5, 1)" in code
    assert {name: user[name] for name in mine} == mine


def test_structured_output_is_no_call_to_repeat(make):
    turn = make(call("Doubled", n=1)).ask("?", schema=Doubled)
    assert turn.code() == "# This turn has no successful calls to repeat.\n"


def test_a_secret_default_is_neither_saved_nor_written(make, user):
    def fetch(n: int, token: str = "hunter2hunter2hunter2", /):
        return n

    user["fetch"] = fetch
    turn = make(call("fetch", n=1), "ok", tools=[fetch]).ask("?")
    assert turn.calls[0].status == "ok"
    assert "hunter2" not in turn.code() + repr(turn.calls[0].recipe)


def test_a_turn_of_the_first_format_has_its_arguments_converted_again():
    turn = next(turn for turn in Chat.load(FIXTURES / "version1.json").turns if turn.calls)
    code = turn.code()
    ast.parse(code)
    assert "call_as_written(" in code and f'chat.tools["{turn.calls[0].name}"]' in code


def test_a_damaged_recipe_is_refused(make, user):
    record = saved.dump(make(call("load", n=2), "ok", tools=frame_tools(user)).ask("?"))
    record["json"] = record["json"].replace('["__main__","load"]', '["__main__","a(); b"]')
    with pytest.raises(RecordError, match="damaged"):
        saved.load(record).code()


PIECES = [
    *["\n"] * 8, "\r", "\r\n", "\x0b", "\x0c", "\x1c", "\x85", "\u2028", "\u202e", "\0", "\t", "  ",
    '"', "'", '"""', "'''", "\\", "\\n", "#", "%", "%%ask", "%time ", "!ls", "?", "x = !ls", "％ask",
    ">>> ", "... ", "In [1]: ", "   ...: ", "{{x}}", "{x}", "$x", "北京", "😀", "ｘ", "class", "a", "boom()",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(8))
def test_what_a_model_wrote_stays_text(make, user, seed):
    chance = random.Random(seed)
    got = []

    def text():
        pieces = [*chance.sample(PIECES, 5), "\n", "a"]
        return "".join(chance.choices(pieces, k=chance.randrange(1, 9)))

    def note(**given):
        got.append(given)

    user["note"] = note
    schema = {"properties": {}, "additionalProperties": True}
    tools = [Tool.from_schema({"name": "note", "parameters": schema}, note)]
    tools += [Tool.from_schema({"name": "mail", "parameters": schema}, lambda **_: 1, confirm=True)]
    sent = [{text(): text(), "deep": [{text(): text()}]} for _ in range(50)]
    calls = [call("note", each) for each in sent] + [call("mail", each) for each in sent[:10]]
    code = make(calls, "ok", tools=tools, approve=lambda _: True).ask(f"Q{text()}").code()

    transformed = TransformerManager().transform_cell(code)
    assert ast.dump(ast.parse(transformed)) == ast.dump(ast.parse(code))
    assert len(ast.parse(code).body) == 50
    got.clear()
    exec(transformed, user)
    assert json.dumps(got) == json.dumps(sent)


def test_a_call_as_written_is_awaited_and_read(make, user, capsys):
    async def prices(item: Taxed):
        yield str(item.price)

    user["prices"] = prices
    exec(make(call("prices", item={"price": "1.10"}), "ok", tools=[prices]).ask("?").code(), user)
    assert capsys.readouterr().out == "['2.20']\n"
