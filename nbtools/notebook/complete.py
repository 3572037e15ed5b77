"""Tab completion for the magics' lines."""

import re
from typing import Any


def complete(magics: Any, event: Any) -> list[str] | None:
    from nbtools.models.providers import PROVIDERS
    from nbtools.notebook import lines, mcp_command
    from nbtools.notebook.tool_commands import COMMANDS
    from nbtools.protocols import PROTOCOLS
    from nbtools.record import CHOICES

    *words, partial = re.split(r"\s+", event.text_until_cursor.lstrip().rpartition("\n")[2])
    if not words:
        return None
    magic, previous = words[0].lstrip("%"), words[-1]
    tools = magics.session.chat.tools.names()
    models = ["local", "local/smollm2-1.7b", "local/smollm2-135m", *(f"{p}/" for p in PROVIDERS)]
    parser = {"chat": lines.chat_parser, "ask": lines.ask_parser}.get(magic)
    if partial.startswith("-") and words[1:2] == ["mcp"]:
        options = mcp_command.parser().flags
    elif partial.startswith("-"):
        options = (parser() if parser else lines.tools_parser(words[0])).flags
    elif previous == "--protocol":
        options = list(PROTOCOLS)
    elif previous == "--choice":
        options = [*CHOICES, *tools]
    elif previous == "--tools" or words[1:2] in (["remove"], ["schema"]):
        options, partial = tools, partial.rpartition(",")[2]
    elif previous == "--model" or (magic, len(words)) == ("chat", 1):
        options = models
    elif words == ["%tools"]:
        options = list(COMMANDS)
    else:
        return None  # IPython's own names and paths are what is wanted.
    return [option for option in options if option.startswith(partial)] or None
