"""The {{name}} with which a question mentions a variable, a part of one, or an earlier result."""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nbtools.errors import ConfigError
from nbtools.loop.results import Results
from nbtools.notebook import references
from nbtools.notebook.references import Reference
from nbtools.toolbox.variables import look_up
from nbtools.tools.names import SHORT_TEXT, identifier
from nbtools.util.text import normalize

_MENTION = re.compile(
    r"(?P<escape>\\?)[{｛]{2}\s*(?P<inside>(?P<root>[^\W\d]\w*+)[^{}｛｝]{0,500})[}｝]{2}"
)
_GOES_ON_AS_CODE = re.compile(r"\s*[.\[(。【（．［]")
# An integer may have any number of digits, so a huge one goes by its name as a long text does.
_HUGE_INTEGER = 1e100


@dataclass
class Expanded:
    """A question with no mentions left in it, and the objects that it now calls by name."""

    question: str = ""
    variables: dict[str, object] = field(default_factory=dict)
    followed: dict[str, object] = field(default_factory=dict)
    """For each name that starts at a variable of the user's, what that variable held."""


def expand(question: str, namespace: dict[str, Any], results: Results) -> Expanded:
    """Resolve each mention. A short value takes its place; anything else goes by its name."""
    expanded = Expanded()

    def replace(mention: re.Match[str]) -> str:
        typed = mention[0].removeprefix("\\")
        reference = references.parse(mention["inside"])
        if reference is None and not _is_code(mention, namespace, results):
            return mention[0]
        if mention["escape"]:
            return typed
        try:
            if reference is None:
                raise ConfigError(
                    f"{typed} would need code to be run, and a mention takes only attributes and "
                    "literal subscripts. Put its value in a variable, and mention that."
                )
            return _resolve(reference, namespace, results, expanded)
        except ConfigError as error:
            raise ConfigError(f"{error} To send {typed} as text, write \\{typed}.") from None

    expanded.question = _MENTION.sub(replace, question)
    return expanded


def whole(text: str, namespace: dict[str, Any], results: Results) -> tuple[str, object] | None:
    """The name and the object, if the text is one mention and nothing else."""
    mention = _MENTION.fullmatch(text)
    reference = references.parse(mention["inside"]) if mention and not mention["escape"] else None
    if reference is None:
        return None
    return reference.follow(_root(reference.root, namespace, results))


def _is_code(mention: re.Match[str], namespace: dict[str, Any], results: Results) -> bool:
    """Whether it does more with a known name, as `{{df.head()}}` does, and so is no mere text."""
    root = normalize(mention["root"])
    if root not in namespace and root not in results:
        return False
    return bool(_GOES_ON_AS_CODE.match(mention["inside"], len(mention["root"])))


def _resolve(
    reference: Reference, namespace: dict[str, Any], results: Results, expanded: Expanded
) -> str:
    """What takes a mention's place in the question."""
    root = _root(reference.root, namespace, results)
    name, value = reference.follow(root)
    if _is_short(value):
        return str(value)
    _require_own_identifier(name, expanded.variables)
    expanded.variables[name] = value
    if reference.root in namespace:
        expanded.followed[name] = root
    return name


def _root(name: str, namespace: dict[str, Any], results: Results) -> object:
    """A variable of the user's comes first, as it would in a cell."""
    if name in namespace:
        return namespace[name]
    if results.is_lost(name):
        raise ConfigError(f"{name} was lost when the kernel restarted. Run its question again.")
    return look_up({**results, **namespace}, name)


def _require_own_identifier(name: str, variables: Mapping[str, object]) -> None:
    for other in variables:
        if other != name and identifier(other) == identifier(name):
            raise ConfigError(
                f"{other} and {name} would have the same name in code, {identifier(name)}. "
                "Put one of them in a variable, and mention that."
            )


def _is_short(value: object) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= SHORT_TEXT
    # numpy counts its durations among the integers, and they are no plain numbers.
    if isinstance(value, numbers.Integral) and hasattr(value, "__index__"):
        return abs(int(value)) < _HUGE_INTEGER
    return isinstance(value, float)
