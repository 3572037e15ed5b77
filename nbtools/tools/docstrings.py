"""A docstring to a tool's description and those of its parameters."""

import inspect
import re
import textwrap
from dataclasses import dataclass, field

_HEADINGS = {"参数": "Args", "返回": "Returns", "返回值": "Returns"}
_HEADING = re.compile(r"^(Args|Returns|参数|返回值?) *[:：] *$", re.MULTILINE)
_WIDE_COLON = re.compile(r"^([ \t]+\w+(?: *\([^)\n]*\))?) *： *", re.MULTILINE)
# The parameters' own section in the Google, NumPy and Sphinx styles. All else is description.
_PARAMETERS = re.compile(
    r"^(?:Args|Arguments|Parameters|Params):\n(?:[ \t].*\n|\n(?=[ \t]))*"
    r"|^Parameters\n-+\n(?:(?!.+\n-{3})(?:.+\n|\n(?=[ \t]|\S+ :)))*"
    r"|^:(?:param|type) .*\n(?:[ \t].*\n)*",
    re.MULTILINE,
)


@dataclass
class Docs:
    description: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)


def read(docstring: str | None) -> Docs:
    text = inspect.cleandoc((docstring or "").replace("\r\n", "\n"))
    if "\n" not in text and ":param" not in text:
        return Docs(text)
    import docstring_parser
    from docstring_parser import DocstringStyle

    text = _HEADING.sub(lambda match: f"{_HEADINGS.get(match[1], match[1])}:", text)
    text = _WIDE_COLON.sub(r"\1: ", text)
    first, _, rest = text.partition("\n")
    if first == "Args:" and not rest.startswith(" "):
        # On the docstring's first line, the heading has lost the indentation of its items.
        text = f"{first}\n{textwrap.indent(rest, '    ')}"
    # Left to itself the parser tries every style, which is most of the cost of a tool.
    style = (
        DocstringStyle.GOOGLE if re.search(r"^Args:$", text, re.MULTILINE) else DocstringStyle.AUTO
    )
    try:
        parsed = docstring_parser.parse(f"\n{text}", style)
    except (docstring_parser.ParseError, ValueError, IndexError):
        return Docs(text)
    described = any(p.description for p in parsed.params)
    return Docs(
        re.sub(r"\n{3,}", "\n\n", _PARAMETERS.sub("", text + "\n") if described else text).strip(),
        {p.arg_name: " ".join(p.description.split()) for p in parsed.params if p.description},
        {p.arg_name: p.type_name for p in parsed.params if p.type_name},
    )
