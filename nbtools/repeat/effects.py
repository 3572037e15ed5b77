"""Which names a `python` call reads from its namespace, and which it may leave changed.

This reads the code and runs none of it. Where it is in doubt it says that a name may change, since
a call too many only makes the cell longer.
"""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ONLY_SHOW = ("print", "display")
ANY_NAME = "*"
"""What `from module import *` binds."""


@dataclass
class Effects:
    """What one piece of code does with the names around it."""

    reads: set[str] = field(default_factory=set)
    """Those whose earlier value it may use."""
    reads_later: set[str] = field(default_factory=set)
    """Those that the functions which it defines use, whenever they are called."""
    binds: set[str] = field(default_factory=set)
    touches: set[str] = field(default_factory=set)
    """Those whose object it may change in place."""
    imports: set[str] = field(default_factory=set)


def effects_of(code: str) -> Effects:
    effects = Effects()
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):
        return effects
    settled: set[str] = set()
    for statement in statements:
        effects.reads |= _read(statement) - settled
        settled |= _surely_bound(statement)
        for node in ast.walk(statement):
            effects.binds.update(_bound(node))
            effects.touches.update(_touched(node))
            if isinstance(node, _FUNCTIONS):
                effects.reads_later |= _read(node)
            if isinstance(node, ast.alias):
                effects.imports.update(_bound(node))
    return effects


def _read(node: ast.AST) -> set[str]:
    names = set()
    for inner in ast.walk(node):
        match inner:
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()):
                names.add(name)
            case ast.AugAssign(target=ast.Name(id=name)):
                names.add(name)
    return names


def _surely_bound(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Assign(targets=targets):
            return {
                name for target in targets for node in ast.walk(target) for name in _bound(node)
            }
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {name for alias in aliases for name in _bound(alias)}
    return {statement.name} if isinstance(statement, _DEFINITIONS) else set()


def _bound(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            yield name
    if isinstance(node, _DEFINITIONS):
        yield node.name


def _touched(node: ast.AST) -> Iterable[str]:
    match node:
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            return _roots([node])
        case ast.Call(func=ast.Name(id=name)) if name in _ONLY_SHOW:
            return ()
        case ast.Call(func=function, args=args, keywords=keywords):
            return _roots([function, *args, *(keyword.value for keyword in keywords)])
        case ast.For(iter=source) | ast.Assign(value=source):
            # The new name is a second way to the same object, or to a part of it.
            return _roots([source])
    return ()


def _roots(nodes: Iterable[ast.expr]) -> Iterator[str]:
    for node in nodes:
        while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
            node = node.value
        if isinstance(node, ast.Name):
            yield node.id
