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
    raise Refusal(Failure(400, f"{where}: {why}", param=where))


def parse(raw: bytes, strict: bool) -> Json:
    try:
        body = loads(raw.decode()) if strict else json.loads(raw.decode(errors="replace"))
        if strict and _SURROGATE_ESCAPE.search(raw):
            dumps(body).encode()
    except UnicodeEncodeError:
        refuse("body", "not valid JSON: a string holds a lone surrogate")
    except (ValueError, RecursionError) as error:
        refuse("body", f"not valid JSON: {error}")
    if not isinstance(body, dict):
        refuse("body", "must be a JSON object")
    return body


def required(parent: Json, key: str, kind: type, where: str = "") -> Any:
    value = parent.get(key)
    if type(value) is not kind:
        why = f"must be {_KINDS[kind]}" if key in parent else "Field required"
        refuse(f"{where}.{key}".lstrip("."), why)
    return value


def objects(items: Any, where: str) -> Iterator[tuple[str, Json]]:
    """Each object of a non-empty array, with its path."""
    if not isinstance(items, list) or not items:
        refuse(where, "must be a non-empty array")
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            refuse(f"{where}.{index}", "must be an object")
        yield f"{where}.{index}", item


def one_of(value: Any, allowed: Collection[str], where: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        refuse(where, f"must be one of {', '.join(allowed)}, not {value!r}")
    return value


def check_name(parent: Json, limit: int, where: str) -> str:
    name: str = required(parent, "name", str, where)
    if len(name) > limit or not _NAME.fullmatch(name):
        refuse(f"{where}.name", f"{name!r} does not match ^[a-zA-Z0-9_-]{{1,{limit}}}$")
    return name


def check_arguments(parent: Json, where: str) -> None:
    if as_object(required(parent, "arguments", str, where)) is None:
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
    """Matches each call in a history with exactly one result."""

    def __init__(self, id_pattern: str) -> None:
        self._pattern = re.compile(id_pattern)
        self._seen: set[str] = set()
        self._waiting: dict[str, str] = {}

    def call(self, parent: Json, key: str, where: str) -> None:
        id = required(parent, key, str, where)
        if not self._pattern.fullmatch(id):
            refuse(f"{where}.{key}", f"id {id!r} does not match ^{self._pattern.pattern}$")
        if id in self._seen:
            refuse(f"{where}.{key}", f"call ids must be unique, and {id!r} is not")
        self._seen.add(id)
        self._waiting[id] = where

    def result(self, parent: Json, key: str, where: str) -> None:
        id = required(parent, key, str, where)
        if self._waiting.pop(id, None) is None:
            refuse(f"{where}.{key}", f"no call with id {id!r} is waiting for a result")

    def settle(self) -> None:
        """Require that every call so far has had its result."""
        for id, where in self._waiting.items():
            refuse(where, f"call {id!r} has no result immediately after it")
