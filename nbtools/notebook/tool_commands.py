"""What %%tools and %tools do."""

import json
import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from nbtools import protocols
from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.notebook import cells, lines
from nbtools.record import Json
from nbtools.toolbox.toolbox import look_up
from nbtools.tools.tool import Tool
from nbtools.util.text import count, one_line, suggest
from nbtools.view.tables import table

COMMANDS = ("add", "remove", "schema", "mcp")


def run_cell(shell: Any, chat: Chat, options: Namespace, body: str) -> object:
    __tracebackhide__ = True
    code, flags = cells.Code(shell, body), _flags(options)
    if options.confirm:
        chat.tools.guard(code.functions)  # first: the cell may redefine a tool and then fail
    before = {name: shell.user_ns.get(name) for name in code.functions}
    value = code.run()
    # A `def` in a branch that was not taken defined nothing.
    defined = [name for name, old in before.items() if shell.user_ns.get(name, old) is not old]
    cell = cells.identity()[0]
    gone = chat.tools.withdraw(cell, keep=defined) if cell else []
    notes = [f"No longer offered: {', '.join(gone)}."] if gone else []
    if not defined:
        notes.append("This cell defines no public function, so it added no tool.")
    _register(shell, chat, defined, cell, flags, notes)
    return value


def run_line(shell: Any, chat: Chat, line: str) -> None:
    if mcp := re.fullmatch(r"\s*mcp(\s.*)?", line, re.IGNORECASE | re.DOTALL):
        from nbtools.notebook import mcp_command

        return _show(shell, *mcp_command.connect(shell, chat, mcp[1] or ""))
    words = lines.split(line)
    command = words.pop(0).lower() if words else "list"
    options = lines.tools_parser("%tools").read(words)
    names = lines.names(options.names)
    if command in ("add", "remove") and not names:
        raise ConfigError(f"Name the tools: %tools {command} get_weather")
    match command:
        case "list":
            empty = "No tools yet. Define some in a %%tools cell, or use %tools add NAME."
            _show(shell, chat.tools, [] if len(chat.tools) else [empty])
        case "add":
            _register(shell, chat, names, None, _flags(options), [])
        case "remove":
            chat.tools.remove(*names)
            print(f"Removed {', '.join(names)}; {count(len(chat.tools), 'tool')} left.")
        case "schema":
            protocol = protocols.named(options.protocol or chat.protocol or "chat")
            chosen = [chat.tools[name] for name in names] or list(chat.tools)
            sent = [protocol.tool(tool.definition) for tool in chosen]
            print(json.dumps(sent[0] if len(names) == 1 else sent, ensure_ascii=False, indent=2))
        case _:
            raise ConfigError(
                f"%tools has no command {command}.{suggest(command, COMMANDS)} "
                f"It has: {', '.join(COMMANDS)}."
            )


def _flags(options: Namespace) -> Json:
    return {name: getattr(options, name) for name in ("confirm", "parallel", "timeout")}


def _register(
    shell: Any, chat: Chat, names: list[str], cell: str | None, flags: Json, notes: list[str]
) -> None:
    """One function that cannot be a tool does not stop the others."""
    added, problems = [], []
    told = {server: len(server.notes) for server in chat.tools.servers}
    served = {tool.name: tool for server in told for tool in server.tools}
    for name in names:
        try:
            if name in served and name not in shell.user_ns:
                added.append(chat.tools.add(served[name], **flags))
                continue
            found = look_up(shell.user_ns, name)
            if not callable(found):
                raise ConfigError(f"{name} is a {type(found).__name__}, not a function.")
            added.append(chat.tools.follow(shell.user_ns, name, cell, **flags))
        except ConfigError as error:
            problems.append(str(error))
    notes += (note for server, seen in told.items() for note in server.notes[seen:])
    kept = [tool.name for tool in added if tool.confirm and flags["confirm"] is None]
    if kept:
        notes.append(f"Approval stays on for {', '.join(kept)}; --no-confirm turns it off.")
    if problems and not added:
        raise ConfigError("\n".join(dict.fromkeys(problems)))
    _show(shell, added, notes + problems)


def _show(shell: Any, tools: Iterable[Tool], notes: list[str]) -> None:
    shell.display_pub.publish(table([_row(tool) for tool in tools], notes, code=True))


def _row(tool: Tool) -> list[str]:
    schema = tool.signature.schema
    parameters = [n if n in schema.get("required", ()) else f"{n}?" for n in schema["properties"]]
    flags = ["confirm"] * tool.confirm
    flags += [] if tool.parallel is None else ["parallel" if tool.parallel else "serial"]
    flags += [f"timeout {tool.timeout:g} s"] if tool.timeout else []
    flags += [f"on {type(tool.executor).__name__}"] if tool.executor is not None else []
    described = tool.signature.description or hasattr(tool.fn, "runs_elsewhere")
    hints = [] if described else ["add a docstring that says when to use it"]
    if untyped := tool.signature.untyped:
        hints.append(f"add a type for {', '.join(untyped)}")
    return [
        one_line(f"{tool.name}({', '.join(parameters)})", 70),
        one_line(tool.signature.description.partition("\n\n")[0], 80),
        ", ".join(flags),
        f"Hint: {'; '.join(hints)}" if hints else "",
    ]
