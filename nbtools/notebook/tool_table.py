"""The table in which the magics list tools."""

from collections.abc import Iterable
from typing import Any

from nbtools.record import Alone
from nbtools.running.overlap import Overlap
from nbtools.tools.tool import Tool
from nbtools.util.text import one_line
from nbtools.view.tables import table

_HOW_TO_OVERLAP = (
    "A tool that runs alone takes one call at a time. "
    "If its calls are safe side by side, add it with --parallel."
)


def show(shell: Any, tools: Iterable[Tool], notes: list[str], offered: Iterable[Tool]) -> None:
    """Display a row for each tool, with the notes below them.

    Whether a tool overlaps depends on all that are `offered`.
    """
    overlap = Overlap(offered)
    verdicts = [(tool, overlap.why_alone_always(tool)) for tool in tools]
    rows = [_row(tool, alone) for tool, alone in verdicts]
    run_here = [alone for tool, alone in verdicts if not tool.definition.by_provider]
    if any(alone and alone.is_inferred for alone in run_here):
        notes = [*notes, _HOW_TO_OVERLAP]
    shell.display_pub.publish(table(rows, notes, code=True))


def _row(tool: Tool, alone: Alone | None) -> list[str]:
    first_paragraph = tool.signature.description.partition("\n\n")[0]
    return [
        one_line(_call_form(tool), 70),
        one_line(first_paragraph, 80),
        ", ".join(_flags(tool)),
        _overlap(tool, alone),
        _hints(tool),
    ]


def _overlap(tool: Tool, alone: Alone | None) -> str:
    if tool.definition.by_provider:
        return "runs at the provider"
    if tool.parallel is not None:
        # The flag says it already.
        return ""
    if alone is None:
        return "overlaps"
    return one_line(f"runs alone: {alone.reason}", 100)


def _call_form(tool: Tool) -> str:
    """The name and the parameters, with a question mark after each optional one."""
    schema = tool.signature.schema
    required = schema.get("required", ())
    parameters = []
    for name in schema["properties"]:
        mark = "" if name in required else "?"
        parameters.append(name + mark)
    return f"{tool.name}({', '.join(parameters)})"


def _flags(tool: Tool) -> list[str]:
    flags = []
    if tool.confirm:
        flags.append("confirm")
    if tool.parallel:
        flags.append("parallel")
    elif tool.parallel is not None:
        flags.append("serial")
    if tool.timeout:
        flags.append(f"timeout {tool.timeout:g} s")
    if tool.executor is not None:
        flags.append(f"on {type(tool.executor).__name__}")
    return flags


def _hints(tool: Tool) -> str:
    """What the user could add to help a model use the tool."""
    hints = []
    # The user cannot add a docstring to a tool of an MCP server.
    is_users_own = not tool.remote
    if is_users_own and not tool.signature.description:
        hints.append("add a docstring that says when to use it")
    if tool.signature.untyped:
        hints.append(f"add a type for {', '.join(tool.signature.untyped)}")
    if not hints:
        return ""
    return f"Hint: {'; '.join(hints)}"
