"""Source code as coloured pieces. Pygments is imported only when there is code to draw."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from nbtools.view.pen import Pen, text

# Longer code is left plain, since the lexer takes about a second for each 200,000 characters.
_MOST_CHARACTERS = 100_000
# Each of Pygments' kinds of token, with its class in timeline.css and its colour in a terminal.
_COLOURS = {
    "Token.Keyword": ("keyword", 35),
    "Token.Operator.Word": ("keyword", 35),
    "Token.Literal.String": ("string", 32),
    "Token.Literal.Number": ("number", 33),
    "Token.Name.Builtin": ("function", 36),
    "Token.Name.Function": ("function", 36),
    "Token.Name.Class": ("function", 36),
    "Token.Name.Decorator": ("function", 36),
    "Token.Comment": ("comment", 90),
    "Token.Name.Tag": ("function", 36),
    "Token.Generic.Inserted": ("string", 32),
    "Token.Generic.Deleted": ("bad", 31),
}
# A model names the language of its code. Pygments has hundreds of lexers, some of which take
# very long over odd input, so only those of these common languages are used.
_LANGUAGES = """
python py python3 pycon sql postgresql mysql r julia bash sh shell zsh console powershell json yaml
toml ini xml html css javascript js typescript ts c cpp c++ java go rust diff dockerfile latex tex
"""


def html(pen: Pen, code: str, escape: Callable[[str], str] = text, language: str = "python") -> str:
    """The inside of a <pre>. `escape` makes HTML of each piece of the code."""
    drawn = []
    for piece, colour in _pieces(code, language):
        inner = escape(piece)
        drawn.append(pen("span", colour[0], inner) if colour else inner)
    return "".join(drawn)


def ansi(code: str, escape: Callable[[str], str]) -> str:
    """The code for a terminal. No colour runs over the end of a line."""
    drawn = []
    for piece, colour in _pieces(code, "python"):
        lines = escape(piece).split("\n")
        if colour:
            lines = [f"\x1b[{colour[1]}m{line}\x1b[0m" for line in lines]
        drawn.append("\n".join(lines))
    return "".join(drawn)


def _pieces(code: str, language: str) -> Iterator[tuple[str, tuple[str, int] | None]]:
    """Pieces that add up to exactly the code."""
    tokens = []
    if len(code) <= _MOST_CHARACTERS and language in _LANGUAGES.split():
        # `get_tokens` would change line ends and strip blank lines.
        tokens = list(_lexer(language).get_tokens_unprocessed(code))
    if "".join(piece for _, _, piece in tokens) != code:
        yield code, None
        return
    for colour, run in itertools.groupby(tokens, key=lambda token: _colour(token[1])):
        yield "".join(piece for _, _, piece in run), colour


@functools.cache
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language)


@functools.cache
def _colour(token: object) -> tuple[str, int] | None:
    kind = str(token)
    return next((_COLOURS[name] for name in _COLOURS if kind.startswith(name)), None)
