"""A docstring to a tool's description and those of its parameters.

docstring-parser finds the parameters. The description is not taken from the parser, which knows
only some sections. It is the docstring itself with the parameters cut out, so a warning or a note
always reaches the model.
"""

import inspect
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

# Chinese docstrings follow the Google style, with their own headings and a full-width colon.
_ENGLISH_HEADINGS = {"参数": "Args", "返回": "Returns", "返回值": "Returns"}
_HEADING = re.compile(r"^(Args|Returns|参数|返回值?) *[:：] *$", re.MULTILINE)
_WIDE_COLON = re.compile(r"^([ \t]+\w+(?: *[,，、] *\w+)*(?: *\([^)\n]*\))?) *： *", re.MULTILINE)

# Left to itself the parser tries every style, which is most of the cost of making a tool.
_STYLE_MARKS = {
    "GOOGLE": re.compile(r"^Args:$", re.MULTILINE),
    "NUMPYDOC": re.compile(r"^Parameters\n-{10}$", re.MULTILINE),
    "REST": re.compile(r"^:param ", re.MULTILINE),
}
_PARAMETERS_SECTION = re.compile(
    # Google: a heading, and the indented lines below it.
    r"^(?:Args|Arguments|Parameters|Params):\n(?:[ \t].*\n|\n(?=[ \t]))*"
    # NumPy: an underlined heading, and its entries up to the next such heading or paragraph.
    r"|^Parameters\n-+\n(?:(?!.+\n-{3})(?:.+\n|\n(?=[ \t]|\w+(?:, *\w+)* :|\S+ :)))*"
    # Sphinx: one field, and the indented lines that continue it.
    r"|^:(?:param|type) .*\n(?:[ \t].*\n)*",
    re.MULTILINE,
)
_BLANK_LINES = re.compile(r"\n{3,}")


@dataclass
class Docs:
    """What a docstring says about a function."""

    description: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    """The description of each parameter that has one."""
    types: dict[str, str] = field(default_factory=dict)
    """The type of each parameter that has one, as it is written."""


def read(docstring: str | None) -> Docs:
    """Read a Google, NumPy or Sphinx docstring. One in any other style is all description."""
    text = inspect.cleandoc((docstring or "").replace("\r\n", "\n")).rstrip()
    if "\n" not in text and ":param" not in text:
        # There can be no parameters here, so the parser need not even be imported.
        return Docs(text)

    text = _normalized(text)
    entries = _parameter_entries(text)
    if entries is None:
        return Docs(text)

    docs = Docs()
    for entry in entries:
        _add_entry(docs, entry)
    if docs.parameters:
        text = _PARAMETERS_SECTION.sub("", text + "\n")
    docs.description = _BLANK_LINES.sub("\n\n", text).strip()
    return docs


def _add_entry(docs: Docs, entry: Any) -> None:
    """One entry may stand for several parameters, as in `lat, lon : float`."""
    for name in re.split(r"\s*[,，、]\s*", entry.arg_name.strip()):
        if entry.description:
            docs.parameters[name] = " ".join(entry.description.split())
        if entry.type_name:
            docs.types[name] = entry.type_name


def _normalized(text: str) -> str:
    """The docstring with the headings, colons and indentation that the parser expects."""
    text = _HEADING.sub(_english_heading, text)
    text = _WIDE_COLON.sub(r"\1: ", text)
    first, _, rest = text.partition("\n")
    if first == "Args:" and not rest.startswith(" "):
        # When the heading is the first line, `cleandoc` strips the indentation from its entries.
        return f"{first}\n{textwrap.indent(rest, '    ')}"
    return text


def _english_heading(match: re.Match[str]) -> str:
    heading = match[1]
    return f"{_ENGLISH_HEADINGS.get(heading, heading)}:"


def _parameter_entries(text: str) -> list[Any] | None:
    """The parser's entry for each parameter, or None if it cannot read the docstring."""
    if ":" not in text and "--" not in text:
        # Every style marks its entries with a colon or its sections with a rule. This is prose.
        return []
    import docstring_parser

    marked = (name for name, mark in _STYLE_MARKS.items() if mark.search(text))
    style = docstring_parser.DocstringStyle[next(marked, "AUTO")]
    try:
        # The parser dedents all but the first line, so an empty one keeps the text as it is.
        return docstring_parser.parse(f"\n{text}", style).params
    except (docstring_parser.ParseError, ValueError, IndexError):
        return None
