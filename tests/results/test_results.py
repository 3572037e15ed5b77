"""What a model receives for each kind of value."""

import base64
import io
import itertools
import json
import re
import sqlite3
import subprocess
import sys
import tracemalloc
import types
from dataclasses import dataclass, field

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pytest
from pydantic import BaseModel, SecretStr

import nbtools
from nbtools.results.describe import LIMIT, describe
from nbtools.testing import Failure, call


@pytest.fixture
def result(make):
    def go(make_value, **settings):
        chat = make(call("get"), "ok", tools=[nbtools.tool(make_value, name="get")], **settings)
        return chat.ask("?").calls[0]

    return go


def test_empty_results_can_be_told_apart(result, protocol):
    contents = [
        result(lambda v=v: v, protocol=protocol).content for v in (None, [], "", 0, " ", {})
    ]
    assert contents == ["None", "[]", '""', "0", '" "', "{}"]


def test_values_that_are_not_json(result):
    done = result(
        lambda: {
            "n": np.int64(3),
            "mean": float("nan"),
            "df": pd.DataFrame({"a": [1]}),
            (1, 2): {2, 1},
        }
    )
    assert '"n": 3, "mean": NaN, "df": "DataFrame, 1 row, 1 column' in done.content
    assert '"(1, 2)": [1, 2]' in done.content
    assert result(lambda: "bad\udc80name").content == "bad\ufffdname"


def test_dataclasses_models_and_rows():
    @dataclass
    class Point:
        x: float

    class Login(BaseModel):
        at: Point
        secret: SecretStr

    assert json.loads(describe(Login(at=Point(1), secret="pw")).text) == {
        "at": {"x": 1},
        "secret": "**********",
    }
    con = sqlite3.connect(":memory:")
    con.row_factory = sqlite3.Row
    assert describe(con.execute("select 1 as a").fetchall()).text == '[{"a": 1}]'
    con.close()


def test_awkward_values_never_fail_the_call(result):
    class Hostile:
        def __repr__(self):
            raise RuntimeError("no")

    loop = []
    loop += [loop, loop]
    for value in (
        loop,
        10**9999,
        Hostile(),
        object(),
        range(10**12),
        b"\xff\x00",
        np.array(5),
        np.longdouble(1),
        pd.NaT,
        pd.DataFrame(),
        pl.DataFrame(),
        pd.Series(dtype=int),
    ):
        done = result(lambda value=value: value)
        assert (done.status, done.value is value) == ("ok", True)
        assert 0 < len(done.content) < LIMIT + 100
        assert ("cannot be shown" in done.content) == isinstance(value, Hostile)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_small_table_goes_whole_and_a_large_one_says_what_is_cut(library):
    small = describe(
        library.DataFrame({"城市": ["北京, 中国", "Oslo"], "x": [0.123456789, float("nan")]})
    ).text
    assert small.endswith('"北京, 中国",0.123456789\nOslo,NaN')
    large = describe(library.DataFrame({"n": np.arange(1_000_000)})).text
    assert all(part in large for part in ("1,000,000 rows", "999,985 rows not shown", "\n999999"))
    wide = describe(library.DataFrame({f"c{i}": ["x" * 500] * 20 for i in range(300)})).text
    assert "c299" in wide and "characters cut" in wide and len(wide) <= LIMIT
    assert "Series, 2 rows" in describe(library.Series([1, 2])).text


def test_an_index_that_means_something_is_kept():
    frame = pd.DataFrame({"k": ["a", "b"], "j": [1, 2], "v": [3, 4]})
    assert describe(frame.groupby(["k", "j"]).v.sum()).text.endswith("a,1,3\nb,2,4")


@pytest.mark.parametrize(
    "build",
    [
        lambda: "row\n" * 5_000_000,
        lambda: {"text": "字" * 10_000_000, "after": 1},
        lambda: b"x" * 20_000_000,
        lambda: [0] * 3_000_000,
        lambda: np.zeros((2000, 2000)),
        lambda: pd.DataFrame({"a": np.zeros(3_000_000), "b": 1}),
    ],
)
def test_a_huge_value_is_summarised_without_a_copy(build):
    value = build()
    describe(value)
    tracemalloc.start()
    text = describe(value).text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(text) <= LIMIT and peak < 1_000_000
    assert any(word in text for word in ("cut", "not shown", "...", "starting"))


def test_a_large_result_moves_between_tools_by_name(make, provider):
    def fetch():
        return "word " * 100_000

    def numbers():
        return list(range(100_000))

    def measure(text: str, values: list[int]):
        return len(text), sum(values)

    steps = (
        [call("fetch"), call("numbers")],
        call("measure", text="fetch_1", values="numbers_1"),
        "ok",
    )
    chat = make(
        *steps,
        call("fetch"),
        "ok",
        call("measure", text="", values="numbers_1"),
        "ok",
        tools=[fetch, numbers, measure],
    )
    assert chat.ask("?").calls[2].value == (500_000, 4_999_950_000)
    assert all(len(request.raw) < 2 * LIMIT + 4000 for request in provider.requests)
    chat.reset()
    assert chat.ask("?").calls[0].ref == "fetch_2"
    assert chat.ask("?").calls[0].status == "invalid"


def test_generators(result):
    def fails():
        yield 1
        raise ValueError("midway")

    async def later():
        yield 1

    assert result(lambda: (n for n in range(3))).value == [0, 1, 2]
    assert result(later).value == [1]
    assert result(fails).content == "ValueError: midway"
    endless = result(lambda: itertools.count())
    assert re.match(r"More than [\d,]+ items, starting: \[0, 1, 2", endless.content)
    assert list(itertools.islice(endless.value, 2000)) == list(range(2000))


def test_a_tool_that_only_prints(result, capsys):
    assert result(lambda: print("你好")).content == "你好"
    flood = result(lambda: [print("line", n) for n in range(50_000)] and None)
    assert (
        len(flood.output) < 24_100
        and flood.output.endswith("line 49999\n")
        and "cut" in flood.output
    )
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plt.subplots()[0],
        lambda: plt.subplots(2)[1],
        lambda: plt.plot([1, 2]),
        lambda: plt.plot([1, 2]) and None,
        lambda: PIL.Image.new("CMYK", (4000, 10)),
    ],
)
def test_a_picture_reaches_the_model_as_an_image(result, provider, protocol, draw):
    (image,) = result(draw, protocol=protocol).images
    assert max(PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).size) <= 1568
    assert image.data.encode() in provider.requests[1].raw
    assert plt.get_fignums() == []


def test_a_model_that_refuses_images_gets_a_note(make, provider):
    def picture():
        return PIL.Image.new("RGB", (4, 4))

    chat = make(
        call("picture"),
        Failure(400, "This model does not support image input"),
        "ok",
        tools=[picture],
    )
    assert chat.ask("?").text == "ok"
    assert b"base64" not in provider.requests[2].raw
    assert "you cannot" in provider.requests[2].results[0]


def test_a_formatter_of_ones_own(result):
    class Invoice: ...

    class Paid(Invoice): ...

    nbtools.formatter(Invoice)(lambda _: {"total": 5})
    assert result(lambda: Paid()).content == 'get_1: {"total": 5}'
    assert describe([Invoice()]).text == '[{"total": 5}]'


def test_no_data_library_or_vendor_sdk_is_imported():
    script = """
import sys, nbtools
from nbtools.testing import Provider
from nbtools.testing import call
def f(n: int): return {"n": [n, object()]}
turn = nbtools.Chat("m", [f], base_url=Provider(call("f", n=1), "ok").url).ask("?")
turn._repr_mimebundle_()
print({"pandas", "numpy", "polars", "matplotlib", "PIL", "openai", "anthropic", "IPython"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_buffer_is_read_whole(result):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (9, 9)).save(buffer, "PNG")
    done = result(lambda: buffer)
    assert done.value is buffer and base64.b64decode(done.images[0].data) == buffer.getvalue()


def test_what_must_and_must_not_survive_a_summary():
    @dataclass
    class Login:
        user: str
        password: str = field(repr=False)

    assert describe(Login("me", "hunter2")).text == '{"user": "me"}'
    assert describe({"rows": list(range(9999)), "total": 99}).text.endswith('"total": 99}')
    assert (
        describe(types.SimpleNamespace(total=5, f=object())).text
        == "namespace(total=5, f=<object object>)"
    )
    for library in (pd, pl):
        assert describe(library.DataFrame({"x": np.float32([0.1])})).text.endswith("\n0.1")
