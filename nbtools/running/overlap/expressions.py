"""What each kind of expression does. Visiting one gives all that it may be.

A kind of node that has no method here or in `statements` makes the call run alone, so syntax that
a later Python adds is never taken for safe.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from nbtools.running.overlap import guards, scopes
from nbtools.running.overlap.calls import Calls
from nbtools.running.overlap.scopes import Function, Scope
from nbtools.running.overlap.source import FunctionNode
from nbtools.running.overlap.values import (
    NOTHING,
    SCALAR,
    SCALARS,
    Arguments,
    Listed,
    Value,
    Values,
    library_objects,
    only,
)
from nbtools.running.overlap.variables import Variables

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Expressions(ast.NodeVisitor):
    """Reads the expressions of one function."""

    def __init__(self, function: Function, calls: Calls) -> None:
        self._function = function
        self._calls = calls
        self._heap = calls.heap
        self._variables = Variables(function, calls)
        self._nested: dict[ast.AST, Function] = {}
        self._comprehensions: dict[ast.AST, Scope] = {}

    def _union(self, nodes: Iterable[ast.AST | None]) -> Values:
        values: set[Value] = set()
        for node in nodes:
            if node is not None:
                values |= self.visit(node) or NOTHING
        return values

    def _visit_parts(self, node: ast.AST) -> Values:
        return self._union(ast.iter_child_nodes(node))

    visit_Await = visit_BoolOp = visit_And = visit_Or = visit_Slice = _visit_parts

    def generic_visit(self, node: ast.AST) -> Values:
        """Syntax that is not known may do anything with all that the function can name."""
        name = f"the syntax {type(node).__name__}"
        result = self._heap.expose(self._function.real, name)
        for variable in self._variables.scope.variables.values():
            self._calls.escape(variable)
        return result

    # Names and assignment

    def visit_Constant(self, node: ast.Constant) -> Values:
        return SCALARS

    def visit_Name(self, node: ast.Name) -> Values:
        return self._variables.look_up(node.id)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Values:
        values: Values = self.visit(node.value)
        self._assign(node.target, values)
        return values

    def _assign(self, target: ast.expr, values: Values) -> None:
        match target:
            case ast.Name():
                self._variables.assign(target.id, values)
            case ast.Tuple() | ast.List():
                for element in target.elts:
                    self._assign(element, self._heap.items(values))
            case ast.Starred():
                self._assign(target.value, {self._heap.make(target, values, plain=True)})
            case ast.Attribute():
                self._calls.attributes.set(self.visit(target.value), target.attr, values, target)
            case ast.Subscript():
                self._assign_item(target, values)
            case _:
                self.generic_visit(target)

    def _assign_item(self, target: ast.Subscript, values: Values) -> None:
        containers = self.visit(target.value)
        kept = values | self.visit(target.slice)
        # A slice of a list, like a column of a frame, takes the items of what it is given.
        if isinstance(target.slice, ast.Slice) or library_objects(containers):
            kept |= self._heap.items(values)
        self._calls.change(containers, kept)

    # Functions and calls

    def _return(self, values: Values) -> None:
        if self._function.is_generator:
            generator = self._heap.make((self._function, "generator"), values, plain=True)
            generator.private = True
            values = {generator}
        self._heap.add(self._function.returned, values)

    def visit_Yield(self, node: ast.Yield) -> Values:
        self._return(self._union([node.value]))
        return SCALARS

    def visit_YieldFrom(self, node: ast.YieldFrom) -> Values:
        items = self._heap.items(self.visit(node.value))
        self._return(items)
        return items

    def visit_Lambda(self, node: FunctionNode) -> Values:
        if node not in self._nested:
            self._nested[node] = Function(node, self._function.real, self._variables.scope)
            self._nested[node].through = self._function.through
        function = self._nested[node]
        defaults = self._union([*node.args.defaults, *node.args.kw_defaults])
        for name in function.named:
            self._heap.add(function.scope.variables[name], defaults)
        # Before Python 3.14, annotations run with the definition.
        self._union(_calls_in_annotations(node))
        return {function}

    def visit_Call(self, node: ast.Call) -> Values:
        given = self._arguments(node)
        match node:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("super")), name)) if self._is_method():
                instances = self._variables.look_up(self._function.positional[0])
                return self._calls.instances.call_inherited(instances, name, given)
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]) if (
                self._variables.is_builtin("getattr")
            ):
                return self._calls.attributes.get(given.first(), name, node) | given.rest()
            case ast.Call(ast.Attribute(receiver, name)):
                self._read_query(node, name)
                callees = self._calls.attributes.get(self.visit(receiver), name, node, called=True)
            case _:
                callees = self.visit(node.func)
        return self._calls.call(callees, given)

    def _is_method(self) -> bool:
        return bool(self._function.positional) and self._variables.is_builtin("super")

    def _read_query(self, node: ast.Call, method: str) -> None:
        """pandas looks up a query's `@name` among the variables of whoever called it."""
        if method == "query":
            for name in re.findall(r"@(\w+)", guards.query_of(node)):
                self._heap.reach(self._variables.look_up(name))

    def _arguments(self, node: ast.Call) -> Arguments:
        given = Arguments(node, written=node)
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                given.written = None
            if given.written is None:
                given.spread |= self.visit(argument)
            else:
                given.positional.append(self.visit(argument))
        for keyword in node.keywords:
            if keyword.arg is None:
                given.spread |= self._heap.items(self.visit(keyword.value))
            else:
                given.keywords[keyword.arg] = self.visit(keyword.value)
        return given

    # Operators and containers

    def visit_Attribute(self, node: ast.Attribute) -> Values:
        return self._calls.attributes.get(self.visit(node.value), node.attr, node)

    def visit_Subscript(self, node: ast.Subscript) -> Values:
        containers = self.visit(node.value)
        indexes = self.visit(node.slice)
        # Indexing a library's object may give a view of it, and may call the index.
        views = library_objects(containers)
        if views:
            self._calls.callbacks.call(only(Function, indexes), views, node)
        items = self._heap.items(containers)
        if isinstance(node.slice, ast.Slice):
            return {self._heap.make(node, items, plain=True), *views}
        # A listed class with an index, such as `list[int]`, is still that class.
        return items | views | only(Listed, containers)

    def visit_Starred(self, node: ast.Starred) -> Values:
        return self._heap.items(self.visit(node.value))

    def visit_IfExp(self, node: ast.IfExp) -> Values:
        self.visit(node.test)
        return self._union([node.body, node.orelse])

    def visit_List(self, node: ast.List | ast.Tuple | ast.Set) -> Values:
        return {self._heap.make(node, {SCALAR, *self._union(node.elts)}, plain=True)}

    visit_Tuple = visit_Set = visit_List

    def visit_Dict(self, node: ast.Dict) -> Values:
        contents: set[Value] = {SCALAR}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                contents |= self._heap.items(self.visit(value))
            else:
                contents |= self._union([key, value])
        return {self._heap.make(node, contents, plain=True)}

    def visit_ListComp(self, node: _Comprehension) -> Values:
        outer = self._variables.scope
        if node not in self._comprehensions:
            self._comprehensions[node] = scopes.comprehension_scope(node.generators, outer)
        for clause in node.generators:
            # The first iterable alone is evaluated in the outer scope.
            items = self._heap.items(self.visit(clause.iter))
            self._variables.scope = self._comprehensions[node]
            self._assign(clause.target, items)
            self._union(clause.ifs)
        contents = self._elements(node)
        self._variables.scope = outer
        made = self._heap.make(node, {SCALAR, *contents}, plain=True)
        made.private = isinstance(node, ast.GeneratorExp)
        return {made}

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _elements(self, node: _Comprehension) -> Values:
        if not isinstance(node, ast.DictComp):
            return self._union([node.elt])
        contents = self._union([node.key, node.value])
        # From Python 3.15, `{**each for each in rows}` has a key and no value.
        if node.value is None:
            return self._heap.items(contents)
        return contents

    def visit_BinOp(self, node: ast.BinOp) -> Values:
        return self._combine(node, self._union([node.left, node.right]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Values:
        return self._combine(node, self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Values:
        operands = self._union([node.left, *node.comparators])
        self._heap.reach(operands)
        # Comparing arrays gives an array.
        return self._combine(node, library_objects(operands))

    def _combine(self, node: ast.AST, operands: Values) -> Values:
        """An operator gives a new value, which may hold the items of its operands."""
        if operands <= SCALARS:
            return SCALARS
        self._heap.reach(operands)
        plain = not library_objects(operands)
        made = self._heap.make(node, self._heap.items(operands), plain)
        return {made}

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Values:
        self._union(node.values)
        return SCALARS

    def visit_FormattedValue(self, node: ast.FormattedValue) -> None:
        # Printing a value reads all that it holds.
        self._heap.reach(self._union([node.value, node.format_spec]))


def _calls_in_annotations(node: FunctionNode) -> list[ast.AST]:
    annotated = [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]
    annotations = [each.annotation for each in annotated] + [getattr(node, "returns", None)]
    nodes = [each for annotation in annotations if annotation for each in ast.walk(annotation)]
    return [each for each in nodes if isinstance(each, ast.Call)]
