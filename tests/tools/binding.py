"""Bind the text of a call's arguments to a tool, with no model and no loop."""

from nbtools import Tool, tool
from nbtools.record import Call, Turn
from nbtools.record.parts import Variable
from nbtools.running import validation
from nbtools.tools.names import Names, ResultCounts
from nbtools.tools.tool import answer_tool


def turn_with(variables=None, results=None):
    variables = variables or {}
    turn = Turn([Variable(name=name, text="") for name in variables])
    turn.live.objects.update(variables | (results or {}))
    return turn


def known(variables=None, results=None):
    return Names([turn_with(variables, results)], ResultCounts())


def bound(made, text, names=None):
    return validation.bind(Call(made.name, written=text), made, names or known())


def annotated(annotation):
    def f(x): ...

    f.__annotations__["x"] = annotation
    return tool(f)


def from_schema(member, remote=False, **root):
    schema = {"type": "object", "properties": {"x": member}, "required": ["x"], **root}
    made = Tool.from_schema({"name": "f", "parameters": schema}, lambda **given: given)
    made.remote = remote
    return made


def got(made, text, names=None):
    """What the parameter x gets, when the model writes this text for it."""
    return bound(made, f'{{"x": {text}}}', names).kwargs["x"]


def answered(kind, text, names=None):
    made = answer_tool(kind)
    if list(made.schema["properties"]) == ["value"]:
        text = f'{{"value": {text}}}'
    return bound(made, text, names).args[0]
