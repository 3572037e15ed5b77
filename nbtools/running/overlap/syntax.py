"""What each kind of node does. A node that has no method here makes the call run alone.

Visiting an expression gives all that it may be. The order of statements is ignored, so a branch
or a loop needs nothing more than a visit to its parts.
"""

import ast
import builtins
import functools
import re
import sys
from collections.abc import Iterable

from nbtools.running.overlap import guards, known, objects, scopes
from nbtools.running.overlap.calls import Calls
from nbtools.running.overlap.objects import MISSING
from nbtools.running.overlap.scopes import Function, Scope
from nbtools.running.overlap.source import FunctionNode
from nbtools.running.overlap.values import (
    NOTHING,
    SCALAR,
    SCALARS,
    Arguments,
    Listed,
    Namespace,
    Own,
    Shared,
    Value,
    Values,
)

# fmt: off
_ONLY_THEIR_PARTS = (
    ast.Assert, ast.Await, ast.BoolOp, ast.Break, ast.Continue, ast.Expr, ast.Global, ast.If,
    ast.Nonlocal, ast.Pass, ast.Slice, ast.Try, ast.TryStar, ast.While, ast.And, ast.Or,
)
_PATTERNS = (
    ast.MatchAs, ast.MatchClass, ast.MatchMapping, ast.MatchOr, ast.MatchSequence,
    ast.MatchSingleton, ast.MatchStar, ast.MatchValue,
)
# fmt: on
_CHANGE_CONTAINERS = (ast.Add, ast.Sub, ast.Mult, ast.BitOr, ast.BitAnd, ast.BitXor)


class Reader(ast.NodeVisitor):
    """Reads the body of one function, as often as it is asked to."""

    def __init__(self, function: Function, calls: Calls) -> None:
        self._function = function
        self._calls = calls
        self._heap = calls.heap
        self._scope = function.scope
        self._nested: dict[ast.AST, Function] = {}
        self._comprehensions: dict[ast.AST, Scope] = {}
        real = function.real
        self._cells = dict(zip(real.__code__.co_freevars, real.__closure__ or (), strict=True))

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
            self._assign_name(name, self._heap.meet(default, f"the default of {name}"))

    def _union(self, nodes: Iterable[ast.AST | None]) -> Values:
        values: set[Value] = set()
        for node in nodes:
            if node is not None:
                values |= self.visit(node) or NOTHING
        return values

    def generic_visit(self, node: ast.AST) -> Values:
        if isinstance(node, _ONLY_THEIR_PARTS):
            return self._union(ast.iter_child_nodes(node))
        name = f"the syntax {type(node).__name__}"
        result = self._heap.expose(self._function.real, name)
        for variable in self._scope.variables.values():
            self._calls.escape(variable)
        return result

    # Names

    def visit_Constant(self, node: ast.Constant) -> Values:
        return SCALARS

    def visit_Name(self, node: ast.Name) -> Values:
        return self._look_up(node.id)

    def _look_up(self, name: str) -> Values:
        if name.startswith("__") and not name.endswith("__"):
            # Inside a class, Python looks such a name up under another.
            return self._heap.expose(self._function.real, name)
        variable = self._scope.find(name)
        if variable is not None:
            return frozenset(variable)
        value = self._outer_value(name)
        if value is MISSING:
            return self._heap.unknown(name, f"it uses {name}, which is not defined")
        self._heap.note_name(name)
        if name in known.CHANGE_ENVIRONMENT:
            self._calls.change_environment()
        return self._heap.meet(value, name)

    def _outer_value(self, name: str) -> object:
        if name in self._cells:
            cell = self._cells[name]
            self._heap.findings.reads_afresh[id(cell)] = name
            read = functools.partial(objects.cell_value, cell)
            return self._heap.findings.observe(id(cell), read)
        namespace = self._function.real.__globals__
        value = self._heap.variable(namespace, id(namespace), name)
        if value is MISSING:
            return vars(builtins).get(name, MISSING)
        return value

    def _assign_name(self, name: str, values: Values) -> None:
        variable = self._scope.find(name)
        if variable is not None:
            self._heap.add(variable, values)
            return
        if name in self._cells:
            self._heap.write(id(self._cells[name]), name)
        else:
            self._heap.write((id(self._function.real.__globals__), name), name)
        self._calls.escape(values)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = self._import(alias.name)
            package = alias.name.partition(".")[0]
            if alias.asname:
                self._assign_name(alias.asname, module)
            else:
                self._assign_name(package, self._import(package))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        if node.level:
            module = self._heap.expose(self._function.real, "a relative import")
        else:
            module = self._import(node.module or "")
        for alias in node.names:
            member = self._calls.attributes.get(module, alias.name, alias)
            self._assign_name(alias.asname or alias.name, member)

    def _import(self, name: str) -> Values:
        """Nothing is imported here. A module that is not loaded yet would run unknown code."""
        module = self._heap.variable(sys.modules, id(sys.modules), name)
        if module is not MISSING:
            return self._heap.meet(module, name)
        if name.partition(".")[0] in known.PACKAGES:
            return {Namespace(None, name)}
        return self._heap.unknown(name)

    # Assignment

    def _assign(self, target: ast.expr, values: Values) -> None:
        match target:
            case ast.Name():
                self._assign_name(target.id, values)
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
        if isinstance(target.slice, ast.Slice) or not all(map(_is_plain, containers)):
            kept |= self._heap.items(values)
        self._calls.change(containers, kept)

    def visit_Assign(self, node: ast.Assign) -> None:
        values = self.visit(node.value)
        for target in node.targets:
            self._assign(target, values)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        # Python does not evaluate the annotation of a local variable.
        if node.value is not None:
            self._assign(node.target, self.visit(node.value))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Values:
        values: Values = self.visit(node.value)
        self._assign(node.target, values)
        return values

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

    # Statements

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

    def visit_Raise(self, node: ast.Raise) -> None:
        raised = self._union([node.exc, node.cause])
        # Raising a class makes an instance of it.
        kinds = {value for value in raised if isinstance(value, Namespace)}
        self._heap.add(self._calls.raised, raised | self._calls.call(kinds, Arguments(node)))

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self._union([node.type])
        if node.name:
            error = self._heap.make(node)
            self._heap.add(error.contents, {error})
            raised = {value for value in self._calls.raised if isinstance(value, Own | Shared)}
            self._assign_name(node.name, {error, *raised})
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
            self._assign_name(name, captured)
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
        self._assign_name(node.name, values)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: FunctionNode) -> Values:
        if node not in self._nested:
            self._nested[node] = Function(node, self._function.real, self._scope)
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
                instances = self._look_up(self._function.positional[0])
                return self._calls.call_inherited(instances, name, given)
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]) if (
                self._is_builtin("getattr")
            ):
                return self._calls.attributes.get(given.first(), name, node) | given.rest()
            case ast.Call(ast.Attribute(receiver, name)):
                self._read_query(node, name)
                callees = self._calls.attributes.get(self.visit(receiver), name, node, called=True)
            case _:
                callees = self.visit(node.func)
        return self._calls.call(callees, given)

    def _is_method(self) -> bool:
        return bool(self._function.positional) and self._is_builtin("super")

    def _is_builtin(self, name: str) -> bool:
        is_local = self._scope.find(name) is not None
        return not is_local and self._outer_value(name) is vars(builtins)[name]

    def _read_query(self, node: ast.Call, method: str) -> None:
        """pandas looks up a query's `@name` among the variables of whoever called it."""
        if method == "query":
            for name in re.findall(r"@(\w+)", guards.query_of(node)):
                self._heap.reach(self._look_up(name))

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

    # Other expressions

    def visit_Attribute(self, node: ast.Attribute) -> Values:
        return self._calls.attributes.get(self.visit(node.value), node.attr, node)

    def visit_Subscript(self, node: ast.Subscript) -> Values:
        containers = self.visit(node.value)
        indexes = self.visit(node.slice)
        # Indexing a library's object may give a view of it, and may call the index.
        views = {value for value in containers if isinstance(value, Own) and not value.plain}
        if views:
            functions = {value for value in indexes if isinstance(value, Function)}
            self._calls.call_back(functions, views, node)
        items = self._heap.items(containers)
        if isinstance(node.slice, ast.Slice):
            return {self._heap.make(node, items, plain=True), *views}
        generics = {value for value in containers if isinstance(value, Listed)}
        return items | views | generics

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

    def visit_ListComp(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> Values:
        outer = self._scope
        if node not in self._comprehensions:
            self._comprehensions[node] = scopes.comprehension_scope(node.generators, outer)
        for clause in node.generators:
            # The first iterable alone is evaluated in the outer scope.
            items = self._heap.items(self.visit(clause.iter))
            self._scope = self._comprehensions[node]
            self._assign(clause.target, items)
            self._union(clause.ifs)
        if isinstance(node, ast.DictComp):
            contents = self._union([node.key, node.value])
            if node.value is None:
                contents = self._heap.items(contents)
        else:
            contents = self.visit(node.elt)
        self._scope = outer
        made = self._heap.make(node, {SCALAR, *contents}, plain=True)
        made.private = isinstance(node, ast.GeneratorExp)
        return {made}

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_BinOp(self, node: ast.BinOp) -> Values:
        return self._combine(node, self._union([node.left, node.right]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Values:
        return self._combine(node, self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Values:
        operands = self._union([node.left, *node.comparators])
        self._heap.reach(operands)
        # Comparing arrays gives an array.
        return self._combine(node, {value for value in operands if not _is_plain(value)})

    def _combine(self, node: ast.AST, operands: Values) -> Values:
        """An operator gives a new value, which may hold the items of its operands."""
        if operands <= SCALARS:
            return SCALARS
        self._heap.reach(operands)
        plain = all(map(_is_plain, operands))
        made = self._heap.make(node, self._heap.items(operands), plain)
        return {made}

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Values:
        self._union(node.values)
        return SCALARS

    def visit_FormattedValue(self, node: ast.FormattedValue) -> None:
        # Printing a value reads all that it holds.
        self._heap.reach(self._union([node.value, node.format_spec]))


def _is_plain(value: Value) -> bool:
    return not isinstance(value, Own) or value.plain


def _is_changeable(value: Value) -> bool:
    return not isinstance(value, Shared) or bool(value.layer.changeable)


def _calls_in_annotations(node: FunctionNode) -> list[ast.AST]:
    annotated = [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]
    annotations = [each.annotation for each in annotated] + [getattr(node, "returns", None)]
    nodes = [each for annotation in annotations if annotation for each in ast.walk(annotation)]
    return [each for each in nodes if isinstance(each, ast.Call)]
