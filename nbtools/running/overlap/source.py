"""A function's syntax tree, if there is source that compiles to the very code that is loaded.

A file may have been edited since it was imported, and an import hook may have rewritten it. So
text is only ever a candidate: it is compiled, and counts if the code objects are equal.
"""

import __future__

import ast
import contextlib
import functools
import inspect
import linecache
import re
import sys
import types
import warnings
from collections import defaultdict
from collections.abc import Iterator

from nbtools.running.overlap.objects import code_blocks

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_FILE_NAME = "<nbtools overlap>"
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_KEPT_FILES = 64
_UNUSABLE = (SyntaxError, ValueError, MemoryError, RecursionError)


class _File:
    """The parsed text of a file or a cell. Work is kept, so its functions cost one parse."""

    def __init__(self, text: str) -> None:
        self._tree = ast.Module([], [])
        self._compiled: dict[tuple[ast.stmt | None, int], dict[int, list[types.CodeType]]] = {}
        _silence_warnings()
        with contextlib.suppress(*_UNUSABLE):
            self._tree = ast.parse(text, _FILE_NAME)
        self._statements: dict[int, list[ast.stmt]] = defaultdict(list)
        for statement in self._tree.body:
            for line in range(_first_line(statement), (statement.end_lineno or 0) + 1):
                self._statements[line].append(statement)

    def find(self, code: types.CodeType) -> FunctionNode | None:
        for statement in self._statements.get(code.co_firstlineno, ()):
            # IPython compiles each statement by itself, and Python the whole file. The two differ,
            # because the compiler treats a name specially if it sees that it was imported.
            if self._gives(statement, code) or self._gives(None, code):
                node = _node_of(code, statement)
                if node is not None:
                    return node
        return None

    def _gives(self, statement: ast.stmt | None, code: types.CodeType) -> bool:
        """Whether compiling the statement, or else the whole file, gives this code."""
        flags = code.co_flags & _FUTURE_FLAGS
        if (statement, flags) not in self._compiled:
            tree = self._tree if statement is None else ast.Module([statement], [])
            self._compiled[statement, flags] = _blocks_by_line(tree, flags)
        return code in self._compiled[statement, flags].get(code.co_firstlineno, ())


_parsed = functools.lru_cache(maxsize=_KEPT_FILES)(_File)
_last_joined: tuple[list[str], str] = ([], "")


def tree_of(fn: types.FunctionType) -> FunctionNode | None:
    for text in _candidates(fn):
        node = _parsed(text).find(fn.__code__)
        if node is not None:
            return node
    return None


def _candidates(fn: types.FunctionType) -> Iterator[str]:
    code = fn.__code__
    yield _joined(linecache.getlines(code.co_filename, fn.__globals__))
    if code.co_filename == "<string>" and len(sys.orig_argv) > len(sys.argv):
        # The program of `python -c` comes just before its own arguments.
        yield sys.orig_argv[-len(sys.argv)]
    if code.co_filename.startswith("<") and sys.version_info < (3, 13):
        # There is no such file, which `findsource` would search every module to learn.
        return
    # This reads a file again if it has changed, and knows where newer Pythons keep typed input.
    with contextlib.suppress(OSError, TypeError, IndexError):
        yield _joined(inspect.findsource(code)[0])


def _joined(lines: list[str]) -> str:
    """Joining a cell's lines again for each of its functions would take quadratic time."""
    global _last_joined
    last = _last_joined
    if last[0] is not lines:
        last = _last_joined = (lines, "".join(lines))
    return last[1]


def _silence_warnings() -> None:
    """The user saw the compiler's warnings already. `catch_warnings` is not safe with threads."""
    pattern = re.escape(_FILE_NAME)
    first_module = warnings.filters[0][3] if warnings.filters else None
    if getattr(first_module, "pattern", None) != pattern:
        warnings.filterwarnings("ignore", module=pattern)


def _blocks_by_line(tree: ast.Module, flags: int) -> dict[int, list[types.CodeType]]:
    blocks = defaultdict(list)
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    _silence_warnings()
    with contextlib.suppress(*_UNUSABLE):
        for block in code_blocks(compile(tree, _FILE_NAME, "exec", flags, dont_inherit=True)):
            blocks[block.co_firstlineno].append(block)
    return blocks


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators[0].lineno if decorators else node.lineno


def _node_of(code: types.CodeType, statement: ast.stmt) -> FunctionNode | None:
    if code.co_name == "<lambda>":
        return _lambda_of(code, statement)
    for node in ast.walk(statement):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if node.name == code.co_name and _first_line(node) == code.co_firstlineno:
            return node
    return None


def _lambda_of(code: types.CodeType, statement: ast.stmt) -> ast.Lambda | None:
    """Several lambdas on one line are told apart by the columns of their bodies."""
    lambdas = [node for node in ast.walk(statement) if isinstance(node, ast.Lambda)]
    found = [node for node in lambdas if node.lineno == code.co_firstlineno]
    if len(found) > 1:
        positions = set(code.co_positions())
        found = [node for node in found if _position(node.body) in positions]
    return found[0] if len(found) == 1 else None


def _position(node: ast.expr) -> tuple[int | None, ...]:
    return (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)
