"""Slips in typing the magics, put right as text, with no kernel."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbtools import ConfigError
from nbtools.notebook import lines
from nbtools.notebook.slips import mended


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("# sales\n\n#@title Q\n%%ask --new\n# Heading\nWhy?", "%%ask --new\n# Heading\nWhy?"),
        ("\ufeff％％Ａｓｋ\u3000—new\r\n为什么？", "%%ask —new\n为什么？"),
        ("  %% ASK\n  a\n    b", "%%ask\na\n  b"),
        (" %%ask\na\n  b", "%%ask\na\n  b"),
        ("%%ask为什么？", "%%ask\n为什么？"),
        ("%%ask -o t --model 'a b' What's  my #1 (really?\nMore.", "%%ask -o t --model 'a b'\nWhat's  my #1 (really?\nMore."),
        ("%ask --tools a, b，c --max_rounds=2 Why?\n", "%%ask --tools a, b，c --max_rounds=2\nWhy?"),
        ("%%ask --tools a,b Why is it?\nMore.", "%%ask --tools a,b\nWhy is it?\nMore."),
        ("%%ask Why? --new -o t", "%%ask --new -o t\nWhy?"),
        ("%ask What does --model mean?", "%%ask\nWhat does --model mean?"),
        ("%ask -5 plus 3", "%%ask\n-5 plus 3"),
        ("%ask --new\nWhy?", "%%ask --new\nWhy?"),
        ("%ask 翻译：\nhello", "%%ask\n翻译：\nhello"),
        ("%%ask", "%%ask\n\n"),
        ("％ask？", "%ask?"),
        ("for c in 'ab':\n    ％Ask Isn't it?\n%CHAT", "for c in 'ab':\n    %ask Isn't it?\n%chat"),
        ("!echo it's (\n％ask Why?", "!echo it's (\n%ask Why?"),
        ("# a\n\n%%Tool --confirm\ndef f(): ...", "%%tools --confirm\n# a\n\ndef f(): ..."),
        ("%%chat local\n", "%chat local"),
        ("%%tools add f", "%tools add f"),
    ],
)  # fmt: skip
def test_a_slip_is_put_right_once(typed, meant):
    assert mended(typed) == meant
    assert mended(meant) == meant


@pytest.mark.parametrize(
    "source",
    [
        "%%ask --tools a b # note\n%Ask\n％％tools",
        "%%ask gpt-5.5\nWhy?",
        "%%ask?",
        "%ask Hello\n%ask Again",
        "s = '''\n%Ask Why?\n'''",
        "s = 'a\\\n%Ask'",
        "n = (7\n  %Ask)",
        "n = 7 \\\n  %Ask",
        "!echo \\\n%Ask",
        "%%writefile a.txt\n%Ask Why?",
        "# note\n%%time\n%Ask Why?",
        "%asked Why?\n%chat_x\n# %Ask",
    ],
)
def test_anything_else_is_unchanged(source):
    assert mended(source) == source


def test_another_extensions_magic_is_its_own():
    assert mended("%%chat hello", foreign={"%%chat"}) == "%%chat hello"


PIECES = ["%", "％", "%%", " ", "\n", "\r\n", "#", "'", '"""', "(", ")", "\\", "?", "x", "：", "!"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "time", "pip"])).map("".join))
def test_a_cell_without_our_magics_never_changes(source):
    assert mended(source) == source


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "--new", "--tools", "-o"])).map("".join))
def test_a_question_loses_no_character(rest):
    kept = mended(f"%%Ask {rest}")
    assert kept.startswith("%%ask")
    assert sorted("".join(kept[5:].split())) == sorted("".join(rest.split()))


def test_variables_in_a_url(monkeypatch):
    monkeypatch.setenv("BASE", "https://env.test")
    assert lines.expanded("${BASE}/v1", {}) == "https://env.test/v1"
    assert lines.expanded("{BASE}", {"BASE": "https://py.test"}) == "https://py.test"
    assert lines.expanded("https://me:a$b@h.test", {}) == "https://me:a$b@h.test"
    with pytest.raises(ConfigError, match="NOWHERE"):
        lines.expanded("$NOWHERE", {})
