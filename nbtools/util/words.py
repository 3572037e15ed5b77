"""Split a line into words, for the magics and for the commands that start MCP servers.

There are two grammars, because the lines have different readers. A magic's line is for nbtools,
which forgives what a keyboard or a word processor did to it. A command is for another program, is
often pasted from that program's README, and has to mean what it would mean in a shell.

                     split_typed                       split_command
    quotation marks  also curly and Chinese ones       only " and '
    a quote begins   at a word's start or after --x=   anywhere, as in k="a b"
    don't            one word                          a quote that is never closed
    C:\\data          keeps its backslash               loses it, except on Windows
    —Max_Rounds      becomes --max-rounds              stays as it is
    ~/data           stays as it is                    is in the home folder

In both, a word that starts with an unquoted # begins a comment, an unclosed quote is an error, and
no variable is expanded.
"""

import io
import os
import re
import shlex
import sys
from collections.abc import Collection
from typing import NamedTuple

from nbtools.errors import ConfigError
from nbtools.util.text import normalize

_TOKEN = re.compile(
    r"""
    (?P<flag>--?[\w-]+=)?
    (?:
        "(?P<double>(?:\\"|[^"])*)"
      | '(?P<single>[^']*)'
      | “(?P<curly_double>[^”]*)”
      | ‘(?P<curly_single>[^’]*)’
      | 「(?P<corner>[^」]*)」
    )
    (?=\s|$)
    | (?P<bare>\S+)
    """,
    re.VERBOSE,
)
_CLOSING_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "「": "」"}
# A Chinese keyboard types full-width forms, and autocorrect turns two hyphens into one long dash.
_DASHES = ("-", "－", "—", "–")
_LONG_FLAG = re.compile(r"(?:[-－]{2}|[—–]{1,2})(?P<name>[A-Za-zＡ-ｚ][\w－-]*)[=＝]?")


def split_typed(line: str, text_flags: Collection[str] = ()) -> list[str]:
    """The words of a magic's line, with each long flag in its standard spelling.

    The value of one of the `text_flags` needs no quotes. It runs up to the next flag.
    """
    words: list[str] = []
    in_text = False
    for token in _TOKEN.finditer(line):
        typed = token[0]
        if _is_comment(typed):
            break
        if in_text and not _LONG_FLAG.match(typed):
            words[-1] += f" {typed}"
        elif token["bare"] is None:
            words.append(_unquoted(token))
            in_text = False
        elif flag := _LONG_FLAG.match(typed):
            words.append(_respelled(flag))
            name, _, value = words[-1].partition("=")
            in_text = bool(value) and name in text_flags
        else:
            in_text = bool(words) and words[-1] in text_flags
            _check_opening_quote(token, in_text)
            words.append(typed)
    return words


class Word(NamedTuple):
    """A word of a line that may hold prose, in which a quote need not be closed."""

    start: int
    text: str
    """It is as typed, except that a long flag has its standard spelling."""


def located_words(line: str) -> list[Word]:
    words = []
    for token in _TOKEN.finditer(line):
        flag = _LONG_FLAG.match(token[0])
        words.append(Word(token.start(), _respelled(flag) if flag else token[0]))
    return words


def _unquoted(token: re.Match[str]) -> str:
    """A quoted word without its quotes. A backslash stays unless it escapes a double quote."""
    # Only one kind of quote has matched, and its group is the last that did.
    assert token.lastgroup
    inside = token[token.lastgroup].replace('\\"', '"')
    flag = token["flag"] or ""
    return flag + inside


def _respelled(flag: re.Match[str]) -> str:
    """A word that starts with a long flag, as argparse knows it. The value stays as it is."""
    name = normalize(flag["name"]).lower().replace("_", "-")
    value = flag.string[flag.end() :]
    if value:
        return f"--{name}={value}"
    return f"--{name}"


def _check_opening_quote(token: re.Match[str], in_text: bool) -> None:
    """Refuse a word that opens a quote but did not match as a quoted word."""
    closing = _CLOSING_QUOTES.get(token[0][0])
    if closing is None:
        return
    # Unquoted text may begin with a quotation, as in: --system “Yes”, or “no”.
    rest_of_line = token.string[token.start() + 1 :]
    if in_text and closing in rest_of_line:
        return
    raise _unclosed_quote("on this line")


def split_command(line: str) -> list[str]:
    """The words that a shell would find, with `~/` as the only expansion."""
    source = io.StringIO(line)
    lexer = _shell_lexer(source)
    words: list[str] = []
    while True:
        # The lexer does not tell whether a word was quoted, so # and ~ are looked for in the line.
        rest = line[source.tell() :].lstrip()
        if not rest or _is_comment(rest):
            return words
        try:
            word = lexer.get_token() or ""
        except ValueError:
            raise _unclosed_quote("in this command") from None
        if rest.startswith("~/"):
            word = os.path.expanduser(word)
        words.append(word)


def _shell_lexer(source: io.StringIO) -> shlex.shlex:
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split = True
    # Unlike a shell, shlex would also start a comment at a # in the middle of a word.
    lexer.commenters = ""
    if sys.platform == "win32":
        lexer.escape = ""
    return lexer


def _is_comment(rest: str) -> bool:
    """Whether the text from the start of a word onwards is a comment."""
    return rest.startswith("#")


def _unclosed_quote(where: str) -> ConfigError:
    return ConfigError(f"A quotation mark {where} is never closed.")


def starts_with_dash(word: str) -> bool:
    """Whether a word was meant as a flag, on whichever keyboard it was typed."""
    return word.startswith(_DASHES)


def split_names(words: list[str]) -> list[str]:
    """The names in words that list them with spaces or with commas, Chinese ones included."""
    listed = normalize(" ".join(words))
    return re.findall(r"[^\s,、]+", listed)
