"""The running cell: its text as typed, and running its body as ordinary code."""

import ast
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from nbtools.errors import ConfigError
from nbtools.notebook import slips


def as_typed(shell: Any, raw_cell: str, body: str) -> str:
    """The body of an %%ask cell as the user typed it.

    IPython strips prompts such as `>>> ` from a magic's body. The cell's own text still has them.
    """
    first_line, _, typed = slips.mended(raw_cell).partition("\n")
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
        try:
            self._parse(body)
            self._steps = self._compile()
        except SyntaxError as error:
            raise _without_frames(shell, error) from None
        self.functions = list(dict.fromkeys(_public_functions(self._tree)))
        """The names of the public functions that it defines, each once and in order."""
        self.awaits = any(map(_is_coroutine, self._steps))
        """It awaits at its top level, and so needs `run_async`."""

    def run(self) -> object:
        """Run the code, and return the value of a last expression for the cell to show."""
        # IPython leaves this frame and those above it out of a traceback.
        __tracebackhide__ = "__ipython_bottom__"
        value = None
        for step in self._steps:
            value = eval(step, self._shell.user_global_ns, self._shell.user_ns)
        return value

    async def run_async(self) -> object:
        __tracebackhide__ = "__ipython_bottom__"
        value = None
        for step in self._steps:
            value = eval(step, self._shell.user_global_ns, self._shell.user_ns)
            if _is_coroutine(step):
                value = await value
        return value

    def _parse(self, body: str) -> None:
        shell = self._shell
        source = _lines_above(body) + shell.transform_cell(body)
        cell_number = len(shell.history_manager.input_hist_raw) - 1
        # Caching the source lets tracebacks and `inspect` show it.
        self._filename = shell.compile.cache(source, cell_number, raw_code=source)
        tree = shell.compile.ast_parse(source, filename=self._filename)
        self._tree = shell.transform_ast(tree)

    def _compile(self) -> list[CodeType]:
        """The statements, and then the last expression if there is one."""
        compiler = self._shell.compile
        last = self._take_last_expression()
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if self._shell.autoawait else 0
        with compiler.extra_flags(flags):
            steps = [compiler(self._tree, self._filename, "exec")]
            if last is not None:
                steps.append(compiler(last, self._filename, "eval"))
        return steps

    def _take_last_expression(self) -> ast.Expression | None:
        statements = self._tree.body
        if not statements or not isinstance(statements[-1], ast.Expr):
            return None
        return ast.Expression(statements.pop().value)


def _is_coroutine(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _without_frames(shell: Any, error: SyntaxError) -> ConfigError:
    """An error that is drawn as an ordinary cell's syntax error is.

    IPython lists every frame of a SyntaxError that running code raises, the hidden ones too.
    """
    drawn = shell.SyntaxTB.structured_traceback(type(error), error, [])
    plain = ConfigError(f"{type(error).__name__}: {error}")
    vars(plain)["_render_traceback_"] = lambda: drawn
    return plain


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
