"""What IPython is given in the place of a cell that holds one of our magics.

`slips` mends the text. This adds what only a running shell needs: Python code for the lines that
IPython would misread, and one-line errors for the cells that have no plain meaning.
"""

import ast
import re
from typing import Any

from nbtools.errors import ConfigError
from nbtools.notebook import slips

_MAY_AWAIT = re.compile(r"\bawait\b|\basync\s+(for|with)\b")


def transformed(magics: Any, source: str) -> str:
    foreign = _foreign_magics(magics)
    source = slips.mended(source, foreign)
    header, _, body = source.partition("\n")
    spelling, _, flags = header.partition(" ")
    if spelling in foreign or spelling == "%%ask":
        return source
    if spelling == "%%chat":
        raise ConfigError(
            "%chat chooses the model on one line, with one %. A question goes in a %%ask cell."
        )
    if spelling == "%%call":
        raise ConfigError("%call is a line, so write it with one %.")
    if spelling == "%ask":
        _require_code(magics.shell, slips.rewritten(body, _among_code, foreign))
    if spelling != "%%tools":
        return slips.rewritten(source, _among_code, foreign)
    if _awaits(magics.shell, body):
        # IPython runs a cell on its event loop only if it sees an await in it.
        return f"await get_ipython().run_cell_magic('tools', {flags!r}, {body!r})\n"
    return source


def _foreign_magics(magics: Any) -> set[str]:
    """The spellings of all the magics that are not ours."""
    tables = magics.shell.magics_manager.magics
    spellings = set()
    for kind, marks in (("line", "%"), ("cell", "%%")):
        for name, function in tables[kind].items():
            if function != magics.magics[kind].get(name):
                spellings.add(marks + name)
    return spellings


def _among_code(magic: slips.Magic) -> str:
    """The code for a line that does not head its cell."""
    if magic.wants_help:
        return magic.indent + str(magic)
    if magic.is_cell and magic.name in ("chat", "call"):
        raise ConfigError(f"%{magic.name} is a line, so write it with one %.")
    if magic.is_cell:
        raise ConfigError(
            f"%%{magic.name} must start its cell. Move the code above it to a cell of its own."
        )
    if magic.name == "ask" or magic.arguments.endswith("?"):
        # IPython would take a last "?" as a request for help, and an apostrophe as a quote.
        return f"{magic.indent}get_ipython().run_line_magic({magic.name!r}, {magic.arguments!r})"
    return magic.indent + str(magic)


def _require_code(shell: Any, below: str) -> None:
    """Refuse prose below a %ask line, which would otherwise send half of a question."""
    advice = "A question of several lines goes below %%ask, with two %."
    code = shell.transform_cell(below)
    # IPython makes a request for help of any line that ends in "?".
    if "run_line_magic('pinfo" in code:
        raise ConfigError(advice)
    try:
        ast.parse(code)
    except SyntaxError as error:
        raise ConfigError(f"The lines below %ask are not Python ({error.msg}). {advice}") from None


def _awaits(shell: Any, body: str) -> bool:
    """Whether code awaits outside any function. Most has no await, and is not compiled for this."""
    if not _MAY_AWAIT.search(body):
        return False
    return bool(shell.should_run_async(body, transformed_cell=shell.transform_cell(body)))
