"""The schema that a model is shown agrees with the call on keys that are not listed."""

import dataclasses
import json
from typing import Literal, TypedDict

import jsonschema
import pydantic
import pytest
from binding import annotated, bound, from_schema

from nbtools.running.validation import InvalidCallError
from nbtools.tools.tool import answer_tool


@dataclasses.dataclass
class Data:
    a: int


class Typed(TypedDict):
    a: int


class Model(pydantic.BaseModel):
    a: int


class Open(Model, extra="allow"): ...


@pydantic.dataclasses.dataclass(config={"extra": "allow"})
class OpenData:
    a: int


LISTED = {"type": "object", "properties": {"a": {"type": "integer"}}}
REFERENCE = {"$ref": "#/$defs/A"}
DEFINED = {"$defs": {"A": LISTED}}
EXTENDED = {"properties": {"z": {}}}


def is_accepted(made, arguments):
    try:
        bound(made, json.dumps(arguments))
    except InvalidCallError:
        return False
    return True


@pytest.mark.parametrize(
    "made",
    [
        *map(annotated, [Data, Typed, Model, Open, OpenData, Model | None, dict[str, int]]),
        from_schema(LISTED),
        from_schema(LISTED | {"additionalProperties": True}),
        from_schema(LISTED | {"required": ["z"]}),
        from_schema({"type": "object"}),
        from_schema({"anyOf": [LISTED, {"type": "null"}]}),
        from_schema(REFERENCE, **DEFINED),
        from_schema(REFERENCE | EXTENDED, **DEFINED),
        from_schema({"allOf": [REFERENCE, EXTENDED]}, **DEFINED),
        from_schema(LISTED | {"anyOf": [EXTENDED]}),
    ],
)
@pytest.mark.parametrize(
    "arguments", [{"x": {"a": 1}}, {"x": {"a": 1, "z": 2}}, {"x": {"a": 1}, "z": 2}]
)
def test_a_key_is_allowed_exactly_if_it_is_accepted(made, arguments):
    allowed = jsonschema.Draft202012Validator(made.schema).is_valid(arguments)
    assert allowed == is_accepted(made, arguments)


@pytest.mark.parametrize("kind", [Model, list[int]])
def test_an_answer_takes_no_other_keys(kind):
    assert answer_tool(kind).schema["additionalProperties"] is False


def test_members_of_one_kind_are_told_apart_in_a_tuple():
    schema = annotated(tuple[str, Literal["asc", "desc"], str]).schema["properties"]["x"]
    assert schema["description"] == "In order: choice 1, choice 2, choice 1."
