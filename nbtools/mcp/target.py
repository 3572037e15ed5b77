"""Where a server is and what it is given, checked before anything starts."""

import io
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from nbtools import keys
from nbtools.errors import ConfigError
from nbtools.util import urls
from nbtools.util.text import one_line

Command = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_OPEN_HEADERS = ("accept", "content-type", "user-agent")


@dataclass(repr=False)
class Target:
    label: str
    """Safe to show: arguments, and a URL's path and query, may hold secrets."""
    url: str = ""
    command: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict, compare=False)
    env: dict[str, str] = field(default_factory=dict, compare=False)
    secrets: list[str] = field(default_factory=list, compare=False)

    @property
    def on_loopback(self) -> bool:
        return urls.is_loopback(urlsplit(self.url).hostname or "")


def resolve(where: Command, headers: Mapping[str, str], env: Mapping[str, str]) -> Target:
    if isinstance(where, str):
        words = [where.strip()] if is_url(where) else split(where)
    else:
        words = [os.fspath(word) for word in ([where] if isinstance(where, os.PathLike) else where)]
    if not words:
        raise ConfigError("Name the MCP server: a command that starts it, or its URL.")
    if not all(isinstance(value, str) for value in (*headers.values(), *env.values())):
        raise ConfigError("Each value in headers and env must be a string.")
    if is_url(words[0]) and env:
        raise ConfigError("A server at a URL takes headers; env is for a command.")
    if not is_url(words[0]) and headers:
        raise ConfigError("A command takes env; headers are for a server at a URL.")
    target = _at_url(words[0], headers) if is_url(words[0]) else _from_command(words, env)
    for secret in target.secrets:
        keys.remember(secret)
    return target


def is_url(word: str) -> bool:
    return bool(re.match(r"\s*[A-Za-z][\w+.-]+://", word))


def split(line: str) -> list[str]:
    """Words as a shell would find them, with `~/` as the only expansion."""
    source = io.StringIO(line)
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if sys.platform == "win32" else "\\"
    words = []
    while (rest := line[source.tell() :].lstrip()) and not rest.startswith("#"):
        try:
            word = lexer.get_token() or ""
        except ValueError:
            raise ConfigError("A quotation mark in this command is never closed.") from None
        words.append(os.path.expanduser(word) if rest.startswith("~/") else word)
    return words


def _at_url(url: str, headers: Mapping[str, str]) -> Target:
    if (parts := urls.split(url)) is None:
        raise ConfigError("An MCP server's URL looks like https://host/mcp.")
    checked = dict(urls.header(*pair) for pair in headers.items())
    for name in checked.keys() - _OPEN_HEADERS:
        keys.remember(checked[name])
    label = parts.netloc.rpartition("@")[2]
    return Target(label, url, headers=checked, secrets=urls.secrets(url, checked))


def _from_command(words: list[str], env: Mapping[str, str]) -> Target:
    if assigned := re.match(r"(\w+)=", words[0]):
        raise ConfigError(f"No shell runs this command, so pass {assigned[1]} with --env or env=.")
    # A kernel often runs without its environment activated, and `python` should still mean its own.
    folders, own = os.get_exec_path(), os.path.dirname(sys.executable)
    given = {"PATH": os.pathsep.join(folders if own in folders else [own, *folders]), **env}
    if not shutil.which(words[0], path=given["PATH"]):
        fix = (
            "Put its interpreter first, as in: python server.py"
            if os.path.isfile(words[0])
            else "Install it, or give its path. A URL starts with http:// or https://."
        )
        raise ConfigError(f"There is no program {one_line(words[0], 80)}. {fix}")
    secrets = [value for name, value in env.items() if keys.suggests_secret(name)]
    return Target(os.path.basename(words[0]), command=words, env=given, secrets=secrets)
