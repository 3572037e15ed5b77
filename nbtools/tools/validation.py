"""Read what a model wrote as an annotated type, and have pydantic check and build the value."""

from typing import Any, NamedTuple

from pydantic_core import ErrorDetails, ValidationError, to_json

from nbtools.record import Json
from nbtools.tools import originals
from nbtools.tools.binding import MOST_PROBLEMS, InvalidArgumentsError, Problem
from nbtools.tools.reading import Reading, Shape


class Adapted(NamedTuple):
    """What was made of an annotation. Tools may share one, so it must not be changed."""

    shape: Shape
    schema: Json
    validator: Any = None
    """None if the shape alone makes the finished value."""
    extra: str | None = None
    """Overrules what each class does with unknown keys."""
    needs_json: bool = False


def validate(adapted: Adapted, written: object, reading: Reading) -> object:
    """The value that the function gets. Raises InvalidArgumentsError."""
    read = reading.read(adapted.shape, written)
    try:
        validated = _built(adapted, read, reading)
    except ValidationError as error:
        complaints = error.errors(include_url=False, include_input=False)[:MOST_PROBLEMS]
        raise InvalidArgumentsError(list(map(_problem, complaints))) from None
    return originals.restored(read, validated, reading)


def _built(adapted: Adapted, read: object, reading: Reading) -> object:
    if adapted.validator is None:
        return read
    # The shape has seen to strictness. pydantic's own would refuse a string for a date here.
    options = {"strict": False, "extra": adapted.extra}
    if adapted.needs_json and not reading.taken:
        return adapted.validator.validate_json(to_json(read), **options)
    return adapted.validator.validate_python(read, **options)


def _problem(details: ErrorDetails) -> Problem:
    # Among the keys, pydantic lists the member of a union that it tried, such as `list[int]`.
    steps = [step for step in details["loc"] if "[" not in str(step)]
    return Problem(tuple(steps), details["msg"].removeprefix("Value error, "))
