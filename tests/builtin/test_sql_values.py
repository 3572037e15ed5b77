"""No value changes on its way into DuckDB or out of it."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal as D

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbtools import ToolError
from nbtools.builtin import sql
from nbtools.builtin.queries import fetching
from nbtools.builtin.queries.tool import tables_in

BIG = 2**62 + 1
NS = pd.Timestamp("2024-01-01 00:00:00.000000001")
TOKYO = pd.Timestamp("2024-01-02 01:00", tz="Asia/Tokyo")
SIZES = ["small", "medium", "large"]


def rows(query, **tables):
    columns = [values.tolist() for _, values in sql(query, **tables).items()]
    return [
        tuple(None if pd.isna(v) is True else v for v in row) for row in zip(*columns, strict=True)
    ]


def frame(values, dtype=None):
    return pd.DataFrame({"a": pd.Series(values, dtype=dtype), "n": 1})


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([BIG, None], "Int64"),
        ([2**64 - 1, 0], "uint64"),
        ([1] * 3000 + [2**100 + 1, None], object),
        ([D("1.5")] * 3000 + [D("12345678901234567890.123456789"), None], object),
        ([None] * 3000 + ["晚", ""], object),
        ([None] * 3000 + [True], "boolean"),
        ([0.1, None, float("inf"), 3], object),
        (["东", None], "string"),
        ([BIG, None], pd.CategoricalDtype([BIG])),
        (["b", None, "a"], "category"),
        ([None, None], object),
        ([NS, None], "datetime64[ns]"),
        ([TOKYO, None], None),
        ([TOKYO, None], object),
        ([pd.Timedelta(days=400, microseconds=1), None], None),
        ([dt.time(1, 2, 3, 4), None], object),
        ([b"\0\\x'", None], object),
        ([[BIG, None], [], None], object),
        (
            [
                {
                    "价": D("12345678901234567890.01"),
                    "on": [dt.date(2024, 1, 1)],
                    "s": 'a"b',
                    "f": 0.1,
                    "b": True,
                },
                None,
            ],
            object,
        ),
        ([0, 5], "Sparse[int]"),
    ],
)
def test_a_column_comes_back_as_it_went_in(values, dtype):
    expected = [(value,) for value in values]
    result = sql("select a from t", t=frame(values, dtype))
    assert rows("from r", r=result) == rows("select a from t", t=frame(values, dtype)) == expected


def test_columns_that_arrow_holds():
    arrow = pytest.importorskip("pyarrow")
    row = {"i": BIG, "d": D("0.10"), "s": "东", "t": TOKYO, "f": 0.5, "b": True, "l": [1]}
    table = arrow.Table.from_pylist([row, {}])
    assert rows("from t", t=table) == [tuple(row.values()), (None,) * len(row)]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (f"(select sum({BIG}) from range(5))", BIG * 5),
        ("(select sum(3) from range(5))", 15),
        ("0.1 + 0.2", D("0.3")),
        (f"'{10**50}'::bignum", 10**50),
        ("interval 1 month", "1 month"),
        (f"[{2**100}, null]", [2**100, None]),
        ("map {1: 1.10}", {1: D("1.10")}),
        (f"['{NS}'::timestamp_ns]", [NS]),
        ("(1, 'a')", "(1, a)"),
        ("null", None),
    ],
)
def test_a_result_is_exact(expression, value):
    ((got,),) = rows(f"select {expression}")
    assert (got, type(got)) == (value, type(value))


def test_nan_is_a_gap_only_where_its_library_says_so():
    count = "select count(a), count(*) from t"
    assert rows(count, t=frame([1.0, np.nan])) == [(1, 2)]
    assert rows(count + " where s = 'x'", t=frame([1.0, np.nan]).assign(s="x")) == [(1, 2)]
    assert rows(count, t=pl.DataFrame({"a": [1.0, np.nan, None]})) == [(2, 3)]
    assert rows(count, t=sql("select unnest([1, 'nan'::double, null]) a")) == [(2, 3)]


def test_a_gap_in_a_late_chunk_rounds_nothing():
    result = sql(f"select if(range < 9000, {BIG}, null) a from range(9001)")
    assert (result.a.dtype, result.a[0], result.a.count()) == ("Int64", BIG, 9000)


def test_an_index_is_columns():
    sales = pd.DataFrame({"区": ["东", "东"], "y": [1, 1], "v": [2, 3]})
    assert rows('select 区, y, "v" from t', t=sales.groupby(["区", "y"]).v.sum()) == [("东", 1, 5)]
    assert rows("select v_sum from t", t=sales.groupby("y").agg({"v": ["sum"]})) == [(5,)]
    assert list(sql("from t", t=sales.set_index("v", drop=False))) == ["v_index", "区", "y", "v"]
    assert rows("from t", t=pd.MultiIndex.from_tuples([(BIG, 1), (None, 2)]))[1] == (None, 2)
    assert rows("select index, value from t", t=pd.Series({"k": 1})) == [("k", 1)]


def test_names_that_sql_cannot_tell_apart():
    table = pd.DataFrame([[1, 2, 3, 4, 5]], columns=["a", "A", 2024, 'say "hi"', "a_1"])
    assert rows('select a_2, A_3, "2024", "say ""hi""", a_1 from t', t=table) == [(1, 2, 3, 4, 5)]
    with pytest.raises(ToolError, match=r'"A_3" \(shown as A\)'):
        sql('select "A" from t', t=table)
    assert rows("select 1 a, 2 a, 3 A, 4 a_1") == [(1, 2, 3, 4)]
    assert rows("select value from DF", df=[1], DF=[2]) == [(2,)]
    assert tables_in("from ORDERS, d_k", ["orders", "order", 'd["k"]']) == ["orders", 'd["k"]']


@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", "dateutil/Asia/Tokyo", dt.timezone(dt.timedelta(hours=9))]
)
def test_a_day_is_that_of_the_columns_zone(zone):
    if zone == "dateutil/Asia/Tokyo" and pd.__version__ < "3":
        pytest.skip("pandas 2 itself misreads dateutil's zones")
    table = frame([TOKYO.tz_convert(zone)]).assign(other=TOKYO.tz_convert("UTC"))
    assert rows("select a::date::varchar, hour(a) from t", t=table) == [("2024-01-02", 1)]
    assert rows("select day(a), day(other at time zone 'UTC') from t", t=table) == [(2, 1)]
    with pytest.raises(ToolError, match="AT TIME ZONE"):
        sql("select day(a), day(other) from t", t=table)


def test_a_duration_has_days_and_no_months():
    days = [dt.timedelta(days=45)]
    for table in frame(days), pl.DataFrame({"a": days}):
        assert rows("select day(a), date '2024-01-01' + a from t", t=table) == [
            (45, pd.Timestamp("2024-02-15"))
        ]


def test_an_offset_that_has_no_name_is_not_guessed():
    with pytest.raises(ToolError, match=r"\+330 minutes"):
        sql("select hour(a) from t", t=frame([pd.Timestamp("2024-01-01T00:00+05:30")]))


def test_periods_intervals_and_ordered_categories():
    months = frame(pd.period_range("2024-01", periods=3, freq="M"))
    assert rows("select a from t where a > '2024-02'", t=months) == [("2024-03",)]
    assert rows("select a from t order by a", t=frame(pd.cut([50, 7], [5, 10, 100]))) == [
        ("(5, 10]",),
        ("(10, 100]",),
    ]
    for table in (
        frame(SIZES, pd.CategoricalDtype(SIZES, True)),
        pl.Series("a", SIZES, pl.Enum(SIZES)),
    ):
        assert rows("select max(a) from t", t=table) == [("large",)]
        with pytest.raises(ToolError, match="alphabetically"):
            sql("select count(*) from t where a >= 'medium'", t=table)


@pytest.mark.parametrize(
    "values",
    [
        [1] * 3000 + ["1"],
        [1j],
        [np.array(1)],
        [2**200],
        [BIG, 0.5, None],
        [NS.tz_localize("UTC")],
        [pd.Timedelta(1)],
        [{1: 2}],
        [D("Infinity")],
    ],
)
def test_a_column_that_cannot_be_carried_fails_only_its_own_use(values):
    table = frame(values, object)
    assert rows("select count(*) from (select * from t)", t=table) == [(len(values),)]
    assert rows("select a_text from t limit 1", t=table) == [(str(values[0]),)]
    for query in (
        "select count(distinct a) from t",
        "select sum(a) from t",
        "select * from t",
        "select t from t",
    ):
        with pytest.raises(ToolError, match="cannot hold that exactly"):
            sql(query, t=table)


def test_columns_that_are_used_without_being_named():
    left, right = frame([1, 2]), frame([2, 3])
    assert rows("select count(*) from l natural join r", l=left, r=right) == [(1,)]
    assert rows("select sum(x) from l as z(x, y)", l=left) == [(3,)]
    assert rows("select sum(#1) from l", l=left) == [(3,)]
    assert rows("select count(*) from (from l union from r)", l=left, r=right) == [(3,)]
    assert rows("pivot l on n using count(*) order by 1", l=left) == [(1, 1), (2, 1)]
    assert ("l",) in rows("show tables", l=left)
    assert rows("describe l", l=left)[0][:2] == ("a", "BIGINT")


def test_lists_of_dicts_and_narrow_integers():
    assert rows("select id, x from t", t=[{"id": BIG}, {"id": None, "x": "东"}]) == [
        (BIG, None),
        (None, "东"),
    ]
    assert rows("select a * a, a - 101 from t", t=frame([100], "uint8")) == [(10_000, -1)]
    assert sql("select a from t where false", t=frame([1])).shape == (0, 1)


def test_polars_types():
    row = {
        "d": D("1.10"),
        "z": TOKYO.to_pydatetime(),
        "t": dt.time(1),
        "none": None,
        "l": [1],
        "e": [],
        "td": dt.timedelta(1),
    }
    table = pl.DataFrame([row]).with_columns(
        h=pl.lit(2**100, pl.Int128), ns=pl.lit(1).cast(pl.Duration("ns"))
    )
    assert rows("select * exclude (ns, ns_text), hour(z) from t", t=table.lazy()) == [
        (*row.values(), 2**100, 1)
    ]
    with pytest.raises(ToolError, match="nanoseconds"):
        sql("select ns from t", t=table)


def test_fields_that_sql_cannot_tell_apart():
    with pytest.raises(ToolError, match="keys cannot be the names"):
        sql("select s from t", t=pl.DataFrame({"s": [{"a": 1, "A": 2}]}))


def test_pyarrow_is_not_needed():
    code = """if True:
        import sys; sys.modules["pyarrow"] = None
        import pandas as pd, polars as pl
        from nbtools.builtin import sql
        data = {"k": ["东", "西", None], "v": [1, 2, 3]}
        query = "select sum(a.v) from a join b using (k) join a c using (k) where a.v > 1"
        print(sql(query, a=pl.DataFrame(data), b=pd.DataFrame(data)).iloc[0, 0])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2\n"


def test_plain_columns_are_not_copied():
    from nbtools.builtin.queries.tables import table_of

    source = pd.DataFrame({"a": np.arange(9), "b": np.arange(9.0)})
    table = table_of(source)
    passed = table.assemble({column.name: column.carry().values for column in table.columns})
    assert all(
        np.shares_memory(passed[name].to_numpy(), source[name].to_numpy()) for name in source
    )


@pytest.mark.parametrize(
    "query",
    [
        "drop view t",
        "select 1; select 2",
        "create table x as pivot t on a",
        "set threads = 1",
        "copy t to 'FILE'",
        "attach 'FILE'",
        "",
        "-- ;",
    ],
)
def test_only_one_query_runs(query, tmp_path):
    with pytest.raises(ToolError, match="one read-only query"):
        sql(query.replace("FILE", str(tmp_path / "out")), t=frame([1]))
    assert list(tmp_path.iterdir()) == []


def test_no_file_and_no_other_variable_is_in_reach(tmp_path):
    other = frame([1])
    other.to_csv(tmp_path / "a.csv")
    for source in "other", f"'{tmp_path}/a.csv'", f"glob('{tmp_path}/*')":
        with pytest.raises(ToolError, match=r"does not exist|cannot reach files"):
            sql(f"select * from {source}")
    assert rows("select '销;' as 名; -- done;\n;") == [("销;",)]


def test_limits(monkeypatch):
    from nbtools.builtin.queries import database

    monkeypatch.setattr(fetching, "MOST_BYTES", 2_000_000)
    with pytest.raises(ToolError, match="over 2 MB"):
        sql("from range(1000000000000)")
    monkeypatch.setattr(database, "_MEMORY_SHARE", 0.002)
    with pytest.raises(ToolError, match="too much memory"):
        sql("select count(distinct range) from range(1000000000000)")
    with pytest.raises(ToolError, match="infinite date"):
        sql("select 'infinity'::timestamp")
