"""What the timeline says, drawn with no kernel."""

import subprocess
import sys

import pytest

from nbtools import Round, Turn, Usage
from nbtools.record import Text
from nbtools.testing import call
from nbtools.view import columns, text


def test_text_rows_line_up_in_any_script(make):
    def echo(words: str):
        return words

    calls = [call("echo", words="abc"), call("echo", words="北京" * 40)]
    turn = make(calls, "ok", tools=[echo]).ask("?")
    lines = text.page(turn).split("\n")[:4]
    assert len({columns.width(line) for line in lines}) == 1


@pytest.mark.parametrize(
    ("words", "width"),
    [("abc", 3), ("1 → 2 · …", 9), ("北京", 4), ("e\u0301", 1), ("😀", 2), ("北\t京", 5)],
)
def test_width_is_in_terminal_columns(words, width):
    assert columns.width(words) == width


@pytest.mark.parametrize(
    ("words", "fitted"),
    [("ab", "ab  "), ("abcd", "abcd"), ("abcde", "abc…"), ("北京", "北京"), ("北京市", "北… ")],
)
def test_text_is_padded_or_cut_to_its_column(words, fitted):
    assert columns.fitted(words, 4) == fitted


def test_drawing_needs_no_kernel_and_plain_rows_need_no_width_tables():
    code = """
import sys
from nbtools.record import Round, Text, Turn, Usage
from nbtools.view import bundle, glimpse, patches, tables
assert "1 → 2" in bundle(Turn([Text("?")], rounds=[Round(usage=Usage(1, 2), stop="end")]))["text/plain"]
print({"nbtools.frontend", "nbtools.notebook", "IPython", "wcwidth"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_cost_that_is_shown_is_the_recorded_one():
    def shown(**fields):
        usual = {"model": "gpt-4o", "host": "api.openai.com", "usage": Usage(10**6, 0, cost=7)}
        round = Round(**usual | fields)
        return Turn([Text("?")], rounds=[round], status="done")._repr_mimebundle_()["text/plain"]

    assert "≈$7.00" in shown()
    assert "≈$0.0125" in shown(usage=Usage(1, 1, cost=0.0125))
    assert "$" not in shown(usage=Usage(1, 1)) + shown(usage=Usage(1, 1, cost=0))
    assert "$" not in shown(replayed=True)


def test_the_saved_page_does_not_repeat_the_history(make):
    chat = make(*[call("len", obj=f"marker{n}x") for n in range(9)], "ok", tools=[len])
    html = chat.ask("?")._repr_mimebundle_()["text/html"]
    assert html.count("marker0x") == html.count("marker8x")
