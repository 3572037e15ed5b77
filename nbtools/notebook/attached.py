"""The words after --attach as paths. A path needs no quotes if the file is there to be found."""

import glob
import os
import re
from collections.abc import Mapping, Sequence

from nbtools.errors import ConfigError
from nbtools.util import env_file
from nbtools.util.paths import located

_COMMAS = ",，、"
_LIKE_A_FILE = re.compile(r"""[^?？]*\.[A-Za-z]\w{0,7}["'”’」]?[,，、]?|\$\w+|\$?\{\w+\}""")
_VARIABLE = re.compile(r"\$(\w+)|\$?\{+(\w+)\}+")
_MOST_WORDS_IN_A_PATH = 20


def past_paths(words: Sequence[str]) -> int:
    """How many of these words are paths, where the rest may be a question."""
    index = _past_path(words, 0) or 1
    while index < len(words) and not words[index].startswith(("-", "#")):
        end = _past_path(words, index)
        # A question's first word may happen to be the name of a file.
        if end is not None and not words[end - 1].isalpha():
            index = end
        elif _LIKE_A_FILE.fullmatch(words[index]):
            index += 1
        else:
            break
    return index


def _past_path(words: Sequence[str], start: int) -> int | None:
    """The end of the longest run of words from `start` that names a file."""
    for end in range(min(len(words), start + _MOST_WORDS_IN_A_PATH), start, -1):
        path = located(" ".join(words[start:end]).rstrip(_COMMAS))
        if path is not None and not path.is_dir():
            return end
    return None


def paths(words: Sequence[str], namespace: Mapping[str, object]) -> list[object]:
    """What to attach. A word that names nothing is passed on, to be refused with its cause."""
    found: list[object] = []
    index = 0
    while index < len(words):
        end = _past_path(words, index)
        if end is not None:
            found.append(" ".join(words[index:end]).rstrip(_COMMAS))
            index = end
            continue
        for word in re.split(f"[{_COMMAS}]", words[index]):
            if word:
                found += _expanded(word, namespace)
        index += 1
    return found


def _expanded(word: str, namespace: Mapping[str, object]) -> Sequence[object]:
    """The files that a $variable or a pattern stands for."""
    whole = _VARIABLE.fullmatch(word)
    if whole:
        value = _value(whole, namespace)
        return value if isinstance(value, list | tuple) else [value]
    word = _VARIABLE.sub(lambda variable: str(_value(variable, namespace)), word)
    if "*" not in word:
        return [word]
    matches = sorted(glob.glob(os.path.expanduser(word.replace("\\", "/"))))
    if not matches:
        raise ConfigError(f"{word} cannot be attached: no file matches it.")
    return matches


def _value(variable: re.Match[str], namespace: Mapping[str, object]) -> object:
    name = variable[1] or variable[2]
    value = namespace[name] if name in namespace else env_file.variable(name)
    if value is None:
        raise ConfigError(f"{variable[0]} cannot be attached: there is no variable {name}.")
    return value
