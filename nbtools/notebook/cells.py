"""The running cell: its text as typed, and running its body as ordinary code."""

import ast
from collections.abc import Iterator
from typing import Any


def as_typed(shell: Any, raw_cell: str, body: str) -> str:
    """The body of an %%ask cell as the user typed it.

    IPython strips prompts such as `>>> ` from a magic's body. The cell's own text still has them.
    """
    first_line, _, typed = raw_cell.lstrip().partition("\n")
    was_changed = first_line.startswith("%%ask") and typed.strip() != body.strip()
    # Code may call the magic while another %%ask cell runs. The body is this cell's only if it
    # appears in the call that IPython makes of the cell.
    if was_changed and repr(body) in shell.transform_cell(raw_cell):
        body = typed
    return body.replace("\r\n", "\n").strip("\n").rstrip()


class Code:
    """A magic's body, compiled as IPython would compile a cell of its own."""

    def __init__(self, shell: Any, body: str) -> None:
        self._shell = shell
        source = _lines_above(body) + shell.transform_cell(body)
        cell_number = len(shell.history_manager.input_hist_raw) - 1
        # Caching the source lets tracebacks and `inspect` show it.
        self._filename = shell.compile.cache(source, cell_number, raw_code=source)
        tree = shell.compile.ast_parse(source, filename=self._filename)
        self._tree = shell.transform_ast(tree)
        self.functions = list(dict.fromkeys(_public_functions(self._tree)))
        """The names of the public functions that it defines, each once and in order."""

    def run(self) -> object:
        """Run the code, and return the value of a last expression for the cell to show."""
        # IPython leaves this frame and those above it out of a traceback.
        __tracebackhide__ = "__ipython_bottom__"
        shell = self._shell
        last = self._take_last_expression()
        statements = shell.compile(self._tree, self._filename, "exec")
        exec(statements, shell.user_global_ns, shell.user_ns)
        if last is None:
            return None
        expression = shell.compile(last, self._filename, "eval")
        return eval(expression, shell.user_global_ns, shell.user_ns)

    def _take_last_expression(self) -> ast.Expression | None:
        statements = self._tree.body
        if not statements or not isinstance(statements[-1], ast.Expr):
            return None
        return ast.Expression(statements.pop().value)


def _lines_above(body: str) -> str:
    """Blank lines that make the code's line numbers match the cell's.

    One stands for the magic's own line, and the others for the empty lines that IPython strips.
    """
    empty_lines = len(body) - len(body.lstrip("\n"))
    return "\n" * (1 + empty_lines)


def _public_functions(node: ast.AST) -> Iterator[str]:
    """Look inside blocks such as `if` and `try`, but not inside classes or other functions."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            if not child.name.startswith("_"):
                yield child.name
        elif not isinstance(child, ast.ClassDef | ast.expr):
            yield from _public_functions(child)
