"""Checks that run inside pydantic's validation, where a shape cannot see from outside.

A shape reads a value before pydantic starts, which is too early in two places:

- A `before` or `wrap` validator of the user's hands on a value of its own making.
- Members of a set, or keys of a dict, may become equal only once they are built.

`core_shapes` notes each such node of a core schema. A copy of the schema then gets a guard at each
of them, and is compiled in the place of the original. Most annotations have no such node.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, ValuesView
from typing import Any

from pydantic_core import (
    InitErrorDetails,
    PydanticCustomError,
    SchemaValidator,
    ValidationError,
    core_schema,
)

from nbtools.record import Json
from nbtools.tools.binding import InvalidArgumentsError, Problem
from nbtools.tools.reading import Reading, Shape

Guard = Callable[[Json], Any]
"""Makes the guarded form of a node."""

# These hold the user's own data, or are of no use in validation.
_NOT_SCHEMAS = ("default", "metadata", "serialization", "expected", "members")
_COMPILING = threading.Lock()


def behind_validator(shape: Shape, node: Json) -> Json:
    """The node of a validator, with all that it hands on read as `shape`."""
    read = functools.partial(_read_handed_on, shape)
    return node | {"schema": core_schema.no_info_before_validator_function(read, node["schema"])}


def _read_handed_on(shape: Shape, value: object) -> object:
    if isinstance(value, Iterator | ValuesView) and shape.wants([]):
        value = list(value)
    # Text may still be as the model wrote it, with a list or a dict inside.
    reading = Reading(None, is_written=isinstance(value, str))
    try:
        return shape.read(value, reading)
    except InvalidArgumentsError as error:
        # A union, and a `wrap` validator that catches errors, know only pydantic's own kind.
        details = list(map(_details, error.problems))
        raise ValidationError.from_exception_data("arguments", details) from None


def _details(problem: Problem) -> InitErrorDetails:
    kind = PydanticCustomError("no_reading", "{words}", {"words": problem.message})
    return {"type": kind, "loc": tuple(map(str, problem.path)), "input": None}


def against_merging(node: Json) -> Any:
    """The node of a set or a dict, which refuses to come out smaller than it went in."""
    reference = node.pop("ref", None)
    return core_schema.no_info_wrap_validator_function(_build_whole, node, ref=reference)


def _build_whole(given: Any, build: Callable[[Any], Any]) -> object:
    built = build(given)
    if len(built) < len(given):
        parts = "keys" if isinstance(given, dict) else "items"
        raise ValueError(f"should have no repeats, but two of its {parts} are equal once converted")
    return built


def compile_guarded(schema: Any, guards: dict[int, Guard]) -> SchemaValidator:
    """A validator for the schema, given the guard for each node by the node's id."""
    classes: set[Any] = set()
    guarded = _copied(schema, guards, classes)
    with _COMPILING, _as_incomplete(classes):
        return SchemaValidator(guarded)


def _copied(part: Any, guards: dict[int, Guard], classes: set[Any]) -> Any:
    """A guarded copy of any part of a schema. The classes in it are added to `classes`."""
    if type(part) in (list, tuple):
        return type(part)(_copied(item, guards, classes) for item in part)
    if not isinstance(part, dict):
        return part
    # A dict that is no node is a table of fields or of choices, whose keys may be anything.
    is_node = isinstance(part.get("type"), str)
    copy = dict(part)
    for key in part.keys() - (_NOT_SCHEMAS if is_node else ()):
        copy[key] = _copied(part[key], guards, classes)
    if is_node and "cls" in part:
        classes.add(part["cls"])
    guard = guards.get(id(part))
    return guard(copy) if guard else copy


@contextlib.contextmanager
def _as_incomplete(classes: set[Any]) -> Iterator[None]:
    """pydantic would ignore the copy for a class that is complete, and use its own validator."""
    complete = [kind for kind in classes if vars(kind).get("__pydantic_complete__")]
    for kind in complete:
        kind.__pydantic_complete__ = False
    try:
        yield
    finally:
        for kind in complete:
            kind.__pydantic_complete__ = True
