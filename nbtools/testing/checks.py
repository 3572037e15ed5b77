"""The checks that the protocols share. `where` is always a path into the request's body."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NoReturn

from .steps import Failure
from .wire import Json, as_object, dumps, loads

_NAME = re.compile(r"[a-zA-Z0-9_-]+")
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_KINDS = {str: "a string", int: "an integer", list: "an array", dict: "an object"}


class Refusal(Exception):
    """A request that the real API would not take."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def refuse(where: str, why: str) -> NoReturn:
    """Answer with a 400 that says what is wrong and where."""
    raise Refusal(Failure(400, f"{where}: {why}", param=where))


def parse(raw: bytes, strict: bool) -> Json:
    """A request's body, which must be a JSON object."""
    try:
        body = _load_strictly(raw) if strict else json.loads(raw.decode(errors="replace"))
    except UnicodeEncodeError:
        refuse("body", "not valid JSON: a string holds a lone surrogate")
    except (ValueError, RecursionError) as error:
        refuse("body", f"not valid JSON: {error}")
    if not isinstance(body, dict):
        refuse("body", "must be a JSON object")
    return body


def _load_strictly(raw: bytes) -> Any:
    value = loads(raw.decode())
    # Python parses a lone surrogate, and fails only on encoding it. That test is slow, so it runs
    # only if the body holds some surrogate.
    if _SURROGATE_ESCAPE.search(raw):
        dumps(value).encode()
    return value


def required(parent: Json, key: str, kind: type, where: str = "") -> Any:
    """A field that must be there with exactly this type, so that `true` is no integer."""
    value = parent.get(key)
    if type(value) is kind:
        return value
    path = f"{where}.{key}".lstrip(".")
    if key not in parent:
        refuse(path, "Field required")
    refuse(path, f"must be {_KINDS[kind]}")


def objects(items: Any, where: str) -> Iterator[tuple[str, Json]]:
    """Each object of a non-empty array, with its path."""
    if not isinstance(items, list) or not items:
        refuse(where, "must be a non-empty array")
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            refuse(f"{where}.{index}", "must be an object")
        yield f"{where}.{index}", item


def one_of(value: Any, allowed: Collection[str], where: str) -> str:
    """Return `value`, which must be among the allowed strings."""
    if not isinstance(value, str) or value not in allowed:
        refuse(where, f"must be one of {', '.join(allowed)}, not {value!r}")
    return value


def check_name(parent: Json, limit: int, where: str) -> str:
    """Return the name of a tool or a call, which must be legal and within `limit` characters."""
    name: str = required(parent, "name", str, where)
    if len(name) > limit or not _NAME.fullmatch(name):
        refuse(f"{where}.name", f"{name!r} does not match ^[a-zA-Z0-9_-]{{1,{limit}}}$")
    return name


def check_arguments(parent: Json, where: str) -> None:
    """Check a call's arguments, which OpenAI's protocols carry as JSON inside a string."""
    text = required(parent, "arguments", str, where)
    if as_object(text) is None:
        refuse(f"{where}.arguments", "must hold a JSON object")


def check_offer(body: Json, names: list[str], forced: str | None) -> None:
    """Check the tools' names against each other and against the choice."""
    for index, name in enumerate(names):
        if name in names[:index]:
            refuse(f"tools.{index}", f"Tool names must be unique, and {name!r} is not")
    if body.get("tool_choice") is not None and not names:
        refuse("tool_choice", "only allowed when tools are specified")
    if forced is not None and forced not in names:
        refuse("tool_choice", f"there is no tool named {forced!r}")


class Pairs:
    """Matches each call in a history with exactly one result.

    A protocol reports the calls and results in order. It calls `settle` wherever its rules allow
    no call to be left waiting, such as before the next user message.
    """

    def __init__(self, id_pattern: str) -> None:
        self._pattern = re.compile(id_pattern)
        self._seen: set[str] = set()
        # The path of each call that has no result yet, by its id.
        self._waiting: dict[str, str] = {}

    def call(self, parent: Json, key: str, where: str) -> None:
        """Note a call, whose id is `parent[key]`."""
        id = required(parent, key, str, where)
        if not self._pattern.fullmatch(id):
            refuse(f"{where}.{key}", f"id {id!r} does not match ^{self._pattern.pattern}$")
        if id in self._seen:
            refuse(f"{where}.{key}", f"call ids must be unique, and {id!r} is not")
        self._seen.add(id)
        self._waiting[id] = where

    def result(self, parent: Json, key: str, where: str) -> None:
        """Note a result, which answers the call whose id is `parent[key]`."""
        id = required(parent, key, str, where)
        if self._waiting.pop(id, None) is None:
            refuse(f"{where}.{key}", f"no call with id {id!r} is waiting for a result")

    def settle(self) -> None:
        """Require that every call so far has had its result."""
        for id, where in self._waiting.items():
            refuse(where, f"call {id!r} has no result immediately after it")
