"""The signature through which a model hands over structured output."""

from typing import Any

from nbtools.errors import ConfigError
from nbtools.record import Json
from nbtools.tools import adapters, annotations, user_code
from nbtools.tools.binding import Bound, InvalidArgumentsError, Problem
from nbtools.tools.names import Names
from nbtools.tools.portable import portable
from nbtools.tools.reading import Reading
from nbtools.tools.schema import object_schema, tighten
from nbtools.tools.validation import Adapted, validate
from nbtools.util.text import one_line

# A tool's arguments are always an object, so a list or a number goes under this key.
_WRAPPER_KEY = "value"


class TypeSignature:
    """Arguments that together are one value of a type, which the function gets by position."""

    def __init__(self, kind: Any) -> None:
        self._adapted = _adapt(kind)
        shared: Json = {}
        schema = tighten(self._adapted.schema, shared)
        self.description: str = schema.pop("description", "")
        self.untyped: list[str] = []
        self.runs_user_code = user_code.in_annotation(kind)
        self._wrapped = "properties" not in schema
        if self._wrapped:
            schema = object_schema({_WRAPPER_KEY: schema}, [_WRAPPER_KEY])
        if shared:
            schema["$defs"] = shared
        self.schema = portable(schema)

    def bind(self, arguments: Json, names: Names) -> Bound:
        """Raises InvalidArgumentsError."""
        value = validate(self._adapted, self._unwrapped(arguments), Reading(names))
        return Bound({}, args=[value])

    def _unwrapped(self, arguments: Json) -> Any:
        if not self._wrapped:
            return arguments
        words = f"there is no such key (the only key is {_WRAPPER_KEY})"
        problems = [Problem((key,), words) for key in arguments if key != _WRAPPER_KEY]
        if _WRAPPER_KEY not in arguments:
            problems.append(Problem.missing(_WRAPPER_KEY))
        if problems:
            raise InvalidArgumentsError(problems)
        return arguments[_WRAPPER_KEY]


def _adapt(kind: Any) -> Adapted:
    """An answer must be JSON throughout, so no part of it may be an object's name."""
    try:
        return adapters.adapt(kind, annotations.module_namespace(kind), by_name=False)
    except Exception as error:
        first_sentence = str(error).partition(". ")[0]
        raise ConfigError(
            "The schema must be a pydantic model, a dataclass or a TypedDict "
            f"with JSON fields: {one_line(first_sentence, 200)}."
        ) from None
