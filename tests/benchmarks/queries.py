"""The `sql` tool beside DuckDB alone, on ten million rows."""

import functools
import time

from report import ms

ROWS = 10_000_000
QUERY = "select region, count(*) n, avg(price) mean, sum(units) units from t group by 1 order by 1"


def sql_rows(bench):
    import duckdb
    import numpy as np
    import pandas as pd

    from nbtools.builtin import sql

    random = np.random.default_rng(0)
    regions = pd.Series(["华东", "华南", "north", "west"])
    table = pd.DataFrame(
        {
            "region": regions.take(random.integers(4, size=ROWS)).reset_index(drop=True),
            "price": random.random(ROWS),
            "units": random.integers(100, size=ROWS),
        }
    )

    def alone():
        with duckdb.connect() as connection:
            connection.register("t", table)
            return connection.execute(QUERY).df()

    ways = {"duckdb": alone, "sql": functools.partial(sql, QUERY, t=table)}
    total = table.units.sum()

    def measure(way):
        started = time.perf_counter()
        result = ways[way]()
        wall = time.perf_counter() - started
        assert result.units.sum() == total
        return {"wall": wall}

    figures = bench.medians(measure, ways, 11)
    floor = figures["duckdb"]["wall"]
    label = f"`sql` groups ten million rows (a new DuckDB connection alone: {ms(floor)})"
    bench.report.bounded(label, figures["sql"]["wall"], ms, floor * 1.2)


WORKLOADS = [sql_rows]
