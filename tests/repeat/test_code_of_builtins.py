"""`turn.code()` for the `sql` and `python` tools."""

import pandas as pd
import pytest

from nbtools import tool
from nbtools.builtin import python, read, sql
from nbtools.testing import call


@pytest.fixture
def repeat(make):
    """Runs each piece of code in a turn of its own. The cell must give the last one's value."""

    def run(*pieces):
        script = [step for code in pieces for step in (call("python", code=code), "ok")]
        chat = make(*script, tools=[python], approve=lambda _: True)
        variables = {"df": pd.DataFrame({"a": [1, 2, 3]}), "rows": [1]}
        chat.ask("First", variables=variables)
        for _ in pieces[1:]:
            chat.ask("Next")
        (last,) = chat.turns[-1].calls
        assert last.status == "ok", last.content
        code = chat.turns[-1].code()
        namespace = dict(variables)
        exec(code, namespace)
        assert namespace[last.ref] == last.value
        assert variables["rows"] == [1] and "x" not in namespace
        return code

    return run


@pytest.mark.parametrize(
    "pieces",
    [
        ["x = 2", "x += 1", "x"],
        ["df = df[df.a > 1]", "len(df)"],
        ["df = [5]", "len(df)"],
        ["df['b'] = 1", "list(df)"],
        ["df.insert(0, 'b', 1)", "list(df)"],
        ["rows.append(2)", "len(rows)"],
        ["x = rows", "x.append(2)", "len(rows)"],
        ["def f():\n    return k * len(df)", "k = 3", "f()"],
        ["def grow():\n    rows.append(2)", "grow()", "len(rows)"],
        ["from math import *", "floor(2.5)"],
        ["x = 4\n1 / 0", "x"],
        ["```python\nx = 4\n```", "x"],
        ["limit = 1", "len(df.query('a > @limit'))"],
        ["[1, 2]", "sum(python_1)"],
    ],
)
def test_code_gets_what_earlier_code_left(repeat, pieces):
    repeat(*pieces)


def test_code_that_only_looked_stays_out(repeat):
    code = repeat("print(df.head(), len(df))\ndf.describe()", "x = 1\n1 / 0", "x = 2\nx * len(df)")
    assert code.count("workspace.run") == 1


def test_a_new_mention_replaces_what_code_made_of_it(make):
    script = [call("python", code="x = 10\nrows.append(2)"), "ok"]
    script += [call("python", code="x + len(rows)"), "ok"]
    chat = make(*script, tools=[python], approve=lambda _: True)
    namespace = {"rows": [1], "workspace": "mine"}
    chat.ask("?", variables=namespace)
    exec(chat.ask("?", variables={"rows": namespace["rows"]}).code(), namespace)
    assert (namespace["python_1"], namespace["workspace"]) == (11, "mine")


def test_queries_bring_the_results_that_they_read(make):
    query = "select sum(a) as total -- 100%\nfrom sql_1\nwhere 'x\\y' <> '{{df}}'"
    script = [call("sql", query="select * from query"), call("sql", query="select 1"), "ok"]
    script += [call("read", name="sql_1"), call("sql", query=query), "ok"]
    chat = make(*script, tools=[sql, read])
    namespace = {"query": pd.DataFrame({"a": [1, 2]})}
    chat.ask("?", variables=namespace)
    code = chat.ask("?").code()
    assert "sql_2" not in code and "read(" not in code and query in code
    exec(code, namespace)
    assert namespace["sql_3"].equals(chat.results["sql_3"])


def test_code_that_needs_a_held_back_result_is_held_back(make):
    def fetch():
        return pd.DataFrame({"a": [1]})

    script = [call("fetch"), call("python", code="x = len(fetch_1)"), call("python", code="x")]
    script += [call("python", code="7"), "ok"]
    chat = make(*script, tools=[tool(fetch, confirm=True), python], approve=lambda _: True)
    namespace = {}
    exec(chat.ask("?").code(), namespace)
    assert [name for name in namespace if name[-1].isdigit()] == ["python_2"]
