"""Which names a `python` call reads from its namespace, and which it may leave changed.

This reads the code and runs none of it. Where it is in doubt it says that an object may change,
since a call too many only makes the cell longer.
"""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nbtools.builtin.code.source import program_of
from nbtools.builtin.code.usage import Usage, usage_of
from nbtools.running.overlap import known

# These hand their arguments to code that the call does not show.
_CALLS_BACK = ("pipe",)


@dataclass
class Effects:
    """What one piece of code does with the names around it."""

    usage: Usage = field(default_factory=Usage)
    touched: set[str] = field(default_factory=set)
    """The names whose objects it may change in place."""
    imported: set[str] = field(default_factory=set)
    aliases: list[tuple[str, str]] = field(default_factory=list)
    """Each new name that may lead to the object of an old one, or to a part of it, with that."""
    has_star_import: bool = False


def effects_of(code: str) -> Effects:
    try:
        program = program_of(code)
    except ValueError:
        return Effects()  # Another version of Python may have run it.
    effects = Effects(usage_of(program))
    for node in ast.walk(program.tree):
        effects.touched.update(_roots(_touched_by(node)))
        effects.aliases += _aliases(node)
        if isinstance(node, ast.alias):
            effects.imported.add(node.asname or node.name.partition(".")[0])
    effects.has_star_import = "*" in effects.imported
    return effects


def _touched_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
            return [] if isinstance(context, ast.Load) else [node]
        case ast.AugAssign(target=target):
            return [target]
        case ast.Call() if not _only_reads(node):
            return [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
    return []


def _only_reads(call: ast.Call) -> bool:
    if any(keyword.arg in ("inplace", "out", None) for keyword in call.keywords):
        return False
    match call.func:
        case ast.Name(id="display"):
            return True
        case ast.Name(id=name):
            rule = known.RULES.get(("builtins", name))
        case ast.Attribute(attr=name) if name not in _CALLS_BACK:
            rule = known.RULES.get((known.METHOD, name))
        case _:
            return False
    return rule is not None and not rule.changes


def _aliases(node: ast.AST) -> list[tuple[str, str]]:
    match node:
        case ast.Assign(targets=targets, value=value):
            pass
        case ast.For(target=target, iter=value):
            targets = [target]
        case _:
            return []
    return [(new, old) for new in _roots(targets) for old in _roots([value])]


def _roots(nodes: Iterable[ast.expr]) -> Iterator[str]:
    """The names at which expressions such as `rows[0].tags` and `[a, b]` start."""
    for node in nodes:
        match node:
            case ast.Name(id=name):
                yield name
            case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Starred(value=inner):
                yield from _roots([inner])
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Dict(values=items):
                yield from _roots(items)
            case ast.Call(func=ast.Attribute(value=inner, attr="values" | "items" | "get")):
                yield from _roots([inner])
