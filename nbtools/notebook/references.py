"""What stands between a mention's braces: a name, then attributes and literal subscripts.

It is parsed and then followed a step at a time. It is never evaluated, so it can call nothing.
"""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nbtools.errors import ConfigError
from nbtools.util.imports import is_instance
from nbtools.util.text import normalize, one_line, suggest

# A key is kept as it was typed, since a column's name may well hold full-width brackets.
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[“”][^“”]*[“”]|[‘’][^‘’]*[‘’])""")
_CHINESE_PUNCTUATION = str.maketrans("。【】", ".[]")
_MOST_SUGGESTED_KEYS = 2000


@dataclass(frozen=True)
class Attribute:
    """A step such as `.price`."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True)
class Item:
    """A step such as `[0]`."""

    key: object

    def __str__(self) -> str:
        return f"[{_written(self.key)}]"


Step = Attribute | Item


@dataclass(frozen=True)
class Reference:
    """A variable's name, and the way from it to the object that is meant."""

    root: str
    steps: tuple[Step, ...] = ()

    def follow(self, value: Any) -> tuple[str, object]:
        """The object that the steps lead to from `value`, and Python's way to write it."""
        name = self.root
        for written in self.steps:
            step = _as_meant(written, value)
            value = _take(step, value, name)
            name += str(step)
        return name, value


def parse(text: str) -> Reference | None:
    """None if the text is anything else, such as a call, a sum or prose."""
    try:
        return _reference(ast.parse(_as_python(text), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return None


def _as_python(text: str) -> str:
    pieces = _QUOTED.split(text)
    for place in range(0, len(pieces), 2):
        pieces[place] = normalize(pieces[place].translate(_CHINESE_PUNCTUATION))
    for place in range(1, len(pieces), 2):
        if pieces[place][0] not in "\"'":
            pieces[place] = repr(pieces[place][1:-1])
    return "".join(pieces)


def _reference(node: ast.expr) -> Reference:
    step: Step
    match node:
        case ast.Name(id=root):
            return Reference(root)
        case ast.Attribute(value=holder, attr=name):
            step = Attribute(name)
        case ast.Subscript(value=holder, slice=key):
            step = Item(_literal(key))
        case _:
            raise ValueError("this is no reference")
    before = _reference(holder)
    return Reference(before.root, (*before.steps, step))


def _literal(node: ast.expr | None) -> object:
    match node:
        case None:
            return None
        case ast.Slice(lower=lower, upper=upper, step=step):
            return slice(_literal(lower), _literal(upper), _literal(step))
        case ast.Tuple(elts=items):
            return tuple(map(_literal, items))
    return ast.literal_eval(node)


def _written(key: object) -> str:
    match key:
        case str():
            return json.dumps(key, ensure_ascii=False)
        case slice():
            ends = [key.start, key.stop] if key.step is None else [key.start, key.stop, key.step]
            return ":".join("" if end is None else _written(end) for end in ends)
        case list():
            return f"[{', '.join(map(_written, key))}]"
        case tuple() if any(isinstance(part, slice) for part in key):
            return ", ".join(map(_written, key))
    return repr(key)


def _is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def _as_meant(step: Step, value: Any) -> Step:
    """`df.size` means the column, if there is one, although Python would give the cell count."""
    if not isinstance(step, Attribute) or not _is_frame(value) or step.name not in value.columns:
        return step
    if is_instance(value, "pandas", "DataFrame") and not hasattr(type(value), step.name):
        return step
    return Item(step.name)


def _take(step: Step, value: Any, name: str) -> object:
    try:
        if isinstance(step, Attribute):
            return getattr(value, step.name)
        # Looking a key up in a defaultdict would add it.
        if isinstance(value, Mapping) and step.key not in value:
            raise KeyError(step.key)
        return value[step.key]
    except Exception as error:
        reason = one_line(f"{type(error).__name__}: {error}")
        raise ConfigError(f"There is no {name}{step} ({reason}).{_hint(step, value)}") from None


def _hint(step: Step, value: Any) -> str:
    wanted = step.name if isinstance(step, Attribute) else step.key
    if not isinstance(wanted, str):
        return ""
    if isinstance(step, Attribute) and isinstance(value, Mapping) and wanted in value:
        return f" Write it as {Item(wanted)}."
    if _is_frame(value):
        choices = value.columns
    elif isinstance(value, Mapping):
        choices = value
    else:
        choices = dir(value)
    first = zip(choices, range(_MOST_SUGGESTED_KEYS), strict=False)
    return suggest(wanted, [choice for choice, _ in first if isinstance(choice, str)])
