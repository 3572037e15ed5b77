"""Each magic's flags, and a magic's line as people type it to their values."""

import argparse
import re
from typing import Any, NoReturn

from nbtools.errors import ConfigError
from nbtools.util.text import normalize, suggest

# Quotes keep their backslashes, for Windows paths, and an apostrophe inside a word is a letter.
_WORD = re.compile(
    r"""(--?[\w-]+=)?(?:"((?:\\"|[^"])*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’|「([^」]*)」)(?=\s|$)|(\S+)"""
)
_FLAG = re.compile(r"(?:[-－]{2}|[—–]{1,2})([A-Za-zＡ-ｚ][\w－-]*)[=＝]?")
_QUOTES = dict(zip("\"'“‘「", "\"'”’」", strict=True))
_TAKE_TEXT = ("--system", "--resume", "--replay")


def split(line: str) -> list[str]:
    words: list[str] = []
    prose = False
    for match in _WORD.finditer(line):
        bare = match[7]
        # Unquoted text runs up to the next flag; its second word is no model's name.
        if prose and not _FLAG.match(match[0]) and not match[0].startswith("#"):
            words[-1] += f" {match[0]}"
            continue
        prose = bool(bare) and not _FLAG.match(bare) and bool(words) and words[-1] in _TAKE_TEXT
        if bare is None:
            quoted = next(group for group in match.groups()[1:] if group is not None)
            words.append((match[1] or "") + quoted.replace('\\"', '"'))
        elif bare.startswith("#"):
            break
        elif bare[0] in _QUOTES and not (prose and _QUOTES[bare[0]] in line[match.start() + 1 :]):
            raise ConfigError("A quotation mark on this line is never closed.")
        elif flag := _FLAG.match(bare):
            value = bare[flag.end() :]
            words.append(
                f"--{normalize(flag[1]).lower().replace('_', '-')}" + (value and f"={value}")
            )
            prose = bool(value) and words[-1].partition("=")[0] in _TAKE_TEXT
        else:
            words.append(bare)
    return words


def names(words: list[str]) -> list[str]:
    """Names apart by spaces or by commas, Chinese ones included."""
    return [name for name in re.split(r"[\s,、]+", normalize(" ".join(words))) if name]


class Parser(argparse.ArgumentParser):
    def __init__(self, magic: str, stray: str = "") -> None:
        super().__init__(prog=magic, add_help=False, allow_abbrev=False)
        self._stray = stray
        self.flags: list[str] = []

    def flag(self, *spellings: str, **how: Any) -> None:
        self.flags += spellings
        self.add_argument(*spellings, **how)

    def read(self, words: list[str]) -> argparse.Namespace:
        options, rest = self.parse_known_args(words)
        for word in rest:
            if word.startswith("-"):
                flag = word.partition("=")[0]
                raise ConfigError(
                    f"{self.prog} has no flag {flag}.{suggest(flag, self.flags)} See {self.prog}?"
                )
        if rest and not hasattr(options, "names"):
            # The words are not repeated: a key pasted here would be saved in the output.
            raise ConfigError(f"{self.prog} got more words than it takes. {self._stray}".strip())
        if rest:
            options.names += rest
        return options

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{self.prog}: {message}. See {self.prog}?")


def tools_parser(magic: str) -> Parser:
    parser = Parser(magic, "The functions go on the lines below it.")
    parser.flag("--confirm", action="store_const", const=True)
    parser.flag("--no-confirm", dest="confirm", action="store_const", const=False)
    lanes = parser.add_mutually_exclusive_group()
    lanes.add_argument("--parallel", action="store_const", const=True)
    lanes.add_argument("--serial", dest="parallel", action="store_const", const=False)
    parser.flags += "--parallel", "--serial"
    parser.flag("--timeout", type=number)
    if magic == "%tools":
        parser.add_argument("names", nargs="*")
        parser.flag("--protocol")
    return parser


def chat_parser() -> Parser:
    parser = Parser("%chat", "It takes one model, then flags.")
    parser.add_argument("model", nargs="?")
    for flag in ("--base-url", "--protocol", "--key-env", "--system"):
        parser.flag(flag)
    for flag in ("--reset", "--live", "--no-replay"):
        parser.flag(flag, action="store_true")
    for flag in ("--resume", "--replay"):
        parser.flag(flag, nargs="?", const="")
    parser.flag("--show", nargs="?", const=-1, type=int)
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
    return float(normalize(word).lower().removesuffix("s"))
