"""Where a server is and what it is given, checked before anything starts."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nbtools import keys
from nbtools.errors import ConfigError
from nbtools.util import urls
from nbtools.util.text import one_line
from nbtools.util.words import split_command

Command = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# The value of any other header is treated as a key, whatever the header is called.
_PUBLIC_HEADERS = ("accept", "content-type", "user-agent")
_URL_SCHEME = re.compile(r"\s*[A-Za-z][\w+.-]+://")


@dataclass(repr=False)
class Target:
    """An MCP server's URL and headers, or else the command and environment that start it.

    Two targets are equal if they name the same server, whatever it is given. There is no repr,
    because most of the fields may hold secrets.
    """

    label: str
    """The host or the program, which is safe to show. Arguments, paths and queries are not."""
    url: str = ""
    command: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict, compare=False)
    env: dict[str, str] = field(default_factory=dict, compare=False)
    secrets: list[str] = field(default_factory=list, compare=False)
    """The values to hide in whatever the server says, however short they are."""


def resolve(where: Command, headers: Mapping[str, str], env: Mapping[str, str]) -> Target:
    """Check what the user gave, and hide its secrets from now on."""
    words = _as_words(where)
    if not words:
        raise ConfigError("Name the MCP server: a command that starts it, or its URL.")
    values = [*headers.values(), *env.values()]
    if not all(isinstance(value, str) for value in values):
        raise ConfigError("Each value in headers and env must be a string.")

    if is_url(words[0]):
        if env:
            raise ConfigError("A server at a URL takes headers; env is for a command.")
        target = _at_url(words[0], headers)
    else:
        if headers:
            raise ConfigError("A command takes env; headers are for a server at a URL.")
        target = _from_command(words, env)

    for secret in target.secrets:
        keys.remember(secret)
    return target


def is_url(word: str) -> bool:
    """Whether a word was meant as a URL. It need not be a valid one."""
    return bool(_URL_SCHEME.match(word))


def split(line: str) -> list[str]:
    """The words of a line that names a server, which follows a shell's rules."""
    return split_command(line)


def _as_words(where: Command) -> list[str]:
    if isinstance(where, os.PathLike):
        return [os.fspath(where)]
    if not isinstance(where, str):
        return [os.fspath(word) for word in where]
    if is_url(where):
        return [where.strip()]
    return split(where)


def _at_url(url: str, headers: Mapping[str, str]) -> Target:
    parts = urls.split(url)
    if parts is None:
        raise ConfigError("An MCP server's URL looks like https://host/mcp.")
    checked = dict(urls.header(name, value) for name, value in headers.items())
    for name, value in checked.items():
        # A scheme such as "Bearer" is no part of the secret.
        secret = value.rpartition(" ")[2]
        if name not in _PUBLIC_HEADERS and keys.may_be_key(secret):
            keys.remember(secret)
    # What comes before an @ is a user's name and password.
    host = parts.netloc.rpartition("@")[2]
    return Target(host, url, headers=checked, secrets=urls.secrets(url, checked))


def _from_command(words: list[str], env: Mapping[str, str]) -> Target:
    program = words[0]
    assigned = re.match(r"(\w+)=", program)
    if assigned:
        raise ConfigError(f"No shell runs this command, so pass {assigned[1]} with --env or env=.")
    environment = {"PATH": _search_path(), **env}
    if not shutil.which(program, path=environment["PATH"]):
        raise _no_such_program(program)
    secrets = [value for name, value in env.items() if keys.is_secret(name, value)]
    return Target(os.path.basename(program), command=words, env=environment, secrets=secrets)


def _search_path() -> str:
    """PATH, with this interpreter's folder in front if it is missing.

    A kernel often runs without its environment activated, and `python` should still mean its own.
    """
    folders = os.get_exec_path()
    own_folder = os.path.dirname(sys.executable)
    if own_folder not in folders:
        folders = [own_folder, *folders]
    return os.pathsep.join(folders)


def _no_such_program(program: str) -> ConfigError:
    if os.path.isfile(program):
        fix = "Put its interpreter first, as in: python server.py"
    else:
        fix = "Install it, or give its path. A URL starts with http:// or https://."
    return ConfigError(f"There is no program {one_line(program, 80)}. {fix}")
