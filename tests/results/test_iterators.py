"""Generators and cursors are read within their call, and leave nothing open."""

import itertools
import sqlite3

import pytest

from nbtools import tool
from nbtools.testing import call
from nbtools.util import reading


def total(rows: list):
    return len(rows), sum(row[0] for row in rows)


@pytest.fixture
def database(tmp_path):
    con = sqlite3.connect(tmp_path / "shop.db")
    con.execute(
        "create table t as with recursive c(n) as (select 1 union all select n + 1 from c limit 9000) select n from c"
    )
    other = sqlite3.connect(tmp_path / "shop.db", timeout=0)
    yield con, other
    con.close(), other.close()


def write_to(other):
    other.execute("insert into t values (0)")
    other.commit()


@pytest.mark.parametrize("kind", ["cursor", "shared", "generator", "async"])
def test_a_long_result_can_be_taken_twice(make, database, kind):
    con, other = database
    shared = con.cursor()

    def query(sign: int):
        rows = (shared if kind == "shared" else con).execute("select ? * n from t", [sign])
        return (row for row in rows) if kind == "generator" else rows

    async def stream(sign: int):
        for n in range(1, 9001):
            yield (sign * n,)

    taking = [call("total", rows=f"query_{n}") for n in (1, 1, 2)]
    tools = [tool(stream if kind == "async" else query, "query"), total]
    turn = make([call("query", sign=1), call("query", sign=-1)], taking, "Done.", tools=tools).ask(
        "?"
    )
    whole = 9000 * 9001 // 2
    assert [c.value for c in turn.calls[2:]] == [(9000, whole), (9000, whole), (9000, -whole)]
    write_to(other)


@pytest.mark.parametrize("kind", ["shared", "generator"])
def test_one_that_is_too_long_gets_no_name_and_holds_no_lock(make, database, kind, monkeypatch):
    monkeypatch.setattr(reading, "MOST_ITEMS", 2000)
    con, other = database
    shared = con.cursor()

    def pages():
        yield from con.execute("select n from t")

    query = tool(
        pages if kind == "generator" else lambda: shared.execute("select n from t"), "query"
    )
    turn = make(call("query"), call("total", rows="query_1"), "Done.", tools=[query, total]).ask(
        "?"
    )
    long, taking = turn.calls
    assert (long.ref, long.cut, taking.status) == ("", True, "invalid")
    assert "not read to its end" in long.content
    write_to(other)
    assert shared.execute("select 1").fetchall() == [(1,)]


def test_an_interrupt_leaves_no_query_open(make, database):
    con, other = database

    def fetch(cursor, row):
        if row[0] == 50:
            raise KeyboardInterrupt
        return row

    shared = con.cursor()
    shared.row_factory = fetch
    with pytest.raises(KeyboardInterrupt):
        make(call("query"), tools=[tool(lambda: shared.execute("select n from t"), "query")]).ask(
            "?"
        )
    write_to(other)
    assert con.execute("select count(*) from t").fetchone() == (9001,)


def test_a_slow_one_is_read_only_for_a_while(monkeypatch):
    seconds = itertools.count()
    monkeypatch.setattr(reading.time, "monotonic", lambda: next(seconds))
    read = reading.read(itertools.count())
    assert (read.finished, len(read.items)) == (False, 1003)
