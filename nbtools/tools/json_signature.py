"""The signature of a tool that already has an OpenAI, Anthropic or MCP definition."""

import contextlib
import copy
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from nbtools.errors import ConfigError
from nbtools.record import Json
from nbtools.tools.binding import Bound, InvalidArgumentsError
from nbtools.tools.names import Names
from nbtools.util.text import one_line


class JsonSignature:
    def __init__(self, definition: Mapping[str, Any]) -> None:
        fields = definition.get("function", definition) if isinstance(definition, Mapping) else None
        if not isinstance(fields, Mapping) or not isinstance(fields.get("name"), str):
            raise ConfigError(
                "A tool's definition is a dict with a name, as OpenAI or Anthropic take it."
            )
        self.name: str = fields["name"]
        self.description = str(fields.get("description") or "")
        self.untyped: list[str] = []
        given = (
            fields.get("parameters")
            or fields.get("input_schema")
            or fields.get("inputSchema")
            or {}
        )
        if not isinstance(given, Mapping) or given.get("type", "object") != "object":
            raise ConfigError(
                f"The parameters of {self.name} must be a JSON Schema of type object."
            )
        self.full: Json = {"type": "object", "properties": {}} | copy.deepcopy(dict(given))
        self._validator = _validator(self.name, self.full)
        # Anthropic refuses these at the root. They are still checked before each call.
        self.schema = {k: v for k, v in self.full.items() if k not in ("oneOf", "anyOf", "allOf")}
        for key in ("oneOf", "anyOf", "allOf"):
            for member in filter(lambda m: isinstance(m, dict), self.full.get(key, ())):
                self.schema["properties"] = member.get("properties", {}) | self.schema["properties"]

    def bind(self, arguments: Json, names: Names) -> Bound:
        errors = itertools.islice(self._validator.iter_errors(arguments), 20)
        if problems := [(tuple(error.path), one_line(error.message, 300)) for error in errors]:
            raise InvalidArgumentsError(problems)
        values = copy.deepcopy(arguments)  # The function may change them; the record must not.
        for name, value in values.items():
            member = self.schema["properties"].get(name)
            if isinstance(member, dict) and member.get("type") == "integer":
                values[name] = int(value)  # JSON Schema counts 2.0 as an integer.
        return Bound(values, kwargs=values)


def _validator(name: str, schema: Json) -> Any:
    import jsonschema
    import referencing

    kind: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema, format_checker=None)
    except jsonschema.SchemaError as error:
        where = ".".join(map(str, error.path))
        raise ConfigError(
            f"The schema of {name} is not valid at {where}: {one_line(error.message)}"
        ) from None

    def pattern(*arguments: Any) -> Iterator[Any]:
        # Patterns are JavaScript's. One that Python cannot read, such as \p{L}, goes unchecked.
        with contextlib.suppress(re.error):
            yield from kind.VALIDATORS["pattern"](*arguments)

    extend: Any = jsonschema.validators.extend
    # An empty registry, or a $ref to a URL would be fetched.
    return extend(kind, {"pattern": pattern})(schema, registry=referencing.Registry())
