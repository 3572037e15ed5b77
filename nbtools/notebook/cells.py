"""The running cell: its identity, its text as typed, and running its body as ordinary code."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from nbtools import frontend
from nbtools.errors import ConfigError
from nbtools.toolbox.toolbox import look_up
from nbtools.tools.names import SHORT_TEXT
from nbtools.util.text import normalize

_MENTION = re.compile(r"(\\?)\{\{\s*([^\W\d]\w*)\s*\}\}")


def identity() -> tuple[str | None, str | None]:
    """The cell's id, where the front end sends one, and an id for this run of it."""
    request = frontend.request()
    metadata = request.get("metadata") or {}
    cell = metadata.get("cellId") or (metadata.get("colab") or {}).get("cell_id")
    return cell, request.get("header", {}).get("msg_id")


def as_typed(shell: Any, raw: str, body: str) -> str:
    """IPython strips `>>> ` from a magic's body; the cell's own text still has it."""
    first, _, rest = raw.lstrip().partition("\n")
    if (
        first.startswith("%%ask")
        and rest.strip() != body.strip()
        and repr(body) in shell.transform_cell(raw)
    ):
        body = rest
    return body.replace("\r\n", "\n").strip("\n").rstrip()


def expand(question: str, namespace: dict[str, Any]) -> tuple[str, dict[str, object]]:
    """Resolve each {{name}}. A short value takes its place; anything else goes by its name."""
    variables: dict[str, object] = {}

    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        try:
            value = look_up(namespace, name := normalize(match[2]))
        except ConfigError as error:
            raise ConfigError(f"{error} To send {match[0]} as text, write \\{match[0]}.") from None
        short = isinstance(value, str) and 0 < len(value) <= SHORT_TEXT
        if short or isinstance(value, float) or (isinstance(value, int) and abs(value) < 1e100):
            return str(value)
        variables[name] = value
        return name

    return _MENTION.sub(replace, question), variables


class Code:
    """A magic's body, compiled as IPython would compile a cell of its own."""

    def __init__(self, shell: Any, body: str) -> None:
        self._shell = shell
        # The blank line stands for the magic's own, so that line numbers match the cell.
        source = "\n" * (1 + len(body) - len(body.lstrip("\n"))) + shell.transform_cell(body)
        number = len(shell.history_manager.input_hist_raw) - 1
        self._name = shell.compile.cache(source, number, raw_code=source)
        self._tree = shell.transform_ast(shell.compile.ast_parse(source, filename=self._name))
        self.functions = list(dict.fromkeys(_defined(self._tree)))
        """The public functions that it defines."""

    def run(self) -> object:
        """Returns the value of a last expression, as a cell shows it."""
        __tracebackhide__ = "__ipython_bottom__"
        shell, body = self._shell, self._tree.body
        last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
        exec(shell.compile(self._tree, self._name, "exec"), shell.user_global_ns, shell.user_ns)
        if last is None:
            return None
        expression = shell.compile(ast.Expression(last.value), self._name, "eval")
        return eval(expression, shell.user_global_ns, shell.user_ns)


def _defined(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            if not child.name.startswith("_"):
                yield child.name
        elif not isinstance(child, ast.ClassDef | ast.expr):
            yield from _defined(child)
