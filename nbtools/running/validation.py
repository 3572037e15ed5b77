"""Match a model's call to a tool, and its arguments to that tool's parameters."""

import dataclasses
import re
from collections.abc import Sequence

from nbtools.record import Call, Json, Reply, ReplyPart
from nbtools.tools import written
from nbtools.tools.binding import Bound, InvalidArgumentsError
from nbtools.tools.names import Names
from nbtools.tools.tool import Tool
from nbtools.util.text import one_line, suggest

# Models leak these around a tool's name, from their own prompt formats.
_WRAPPING = re.compile(r"^\s*(functions?|tools?|default_api)[.:]|<\|.*|\s+$")


class InvalidCallError(Exception):
    """The call cannot run. The message tells the model why."""


class OfferedTools:
    """The tools of one turn, under the names that a model may write."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._by_wire_name = {tool.definition.name: tool for tool in tools}
        self._by_own_name = {tool.name: tool for tool in tools}

    def identify(self, reply: Reply) -> Reply:
        """The reply, with each call under the names of the tool that it means."""
        return dataclasses.replace(reply, parts=[self._identified(part) for part in reply.parts])

    def tool_for(self, call: Call) -> Tool:
        """The tool of a call that has been identified."""
        tool = self._by_wire_name.get(call.written_name)
        if tool is None:
            name = one_line(call.written_name, 80)
            known = ", ".join(self._by_wire_name) or "none"
            nearest = suggest(name, self._by_wire_name)
            raise InvalidCallError(f"There is no tool {name}.{nearest} The tools are: {known}.")
        return tool

    def _identified(self, part: ReplyPart) -> ReplyPart:
        if not isinstance(part, Call) or part.by_provider:
            return part
        name = part.written_name
        if name not in self._by_wire_name:
            name = _WRAPPING.sub("", name[:200])
        tool = self._by_wire_name.get(name) or self._by_own_name.get(name)
        if tool is None or _is_named_after(part, tool):
            return part
        return dataclasses.replace(
            part,
            name=tool.name,
            written_name=tool.definition.name,
            real_names=dict(tool.real_names) or None,
        )


def _is_named_after(call: Call, tool: Tool) -> bool:
    return call.name == tool.name == tool.definition.name and not tool.real_names


def bind(call: Call, tool: Tool, names: Names) -> Bound:
    """The call's arguments as the function takes them. Raises InvalidCallError."""
    if call.problem:
        text = one_line(call.written, 300)
        raise InvalidCallError(
            f"The arguments are not a valid JSON object ({call.problem}): {text}"
        )
    try:
        bound = tool.signature.bind(_arguments(call), names)
        if tool.remote and names.taken:
            from nbtools.tools.remote import as_json

            bound.kwargs = as_json(bound.kwargs)
        return bound
    except InvalidArgumentsError as error:
        raise InvalidCallError(f"Invalid arguments: {_problems(error, tool)}") from None
    except RecursionError:
        raise InvalidCallError("Invalid arguments: they nest too deeply to be checked") from None
    except Exception as error:
        # A validator of the user's own may raise anything.
        raise InvalidCallError(f"Invalid arguments: {type(error).__name__}: {error}") from None


def _arguments(call: Call) -> Json:
    """Like `call.arguments`, but with each number still in the model's own digits."""
    arguments: Json = written.parse(call.written)
    if not call.real_names:
        return arguments
    return written.members([(call.real_names.get(key, key), arguments[key]) for key in arguments])


def _problems(error: InvalidArgumentsError, tool: Tool) -> str:
    """Each problem, under the parameter's name as the model knows it."""
    stand_ins = {real: stand_in for stand_in, real in tool.real_names.items()}
    lines = []
    for path, words in error.problems:
        where = ".".join(stand_ins.get(step, step) for step in map(str, path))
        lines.append(f"{where}: {words}" if where else words)
    return "; ".join(lines)
