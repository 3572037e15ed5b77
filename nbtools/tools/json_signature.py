"""The signature of a tool that already has an OpenAI, Anthropic or MCP definition."""

import contextlib
import copy
import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from nbtools.errors import ConfigError
from nbtools.record import Json
from nbtools.tools.binding import MOST_PROBLEMS, Bound, InvalidArgumentsError, Problem
from nbtools.tools.names import Names
from nbtools.tools.portable import portable
from nbtools.tools.shown_schema import shown_schema
from nbtools.util.text import one_line

if TYPE_CHECKING:
    from nbtools.tools.reading import Shape

# Where OpenAI, Anthropic and MCP keep the schema.
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
# jsonschema quotes the whole of a bad value in its message.
_MESSAGE_CHARACTERS = 300
_NEWER_KEYWORDS = ("const", "contains", "propertyNames", "if", "dependentRequired", "prefixItems")


class JsonSignature:
    """Arguments that are checked against a JSON Schema, and passed on as keywords."""

    def __init__(self, definition: Mapping[str, Any]) -> None:
        fields = _fields(definition)
        self.name: str = fields["name"]
        self.description = str(fields.get("description") or "")
        self.untyped: list[str] = []
        self.runs_user_code = False
        self.full = _parameters(fields)
        """The schema that calls are checked against. The model sees `schema`."""
        self._validator = _validator(self.name, self.full)
        try:
            self.schema = portable(shown_schema(self.full))
        except (TypeError, AttributeError):
            # A reference can lead to a place that no draft checks.
            raise ConfigError(f"A $ref in the schema of {self.name} leads to no schema.") from None

    @functools.cached_property
    def _shape(self) -> "Shape":
        """A server may list a thousand tools, of which few are ever called."""
        from nbtools.tools import json_shapes

        return json_shapes.compile_arguments(self.full)

    def bind(self, arguments: Json, names: Names) -> Bound:
        """Raises InvalidArgumentsError."""
        # Every chat imports this module, and most have no such tool.
        from nbtools.tools import originals
        from nbtools.tools.reading import Reading

        reading = Reading(names)
        values: Any = reading.read(self._shape, arguments)
        errors = itertools.islice(self._validator.iter_errors(values), MOST_PROBLEMS)
        problems = [_problem(error) for error in errors]
        if problems:
            raise InvalidArgumentsError(problems)
        originals.restored(values, values, reading)
        return Bound(values, kwargs=values)


def _fields(definition: object) -> Mapping[str, Any]:
    """The part of a definition that holds its name. Chat Completions nests it under `function`."""
    fields = definition
    if isinstance(definition, Mapping):
        fields = definition.get("function", definition)
    if not isinstance(fields, Mapping) or not isinstance(fields.get("name"), str):
        raise ConfigError(
            "A tool's definition is a dict with a name, as OpenAI or Anthropic take it."
        )
    return fields


def _parameters(fields: Mapping[str, Any]) -> Json:
    """A copy of the definition's schema, which always has a type and properties."""
    given: object = next((fields[key] for key in _SCHEMA_KEYS if fields.get(key)), {})
    if not isinstance(given, Mapping) or given.get("type", "object") != "object":
        raise ConfigError(
            f"The parameters of {fields['name']} must be a JSON Schema of type object."
        )
    return {"type": "object", "properties": {}} | copy.deepcopy(dict(given))


def _problem(error: Any) -> Problem:
    message = error.message
    if len(message) > _MESSAGE_CHARACTERS:
        # The cause comes after the value, where it would be cut off.
        message = message.replace(repr(error.instance), "this", 1)
    return Problem(tuple(error.path), one_line(message, _MESSAGE_CHARACTERS))


def _draft_of(name: str, schema: Json) -> Any:
    """The draft that the schema names, or else the newest in which it is valid."""
    import jsonschema

    named = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    drafts: list[Any] = [named, jsonschema.Draft7Validator, jsonschema.Draft4Validator]
    errors = []
    for draft in drafts:
        try:
            draft.check_schema(schema, format_checker=None)
            # The older drafts do not know `$defs`, and would let anything pass there.
            if draft is not named:
                draft.check_schema({"definitions": schema.get("$defs", {})}, format_checker=None)
        except jsonschema.SchemaError as error:
            errors.append(error)
        else:
            return draft
    where = ".".join(map(str, errors[0].path))
    raise ConfigError(
        f"The schema of {name} is not valid at {where}: {one_line(errors[0].message)}"
    )


def _validator(name: str, schema: Json) -> Any:
    """A validator for the schema's own draft. Raises ConfigError if the schema is not valid."""
    import jsonschema
    import referencing

    draft = _draft_of(name, schema)

    def check_pattern(*arguments: Any) -> Iterator[Any]:
        # Patterns are JavaScript's. One that Python cannot read, such as \p{L}, goes unchecked.
        with contextlib.suppress(re.error):
            yield from draft.VALIDATORS["pattern"](*arguments)

    def check_multiple(validator: Any, step: Any, value: Any, parent: Json) -> Iterator[Any]:
        # In binary, 19.99 is no multiple of 0.01.
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")

    extend: Any = jsonschema.validators.extend
    checks = {"pattern": check_pattern, "multipleOf": check_multiple}
    # A schema with one old spelling may use newer keywords too, and those still count.
    newest = jsonschema.Draft202012Validator.VALIDATORS
    checks |= {key: newest[key] for key in _NEWER_KEYWORDS if key not in draft.VALIDATORS}
    lenient_draft = extend(draft, checks)
    # The registry is empty because the default one would fetch a $ref that is a URL.
    return lenient_draft(schema, registry=referencing.Registry())
