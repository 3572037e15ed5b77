"""The recipes of one turn's calls."""

import sys
from functools import cached_property

from nbtools.record import LOST, Call, Json
from nbtools.record.recipe import Expression
from nbtools.running.recipes import symbols
from nbtools.running.recipes.values import Values
from nbtools.tools.binding import Bound
from nbtools.tools.json_signature import JsonSignature
from nbtools.tools.names import Names, identifier, root_of
from nbtools.tools.tool import Tool


class Notes:
    """Looks each function and variable up once in a turn."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._functions: dict[Tool, Expression] = {}
        self._namespace = names.namespace or getattr(sys.modules.get("__main__"), "__dict__", {})

    def before(self, call: Call, tool: Tool, bound: Bound) -> Json:
        """The fields of a `Recipe` that are known before its call runs. This never raises."""
        fields: Json = {"builtin": tool.builtin, "on_executor": tool.executor is not None}
        fields["taken"] = list(dict.fromkeys(self._names.taken.values()))
        try:
            if tool.builtin or self._names.taken:
                fields["variables"] = self._variables
            fields["function"] = self._function(tool)
            fields |= self._arguments(call, bound)
        except Exception:
            # Besides NoExpressionError, reading an object of the user's may raise anything.
            fields["as_written"] = True
            if isinstance(tool.signature, JsonSignature):
                # Only the tool has the schema by which to convert the arguments.
                fields["function"] = None
        return fields

    def _function(self, tool: Tool) -> Expression:
        if tool not in self._functions:
            self._functions[tool] = symbols.of_function(tool, self._namespace)
        return self._functions[tool]

    def _arguments(self, call: Call, bound: Bound) -> Json:
        values = Values(self._names, self._namespace)
        written = call.arguments
        # The parameters that go by position come first.
        by_position = dict(zip(bound.values, bound.args, strict=False))
        args = values.fields(by_position, written)
        return {"args": list(args.values()), "kwargs": values.fields(bound.kwargs, written)}

    @cached_property
    def _variables(self) -> dict[str, str]:
        turns = self._names.turns
        results = {call.ref: call.value for turn in turns for call in turn.calls if call.ref}
        mentions = {name: turn.live for turn in turns for name in turn.variables}
        variables = {}
        for name, live in mentions.items():
            value = live.followed.get(name, live.objects[name])
            root = root_of(name)
            if value is LOST or (root in results and value is results[root]):
                continue
            if name in live.followed:
                # It was typed between braces. The user's own variable may have a result's name.
                if root in results:
                    variables[name] = name
            elif name == root or root not in results:
                variables[name] = self._variable_given_as(name, value)
        return variables

    def _variable_given_as(self, name: str, value: object) -> str:
        """`ask(variables={"sales": df})` calls an object by a name that no variable need have."""
        if self._namespace.get(name, LOST) is value:
            return name
        holder = symbols.variable_holding(value, self._namespace)
        if holder:
            return holder
        if name in self._namespace:
            # That variable holds something else, which the cell must not take for this.
            return f"{identifier(name)}_as_asked"
        return name
