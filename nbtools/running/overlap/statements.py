"""What each kind of statement does.

The order of statements is ignored, so a branch or a loop needs no more than a visit to its parts.
"""

from __future__ import annotations

import ast

from nbtools.running.overlap import scopes
from nbtools.running.overlap.expressions import Expressions
from nbtools.running.overlap.values import (
    NOTHING,
    SCALARS,
    Arguments,
    Namespace,
    Shared,
    Value,
    Values,
    code_among,
    only,
)

# fmt: off
_PATTERNS = (
    ast.MatchAs, ast.MatchClass, ast.MatchMapping, ast.MatchOr, ast.MatchSequence,
    ast.MatchSingleton, ast.MatchStar, ast.MatchValue,
)
# fmt: on
_CHANGE_CONTAINERS = (ast.Add, ast.Sub, ast.Mult, ast.BitOr, ast.BitAnd, ast.BitXor)


class Reader(Expressions):
    """Reads the body of one function, as often as it is asked to."""

    def read(self) -> None:
        function = self._function
        self._heap.through = function.through
        if function.scope.parent is None:
            self._bind_real_defaults()
        result = self._union(function.body)
        if isinstance(function.node, ast.Lambda):
            self._return(result)
        self._return(SCALARS)

    def _bind_real_defaults(self) -> None:
        """A default is made once, so all calls share it."""
        real = self._function.real
        names = reversed(self._function.positional)
        last_first = zip(names, reversed(real.__defaults__ or ()), strict=False)
        for name, default in [*last_first, *(real.__kwdefaults__ or {}).items()]:
            self._variables.assign(name, self._heap.meet(default, f"the default of {name}"))

    visit_If = visit_While = visit_Try = visit_TryStar = Expressions._visit_parts
    visit_Assert = visit_Expr = visit_Global = visit_Nonlocal = Expressions._visit_parts
    visit_Break = visit_Continue = visit_Pass = Expressions._visit_parts

    # Assignment

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = self._variables.module(alias.name)
            package = alias.name.partition(".")[0]
            if alias.asname:
                self._variables.assign(alias.asname, module)
            else:
                self._variables.assign(package, self._variables.module(package))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        if node.level:
            module = self._heap.expose(self._function.real, "a relative import")
        else:
            module = self._variables.module(node.module or "")
        for alias in node.names:
            member = self._calls.attributes.get(module, alias.name, alias)
            self._variables.assign(alias.asname or alias.name, member)

    def visit_Assign(self, node: ast.Assign) -> None:
        values = self.visit(node.value)
        for target in node.targets:
            self._assign(target, values)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        # Python does not evaluate the annotation of a local variable.
        if node.value is not None:
            self._assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        """`rows += more` changes a list in place, under whatever name it is."""
        targets = self.visit(node.target)
        operands = self.visit(node.value)
        if isinstance(node.op, _CHANGE_CONTAINERS):
            added = self._heap.items(operands)
            if isinstance(node.op, ast.BitOr):
                added |= self._heap.items(added)
            self._calls.change(set(filter(_is_changeable, targets)), added)
        self._assign(node.target, self._combine(node, targets | operands))

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self._assign(target, NOTHING)

    # Control flow

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self._assign(node.target, self._heap.items(self.visit(node.iter)))
        self._union(node.body + node.orelse)

    def visit_With(self, node: ast.With | ast.AsyncWith) -> None:
        for item in node.items:
            managers = self.visit(item.context_expr)
            # Leaving the block closes a file or a client.
            self._calls.change(managers)
            if item.optional_vars is not None:
                self._assign(item.optional_vars, managers | self._heap.items(managers))
        self._union(node.body)

    visit_AsyncFor = visit_For
    visit_AsyncWith = visit_With

    def visit_Return(self, node: ast.Return) -> None:
        self._return(self._union([node.value]))

    def visit_Raise(self, node: ast.Raise) -> None:
        raised = self._union([node.exc, node.cause])
        # Raising a class makes an instance of it.
        instances = self._calls.call(only(Namespace, raised), Arguments(node))
        self._heap.add(self._calls.raised, raised | instances)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self._union([node.type])
        if node.name:
            error = self._heap.make(node)
            self._heap.add(error.contents, {error})
            raised = self._calls.raised - code_among(self._calls.raised)
            self._variables.assign(node.name, {error, *raised})
        self._union(node.body)

    def visit_Match(self, node: ast.Match) -> None:
        parts = self._heap.reach(self.visit(node.subject))
        captured = {self._heap.make(node, parts, plain=True), *parts}
        for case in node.cases:
            self._match(case.pattern, captured)
            self._union([case.guard, *case.body])

    def _match(self, pattern: ast.AST, captured: Values) -> None:
        # A pattern with keywords reads attributes, which may be methods.
        if not isinstance(pattern, _PATTERNS) or getattr(pattern, "kwd_attrs", None):
            self.generic_visit(pattern)
        for name in scopes.bound_by(pattern):
            self._variables.assign(name, captured)
        for child in ast.iter_child_nodes(pattern):
            if isinstance(child, ast.expr):
                self.visit(child)
            else:
                self._match(child, captured)

    # Functions

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        values = self.visit_Lambda(node)
        for decorator in reversed(node.decorator_list):
            values = self._calls.call(self.visit(decorator), Arguments((decorator,), [values]))
        self._variables.assign(node.name, values)

    visit_AsyncFunctionDef = visit_FunctionDef


def _is_changeable(value: Value) -> bool:
    return not isinstance(value, Shared) or bool(value.layer.changeable)
