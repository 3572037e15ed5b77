"""What %%tools and %tools do."""

import json
import re
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from nbtools import builtin, protocols
from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.notebook import cells, lines, tool_table
from nbtools.notebook.history import runs
from nbtools.toolbox.members import public_functions
from nbtools.toolbox.variables import look_up
from nbtools.tools.tool import Tool
from nbtools.util.text import count, suggest
from nbtools.util.words import split_names

COMMANDS = ("use", "add", "remove", "schema", "mcp")

_FLAGS = ("confirm", "parallel", "timeout", "max_result")
_MCP_LINE = re.compile(r"\s*mcp(?P<rest>\s.*)?", re.IGNORECASE | re.DOTALL)


def run_cell(shell: Any, chat: Chat, options: Namespace, body: str) -> object:
    """Run a %%tools cell, make tools of its functions, and return the value for it to show.

    A cell that awaits gives a coroutine instead, which the transformer has had IPython await.
    """
    # An error in the cell should show the user's frames, and none of ours.
    __tracebackhide__ = True
    code = cells.Code(shell, body)
    if options.confirm:
        # This comes first, because the cell may redefine a tool and then fail.
        chat.tools.guard(code.functions)
    before = {name: shell.user_ns.get(name) for name in code.functions}
    cell = runs.current().cell

    def register() -> None:
        defined = _rebound(before, shell.user_ns)
        notes = _withdraw_others(chat, cell, defined)
        if not defined:
            notes.append("This cell defines no public function, so it added no tool.")
        _add(shell, chat, defined, options, cell, notes)

    if code.awaits:
        return _run_async(code, register)
    value = code.run()
    register()
    return value


async def _run_async(code: cells.Code, register: Callable[[], None]) -> object:
    __tracebackhide__ = True
    value = await code.run_async()
    register()
    return value


def _rebound(before: dict[str, object], namespace: dict[str, Any]) -> list[str]:
    """The names that have a new value. A `def` in a branch that was not taken gave it none."""
    return [name for name, old in before.items() if namespace.get(name, old) is not old]


def _withdraw_others(chat: Chat, cell: str | None, defined: list[str]) -> list[str]:
    """Stop offering the tools that this cell no longer defines, and return a note that says so."""
    if not cell:
        return []
    gone = chat.tools.withdraw(cell, keep=defined)
    if not gone:
        return []
    return [f"No longer offered: {', '.join(gone)}."]


def run_line(shell: Any, chat: Chat, line: str) -> None:
    """Run %tools."""
    mcp_line = _MCP_LINE.fullmatch(line)
    if mcp_line:
        # This line follows a shell's rules, so it is passed on before it is split.
        _add_server(shell, chat, mcp_line["rest"] or "")
        return

    command, *words = lines.split(line) or ["list"]
    if command.startswith("-"):
        raise ConfigError(
            "Flags go after %tools add NAME, or after %%tools with the functions below it."
        )
    options = lines.tools_parser("%tools").read(words)
    _run_command(shell, chat, command.lower(), options)


def _run_command(shell: Any, chat: Chat, command: str, options: Namespace) -> None:
    names = split_names(options.names)
    if command in ("add", "remove") and not names:
        raise ConfigError(f"Name the tools: %tools {command} get_weather")
    match command:
        case "list":
            _list(shell, chat)
        case "add":
            _add(shell, chat, names, options, cell=None, notes=[])
        case "use":
            _use(shell, chat, names, options)
        case "remove":
            chat.tools.remove(*names)
            print(f"Removed {', '.join(names)}; {count(len(chat.tools), 'tool')} left.")
        case "schema":
            _print_schemas(chat, names, options.protocol)
        case _:
            raise ConfigError(
                f"%tools has no command {command}.{suggest(command, COMMANDS)} "
                f"It has: {', '.join(COMMANDS)}."
            )


def _use(shell: Any, chat: Chat, names: list[str], options: Namespace) -> None:
    """Offer ready-made tools. Either all of them are added, or none is."""
    tools = [_ready_made(name.lower()) for name in names]
    if not tools:
        raise ConfigError(f"Name the tools: %tools use {' '.join(builtin.__all__)}")
    for made in tools:
        made.flagged(**_flags(options))  # This raises for a flag that the tool cannot take.
        if made.name in chat.tools and not chat.tools[made.name].builtin:
            raise ConfigError(
                f"You have a tool of your own that is named {made.name}. "
                f"Run %tools remove {made.name} first."
            )
    added = [chat.tools.add(made, **_flags(options)) for made in tools]
    tool_table.show(shell, added, [], offered=chat.tools)


def _ready_made(name: str) -> Tool:
    if name not in builtin.__all__:
        raise ConfigError(
            f"There is no ready-made tool {name}.{suggest(name, builtin.__all__)} "
            f"There are: {', '.join(builtin.__all__)}. Your own are added with %tools add {name}."
        )
    made: Tool = getattr(builtin, name)
    return made


def _flags(options: Namespace) -> dict[str, Any]:
    return {flag: getattr(options, flag) for flag in _FLAGS}


def _add_server(shell: Any, chat: Chat, line: str) -> None:
    from nbtools.notebook import mcp_command

    connected = mcp_command.connect(shell, chat, line)
    tool_table.show(shell, connected.tools, connected.notes, offered=chat.tools)


def _list(shell: Any, chat: Chat) -> None:
    notes = chat.tools.notes()
    if len(chat.tools) == 0:
        notes.append("No tools yet. Define some in a %%tools cell, or use %tools add NAME.")
    tool_table.show(shell, chat.tools, notes, offered=chat.tools)


def _print_schemas(chat: Chat, names: list[str], protocol_name: str | None) -> None:
    """Print the JSON that describes the named tools to a model, or else all the tools."""
    protocol = protocols.named(protocol_name or chat.protocol or "chat")
    tools = [chat.tools[name] for name in names] or list(chat.tools)
    schemas = [protocol.tool(tool.definition) for tool in tools]
    shown = schemas[0] if len(names) == 1 else schemas
    print(json.dumps(shown, ensure_ascii=False, indent=2))


def _add(
    shell: Any, chat: Chat, names: list[str], options: Namespace, cell: str | None, notes: list[str]
) -> None:
    """Make tools of the names and list them, with `notes` before any others.

    A function that cannot be a tool does not stop the rest. It is an error only if none can.
    """
    flags = _flags(options)
    # A new tool may take the name of a server's tool, and the server then notes the renaming.
    notes_seen = {server: len(server.notes) for server in chat.tools.servers}
    served = _served_tools(chat)
    added = []
    problems: list[str] = []
    for name in _with_members(shell.user_ns, names, served, problems):
        try:
            if name in served and name not in shell.user_ns:
                # Naming a server's tool changes its flags.
                added.append(chat.tools.add(served[name], **flags))
            else:
                added.append(
                    chat.tools.follow(shell.user_ns, name, cell, name not in names, **flags)
                )
        except ConfigError as error:
            problems.append(str(error))
    if problems and not added:
        raise ConfigError("\n".join(dict.fromkeys(problems)))

    notes = list(notes)
    for server, seen in notes_seen.items():
        notes += server.notes[seen:]
    if options.confirm is None:
        notes += _approval_kept(added)
    tool_table.show(shell, added, notes + problems, offered=chat.tools)


def _served_tools(chat: Chat) -> dict[str, Tool]:
    """The tools of every MCP server, by name."""
    return {tool.name: tool for server in chat.tools.servers for tool in server.tools}


def _with_members(
    namespace: dict[str, Any], names: list[str], served: dict[str, Tool], problems: list[str]
) -> list[str]:
    """The names, with the functions of each object or module in its place."""
    expanded = []
    for name in names:
        if name in served and name not in namespace:
            expanded.append(name)
            continue
        try:
            found = look_up(namespace, name)
            if callable(found):
                expanded.append(name)
            else:
                expanded += [f"{name}.{member}" for member in public_functions(found, name)]
        except ConfigError as error:
            problems.append(str(error))
    return expanded


def _approval_kept(added: list[Tool]) -> list[str]:
    """A note on the tools that still ask for approval, though this line did not say --confirm."""
    names = [tool.name for tool in added if tool.confirm]
    if not names:
        return []
    return [f"Approval stays on for {', '.join(names)}; --no-confirm turns it off."]
