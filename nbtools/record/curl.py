"""A request as a command for any POSIX shell.

The command must survive a page, a clipboard and a terminal, and then send what the round sent:

- The body is a here-document, which unlike an argument may be of any size.
- It is broken into lines that a terminal can take. `curl --data` drops the line breaks again, and
  compact JSON has none of its own.
- Wherever the record hides a value, the command reads a variable.
"""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from nbtools import keys
from nbtools.util.urls import is_loopback

if TYPE_CHECKING:
    from nbtools.record.exchange import Exchange

# A terminal takes 4,096 bytes on a line, and a character has up to four. No line ends beside a
# space, which copying may trim. Nor does one start like the closing word, as dash can then lose a
# byte of it.
_LINE = re.compile(r".{1,1000}(?<! )(?![ J])|.{1,1000}")
# A page drops or changes these, and some would steer a terminal. They occur only inside JSON's
# strings, where an escape means the same.
_UNCOPYABLE = re.compile(r"[\x7f-\xa0\u2028-\u202e\u2066-\u2069\ufeff]")
_SPECIAL_UNQUOTED = re.compile(r"[\\$`]")
_HIDDEN_FIELD = re.compile(r"\[key hidden: (\w+)\]")


@dataclass(frozen=True)
class Command:
    """A shell command, and what it needs."""

    text: str
    variables: dict[str, str]
    """The variables that it reads, each with what it should hold."""


def hidden_field(path: str) -> str:
    """What stands for a secret at this path in `extra_body`. It names the secret's variable."""
    return f"[key hidden: {_variable_name('body', path)}]"


def command(exchange: Exchange) -> Command:
    return _Writer(exchange).command()


class _Writer:
    """Writes one command, and notes each variable that it uses."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._variables: dict[str, str] = {}

    def command(self) -> Command:
        lines = [f"curl -N {self._address()}"]
        headers = dict(self._exchange.headers)
        if "URL_LOGIN" in self._variables:
            # curl makes this header from the URL, as httpx did.
            del headers["authorization"]
        for name, value in headers.items():
            lines.append(f"-H {self._header(name, value)}")
        lines.append(f"--data @- {self._document()}")
        return Command(" \\\n  ".join(lines), self._variables)

    def _required(self, variable: str, meaning: str) -> str:
        """A variable's expansion, at which the shell stops and explains if it is not set."""
        self._variables[variable] = meaning
        return f"${{{variable}:?set it to {meaning}}}"

    def _address(self) -> str:
        url = self._exchange.url
        first, *pieces = url.split(keys.HIDDEN)
        words = shlex.quote(first)
        before = first
        for number, piece in enumerate(pieces, 1):
            words += f'"{self._url_variable(before, number)}"'
            if piece:
                words += shlex.quote(piece)
            before = piece
        if re.search(r"[\[\]{}]", "".join([first, *pieces])):
            words += " --globoff"
        if is_loopback(urlsplit(url.replace(keys.HIDDEN, "")).hostname or ""):
            # nbtools never goes through a proxy to reach this computer.
            words += " --noproxy '*'"
        return words

    def _url_variable(self, before: str, number: int) -> str:
        if before.endswith("://"):
            return self._required("URL_LOGIN", "the user:password of the URL")
        parameter = re.search(r"[?&]([\w.-]+)=$", before, re.ASCII)
        if parameter:
            name = parameter[1]
            return self._required(_variable_name("url", name), f"the value of {name} in the URL")
        return self._required(f"URL_PART_{number}", f"hidden part {number} of the URL")

    def _header(self, name: str, value: str) -> str:
        exchange = self._exchange
        if value == keys.HIDDEN_VALUE:
            variable = _variable_name("header", name)
            return f'"{name}: {self._required(variable, f"the value of the header {name}")}"'
        if not value.endswith(keys.HIDDEN):
            return shlex.quote(f"{name}: {value}")
        scheme = value.removesuffix(keys.HIDDEN)
        return f'"{name}: {scheme}{self._key(exchange)}"'

    def _key(self, exchange: Exchange) -> str:
        if exchange.key_file:
            return f"$(cat {shlex.quote(exchange.key_file(exchange.url))})"
        if exchange.key_command:
            return f"$({exchange.key_command})"
        if not exchange.key_is_in_variable:
            return self._required(exchange.key_variable, "the key that you gave nbtools")
        self._variables[exchange.key_variable] = "your key"
        return f"${exchange.key_variable}"

    def _document(self) -> str:
        body = _UNCOPYABLE.sub(_json_escape, self._exchange.text())
        # Only the head holds `extra_body`. A message may quote a request, stand-ins and all.
        secrets = _HIDDEN_FIELD.findall(self._exchange.body.head.decode())
        if not secrets:
            return "\n".join(["<<'JSON'", *_LINE.findall(body), "JSON"])

        lines = []
        for index, piece in enumerate(_HIDDEN_FIELD.split(body, maxsplit=len(secrets))):
            if index % 2 == 1:
                lines.append(self._required(piece, "that secret of extra_body"))
            else:
                lines += [_SPECIAL_UNQUOTED.sub(r"\\\g<0>", line) for line in _LINE.findall(piece)]
        return "\n".join(["<<JSON", *lines, "JSON"])


def _json_escape(character: re.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"


def _variable_name(kind: str, name: str) -> str:
    """Letters that a shell's names cannot have give way to their numbers, so names stay apart."""
    plain = re.sub(r"[^\x00-\x7f]", lambda letter: f"{ord(letter[0]):x}", name)
    return re.sub(r"\W", "_", f"{kind}_{plain}").upper()
