"""What %tools mcp does.

Most of its line belongs to the server, so the line is split as a shell would split it. Only the
words that turn out to be nbtools' own flags get the forgiving treatment of other magics' lines.
"""

import re
from argparse import Namespace
from typing import Any, NamedTuple

from nbtools import keys
from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.mcp import target
from nbtools.notebook import lines
from nbtools.notebook.history import runs
from nbtools.tools.tool import Tool
from nbtools.util import env_file
from nbtools.util.text import one_line
from nbtools.util.words import starts_with_dash

_FLAGS_WITH_VALUES = ("--timeout", "--max-result", "--start-timeout", "--header", "--env", "--name")
_SWITCHES = ("--confirm", "--no-confirm", "--parallel", "--serial")
_HEADER = re.compile(r"(?P<name>[^:=]+)[:=]\s*(?P<value>\S.*)", re.DOTALL)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")
# ${NAME} or $NAME, or $$ for a dollar sign.
_REFERENCE = re.compile(r"\$\$|\$\{(?P<braced>\w+)\}|\$(?P<bare>[A-Za-z_]\w*)")


class Connected(NamedTuple):
    """The tools that a server added, and notes for the user."""

    tools: list[Tool]
    notes: list[str]


class _Owner(NamedTuple):
    """The line that added a server, and the run of the cell in which it stood."""

    cell: str | None
    run: str | None
    line: str


def parser() -> lines.Parser:
    # The flags are those of the cell magic, which takes no names, but errors name the line magic.
    made = lines.tools_parser("%%tools")
    made.prog = "%tools"
    made.flag("--start-timeout", type=lines.number)
    made.flag("--header", action="append", default=[])
    made.flag("--env", action="append", default=[])
    made.flag("--name")
    return made


def connect(shell: Any, chat: Chat, line: str) -> Connected:
    """Add the server that `line` names, which is all that follows `%tools mcp`."""
    options, where = _read(target.split(line))
    if not where:
        raise ConfigError("Name the server: %tools mcp python server.py, or %tools mcp URL")
    if target.is_url(where[0]):
        where = [_expanded(where[0], secret=True)]
    headers = dict(map(_header, options.header))
    env = dict(map(_variable, options.env))

    running = runs.current()
    stopped = _stop_edited(chat, running)
    # The default limit is the toolbox's, so one is passed only if it was given.
    limit = {}
    if options.start_timeout is not None:
        limit["start_timeout"] = options.start_timeout
    server = chat.tools.mcp(
        where,
        headers,
        env,
        confirm=options.confirm is not False,
        parallel=options.parallel,
        timeout=options.timeout,
        max_result=options.max_result,
        name=options.name,
        **limit,
    )
    server.owner = _Owner(running.cell, running.id, line.strip())

    origin = f"From the MCP server {server.name}; %tools remove {server.name} stops it."
    return Connected(server.tools, [origin, *server.notes, *_misplaced_switches(where), *stopped])


def _read(words: list[str]) -> tuple[Namespace, list[str]]:
    """nbtools' options, and the command or URL of the server.

    Our flags come before a command, since all that follows its first word is the server's. A URL
    is a single word, so they may be on either side of it. A lone -- ends our flags.
    """
    flags, rest = _leading_flags(words, double_dash_ends=True)
    if not rest or not target.is_url(rest[0]):
        if rest[:1] == ["--"]:
            rest = rest[1:]
        return parser().read(flags), rest

    url = rest[0]
    later_flags, strays = _leading_flags(rest[1:], double_dash_ends=False)
    if strays:
        # The words are not repeated: they may be the rest of a header, and so hold a key.
        raise ConfigError(
            'Only flags may follow the URL. Quote a header: --header "Name: $VARIABLE"'
        )
    return parser().read(flags + later_flags), [url]


def _leading_flags(words: list[str], double_dash_ends: bool) -> tuple[list[str], list[str]]:
    """The flags at the start of `words`, each joined to its value, and the words after them."""
    flags = []
    rest = list(words)
    while rest and starts_with_dash(rest[0]):
        if double_dash_ends and rest[0] == "--":
            break
        typed_name, equals, value = rest.pop(0).partition("=")
        # Only the name is respelled. The value has been through the shell's rules already.
        name = lines.split(typed_name)[0]
        if name in _FLAGS_WITH_VALUES and not equals and rest:
            flags.append(f"{name}={rest.pop(0)}")
        else:
            flags.append(name + equals + value)
    return flags, rest


def _misplaced_switches(command: list[str]) -> list[str]:
    """A note for each of our switches that stands where only the server sees it."""
    return [
        f"{word} went to the server; to mean nbtools' flag, put it before the command."
        for word in command
        if word in _SWITCHES
    ]


def _header(given: str) -> tuple[str, str]:
    """The name and the value in one --header."""
    match = _HEADER.fullmatch(given)
    if not match:
        raise ConfigError('Write a header in quotes: --header "Authorization: Bearer $TOKEN"')
    return match["name"], _expanded(match["value"], secret=True)


def _variable(given: str) -> tuple[str, str]:
    """The name and the value in one --env. A name alone passes on this process's own variable."""
    name, equals, value = given.partition("=")
    if not _VARIABLE_NAME.fullmatch(name):
        raise ConfigError("Write a variable as --env NAME, --env NAME=value or --env NAME=$OTHER")
    if not equals:
        value = f"${name}"
    return name, _expanded(value, secret=False)


def _expanded(text: str, secret: bool) -> str:
    """Put in the environment variables that `text` refers to.

    A variable's value is hidden from now on if its name says that it is a key. With `secret`,
    it is enough that the value looks like one.
    """

    def replace(reference: re.Match[str]) -> str:
        if reference[0] == "$$":
            return "$"
        name = reference["braced"] or reference["bare"]
        value = env_file.variable(name)
        if not value:
            raise _not_set(name)
        if keys.is_secret(name, value) or (secret and keys.may_be_key(value)):
            keys.remember(value)
        return value

    return _REFERENCE.sub(replace, text)


def _not_set(name: str) -> ConfigError:
    # A key that was pasted where its variable's name belongs must not be repeated.
    may_be_key = len(name) >= keys.LONG and not name.isupper()
    shown = "named here" if may_be_key else one_line(name, 60)
    return ConfigError(f"The environment variable {shown} is not set, nor is it in a .env file.")


def _stop_edited(chat: Chat, running: runs.Run) -> list[str]:
    """Stop the servers that an earlier run of this cell added from a line that it no longer has."""
    notes = []
    for server in chat.tools.servers:
        owner = server.owner
        if _is_earlier_run(owner, running) and not _has_line(running.source, owner.line):
            server.close()
            notes.append(f"Stopped the server that this cell added before ({server.name}).")
    return notes


def _is_earlier_run(owner: _Owner | None, running: runs.Run) -> bool:
    # A server that Python code added has no owner, and a cell with no id cannot be recognised.
    if owner is None or not running.cell:
        return False
    return owner.cell == running.cell and owner.run != running.id


def _has_line(source: str, line: str) -> bool:
    """Whether a cell has a `%tools mcp` that is followed by `line`."""
    pattern = rf"^\s*%tools\s+\S+\s+{re.escape(line)}\s*$"
    return bool(re.search(pattern, source, re.MULTILINE))
