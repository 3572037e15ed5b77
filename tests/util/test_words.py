"""The two grammars for a line: where they agree, and where they differ."""

import shlex
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbtools import ConfigError
from nbtools.util.words import split_command, split_names, split_typed, starts_with_dash

both = pytest.mark.parametrize("split", [split_typed, split_command])


@pytest.fixture
def posix(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("HOME", "/home/ann")


@both
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", []),
        ("  a \t b ", ["a", "b"]),
        ("""'a b' "c d" ''""", ["a b", "c d", ""]),
        ('--name="a b"', ["--name=a b"]),
        ("a#b '#c' # it's a comment", ["a#b", "#c"]),
        ("$HOME {x} *", ["$HOME", "{x}", "*"]),
    ],
)
def test_what_the_grammars_share(split, line, words):
    assert split(line) == words


@both
@pytest.mark.parametrize("line", ['a "b c', "'"])
def test_a_quote_must_be_closed(split, line):
    with pytest.raises(ConfigError, match="never closed"):
        split(line)


@pytest.mark.parametrize(
    ("line", "typed", "command"),
    [
        ("“a b”", ["a b"], ["“a", "b”"]),
        ("「a b」 ‘c’", ["a b", "c"], ["「a", "b」", "‘c’"]),
        ('k="a b"', ['k="a', 'b"'], ["k=a b"]),
        (r"C:\data", [r"C:\data"], ["C:data"]),
        ("—Max_Rounds＝A_b", ["--max-rounds=A_b"], ["—Max_Rounds＝A_b"]),
        ("~/data '~/data'", ["~/data", "~/data"], ["/home/ann/data", "~/data"]),
    ],
)
def test_where_the_grammars_differ(posix, line, typed, command):
    assert split_typed(line) == typed
    assert split_command(line) == command


def test_an_apostrophe_is_a_letter_only_on_a_typed_line():
    assert split_typed("don't") == ["don't"]
    with pytest.raises(ConfigError, match="in this command"):
        split_command("don't")


def test_a_command_keeps_its_backslashes_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert split_command(r"C:\data\a.exe") == [r"C:\data\a.exe"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--say a b --other c d", ["--say", "a b", "--other", "c", "d"]),
        ("--say=a b # note", ["--say=a b"]),
        ("--say 'a b' c", ["--say", "a b", "c"]),
        ("--say “Yes”, or 'no'", ["--say", "“Yes”, or 'no'"]),
    ],
)
def test_unquoted_text_runs_up_to_the_next_flag(line, words):
    assert split_typed(line, text_flags=["--say"]) == words


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text()))
def test_a_command_reads_what_a_shell_would_be_given(words):
    assert split_command(shlex.join(words)) == words


def test_names_are_listed_with_spaces_or_any_comma():
    assert split_names(["a,b，", "天气、ｃ", ","]) == ["a", "b", "天气", "c"]


def test_any_dash_starts_a_flag():
    assert all(map(starts_with_dash, ["-o", "--new", "－－new", "—new", "–new"]))
    assert not starts_with_dash("a-b")
