"""Python source as coloured pieces. Pygments is imported only when there is code to draw."""

from collections.abc import Callable, Iterator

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
}


def html(pen: Pen, code: str, escape: Callable[[str], str] = text) -> str:
    """The inside of a <pre>. `escape` makes HTML of each piece of the code."""
    drawn = []
    for piece, colour in _pieces(code):
        inner = escape(piece)
        drawn.append(pen("span", colour[0], inner) if colour else inner)
    return "".join(drawn)


def ansi(code: str, escape: Callable[[str], str]) -> str:
    """The code for a terminal. No colour runs over the end of a line."""
    drawn = []
    for piece, colour in _pieces(code):
        lines = escape(piece).split("\n")
        if colour:
            lines = [f"\x1b[{colour[1]}m{line}\x1b[0m" for line in lines]
        drawn.append("\n".join(lines))
    return "".join(drawn)


def _pieces(code: str) -> Iterator[tuple[str, tuple[str, int] | None]]:
    """Pieces that add up to exactly the code."""
    from pygments.lexers.python import PythonLexer

    tokens = []
    if len(code) <= _MOST_CHARACTERS:
        # `get_tokens` would change line ends and strip blank lines.
        tokens = list(PythonLexer().get_tokens_unprocessed(code))
    if "".join(piece for _, _, piece in tokens) != code:
        yield code, None
        return
    for _, token, piece in tokens:
        kind = str(token)
        yield piece, next((_COLOURS[name] for name in _COLOURS if kind.startswith(name)), None)
