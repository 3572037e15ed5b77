"""Spell text, names and brackets as Python. All text enters a cell through this module.

IPython rewrites a cell before Python reads it, and not only outside strings: it strips prompts,
empties blank lines, and splits at characters that Python does not take for line ends. So a
character that cannot be seen is always escaped, and text keeps its own lines only where none of
them could be touched.
"""

import keyword
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nbtools.util.text import one_line

WIDTH = 88
_INDENT = "    "
_LOOKS_LIKE_A_PROMPT = re.compile(r"\s*(>>>|\.\.\.|In \[|\[(ins|nav)\]|[%％!！?？])")


@dataclass(frozen=True)
class Brackets:
    """Items between brackets, which go on one line if they fit and else on one line each."""

    opening: str
    items: Sequence["Source"]
    closing: str
    separator: str = ","

    @cached_property
    def flat(self) -> str:
        return self.opening + f"{self.separator} ".join(map(_flat, self.items)) + self.closing


Source = str | Brackets


def _flat(source: Source) -> str:
    return source if isinstance(source, str) else source.flat


def prefixed(prefix: str, source: Source) -> Source:
    if isinstance(source, str):
        return prefix + source
    return Brackets(prefix + source.opening, source.items, source.closing, source.separator)


def laid_out(source: Source, indent: str = "") -> str:
    flat = _flat(source)
    if isinstance(source, str) or not source.items:
        return flat
    if source.separator and "\n" not in flat and len(indent + flat) < WIDTH:
        return flat
    inner = indent + _INDENT
    lines = [f"{inner}{laid_out(item, inner)}{source.separator}\n" for item in source.items]
    return f"{source.opening}\n{''.join(lines)}{indent}{source.closing}"


def quoted(text: str) -> str:
    """A literal on one line, in double quotes unless it holds some."""
    literal = repr(text)
    if '"' in text:
        return literal
    return f'"{literal[1:-1]}"'


def string(text: str) -> Source:
    """A literal that shows the text's lines as lines."""
    if "\n" not in text.rstrip("\n"):
        return quoted(text)
    if not _can_stand_as_it_is(text):
        lines = re.findall(r"[^\n]*\n|[^\n]+", text)
        return Brackets("(", list(map(quoted, lines)), ")", separator="")
    quotes = "'''" if '"""' in text or text.endswith('"') else '"""'
    if "\\" in text:
        return f"r{quotes}{text}{quotes}"
    return f"{quotes}\\\n{text}{quotes}"


def _can_stand_as_it_is(text: str) -> bool:
    ends_double_quotes = '"""' in text or text.endswith('"')
    ends_single_quotes = "'''" in text or text.endswith("'")
    if ends_double_quotes and ends_single_quotes:
        return False
    return all(map(_is_plain_line, text.split("\n")))


def _is_plain_line(line: str) -> bool:
    if line.isspace() or line.endswith("\\") or _LOOKS_LIKE_A_PROMPT.match(line):
        return False
    return line.replace("\t", "").isprintable()


def is_name(text: str) -> bool:
    """Whether Python reads this as a name, and as this very one: it folds `ｘ` into `x`."""
    if not text.isidentifier() or keyword.iskeyword(text) or text == "__debug__":
        return False
    return unicodedata.normalize("NFKC", text) == text


def as_name(text: str) -> str:
    """The text itself if it is a name, and else the nearest one."""
    folded = unicodedata.normalize("NFKC", text)
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in folded)
    return name if is_name(name) else f"_{name}"


def keyword_argument(key: str, value: Source) -> Source:
    if is_name(key):
        return prefixed(f"{key}=", value)
    return Brackets("**{", [prefixed(f"{quoted(key)}: ", value)], "}")


def comment(text: str) -> str:
    return "# " + "".join(filter(str.isprintable, one_line(text, 400)))


def commented_out(code: str) -> str:
    return "\n".join(f"# {line}" if line else "#" for line in code.split("\n"))
