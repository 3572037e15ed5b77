"""A mentioned connection is shown as its tables, and is left as it was."""

import sqlite3
import threading

import duckdb
import pytest

from nbtools.results import databases


def shown(connection, limit=2000):
    return databases.as_schema(connection, limit)


def test_sqlite_keeps_its_transaction_and_cursor(make, provider):
    db = sqlite3.connect(":memory:")
    db.execute('create table 订单 (id integer, "unit price" real)')
    db.execute("create view broken as select * from gone")
    db.execute("insert into 订单 values (1, 1), (2, 2)")
    db.text_factory, db.row_factory = bytes, lambda cursor, row: row[0]
    cursor = db.execute("select id from 订单")
    assert cursor.fetchone() == 1
    make("ok").ask("?", variables={"db": db})
    assert '订单(id INTEGER, "unit price" REAL)' in provider.requests[0].question
    assert (db.in_transaction, cursor.fetchone()) == (True, 2)

    for number in range(300):
        db.execute(f"create table t{number} (a)")
    assert len(shown(db)) <= 2000 and shown(db).endswith("more tables not shown]")
    db.close()
    assert "could not be read" in shown(db)


def test_duckdb_keeps_its_transaction_and_rows():
    db = duckdb.connect()
    db.execute("create table t (a int); create schema s; create table s.u (b text)")
    db.execute("begin; insert into t values (1), (2)")
    assert db.execute("from t").fetchone() == (1,)
    assert shown(db).endswith("t(a INTEGER)\nmemory.s.u(b VARCHAR)")
    assert db.fetchall() == [(2,)]
    db.rollback()


@pytest.mark.parametrize("pool", ["SingletonThreadPool", "StaticPool", "QueuePool"])
def test_sqlalchemy_keeps_its_transaction(pool, tmp_path):
    alchemy = pytest.importorskip("sqlalchemy")
    url = f"sqlite:///{tmp_path}/a.db" if pool == "QueuePool" else "sqlite://"
    engine = alchemy.create_engine(url, poolclass=getattr(alchemy.pool, pool))
    with engine.connect() as connection:
        connection.exec_driver_sql("create table t (a integer)")
        connection.commit()
        assert "t(a INTEGER)" in shown(connection) and not connection.in_transaction()
        connection.exec_driver_sql("insert into t values (1)")
        assert "t(a INTEGER)" in shown(engine) and "t(a INTEGER)" in shown(connection)
        assert connection.exec_driver_sql("select count(*) from t").scalar() == 1


def test_a_server_that_fails_or_hangs_gives_away_no_password(monkeypatch):
    alchemy = pytest.importorskip("sqlalchemy")
    monkeypatch.setattr(databases, "_SECONDS", 0.3)
    answers = threading.Event()

    def connect():
        answers.wait()
        raise OSError("refused for hunter2")

    engine = alchemy.create_engine("sqlite:///hunter2.db", creator=connect)
    assert "within 0.3 seconds" in shown(engine)
    answers.set()
    assert "OSError" in shown(engine) and "hunter2" not in shown(engine)
