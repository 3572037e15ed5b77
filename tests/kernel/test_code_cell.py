"""`%chat --code` in a real kernel."""

from kernels import Kernel

from nbtools.testing import call

TOOLS = """%%tools
import datetime, pandas as pd
df = pd.DataFrame({"price": [1, 2], "单 价": [3, 4]})
seen = []
async def load(day: datetime.date): return pd.DataFrame({"a": range(day.day)})
def total(values: pd.Series, note: str = ""):
    seen.append(note)
    return int(values.sum())"""


def inserted(kernel, line="%chat --code"):
    (payload,) = kernel.ok(line).payloads
    assert (payload["source"], payload["replace"]) == ("set_next_input", False)
    return payload["text"]


def test_the_cell_is_inserted_not_run_and_works_after_resume(kernel, provider, tmp_path):
    note = "one\n%%ask\n％chat x\n%tools clear\n>>> 1\n  \nwhy?"
    plain = "one\nask {{df}}\n# %%ask\nwhy?"
    kernel.ok(TOOLS)
    assert "0 turns" in kernel.run("%chat --code").error
    provider.add(call("load", day="2026-05-04"), "ok", call("total", values="load_1.a", note=note))
    provider.add(call("total", values='df["单 价"]', note=plain), "ok", "Hello")
    kernel.ok("%%ask\nLoad", "A")
    kernel.ok('%%ask\nSum {{load_1.a}} and {{df["单 价"]}}', "B")
    code = inserted(kernel)
    assert kernel.value("(len(seen), 'load_1' in globals())") == (2, False)
    assert "load_1 = await load(day=date(2026, 5, 4))" in code
    assert "total" not in inserted(kernel, "%chat --code 1")
    kernel.ok("%%ask\nHello", "C")
    assert "no successful calls" in kernel.run("%chat --code").error
    kernel.save()

    with Kernel(tmp_path) as fresh:
        fresh.ok("%load_ext nbtools\n%chat --resume saved")
        assert "# Define first: df" in inserted(fresh, "%chat --code 2")
        fresh.ok(TOOLS)
        assert inserted(fresh, "%chat --code 2") == code
        assert fresh.ok(code).text == "6\n7\n"
        assert fresh.value("seen") == [note, plain]


def test_a_kept_result_that_the_user_changed_is_the_users(kernel, provider):
    kernel.ok(TOOLS)
    provider.add(call("load", day="2026-05-04"), "ok", call("total", values="load_1.a"), "ok")
    kernel.ok("%%ask --keep\nLoad", "A")
    kernel.ok("load_1 = load_1.head(2)")
    kernel.ok("%%ask\nSum {{load_1.a}}", "B")
    assert kernel.ok(inserted(kernel)).text == "1\n"


ORDERS = """import pandas as pd
orders = pd.DataFrame({
    "day": pd.date_range("2026-01-01", periods=90),
    "城 市": ["北京", "上海", None] * 30,
    "amount": [1.5, None, 4.0, 2.25, 3.0] * 18,
})"""


def test_an_analysis_gives_the_same_values_in_a_fresh_kernel(kernel, provider, tmp_path):
    by_month = (
        'select month(day) as month, "城 市", sum(amount) as total\nfrom orders\ngroup by all'
    )
    totals = "select month, sum(total) as total from sql_1 group by all order by 1"
    plot = "import matplotlib.pyplot as plt\n\nplt.plot(sql_2.month, sql_2.total)\nsql_2.total.tolist()"
    provider.add(call("sql", query=by_month), "ok")
    provider.add(call("sql", query=totals), call("python", code=plot), "ok")
    kernel.ok(ORDERS)
    kernel.ok("%tools use sql python --no-confirm")
    kernel.ok("%%ask\nSum {{orders}} by month and city", "A")
    kernel.ok("%%ask\nPlot the months", "B")
    expected = kernel.value("orders.groupby(orders.day.dt.month).amount.sum().tolist()")
    assert kernel.value("current_chat().results['python_1']") == expected
    code = inserted(kernel)

    with Kernel(tmp_path) as fresh:
        fresh.ok(ORDERS)
        ran = fresh.ok(code)
        assert sum("image/png" in output.get("data", {}) for output in ran.outputs) == 1
        assert fresh.value("(python_1, sql_2.total.tolist())") == (expected, expected)
        assert not fresh.value("'plt' in globals()")
