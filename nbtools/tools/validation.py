"""Run a pydantic validator on what a model wrote, and put its complaints into words."""

import contextlib
from typing import Any, NamedTuple

from pydantic_core import ErrorDetails, ValidationError, from_json, to_json

from nbtools.record import Json
from nbtools.tools.binding import MOST_PROBLEMS, Problem
from nbtools.tools.names import Names


class Adapted(NamedTuple):
    """What was made of an annotation. Tools may share one, so it must not be changed."""

    validator: Any
    schema: Json
    asks_for_a_name: bool = False
    """The schema's description tells the model to give an object's name, and must be kept."""


def validate(validator: Any, value: Any, names: Names) -> object:
    """The value, converted to the validator's type. Raises ValidationError.

    Some servers encode a nested list or object as a string, so a refused string is decoded and
    tried once more. One that is accepted is never decoded, so a `str` always gets its text.
    """
    try:
        return _validate_as_json(validator, value, names)
    except ValidationError as error:
        repaired = _with_refused_strings_decoded(value, error)
        if repaired == value:
            raise
    return _validate_as_json(validator, repaired, names)


def _validate_as_json(validator: Any, value: Any, names: Names) -> object:
    """In JSON mode, even a strict type takes a string for a date and a list for a tuple."""
    return validator.validate_json(to_json(value), context=names)


def _with_refused_strings_decoded(value: Any, error: ValidationError) -> Any:
    if not isinstance(value, dict):
        return _decoded(value)
    refused = {details["loc"][0] for details in error.errors() if details["loc"]}
    repaired = dict(value)
    for key in refused.intersection(value):
        repaired[key] = _decoded(value[key])
    return repaired


def _decoded(value: Any) -> Any:
    """The list or the object that a string holds as JSON, or else the value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return from_json(value)
    return value


def problems_of(error: ValueError, *path: str) -> list[Problem]:
    """What an error says is wrong with the value at `path`."""
    if not isinstance(error, ValidationError):
        return [Problem(path, str(error))]
    complaints = error.errors(include_url=False)[:MOST_PROBLEMS]
    return [_problem(details, path) for details in complaints]


def _problem(details: ErrorDetails, path: tuple[str, ...]) -> Problem:
    # Among the keys, pydantic lists the member of a union that it tried, such as `list[int]`.
    steps = [step for step in details["loc"] if "[" not in str(step)]
    message = details["msg"].removeprefix("Value error, ")
    return Problem((*path, *steps), message)
