"""What a mention resolves to, and what stays text."""

import collections
import functools
import types

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbtools import ConfigError, tool
from nbtools.loop.results import Results
from nbtools.notebook import mentions
from nbtools.testing import call
from nbtools.tools.names import identifier

COLUMNS = {"price": [1.5, 2.5], "size": [7, 8], "金额（元）": [3, 4], "金额(元)": [5, 6]}
NAMESPACE = {
    "df": pd.DataFrame(COLUMNS),
    "pf": pl.DataFrame(COLUMNS),
    "rows": [[1], [2], [3]],
    "d": collections.defaultdict(list, {"a b": [1], "a_b": [2], (1, "x"): [3], "n": np.int64(9)}),
    "cfg": types.SimpleNamespace(inner=types.SimpleNamespace(cities=["Oslo"])),
}


def expand(question):
    return mentions.expand(question, NAMESPACE, Results([]))


@pytest.mark.parametrize(
    ("typed", "name", "values"),
    [
        ("{{df.price}}", "df.price", [1.5, 2.5]),
        ("{{ df [ 'price' ] }}", 'df["price"]', [1.5, 2.5]),
        ("{{df.size}}", 'df["size"]', [7, 8]),
        ("{{pf.price}}", 'pf["price"]', [1.5, 2.5]),
        ("｛｛df【“金额（元）”】｝｝", 'df["金额（元）"]', [3, 4]),
        ("{{df。price}}", "df.price", [1.5, 2.5]),
        ("{{df[['size', 'price']]}}", 'df[["size", "price"]]', ["size", "price"]),
        ("{{df.loc[:0, 'size']}}", 'df.loc[:0, "size"]', [7]),
        ("{{rows[－１]}}", "rows[-1]", [3]),
        ("{{rows[::2]}}", "rows[::2]", [[1], [3]]),
        ("{{d[1, 'x']}}", "d[(1, 'x')]", [3]),
        ("{{cfg.inner.cities}}", "cfg.inner.cities", ["Oslo"]),
    ],
)
def test_a_part_goes_by_a_name_that_python_reads_the_same_way(typed, name, values):
    expanded = expand(f"看 {typed}。")
    assert expanded.question == f"看 {name}。"
    assert list(expanded.variables[name]) == list(eval(name, dict(NAMESPACE))) == values


def test_a_short_part_takes_its_place():
    assert expand("{{d['n']}} {{df.price[1]}} {{cfg.inner.cities[0]}}").question == "9 2.5 Oslo"


@pytest.mark.parametrize(
    "text", ["{{a b}}", "{{ url_for('x') }}", "{{x | upper}}", "{{1}}", "{{df is None}}", '{{"a": 1}}', "{{" * 50_000]
)  # fmt: skip
def test_other_braces_stay_text(text):
    assert expand(text).question == text


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("{{df.head()}}", "Put its value in a variable"),
        ("{{df[df.price > 1]}}", "Put its value in a variable"),
        ("{{rows[print(1)]}}", "Put its value in a variable"),
        ("{{df.prise}}", "Did you mean price?"),
        ("{{pf['prise']}}", "Did you mean price?"),
        ("{{rows[9]}}", "There is no rows[9] (IndexError"),
        ("{{d['new']}}", 'There is no d["new"]'),
        ("{{d.a_b}}", 'Write it as ["a_b"]'),
        ("{{user.name}}", "write \\{{user.name}}"),
        ("{{d['a b']}} {{d['a_b']}}", "same name in code"),
    ],
)
def test_what_cannot_be_followed_is_refused(typed, words):
    with pytest.raises(ConfigError) as raised:
        expand(typed)
    assert words in str(raised.value) and "new" not in NAMESPACE["d"]
    assert expand(typed.replace("{{", "\\{{")).question == typed


def test_parts_that_differ_have_different_identifiers():
    names = ["rows[1]", "rows[-1]", "rows[:1]", "rows[1:]", "rows[:-1]", 'df["金额（元）"]']
    identifiers = set(map(identifier, names))
    assert len(identifiers) == len(names) and all(map(str.isidentifier, identifiers))


@functools.lru_cache
def discount(price):
    return price * 0.9  # 九折


def test_a_function_is_sent_as_its_source_only_when_it_is_mentioned(make, provider):
    def give():
        return discount

    chat = make(call("give"), "ok", tools=[give])
    turn = chat.ask("?", variables={"f": discount, "t": tool(discount), "n": len})
    assert provider.requests[0].question.count("return price * 0.9  # 九折") == 2
    assert "len(obj, /)" in provider.requests[0].question and "0.9" not in turn.calls[0].content


def test_a_short_value_replaces_its_mention_and_any_other_goes_by_name():
    namespace = {"city": "Oslo", "n": 3, "sales": [1], "huge": 10**200}
    typed = r"{{city}} {{n}} {{ sales }} {{huge}} \{{n}}"
    expanded = mentions.expand(typed, namespace, Results([]))
    assert expanded.question == "Oslo 3 sales huge {{n}}"
    assert expanded.variables == {"sales": [1], "huge": 10**200}
