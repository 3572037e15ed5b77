"""A whole analysis of a large frame with no tool written, and its code in a fresh kernel."""

import json

from kernels import Kernel

from nbtools.testing import call

DATA = """
import numpy as np, pandas as pd
random, size = np.random.default_rng(15), 1_000_000
hours = pd.to_timedelta(random.integers(0, 365 * 24, size), unit="h")
orders = pd.DataFrame({
    "下单 时间": pd.Timestamp("2026-01-01", tz="Asia/Shanghai") + hours,
    "城市": random.choice(np.array(["上海", "北京", "深圳", None], dtype=object), size),
    "amount": pd.array(random.integers(1, 10**12, size), dtype="Int64"),
    "refunded": random.random(size) < 0.07,
}).set_index(pd.RangeIndex(1, size + 1, name="order id"))
orders.loc[random.random(size) < 0.18, "amount"] = None
"""
BY_MONTH = """select "城市", month("下单 时间") as month, sum(amount) as refunds, max("order id") as last
from orders where refunded
group by all order by all"""
BY_CITY = """select "城市", sum(refunds) as refunds, arg_max(month, refunds) as worst
from sql_1 where "城市" is not null group by all order by all"""
PLOT = """import matplotlib.pyplot as plt
plt.bar(range(len(sql_2)), sql_2.refunds.astype(float))
int(sql_2.refunds.sum())"""

PLAIN_PANDAS = """
refunds = orders[orders.refunded].reset_index()
groups = refunds.groupby(["城市", refunds["下单 时间"].dt.month], dropna=False)
monthly = groups.agg(refunds=("amount", "sum"), last=("order id", "max"))
cities = monthly.refunds.unstack().loc[["上海", "北京", "深圳"]]
expected = (
    monthly.values.tolist(),
    list(zip(cities.index, cities.sum(axis=1).tolist(), cities.idxmax(axis=1).tolist())),
    int(cities.values.sum()),
)
"""
FOUND = """(
    [[int(a), int(b)] for a, b in zip(sql_1.refunds, sql_1["last"])],
    [(city, int(total), int(worst)) for city, total, worst in sql_2.itertuples(index=False)],
    python_1,
)"""


def size_without_images(request):
    def without(value):
        if isinstance(value, dict):
            return {key: without(item) for key, item in value.items() if key != "image_url"}
        if isinstance(value, list):
            return [without(item) for item in value]
        return value

    return len(json.dumps(without(request.body), ensure_ascii=False).encode())


def test_two_queries_and_a_plot_agree_with_pandas_and_can_be_kept(kernel, provider, tmp_path):
    kernel.ok(DATA + PLAIN_PANDAS)
    expected = kernel.value("expected")
    kernel.ok("%tools use sql python")
    steps = [call("sql", query=BY_MONTH), call("sql", query=BY_CITY), call("python", code=PLOT)]
    provider.add(*steps, "Done.")
    asked = kernel.ok("%%ask --keep\n{{orders}} 里哪个城市退款最多？画图。", answers=["y"])
    assert [made.status for made in asked.turn.calls] == ["ok"] * 3
    assert len(asked.turn.calls[2].images) == 1
    assert kernel.value(FOUND) == expected
    assert max(map(size_without_images, provider.requests)) < 40_000

    cell = kernel.value("current_chat().turns[-1].code()")
    with Kernel(tmp_path) as fresh:
        fresh.ok(DATA)
        assert fresh.ok(cell).form("image/png")
        assert fresh.value(FOUND) == expected
