"""Put right the slips that people make in typing our magics, as text, with no IPython.

IPython knows a cell magic only on a cell's first line and in its exact spelling. It refuses one
with no body, and takes any other line that ends in "?" as a request for help. So a cell is mended
before IPython reads it, and whatever reads a saved notebook mends its cells in the same way.

    typed                         mended
    # a comment, then %%ask       %%ask
    ％％Ask --new Why?             %%ask --new, then Why? on a line of its own
    %ask Why?  (the whole cell)   %%ask, then Why?
    %Ask Why?  (among code)       %ask Why?
    %%chat local                  %chat local

A line counts only where a statement could start: never in a string, between brackets or in the
body of another cell magic. Mending never fails. What has no plain meaning is left for the magic
or the transformer to refuse.
"""

import re
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from nbtools.notebook import lines
from nbtools.util.text import normalize

_NAMES = {"ask": "ask", "call": "call", "chat": "chat", "tools": "tools", "tool": "tools"}

# A Chinese keyboard types full-width forms, and no space before the question.
_MAGIC = re.compile(
    r"(?P<indent>[\s\u200b\ufeff]*)(?P<marks>[%％]+)[ \u3000]*"
    r"(?P<name>[A-Za-z0-9_Ａ-Ｚａ-ｚ]+)[:：]?(?P<rest>.*)"
)
_COMMENT_LINES = re.compile(r"(?:(?:[^\S\r\n]|[\u200b\ufeff])*+(?:[#＃][^\r\n]*+)?(?:\r\n?|\n))*+")
_LINE = re.compile(r"(?P<text>[^\r\n]*)(?P<end>\r\n?|\n|)")
_ESCAPED_LINE = re.compile(r"(?:[^\S\r\n]|[\u200b\ufeff])*+(?:[\w, ]++= *)?[%％!][^\r\n]*")
# This is as much of Python as it takes to tell whether a line starts a statement.
_PYTHON = re.compile(
    r"""
      (?P<triple>\"\"\"|''') (?:\\.|.)*? (?:(?P=triple)|\Z)
    | (?P<quote>["']) (?:\\\r\n|\\.|[^\n])*? (?:(?P=quote)|(?=\n)|\Z)
    | \#[^\n]*
    | \\\r?\n
    | (?P<opening>[(\[{])
    | (?P<closing>[)\]}])
    | (?P<newline>\n)
    """,
    re.VERBOSE | re.DOTALL,
)


class Magic(NamedTuple):
    """A line that calls one of our magics."""

    indent: str
    is_cell: bool
    name: str
    rest: str
    """All that follows the name, as it was typed."""

    @property
    def arguments(self) -> str:
        return self.rest.strip()

    @property
    def wants_help(self) -> bool:
        return normalize(self.rest) in ("?", "??") and not self.rest[0].isspace()

    def __str__(self) -> str:
        """The line in its standard spelling, without its indent."""
        spelling = f"%%{self.name}" if self.is_cell else f"%{self.name}"
        if self.wants_help:
            return spelling + normalize(self.rest)
        return f"{spelling} {self.arguments}".rstrip()


def mended(source: str, foreign: Container[str] = ()) -> str:
    """A cell's text with its slips put right. A cell with none of our magics is unchanged.

        mended("# Sales\\n%%Ask --new Why?")  # "%%ask --new\\nWhy?"

    `foreign` has the spellings, such as "%%chat", that belong to other extensions.
    """
    comments, first_line, body = _parts(source)
    magic = _read(first_line, foreign)
    if magic and not magic.wants_help:
        cell = _mended_cell(magic, comments, _dedented(body, magic.indent))
        if cell is not None:
            return cell
    return rewritten(source, lambda magic: magic.indent + str(magic), foreign)


def rewritten(source: str, write: Callable[[Magic], str], foreign: Container[str] = ()) -> str:
    """Python code, with what `write` gives in the place of each line that is a magic of ours."""
    pieces = []
    copied = 0
    for line, magic in _lines_with_magics(source, foreign):
        pieces += [source[copied : line.start()], write(magic)]
        copied = line.end()
    return "".join([*pieces, source[copied:]])


def magics_in(source: str) -> list[Magic]:
    """The magics of ours that a cell calls."""
    return [magic for _, magic in _lines_with_magics(source, ())]


def _lines_with_magics(
    source: str, foreign: Container[str]
) -> Iterator[tuple[re.Match[str], Magic]]:
    if "%" not in source and "％" not in source:
        return
    first_line = _parts(source)[1]
    if first_line.lstrip().startswith("%%") and not _read(first_line, foreign):
        return
    for line in _escaped_lines(source):
        magic = _read(line[0], foreign)
        if magic is None:
            continue
        yield line, magic
        if magic.is_cell:
            # What follows is its body, which need not be Python.
            return


def _parts(source: str) -> tuple[str, str, str]:
    """The comments and blank lines atop a cell, its first other line, and the lines below that."""
    comments = _COMMENT_LINES.match(source)
    assert comments
    line = _LINE.match(source, comments.end())
    assert line
    return comments[0], line["text"], source[line.end() :]


def _read(line: str, foreign: Container[str]) -> Magic | None:
    found = _MAGIC.match(line)
    if not found or found["marks"] + found["name"] in foreign:
        return None
    name = _NAMES.get(normalize(found["name"]).lower())
    if name is None:
        return None
    indent = re.sub("[\u200b\ufeff]", "", found["indent"])
    return Magic(indent, len(found["marks"]) > 1, name, found["rest"])


def _mended_cell(magic: Magic, comments: str, body: str) -> str | None:
    """The cell that `magic` heads, or None if it is a line like any other."""
    if magic.name == "ask":
        return _question_cell(magic, body)
    if not magic.is_cell:
        return None
    if not body.strip():
        return str(magic._replace(is_cell=False))
    # The comments go below the magic, so that each line of code keeps its number.
    kept = comments.replace("＃", "#")
    return f"{magic}\n{kept}{body}"


def _question_cell(magic: Magic, body: str) -> str | None:
    has_body = bool(body.strip())
    if has_body and not magic.is_cell and _is_whole_question(magic.arguments):
        return None

    flags, question = lines.split_question(magic.arguments, has_body)
    header = magic._replace(is_cell=True, rest=f" {flags}")
    if not has_body:
        # With no body at all IPython would refuse the cell, and in words that name no fix.
        body = question or "\n"
    elif question:
        body = f"{question}\n{body}"
    return f"{header}\n{body}"


def _is_whole_question(line: str) -> bool:
    """Whether the lines below %ask are code, and not the rest of what it asks."""
    _, question = lines.split_question(line)
    return bool(question) and not question.endswith((":", "："))


def _dedented(body: str, indent: str) -> str:
    """The body without its magic's indent, if all of it shares that."""
    if not indent:
        return body
    rows = body.split("\n")
    if not all(row.startswith(indent) for row in rows if row.strip()):
        return body
    return "\n".join(row.removeprefix(indent) for row in rows)


def _escaped_lines(source: str) -> Iterator[re.Match[str]]:
    """The lines that IPython takes as magics or shell commands, and not as Python."""
    position = 0
    while position < len(source):
        line = _ESCAPED_LINE.match(source, position)
        if line:
            yield line
            # A backslash carries a command on to the next line, as it does a statement.
            position = line.end() - 1 if line[0].endswith("\\") else line.end()
        position = _next_statement(source, position)


def _next_statement(source: str, position: int) -> int:
    depth = 0
    for token in _PYTHON.finditer(source, position):
        if token["opening"]:
            depth += 1
        elif token["closing"]:
            depth -= 1
        elif token["newline"] and depth <= 0:
            return token.end()
    return len(source)
