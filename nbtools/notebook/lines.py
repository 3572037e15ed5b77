"""Each magic's flags, and the parser that turns a line's words into their values."""

import argparse
from typing import Any, NoReturn

from nbtools.errors import ConfigError
from nbtools.util.text import normalize, suggest
from nbtools.util.words import split_typed

# People write a prompt or a file's name without quotes, so these take every word up to a flag.
_TEXT_FLAGS = ("--system", "--resume", "--replay")

LAST_TURN = -1
"""What a bare `%chat --show` asks for."""


def split(line: str) -> list[str]:
    """The words of a magic's line."""
    return split_typed(line, _TEXT_FLAGS)


class Parser(argparse.ArgumentParser):
    """A parser that raises a one-line ConfigError where argparse would print its usage and exit."""

    def __init__(self, magic: str, stray_advice: str = "") -> None:
        """`stray_advice` is what to tell a user who gives more words than the magic takes."""
        super().__init__(prog=magic, add_help=False, allow_abbrev=False)
        self._stray_advice = stray_advice
        self.flags: list[str] = []
        """Every spelling of every flag, for suggestions and for completion."""

    def flag(self, *spellings: str, **how: Any) -> None:
        """Add a flag as `add_argument` does, and list it in `flags`."""
        self.flags += spellings
        self.add_argument(*spellings, **how)

    def read(self, words: list[str]) -> argparse.Namespace:
        """The values in a line's words."""
        options, strays = self.parse_known_args(words)
        if not strays:
            return options
        for word in strays:
            if word.startswith("-"):
                raise self._unknown_flag(word)
        if not hasattr(options, "names"):
            # The words are not repeated: a key pasted here would be saved in the output.
            message = f"{self.prog} got more words than it takes. {self._stray_advice}"
            raise ConfigError(message.strip())
        # argparse takes only one run of names, and leaves those that follow a flag.
        options.names += strays
        return options

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{self.prog}: {message}. See {self.prog}?")

    def _unknown_flag(self, word: str) -> ConfigError:
        flag = word.partition("=")[0]
        suggestion = suggest(flag, self.flags)
        return ConfigError(f"{self.prog} has no flag {flag}.{suggestion} See {self.prog}?")


def tools_parser(magic: str) -> Parser:
    """The parser of `%%tools` or of `%tools`.

    A flag that is not given is None, which leaves a tool's earlier setting as it is.
    """
    parser = Parser(magic, "The functions go on the lines below it.")
    parser.flag("--confirm", action="store_const", const=True)
    parser.flag("--no-confirm", dest="confirm", action="store_const", const=False)
    overlap = parser.add_mutually_exclusive_group()
    overlap.add_argument("--parallel", action="store_const", const=True)
    overlap.add_argument("--serial", dest="parallel", action="store_const", const=False)
    parser.flags += ["--parallel", "--serial"]
    parser.flag("--timeout", type=number)
    parser.flag("--max-result", type=whole_number)
    if magic == "%tools":
        parser.add_argument("names", nargs="*")
        parser.flag("--protocol")
    return parser


def chat_parser() -> Parser:
    parser = Parser("%chat", "It takes one model, then flags.")
    parser.add_argument("model", nargs="?")
    parser.flag("--base-url")
    parser.flag("--protocol")
    parser.flag("--key-env")
    parser.flag("--system")
    parser.flag("--reset", action="store_true")
    parser.flag("--live", action="store_true")
    parser.flag("--no-replay", action="store_true")
    # With no path these are empty, which means the notebook that is running.
    parser.flag("--resume", nargs="?", const="")
    parser.flag("--replay", nargs="?", const="")
    parser.flag("--show", nargs="?", const=LAST_TURN, type=int)
    return parser


def ask_parser() -> Parser:
    parser = Parser("%%ask", "The question goes on the lines below it.")
    parser.flag("--model")
    parser.flag("--tools", nargs="+")
    parser.flag("--choice", default="auto")
    parser.flag("--max-rounds", type=int)
    parser.flag("--schema", type=normalize)
    parser.flag("--new", action="store_true")
    parser.flag("-o", "--output", type=normalize)
    return parser


def number(word: str) -> float:
    """Seconds, with or without an "s". argparse quotes this function's name in its errors."""
    return float(normalize(word).lower().removesuffix("s"))


def whole_number(word: str) -> int:
    """A count as people write a large one: 50000, 50,000 or 50_000."""
    return int(normalize(word).replace(",", ""))
