"""What a timeline advises when the model had too little to work with: no tool, or part of a table.

A saved turn must get the same advice as a live one, so all of this is read from the record: a
table is known by the heading that the model saw, and a tool's parameters by their schemas.
"""

import re

from nbtools.record import Definition, Json, Turn, Variable

_ADD_A_TOOL = "Define one in a %%tools cell"
_SHOW_MORE = "`%config NBTools.max_result = N` (max_result= in Python) sets how much is shown."

_TABLE_HEADING = re.compile(r"(?:[^\n]+?: )?(?P<kind>\w+), [\d,]+ rows?, [\d,]+ columns?")
_TAKES_BY_NAME = re.compile(r"The name of a (?P<kinds>\w+(?: or \w+)*) that the user mentioned")
_READY_MADE = {("sql", "query"), ("python", "code")}
_TYPE_KEYWORDS = {"type", "anyOf", "oneOf", "allOf", "$ref", "enum", "const"}


def hints(turn: Turn) -> list[str]:
    """The sentences of advice for a turn, which for most turns are none."""
    variables = _cut_variables(turn)
    # A cut result's own row says that it was cut, so it is named here only if it is out of reach.
    shown = variables | _cut_results(turn)
    stranded = _out_of_reach(turn, shown)
    in_reach = [name for name in variables if name not in stranded]

    said = []
    if stranded:
        fix = _fix([shown[name] for name in stranded])
        said.append(f"{_saw_part(stranded)}, and no tool could take the whole. {fix} {_SHOW_MORE}")
    if in_reach:
        said.append(f"{_saw_part(in_reach)}. A tool can take the whole by name, and {_SHOW_MORE}")
    if not said and _answered_unaided(turn):
        said.append(f"No tool was offered, so the model could run nothing. {_ADD_A_TOOL}.")
    return said


def _fix(stranded: list[str]) -> str:
    """`stranded` is what the model was shown of each object that no tool could take."""
    if any(map(_TABLE_HEADING.match, stranded)):
        return "Run `%tools use sql`, or define a tool for it in a %%tools cell, and ask again."
    return f"{_ADD_A_TOOL}, with a parameter of that type, and ask again."


def _cut_variables(turn: Turn) -> dict[str, str]:
    """What the model was shown of each variable that it saw only in part."""
    return {part.name: part.text for part in turn.parts if isinstance(part, Variable) and part.cut}


def _cut_results(turn: Turn) -> dict[str, str]:
    """The same for results. One that has no name was never read to its end."""
    return {call.ref: call.content for call in turn.calls if call.cut and call.ref}


def _out_of_reach(turn: Turn, shown: dict[str, str]) -> list[str]:
    """The names of the objects that none of the user's tools could take."""
    tools = [tool for tool in turn.setup.tools if tool.name != turn.setup.answer_tool]
    tools = [tool for tool in tools if not tool.by_provider]
    return [name for name, text in shown.items() if not _can_take(tools, text)]


def _saw_part(names: list[str]) -> str:
    return f"The model saw only part of {', '.join(names)}"


def _answered_unaided(turn: Turn) -> bool:
    """An imported turn has no duration, and its record does not say what it was offered."""
    if turn.setup.tools or turn.attachments:
        return False
    return turn.status == "done" and turn.duration is not None


def _can_take(tools: list[Definition], shown: str) -> bool:
    """Whether some tool could take the object that the model was shown as `shown`."""
    table = _TABLE_HEADING.match(shown)
    if table is None:
        # The record does not give its type, so any tool may be the one for it.
        return bool(tools)
    if any(map(_is_ready_made_for_tables, tools)):
        return True
    return any(_takes_table(tool.parameters, table["kind"]) for tool in tools)


def _is_ready_made_for_tables(tool: Definition) -> bool:
    """`sql` and `python` reach a table from inside their source, and not through a parameter."""
    return (tool.name, *tool.parameters.get("properties", {})) in _READY_MADE


def _takes_table(parameters: Json, kind: str) -> bool:
    if any(map(_is_untyped, parameters.get("properties", {}).values())):
        return True
    # A parameter at any depth counts, as in list[DataFrame]. The end of a subclass's name, as in
    # GeoDataFrame, usually is its base's.
    notes = _TAKES_BY_NAME.finditer(str(parameters))
    return any(kind.endswith(tuple(note["kinds"].split(" or "))) for note in notes)


def _is_untyped(schema: object) -> bool:
    return isinstance(schema, dict) and _TYPE_KEYWORDS.isdisjoint(schema)
