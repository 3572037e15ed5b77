"""Which global names a program reads and assigns, as its bytecode shows."""

import ast
import dis
import re
from dataclasses import dataclass, field
from types import CodeType

from nbtools.builtin.code.source import Program, compiled

_READS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_NAME", "DELETE_GLOBAL")
# These look up names that are written in a string, as in df.query("price > @limit").
_EVALUATORS = {"eval", "exec", "query", "sql", "execute"}
_WHOLE_NAMESPACE = {"globals", "locals", "vars", "dir"}
_ALWAYS_ASSIGNS = (
    *(ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)


@dataclass
class Usage:
    """What a program does with the names that exist before it runs."""

    possible: set[str] = field(default_factory=set)
    """Those that it may read."""
    needed: set[str] = field(default_factory=set)
    """Those that it reads with no assignment of its own before that."""
    deferred: set[str] = field(default_factory=set)
    """Those that its functions read, which later code may call."""
    assigned: set[str] = field(default_factory=set)
    writes_to_arrays: bool = False
    """It may write into the array behind a column, where pandas does not copy on write."""

    @property
    def reaches_all(self) -> bool:
        return bool(self.possible & _WHOLE_NAMESPACE)


def usage_of(program: Program) -> Usage:
    usage = Usage(writes_to_arrays=_writes_to_arrays(program.tree))
    surely_assigned: set[str] = set()
    strings: set[str] = set()
    mentioned: set[str] = set()
    for statement in program.tree.body:
        code = compiled(ast.Module([statement], []), "<statement>")
        reads, stores = _follow(code, usage)
        for inner in _nested(code):
            mentioned.update(inner.co_names)
            strings.update(item for item in inner.co_consts if isinstance(item, str))
            if inner is not code:
                inner_reads = _globals_read(inner, usage)
                usage.deferred |= inner_reads
                reads |= inner_reads
        usage.possible |= reads - surely_assigned
        if isinstance(statement, _ALWAYS_ASSIGNS):
            surely_assigned |= stores
    if mentioned & (_EVALUATORS | _WHOLE_NAMESPACE):
        usage.possible.update(re.findall(r"\w+", " ".join(strings)))
    return usage


def _writes_to_arrays(tree: ast.Module) -> bool:
    takes_an_array = writes = False
    called = set()
    # A call is reached before its function, so `np.array(…)` and `d.values()` can be told apart.
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=function):
                called.add(function)
            case ast.Attribute(attr="to_numpy" | "asarray"):
                takes_an_array = True
            case ast.Attribute(attr="array" | "values") if node not in called:
                takes_an_array = True
            case ast.Subscript(ctx=ast.Store()) | ast.AugAssign() | ast.Attribute(attr="shuffle"):
                writes = True
    return takes_an_array and writes


def _follow(code: CodeType, usage: Usage) -> tuple[set[str], set[str]]:
    """What one top-level statement reads and assigns."""
    reads, stores = set(), set()
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname in ("STORE_NAME", "STORE_GLOBAL"):
            stores.add(name)
            usage.assigned.add(name)
        elif instruction.opname in _READS:
            reads.add(name)
            if name not in usage.assigned:
                usage.needed.add(name)
    return reads, stores


def _globals_read(code: CodeType, usage: Usage) -> set[str]:
    reads = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in _READS:
            reads.add(instruction.argval)
        elif instruction.opname == "STORE_GLOBAL":
            usage.assigned.add(instruction.argval)
    return reads


def _nested(code: CodeType) -> list[CodeType]:
    """The code itself, and every function, class and comprehension inside it."""
    found = [code]
    for outer in found:
        found += [item for item in outer.co_consts if isinstance(item, CodeType)]
    return found
