"""Paths after --attach, as people type them."""

from pathlib import Path

import pytest

from nbtools import ConfigError
from nbtools.notebook import attached, lines
from nbtools.results import files


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("data").mkdir()
    for name in (
        "a.txt",
        "b.txt",
        "my file.txt",
        "年度 报告（1）.txt",
        "Bob's.txt",
        "data/n.txt",
        "n.txt",
    ):
        Path(name).write_text(name)


def read(flags):
    words = lines.ask_parser().read(lines.split(flags)).attach
    namespace = {"one": Path("a.txt"), "many": ["a.txt", "b.txt"], "folder": "data"}
    return [part.name for part in files.attachments(attached.paths(words, namespace))]


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("a.txt b.txt", ["a.txt", "b.txt"]),
        ("a.txt, b.txt", ["a.txt", "b.txt"]),
        ("a.txt、b.txt", ["a.txt", "b.txt"]),
        ("a.txt --new --attach b.txt", ["a.txt", "b.txt"]),
        ('"my file.txt" a.txt', ["my file.txt", "a.txt"]),
        ('"my file.txt", "a.txt"', ["my file.txt", "a.txt"]),
        ("a.txt my file.txt", ["a.txt", "my file.txt"]),
        ("my\\ file.txt", ["my file.txt"]),
        ("“年度 报告（1）.txt”", ["年度 报告（1）.txt"]),
        ("年度 报告（1）.txt", ["年度 报告（1）.txt"]),
        ("Bob's.txt", ["Bob's.txt"]),
        ("~/a.txt", ["a.txt"]),
        ("data\\n.txt n.txt", ["data/n.txt", "n.txt"]),
        ("data/*.txt", ["n.txt"]),
        ("$one {folder}/n.txt", ["a.txt", "n.txt"]),
        ("{many}", ["a.txt", "b.txt"]),
    ],
)
def test_paths(typed, names):
    flags = f"--attach {typed}"
    assert read(flags) == names
    assert lines.split_question(flags, has_body=True) == (flags, "")
    for question in ("What is it?", "compare with b.txt please", "这是什么"):
        assert lines.split_question(f"{flags} {question}") == (flags, question)
    assert lines.split_question(f"What is it? {flags}") == (flags, "What is it?")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("c.txt", "no such file"), ("*.pdf", "no file matches"), ("$nope", "no variable nope")],
)
def test_what_names_nothing(typed, cause):
    with pytest.raises(ConfigError, match=cause):
        read(f"--attach a.txt {typed}")
