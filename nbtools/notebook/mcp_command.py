"""What %tools mcp does. The line is split here, since most of it belongs to the server."""

import os
import re
from argparse import Namespace
from typing import Any

from nbtools import keys
from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.mcp import target
from nbtools.notebook import cells, lines
from nbtools.tools.tool import Tool
from nbtools.util.text import one_line

_VALUED = ("--timeout", "--start-timeout", "--header", "--env", "--name")
_SWITCHES = ("--confirm", "--no-confirm", "--parallel", "--serial")
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)\}|\$([A-Za-z_]\w*)")


def parser() -> lines.Parser:
    made = lines.tools_parser("%%tools")
    made.prog = "%tools"
    made.flag("--start-timeout", type=lines.number)
    made.flag("--header", action="append", default=[])
    made.flag("--env", action="append", default=[])
    made.flag("--name")
    return made


def connect(shell: Any, chat: Chat, line: str) -> tuple[list[Tool], list[str]]:
    """The tools that were added, and notes for the user."""
    options, words = _read(target.split(line))
    if not words:
        raise ConfigError("Name the server: %tools mcp python server.py, or %tools mcp URL")
    if target.is_url(words[0]):
        words = [_expanded(words[0], secret=True)]
    headers, env = dict(map(_header, options.header)), dict(map(_variable, options.env))
    notes = [
        f"{word} went to the server; to mean nbtools' flag, put it before the command."
        for word in words
        if word in _SWITCHES
    ]
    cell, run = cells.identity()
    notes += _stop_edited(chat, cell, run, shell._nbtools.raw_cell)
    limit = {} if options.start_timeout is None else {"start_timeout": options.start_timeout}
    server = chat.tools.mcp(
        words, headers, env, options.confirm is not False, options.parallel, options.timeout,
        name=options.name, **limit,
    )  # fmt: skip
    server.owner = cell, run, line.strip()
    stopping = f"From the MCP server {server.name}; %tools remove {server.name} stops it."
    return server.tools, [stopping, *server.notes, *notes]


def _read(words: list[str]) -> tuple[Namespace, list[str]]:
    """Our flags come before a command, and on either side of a URL."""
    ours: list[str] = []
    where: list[str] = []
    while words:
        word = words.pop(0)
        if word == "--" and not where:
            where = words
            break
        if word.startswith(("-", "－", "—", "–")):
            flag, equals, value = word.partition("=")
            flag = lines.split(flag)[0]
            if flag in _VALUED and not equals and words:
                equals, value = "=", words.pop(0)
            ours.append(flag + equals + value)
        elif where:
            # The words are not repeated: they may be the rest of a header.
            raise ConfigError(
                'Only flags may follow the URL. Quote a header: --header "Name: $VARIABLE"'
            )
        elif target.is_url(word):
            where = [word]
        else:
            where = [word, *words]
            break
    return parser().read(ours), where


def _header(given: str) -> tuple[str, str]:
    match = re.fullmatch(r"([^:=]+)[:=]\s*(\S.*)", given, re.DOTALL)
    if not match:
        raise ConfigError('Write a header in quotes: --header "Authorization: Bearer $TOKEN"')
    return match[1], _expanded(match[2], secret=True)


def _variable(given: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ConfigError("Write a variable as --env NAME, --env NAME=value or --env NAME=$OTHER")
    return name, _expanded(value if equals else f"${name}", secret=False)


def _expanded(text: str, secret: bool) -> str:
    def value(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return "$"
        if not (found := os.environ.get(name, "").strip()):
            # A key pasted where its variable's name belongs must not be repeated.
            shown = one_line(name, 60) if name.isupper() or len(name) < keys.LONG else "named here"
            raise ConfigError(f"The environment variable {shown} is not set.")
        if secret or keys.suggests_secret(name):
            keys.remember(found)
        return found

    return _VARIABLE.sub(value, text)


def _stop_edited(chat: Chat, cell: str | None, run: str | None, source: str) -> list[str]:
    """Stop the servers that an earlier run of this cell added from a line that it no longer has."""
    notes = []
    for server in chat.tools.servers:
        was_cell, was_run, line = server.owner or (None, None, "")
        still_there = re.search(rf"^\s*%tools\s+\S+\s+{re.escape(line)}\s*$", source, re.MULTILINE)
        if cell and was_cell == cell and was_run != run and not still_there:
            server.close()
            notes.append(f"Stopped the server that this cell added before ({server.name}).")
    return notes
