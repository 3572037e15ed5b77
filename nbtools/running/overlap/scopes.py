"""Functions and their variables, by Python's rules for which variable a name means."""

from __future__ import annotations

import ast
import types
from collections.abc import Iterable, Iterator

from nbtools.running.overlap.source import FunctionNode
from nbtools.running.overlap.values import Value


class Scope:
    """The variables of a function or a comprehension, with all that each may ever be."""

    def __init__(self, names: Iterable[str], parent: Scope | None) -> None:
        self.variables: dict[str, set[Value]] = {name: set() for name in names}
        self.parent = parent
        self.globals: set[str] = set()
        """The names in its `global` statements."""

    def find(self, name: str) -> set[Value] | None:
        """The variable, or None if it outlives the call, being a global or in a closure."""
        if name in self.variables:
            return self.variables[name]
        if name in self.globals or self.parent is None:
            return None
        return self.parent.find(name)


class Function:
    """A function whose source is known. All its calls share one set of variables."""

    def __init__(self, node: FunctionNode, real: types.FunctionType, parent: Scope | None) -> None:
        self.node = node
        self.real = real
        """The function in memory, or for a nested one the outermost, which has its globals."""
        self.returned: set[Value] = set()
        self.through = ""
        """The helper by which the tool first reached it, to say in a reason."""
        self.body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else [*node.body]
        nodes = list(_own_nodes(self.body))
        self.is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in nodes)

        signature = node.args
        self.positional = [each.arg for each in signature.posonlyargs + signature.args]
        self.named = self.positional + [each.arg for each in signature.kwonlyargs]
        self.variadic = [each.arg for each in (signature.vararg, signature.kwarg) if each]
        bound = {name for each in nodes for name in bound_by(each)}
        declared_global = _declared(nodes, ast.Global)
        bound -= declared_global | _declared(nodes, ast.Nonlocal)
        self.scope = Scope([*self.named, *self.variadic, *bound], parent)
        self.scope.globals = declared_global


def comprehension_scope(clauses: list[ast.comprehension], parent: Scope) -> Scope:
    targets = _own_nodes(clause.target for clause in clauses)
    return Scope([name for node in targets for name in bound_by(node)], parent)


def _own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that can bind a name in this scope, rather than in one that is nested in it."""
    pending = list(body)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif isinstance(node, FunctionNode):
            pending += [node.args, *getattr(node, "decorator_list", ())]
        elif not isinstance(node, ast.ClassDef | ast.Name | ast.Constant):
            pending += ast.iter_child_nodes(node)


def bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    # Definitions, exception handlers and patterns keep the name that they bind under one of these.
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return [name] if isinstance(name, str) else []


def _declared(nodes: list[ast.AST], kind: type[ast.Global] | type[ast.Nonlocal]) -> set[str]:
    statements = [node for node in nodes if isinstance(node, kind)]
    return {name for statement in statements for name in getattr(statement, "names", ())}
