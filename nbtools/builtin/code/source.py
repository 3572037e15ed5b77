"""Code as a model writes it, to a program that can run outside a cell.

Models write for a script or for a notebook, and often for both at once. What only those would
understand is given its usual meaning here. No line moves, so a line's number is the one written.
"""

import ast
import inspect
import linecache
import re
import textwrap
from dataclasses import dataclass
from types import CodeType

from nbtools.builtin.fences import unfenced
from nbtools.running.tracebacks import MODELS_FILE
from nbtools.tools.names import identifier
from nbtools.util.text import fingerprint, one_line

SHOW = "__show__"
"""The name of the function that stands in for `plt.show`."""

_PLOT_SETUP = re.compile(r"(\s*)%(matplotlib|config\s+InlineBackend)\b.*")
_PYPLOT = ("plt", "pyplot", "matplotlib.pyplot")
_SHOWS = {f"{module}.show" for module in _PYPLOT}
_CHANGES_BACKEND = {"matplotlib.use", "mpl.use", *(f"{name}.switch_backend" for name in _PYPLOT)}


@dataclass(frozen=True)
class Program:
    """Compiled code. The value of its last step is its own."""

    tree: ast.Module
    steps: list[CodeType]

    @property
    def awaits(self) -> bool:
        return any(map(awaits, self.steps))


def awaits(step: CodeType) -> bool:
    return bool(step.co_flags & inspect.CO_COROUTINE)


def program_of(code: str) -> Program:
    """Raises ValueError, with words for the model, if the code is not Python."""
    lines = _unwrapped(code).split("\n")
    # The name depends only on the code, since a warning prints it and replay compares prints.
    file = f"{MODELS_FILE}{fingerprint(code)[:8]}>"
    try:
        tree = _parsed(lines, file)
        _Habits().visit(tree)
        ast.fix_missing_locations(tree)
        steps = _compiled(tree, file)
    except SyntaxError as error:
        raise ValueError(_explained(error, lines)) from None
    except (RecursionError, MemoryError):
        raise ValueError("The code nests too deeply to be compiled.") from None
    if not tree.body:
        raise ValueError("The code has no statement to run.")
    # With this entry, tracebacks and `inspect` find the source.
    linecache.cache[file] = (len(code), None, [f"{line}\n" for line in lines], file)
    return Program(tree, steps)


def compiled(tree: ast.Module | ast.Expression, file: str) -> CodeType:
    mode = "eval" if isinstance(tree, ast.Expression) else "exec"
    step: CodeType = compile(tree, file, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return step


def _unwrapped(code: str) -> str:
    """Without a Markdown fence around it, or an indent that every line has."""
    code = re.sub(r"\r\n?", "\n", code).removeprefix("\ufeff")
    code = unfenced(code)
    if code.lstrip("\n").startswith((" ", "\t")):
        return textwrap.dedent(code)
    return code


def _parsed(lines: list[str], file: str) -> ast.Module:
    """A magic is known by the error that it causes, so one inside a string stays as it is."""
    lines = list(lines)
    while True:
        try:
            return ast.parse("\n".join(lines), file)
        except SyntaxError as error:
            setup = _PLOT_SETUP.fullmatch(_line_of(error, lines))
            if not setup or not error.lineno:
                raise
            lines[error.lineno - 1] = f"{setup[1]}pass"


def _compiled(tree: ast.Module, file: str) -> list[CodeType]:
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        return [compiled(tree, file)]
    statements = ast.Module(tree.body[:-1], [])
    return [compiled(statements, file), compiled(ast.Expression(last.value), file)]


def _line_of(error: SyntaxError, lines: list[str]) -> str:
    if error.lineno and error.lineno <= len(lines):
        return lines[error.lineno - 1]
    return ""


def _explained(error: SyntaxError, lines: list[str]) -> str:
    line = _line_of(error, lines).strip()
    words = f"{type(error).__name__}: {error.msg}"
    if line:
        words = f"line {error.lineno}\n    {one_line(line, 300)}\n{words}"
    if line.startswith(("%", "!")):
        words += "\nThis is plain Python, with no magics or shell commands."
    return f"The code did not run.\n{words}"


class _Habits(ast.NodeTransformer):
    """Rewrites what models are apt to write, and would fail or do harm in the user's kernel."""

    def __init__(self) -> None:
        self._depth = 0

    def visit(self, node: ast.AST) -> ast.AST:
        is_scope = isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.GeneratorExp)
        if is_scope:
            self._depth += 1
        self.generic_visit(node)
        if is_scope:
            self._depth -= 1
        if isinstance(node, ast.Call):
            return ast.copy_location(self._rewritten(node), node)
        match node:
            case ast.Set([ast.Set([ast.Name() | ast.Attribute() | ast.Subscript() as mention])]):
                # The model is shown some names as {{name}}. As Python, that is always an error.
                name = ast.Name(identifier(ast.unparse(mention)), ast.Load())
                return ast.copy_location(name, node)
        return node

    def _rewritten(self, call: ast.Call) -> ast.expr:
        called = _dotted(call.func)
        if called in _SHOWS:
            # A desktop backend would open a window and wait, and Agg would show nothing.
            return ast.Call(ast.Name(SHOW, ast.Load()), [call.func], [])
        if called in _CHANGES_BACKEND:
            # After a switch to Agg, the user's own cells would draw no more figures.
            return ast.Constant(None)
        if called == "asyncio.run" and len(call.args) == 1 and not self._depth:
            # The kernel's thread has a running loop already, so it cannot start another.
            return ast.Await(call.args[0])
        return call


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"
