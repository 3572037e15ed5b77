"""Tab completion for the magics' lines. It is imported when Tab is first pressed on one."""

import re
from typing import Any

from nbtools.errors import ConfigError
from nbtools.models.providers import BY_NAME
from nbtools.notebook import addresses, call_line, lines, mcp_command
from nbtools.notebook.tool_commands import COMMANDS
from nbtools.protocols import PROTOCOLS
from nbtools.record import CHOICES, Turn

_LOCAL_MODELS = ("local", "local/smollm3-3b", "local/smollm2-1.7b", "local/smollm2-135m")


def complete(magics: Any, event: Any) -> list[str] | None:
    """The words that could finish the one at the cursor.

    None leaves the job to IPython, which offers its own names and paths.
    """
    line = event.text_until_cursor.lstrip().rpartition("\n")[2]
    *words, partial = re.split(r"\s+", line)
    if not words:
        return None

    tools = magics.session.chat.tools.names()
    if partial.startswith("-"):
        options = _parser_for(words).flags
    elif words[-1] == "--curl":
        options = _round_addresses(magics.session.chat.turns)
    elif _magic(words) == "call":
        options = _keys_of_call(magics.session, words)
    elif _wants_tool_names(words):
        options = tools
        # In a list such as a,b only the name after the last comma is being typed.
        partial = partial.rpartition(",")[2]
    else:
        options = _values_after(words, tools)
    matches = [option for option in options if option.startswith(partial)]
    return matches or None


def _round_addresses(turns: list[Turn]) -> list[str]:
    """The rounds whose requests this kernel has."""
    addresses = []
    for turn_number, turn in enumerate(turns, 1):
        for number, round in enumerate(turn.rounds, 1):
            if round.live.exchange:
                addresses.append(f"{turn_number}.{number}")
    return addresses


def _magic(words: list[str]) -> str:
    return words[0].lstrip("%")


def _command(words: list[str]) -> str:
    """The word after the magic, such as "remove" in `%tools remove`."""
    if len(words) < 2:
        return ""
    return words[1]


def _parser_for(words: list[str]) -> lines.Parser:
    if _command(words) == "mcp":
        return mcp_command.parser()
    if _magic(words) == "call":
        return call_line.parser()
    if _magic(words) == "chat":
        return lines.chat_parser()
    if _magic(words) == "ask":
        return lines.ask_parser()
    return lines.tools_parser(words[0])


def _keys_of_call(session: Any, words: list[str]) -> list[str]:
    """The parameters of the call that a %call line points at, or else the calls' numbers."""
    if len(words) == 1:
        calls = session.last.calls if session.last else []
        return [str(number) for number in range(1, len(calls) + 1)]
    try:
        turn, number = addresses.find(session, words[1], "call")
    except ConfigError:
        return []
    call = turn.calls[number - 1]
    if words[-1] == "--drop":
        return list(call.arguments)
    if call.name not in session.chat.tools:
        return []
    return [f"{name}=" for name in session.chat.tools[call.name].signature.schema["properties"]]


def _wants_tool_names(words: list[str]) -> bool:
    previous = words[-1]
    if previous in ("--protocol", "--choice"):
        return False
    return previous == "--tools" or _command(words) in ("remove", "schema")


def _values_after(words: list[str], tools: list[str]) -> list[str]:
    """What may follow these words, other than a flag or a list of tools."""
    previous = words[-1]
    if previous == "--protocol":
        return list(PROTOCOLS)
    if previous in ("--cost-limit", "--token-limit", "--price"):
        return ["none"]
    if previous == "--choice":
        return [*CHOICES, *tools]
    right_after_chat = _magic(words) == "chat" and len(words) == 1
    if previous == "--model" or right_after_chat:
        prefixes = [f"{provider}/" for provider in BY_NAME]
        return [*_LOCAL_MODELS, *prefixes]
    if words == ["%tools"]:
        return list(COMMANDS)
    return []
