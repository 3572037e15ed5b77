"""What a model can learn of a table or an array, and that it is never misled."""

import datetime
import decimal
import os
import subprocess
import sys
import tracemalloc
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbtools.results.describe import LIMIT, describe

both = pytest.mark.parametrize("library", [pd, pl])
quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def line_of(text, name):
    (line,) = (line for line in text.splitlines() if line.startswith((f"{name} (", f"{name}: ")))
    return line


def readings(library, rows=50_000):
    heat = [None if n % 50 < 9 else 20.5 + n % 7 for n in range(rows)]
    heat[rows // 2 + 20] = -9999.0
    return library.DataFrame(
        {
            "heat": heat,
            "区域": [("华东", "华东", "EU", "EU ")[n % 4] for n in range(rows)],
            "note": [
                "" if n >= rows - 100 else "N/A" if n % 5 == 0 else f"n{n}" for n in range(rows)
            ],
            "day": [datetime.datetime(2020, 1, 1 + n % 28) for n in range(rows)],
        }
    )


@both
def test_a_table_goes_whole_exactly_when_it_fits(library):
    frame = library.DataFrame({"month": [f"m{n}" for n in range(144)], "sum": np.arange(144) / 7})
    whole = describe(frame)
    assert len(whole.text.splitlines()) == 146 and whole.partial and not whole.cut
    assert describe(frame, len(whole.text)).text == whole.text
    shorter = describe(frame, len(whole.text) - 1)
    assert shorter.cut and "129 rows not shown" in shorter.text


@both
@pytest.mark.parametrize("limit", [1000, 4000, LIMIT])
def test_a_profile_shows_what_the_first_and_last_rows_do_not(library, limit):
    text = describe(readings(library), limit).text
    assert line_of(text, "heat").endswith("9,000 null (18%); -9999.0 to 26.5")
    assert line_of(text, "区域").endswith('华东 (25,000), EU (12,500), "EU " (12,500)')
    assert line_of(text, "note").endswith('among them N/A (9,980), "" (100)')
    assert line_of(text, "day").endswith("2020-01-01 to 2020-01-28")
    assert "sample" not in text and "rows not shown" in text


@both
@pytest.mark.parametrize("limit", [2000, 4000, LIMIT])
def test_a_wide_table_names_every_column_and_profiles_the_odd_ones_first(library, limit):
    columns = {f"q{n}": np.arange(1000.0) for n in range(152)}
    columns["q99"][:180] = np.nan
    columns["q140"][500] = -9999
    text = describe(library.DataFrame(columns), limit).text
    assert set(columns) <= set(text.replace(",", " ").split())
    assert "(18%)" in line_of(text, "q99") and "-9999.0 to" in line_of(text, "q140")


def test_columns_that_cannot_all_be_named_are_counted():
    text = describe(pd.DataFrame(np.zeros((3, 50_000))), 2000).text
    assert "columns not shown, ending with 49999]" in text


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("null", [None, np.nan, pd.NA])
def test_nulls_and_empty_text_are_counted_among_many_levels(dtype, null):
    values = [f"订单{n}" for n in range(60_000)] + [null] * 30_000 + [""] * 10_000
    line = line_of(describe(pd.Series(values, dtype=dtype)).text, "value")
    assert "30,000 null (30%)" in line and line.endswith('among them "" (10,000)')


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([2**62 + 1, None, -1], "Int64", f"; -1 to {2**62 + 1}"),
        ([True, None, True], "boolean", "True (20,000)"),
        ([0.1, None, 0.3], "float32", "; 0.1 to 0.3"),
        ([0.5, np.nan, 2], "Sparse[float]", "; 0.5 to 2.0"),
        (["2020-01", None, "2021-05"], "period[M]", "; 2020-01 to 2021-05"),
        ([decimal.Decimal("1.10"), None, decimal.Decimal(3)], object, "holds Decimal; 1.10 to 3"),
        (
            [-9999, None, "n/a"],
            object,
            "holds int, str; -9999 to -9999; 1 distinct text: n/a (10,000)",
        ),
        ([1, None, datetime.date(2020, 1, 1)], object, "holds date, int"),
        ([{"a": 1}, None, [1]], object, "holds dict, list"),
    ],
)
def test_each_kind_of_column_has_a_profile(values, dtype, expected):
    line = line_of(describe(pd.Series(values * 10_000, dtype=dtype)).text, "value")
    assert "10,000 null (33.3%)" in line and line.endswith(expected)


def test_one_gap_is_not_rounded_away_and_an_index_is_profiled():
    index = pd.MultiIndex.from_product(
        [pd.date_range("2020", periods=5000), ["a", "b"]], names=[1, 0]
    )
    series = pd.Series(1.0, index)
    series.iloc[5000] = np.nan
    text = describe(series).text
    assert "1 null (<0.1%)" in line_of(text, "value")
    assert line_of(text, "1").endswith("2020-01-01 to 2033-09-08")
    assert line_of(text, "0").endswith("a (5,000), b (5,000)")


@both
def test_a_sample_says_so_and_is_not_fooled_by_a_pattern(library):
    flags = np.tile([True, False, False, False], 1_500_000)
    numbers = np.zeros(len(flags), dtype="int16")
    numbers[1_234_567] = -9999
    frame = library.DataFrame({"flag": flags, "n": numbers})
    text = describe(frame).text
    assert "in the sample" in line_of(text, "flag")
    assert float(line_of(text, "flag").split("True (")[1][:-2]) == pytest.approx(25, abs=1)
    assert line_of(text, "n").endswith("): no nulls; -9999 to 0")
    assert "sample" not in describe(frame[:2_500_000]).text


def test_a_profile_copies_no_column():
    rows = 1_000_000
    words = pd.Series(["a", "b"] * (rows // 2), dtype=object)
    frame = pd.DataFrame({"x": np.full(rows, np.nan), "w": words, "c": words.astype("category")})
    frame.index = pd.MultiIndex.from_product(
        [pd.date_range("2020", periods=rows // 2, freq="s"), [1, 2]]
    )
    describe(frame.head(20_000))
    tracemalloc.start()
    describe(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


def test_a_large_cell_is_read_only_as_far_as_it_is_shown():
    class Counting(dict):
        reads = 0

        def items(self):
            for pair in super().items():
                Counting.reads += 1
                yield pair

    described = describe(pd.Series([Counting.fromkeys(range(200_000))] * 100))
    assert described.cut and "cut]" in described.text and Counting.reads < 20_000


def test_a_few_long_texts_keep_as_much_as_fits_and_say_what_is_cut():
    described = describe(pd.DataFrame({"text": ["字" * 10_000] * 3}))
    assert described.cut and described.text.count("字") > 15_000
    assert described.text.split("Rows:")[1].count("characters cut") == 3


DIFFERENT = [
    None, "None", "null", float("nan"), "NaN", pd.NA, "<NA>", pd.NaT, "NaT", "", " ", '""', 1, "1",
    1.5, "1.5", True, "True", "a", "a ", "a\u00a0", "a\u3000", "a\u200b", "a\n", "a\\n", "é", "e\u0301",
    b"a", b"\xff", b"\\xff", [1], "[1]", ["1"], (1,), {1}, {"a": 1}, 0.3, 0.1 + 0.2, "\udc80", "\udc81",
    datetime.date(2020, 1, 1), "2020-01-01", pd.Timedelta(0), pd.Timedelta(999), pd.Timestamp(0),
    pd.Timestamp(1), pd.Timestamp(0, tz="UTC"), uuid.UUID(int=1), str(uuid.UUID(int=1)),
]  # fmt: skip


def test_values_that_differ_never_read_the_same():
    def in_array(value):
        array = np.empty(1, dtype=object)
        array[0] = value
        return array

    for hold in (in_array, lambda value: pd.Series(in_array(value), dtype=object)):
        assert len({describe(hold(value)).text for value in DIFFERENT}) == len(DIFFERENT)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pd.DataFrame({"Revenue ": [1]}), pd.DataFrame({"Revenue": [1]})),
        (pd.DataFrame({0: [1]}), pd.DataFrame({"0": [1]})),
        (pl.Series([None], dtype=pl.String), pl.Series(["None"])),
        (pl.Series([None], dtype=pl.Float64), pl.Series([float("nan")])),
        *[
            (pl.Series([zero]).cast(dtype), pl.Series([more]).cast(dtype))
            for zero, more, dtype in [
                (0, 999, pl.Duration("ns")),
                (0, 999, pl.Datetime("ns")),
                (0, 999, pl.Time),
                ([0], [999], pl.List(pl.Duration("ns"))),
                ({"a": 0}, {"a": 999}, pl.Struct({"a": pl.Datetime("ns")})),
            ]
        ],
        (np.array(["a, b", "c"]), np.array(["a", "b, c"])),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[0, 0])),
        (b"\\xff\xff", b"\xff\\xff"),
    ],
)
def test_pairs_that_are_easily_confused(one, other):
    assert describe(one).text != describe(other).text


texts = st.text('a1 ,"\\\n\t字\u3000[]', max_size=3)


@quick
@given(
    st.lists(st.lists(texts | st.none() | st.integers(0, 1), min_size=2, max_size=2), max_size=40)
)
def test_different_rows_read_differently(rows):
    lines = describe(pd.DataFrame(rows, dtype=object)).text.split("\n")[2:]
    assert len(lines) == len(rows) and len(set(lines)) == len(set(map(tuple, rows)))


@quick
@given(
    rows=st.sampled_from([0, 1, 7, 16, 600]),
    columns=st.sampled_from([0, 1, 3, 40, 200]),
    name=st.sampled_from(["c", "问题 " * 10, "\n" * 400]),
    cell=st.sampled_from([1.5, "字" * 90, '"\x00' * 900, [["x"] * 99] * 99, None]),
    indexed=st.booleans(),
    limit=st.integers(500, 5000),
)
def test_a_table_fits_any_limit_by_its_own_means(rows, columns, name, cell, indexed, limit):
    frame = pd.DataFrame({f"{name}{n}": [cell] * rows for n in range(columns)}, index=range(rows))
    if indexed:
        frame.index = pd.Index([f"r{n}" for n in range(rows)], name=name)
    described = describe(frame, limit)
    assert len(described.text) <= limit
    # This is the mark of the last resort, which cuts through the middle of the text.
    assert "characters cut …]\n" not in described.text
    assert described.cut or len(described.text.split("\n")) == 2 + rows or not columns


def test_arrays():
    assert describe(np.array(["Ana", "", "Bo"])).text.endswith('["Ana", "", "Bo"]')
    whole = describe(np.arange(2000).reshape(40, 50))
    assert not whole.cut and "1234" in whole.text
    large = np.ones((500, 500))
    large[250, 250], large[100, :] = -9999, np.nan
    described = describe(large, 600)
    assert described.cut and "500 NaN (0.2%); -9999.0 to 1.0" in described.text
    for odd in (
        np.zeros((0, 3)),
        np.zeros((2,) * 16),
        np.zeros(3, "i4,U2"),
        np.eye(2).view(np.matrix),
    ):
        assert str(odd.shape) in describe(odd, 500).text


def test_a_styler_keeps_its_secrets():
    frame = pd.DataFrame(
        {
            "name": ["Ana", "Bo", "Hidden"],
            "pay": [7001, 7002, 7003],
            "pin": ["p81", "p82", "p83"],
            "x": 0.123456789,
        },
        index=["id91", "id92", "id93"],
    )
    styler = (
        frame.style.hide(["pay"], axis=1).hide(["id93"]).hide().format({"pin": lambda _: "***"})
    )
    text = describe(styler).text
    assert text.endswith('Ana,"***",0.123456789\nBo,"***",0.123456789')
    styler.to_html()
    assert describe(styler).text == text and frame.pin.iloc[0] == "p81"
    for held in (styler, [styler], pd.Series([styler])):
        assert not any(secret in describe(held).text for secret in ("700", "p8", "id9", "Hidden"))
    assert "id9" not in describe(frame.style.relabel_index(["a", "b", "c"])).text
    assert "21006" in describe(frame[["pay"]].style.concat(frame[["pay"]].agg(["sum"]).style)).text


def test_the_same_value_reads_the_same_in_every_kernel():
    script = """
import pandas as pd, polars as pl
from nbtools.results.describe import describe
words = [f"w{n % 100}" for n in range(60_000)]
cells = [{"a", "b", "c"}, object(), frozenset("xyz"), 1, "t"] * 9000
for value in ({f"w{n}" for n in range(9000)}, {object(): 1, frozenset("abc"): 2}, pl.Series(words),
              pl.Series(words * 100), pd.Series(words), pd.Series(cells)):
    print(describe(value, 2000).text)
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    }
    assert len(outputs) == 1


def test_python_objects_past_their_own_limit_are_sampled_and_say_so():
    days = pd.Series([datetime.date(2031, 5, 6), None] * 650_000, dtype=object)
    cities = pd.Series(["上海", "北京"] * 650_000, dtype=object)
    text = describe(pd.DataFrame({"ordered": days, "shipped": days, "city": cities})).text
    assert "650,000 null (50%)" in line_of(text, "ordered")
    assert "in the sample" in line_of(text, "shipped")
    assert "上海 (650,000)" in line_of(text, "city")
