"""`sql` as a model uses it."""

import asyncio
import subprocess
import sys

import pandas as pd
import polars as pl

from nbtools.builtin import sql
from nbtools.testing import call

ORDERS = pd.DataFrame({"区域": ["东", "西", "东"], "unit price": [1, 2, 4], "order": 1})
TOTAL = call("sql", query='select sum("unit price") total from orders')
ENDLESS = call("sql", query="select sum(hash(range)) from range(1000000000000)")


def test_a_result_is_named_and_can_be_queried(make, protocol):
    first = call("sql", query='select 区域, sum("unit price") 合计 from orders group by 1')
    second = call("sql", query="select max(合计) from sql_1")
    chat = make(first, second, "ok", tools=[sql], protocol=protocol)
    turn = chat.ask("?", variables={"orders": ORDERS})
    assert turn.calls[0].content.startswith("sql_1: DataFrame, 2 rows")
    assert chat.results["sql_2"].iloc[0, 0] == 5
    assert list(sql.schema["properties"]) == ["query"]


def test_the_model_is_told_how_to_spell_names(make, provider):
    variables = {'d["k"]': ORDERS, "lazy": pl.LazyFrame({"n": [1]}), "text": "x" * 300}
    turn = make(call("sql", query="from d_k"), "ok", tools=[sql]).ask("?", variables=variables)
    sent = provider.requests[0].question
    assert 'the table d_k. Write these columns as: "unit price", "order".' in sent
    assert 'the table lazy, with the columns "n"' in sent
    assert sent.count("In sql") == 2
    assert turn.calls[0].value.equals(ORDERS)


def test_an_error_lists_the_tables_and_columns(make):
    wide = pd.DataFrame({f"column {n}": [n] for n in range(2000)})
    chat = make(call("sql", query="select price from df"), "ok", tools=[sql])
    (failed,) = chat.ask("?", variables={"wide": wide, "orders": ORDERS, "n": {1}}).calls
    assert failed.status == "error"
    for words in "df does not exist", 'orders: "区域", "unit price"', " more\n", "n is a set":
        assert words in failed.content


def test_calls_overlap_and_run_under_map_and_ask_async(make, provider):
    chat = make([TOTAL] * 5, "ok", TOTAL, "ok", TOTAL, "ok", tools=[sql])
    variables = {"orders": ORDERS}
    (mapped,) = chat.map(["?"], variables=variables)
    turns = [mapped, chat.ask("?", variables=variables), asyncio.run(chat.ask_async("?"))]
    calls = [each for turn in turns for each in turn.calls]
    assert [(each.value.total[0], each.alone) for each in calls] == [(7, None)] * 7


def test_it_does_not_keep_other_tools_from_overlapping(make, tmp_path):
    def read_file(path: str):
        with open(path) as file:
            return file.read()

    (tmp_path / "a").write_text("a")
    reads = [call("read_file", path=str(tmp_path / "a"))] * 2
    turn = make(reads, "ok", tools=[sql, read_file]).ask("?")
    assert [(each.content, each.alone) for each in turn.calls] == [("a", None)] * 2


def test_a_runaway_query_times_out(make):
    chat = make(
        ENDLESS, [ENDLESS] * 4, call("sql", query="select 1"), "ok", tools=[sql.flagged(timeout=1)]
    )
    assert [each.status for each in chat.ask("?").calls] == ["timeout"] * 5 + ["ok"]


def test_the_tool_is_offered_without_importing_its_libraries():
    code = (
        "import sys; from nbtools.builtin import sql; print({'duckdb', 'pandas'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_fence_around_the_query_is_no_part_of_it():
    query = "```sql\r\nselect count(*) from orders;\r\n```\n"
    assert sql(query, orders=ORDERS).iloc[0, 0] == 3
