"""Each magic's flags, and the parser that turns a line's words into their values."""

import argparse
import functools
import re
from collections.abc import Mapping
from typing import Any, NoReturn

from nbtools.errors import ConfigError
from nbtools.notebook import attached
from nbtools.util import env_file
from nbtools.util.text import normalize, suggest
from nbtools.util.words import located_words, split_names, split_typed

# People write a prompt or a file's name without quotes, so these take every word up to a flag.
_TEXT_FLAGS = ("--system", "--resume", "--replay")

_FLAG = re.compile(r"--?[A-Za-z]")
_SENTENCE_ENDS = tuple("?？.。!！:：")
_COMMAS = (",", "，", "、")
# Quoted paths may be listed with commas, but a quoted word must end at a space.
_COMMA_AFTER_QUOTE = re.compile(r"""(?<=["'”’」])[,，、]""")
_VARIABLE = re.compile(r"\$(\w+)|\$?\{+(\w+)\}+")

LAST_TURN = -1
"""What a bare `%chat --show` or `%chat --code` asks for."""


def split(line: str) -> list[str]:
    """The words of a magic's line."""
    if "--attach" in line:
        line = _COMMA_AFTER_QUOTE.sub(" ", line)
    return split_typed(line, _TEXT_FLAGS)


class Parser(argparse.ArgumentParser):
    """A parser that raises a one-line ConfigError where argparse would print its usage and exit."""

    def __init__(self, magic: str, stray_advice: str = "") -> None:
        """`stray_advice` is what to tell a user who gives more words than the magic takes."""
        super().__init__(prog=magic, add_help=False, allow_abbrev=False)
        self._stray_advice = stray_advice
        self.flags: list[str] = []
        """Every spelling of every flag, for suggestions and for completion."""
        self.counts: dict[str, int | str | None] = {}
        """The `nargs` of each of those flags."""

    def flag(self, *spellings: str, **how: Any) -> None:
        """Add a flag as `add_argument` does, and list it in `flags`."""
        self.flags += spellings
        action = self.add_argument(*spellings, **how)
        self.counts |= dict.fromkeys(spellings, action.nargs)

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
    parser = Parser("%chat", "It takes one model, then flags. A question goes in a %%ask cell.")
    parser.add_argument("model", nargs="?")
    parser.flag("--base-url")
    parser.flag("--protocol")
    parser.flag("--key-env")
    parser.flag("--system")
    # A space may follow a comma, or come before a unit.
    parser.flag("--cost-limit", nargs="+")
    parser.flag("--token-limit", nargs="+")
    parser.flag("--price", nargs="+")
    parser.flag("--reset", action="store_true")
    parser.flag("--compact", action="store_true")
    parser.flag("--live", action="store_true")
    parser.flag("--no-replay", action="store_true")
    # With no path these are empty, which means the notebook that is running.
    parser.flag("--resume", nargs="?", const="")
    parser.flag("--replay", nargs="?", const="")
    parser.flag("--show", nargs="?", const=LAST_TURN, type=int)
    parser.flag("--code", nargs="?", const=LAST_TURN, type=int)
    parser.flag("--curl", nargs="?", const=str(LAST_TURN))
    return parser


@functools.cache
def ask_parser() -> Parser:
    parser = Parser(
        "%%ask",
        "Put flags, such as --model NAME, on its line and the question on the lines below it.",
    )
    parser.flag("--model")
    parser.flag("--tools", nargs="+")
    parser.flag("--attach", nargs="+", action="extend")
    parser.flag("--choice", default="auto")
    parser.flag("--max-rounds", type=int)
    parser.flag("--schema", type=normalize)
    parser.flag("--new", action="store_true")
    parser.flag("--keep", action="store_true")
    parser.flag("-o", "--output", type=normalize)
    return parser


def split_question(line: str, has_body: bool = False) -> tuple[str, str]:
    """The flags on a line of %%ask or %ask, and the question that shares the line, as typed.

    A line with no plain reading comes back whole as the flags, for the parser to refuse.
    """
    located = located_words(line)
    words = [word.text for word in located]
    starts = [word.start for word in located] + [len(line)]
    first = _past_flags(words, 0, has_body)
    if not _starts_question(words[first:], has_body):
        return line, ""
    last = _trailing_flags(words, first)
    if last < len(words) and not words[last - 1].endswith(_SENTENCE_ENDS):
        # In `explain --model local`, the flag may be meant or may be what the question is about.
        return line, ""
    flags = line[: starts[first]] + line[starts[last] :]
    return flags.strip(), line[starts[first] : starts[last]].strip()


def _past_flags(words: list[str], index: int, has_body: bool) -> int:
    """The index of the first word, from `index` on, that is no flag of %%ask and no value."""
    counts = ask_parser().counts
    while index < len(words):
        flag, equals, _ = words[index].partition("=")
        if flag not in counts:
            break
        index += 1
        if equals or counts[flag] == 0:
            continue
        if flag == "--attach":
            index = _past_paths(words, index, has_body)
        elif counts[flag] == "+":
            index = _past_names(words, index, has_body)
        else:
            index += 1
    return min(index, len(words))


def _next_flag(words: list[str], index: int) -> int:
    """The index of the next flag or comment, or else the number of words."""
    while index < len(words) and not words[index].startswith(("-", "#")):
        index += 1
    return index


def _past_paths(words: list[str], index: int, has_body: bool) -> int:
    """Where the files of --attach end, and a question or another flag begins."""
    end = _next_flag(words, index + 1)
    if has_body and end <= len(words) and not words[end - 1].endswith(_SENTENCE_ENDS):
        return end
    return index + attached.past_paths(words[index:])


def _past_names(words: list[str], index: int, has_body: bool) -> int:
    """Where a list of names ends. Spaces alone part them only if the question is elsewhere."""
    end = _next_flag(words, index + 1)
    names = split_names(words[index:end])
    if has_body and all(re.fullmatch(r"[\w.-]*\w", name) for name in names):
        return end
    index += 1
    while index < end and (words[index - 1].endswith(_COMMAS) or words[index].startswith(_COMMAS)):
        index += 1
    return index


def _starts_question(words: list[str], has_body: bool) -> bool:
    """Whether the words after the flags are a question, and no comment or mistyped flag."""
    if not words or words[0].startswith("#") or _FLAG.match(words[0]):
        return False
    # One word above a body may be a model's name, a flag without its dashes, or a key.
    is_lone = len(words) == 1 or words[1].startswith(("-", "#"))
    word = words[0]
    return not (has_body and is_lone and word.isascii() and not word.endswith(_SENTENCE_ENDS))


def _trailing_flags(words: list[str], first: int) -> int:
    """Where the flags begin that end the line, or its length if it ends in the question."""
    if words[-1].endswith(_SENTENCE_ENDS):
        return len(words)
    index = first + 1
    while index < len(words):
        end = _past_flags(words, index, has_body=False)
        if end == len(words):
            break
        index = end + 1
    return index


def expanded(word: str | None, namespace: Mapping[str, object]) -> str | None:
    """A model's name or a URL, with the value of each $name or {name} in its place."""
    if word is None:
        return None
    # A password or a query may hold these signs as they are.
    if "://" in word and re.search("[@?]", word):
        return word
    return _VARIABLE.sub(lambda found: _text_of(found[1] or found[2], namespace), word)


def _text_of(name: str, namespace: Mapping[str, object]) -> str:
    """As in IPython's shell commands, a Python variable comes before the environment's."""
    value = namespace[name] if name in namespace else env_file.variable(name)
    if not isinstance(value, str) or not value.strip():
        raise ConfigError(
            f'There is no text in a variable {name}. Run {name} = "…" first, or write the value.'
        )
    return value.strip()


def number(word: str) -> float:
    """Seconds, with or without an "s". argparse quotes this function's name in its errors."""
    return float(normalize(word).lower().removesuffix("s"))


def whole_number(word: str) -> int:
    """A count as people write a large one: 50000, 50,000 or 50_000."""
    return int(normalize(word).replace(",", ""))
