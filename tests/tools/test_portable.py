"""The copy of a schema that is sent: taken by every provider, and never stricter than its source."""

import copy
import json
import random
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel

from nbtools import Chat, Tool, tool
from nbtools.errors import ConfigError, RequestError
from nbtools.testing import Failure, Provider, call
from nbtools.testing.schemas import _check_parameters
from nbtools.tools.portable import portable

INT = {"type": "integer"}
TEXT = {"type": "string"}
DRAFTS = {
    "http://json-schema.org/draft-04/schema#": jsonschema.Draft4Validator,
    "http://json-schema.org/draft-07/schema#": jsonschema.Draft7Validator,
    "https://json-schema.org/draft/2020-12/schema": jsonschema.Draft202012Validator,
}
SCALARS = [None, True, 0, 1, 2, 1.5, "", "a", "ab"]


def made(properties, **root):
    schema = {"type": "object", "properties": properties, **root}
    return Tool.from_schema({"name": "f", "parameters": schema}, lambda **given: given)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (True, {}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": ["array", "null"]}, {"type": ["array", "null"], "items": {}}),
        ({"enum": ["a", "b"]}, {"enum": ["a", "b"], "type": "string"}),
        ({"const": 1}, {"enum": [1], "type": "integer"}),
        ({"enum": [1, "a"]}, {"anyOf": [INT | {"enum": [1]}, TEXT | {"enum": ["a"]}]}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 0, "exclusiveMaximum": False}, {"maximum": 0}),
        ({"$ref": "#/definitions/n", "description": "N"}, INT | {"description": "N"}),
        ({"allOf": [{"$ref": "#/definitions/n"}]}, INT),
        ({"$ref": "https://example.invalid/n"}, {}),
        (TEXT | {"not": {"enum": ["x"]}}, TEXT | {"description": 'Must also fit {"not": {"enum": ["x"]}}'}),
        (
            {"type": "array", "items": [INT, TEXT], "additionalItems": False},
            {"type": "array", "items": {"anyOf": [INT, TEXT]}, "maxItems": 2, "description": "In order: integer, string."},
        ),
    ],
)  # fmt: skip
def test_what_is_sent(given, sent):
    assert made({"x": given}, definitions={"n": INT}).schema["properties"] == {"x": sent}


def test_alternatives_at_the_root_are_all_shown():
    members = [
        {"properties": {"kind": {"const": kind}, key: INT}, "required": ["kind", key]}
        for kind, key in [("circle", "radius"), ("square", "side")]
    ]
    sent = made({}, oneOf=members).schema
    assert sent["properties"]["kind"] == {
        "anyOf": [TEXT | {"enum": ["circle"]}, TEXT | {"enum": ["square"]}]
    }
    assert sent["required"] == ["kind"]
    assert sent["description"] == "Give kind and radius, or kind and side."


@pytest.mark.parametrize("protocol", ["chat", "messages", "responses"])
def test_the_original_still_checks_each_call(protocol):
    properties = {
        "n": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "pair": {"type": "array", "items": [INT, TEXT]},
        "kind": {"const": "a"},
    }
    f = made(properties, **{"not": {"required": ["n", "pair"]}})
    bad = [{"n": 0}, {"pair": ["a", "a"]}, {"kind": "b"}, {"n": 1, "pair": [1, "a"]}]
    with Provider(*[call("f", **each) for each in [*bad, {"n": 1}]], "Done") as provider:
        chat = Chat("m", base_url=provider.url, protocol=protocol, tools=[f])
        turn = chat.ask("Go")
    assert [each.status for each in turn.calls] == ["invalid"] * 4 + ["ok"]
    entry = provider.requests[0].body["tools"][0]
    assert f.schema in entry.get("function", entry).values()


def test_a_reference_to_nonsense_is_a_clear_error():
    with pytest.raises(ConfigError, match="leads to no schema"):
        made({"x": {"$ref": "#/odd"}}, odd={"enum": 3})


class Node(BaseModel):
    children: list["Node"] = []


def test_functions_need_little_change():
    def plain(a: int, b: list[str], c: dict[str, float], d: int | str, e: tuple[int, str]): ...
    def odd(tree: Node, mode: Literal[1, "a"]): ...

    schema = tool(plain).schema
    assert portable(schema) is schema
    sent = tool(odd).schema
    _check_parameters(sent, "odd")
    assert sent["properties"]["tree"] == sent["$defs"]["Node"]


@pytest.mark.parametrize("keyword", ["properties", "anyOf", "allOf"])
@pytest.mark.parametrize("last", [INT, {"$ref": "#/$defs/0"}])
def test_references_that_double_at_every_step_stay_small(keyword, last):
    definitions = {"2000": last}
    for level in range(2000):
        below = {"$ref": f"#/$defs/{level + 1}"}
        members = {"a": below, "b": below} if keyword == "properties" else [below, below]
        definitions[str(level)] = {keyword: members}
    first = {"$ref": "#/$defs/0"}
    schema = {"type": "object", "properties": {"x": first}, "$defs": definitions} | first
    sent = portable(schema)
    assert len(json.dumps(sent)) < 20 * len(json.dumps(schema))


def random_schema(rng, draft, depth, may_refer=True):
    old = "draft-0" in draft
    oldest = "draft-04" in draft
    if not oldest and rng.random() < 0.1:
        return rng.random() < 0.8

    def below():
        return random_schema(rng, draft, depth - 1)

    def beside():
        # A reference that leads back without a step into the value would never end.
        return random_schema(rng, draft, depth - 1, may_refer)

    options = [
        lambda: {"type": rng.choice(["integer", "string", "array", "object", ["array", "null"]])},
        lambda: {"enum": rng.sample(["a", "ab", 2, 1.5, None, True], 2)},
        lambda: {"minimum": 1, "exclusiveMinimum": rng.random() < 0.5 if oldest else 0},
        lambda: {"required": [rng.choice("ab")]},
        lambda: {"maxItems": rng.randrange(3)},
    ]
    if may_refer:
        options += [lambda: {"$ref": rng.choice(["#/definitions/p", "#/definitions/q", "#"])}] * 2
    if depth:
        first, rest = ("items", "additionalItems") if old else ("prefixItems", "items")
        options += [
            lambda: {"properties": {rng.choice("ab"): below()}},
            lambda: {"additionalProperties": rng.choice([False, below()])},
            lambda: {"items": below()},
            lambda: {first: [below(), below()], rest: rng.choice([False, below()])},
            lambda: {"not": beside()},
            lambda: {rng.choice(["anyOf", "oneOf", "allOf"]): [beside(), beside()]},
            lambda: {"allOf": [beside()]},
        ]
    node = {}
    for option in rng.sample(options, rng.randint(1, 3)):
        node |= option()
    return node


def random_value(rng, depth=2):
    kind = rng.randrange(4) if depth else 0
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: random_value(rng, depth - 1) for key in rng.sample("ab", rng.randrange(3))}
    return rng.choice(SCALARS)


@pytest.mark.parametrize("draft", DRAFTS)
def test_whatever_the_original_accepts_the_copy_accepts(draft):
    rng = random.Random(17)
    accepted = 0
    for _ in range(250):
        schema = {
            "$schema": draft,
            "type": "object",
            "properties": {"a": random_schema(rng, draft, 2)},
            "definitions": {name: random_schema(rng, draft, 2, False) for name in "pq"},
        }
        members = [{"properties": {"b": random_schema(rng, draft, 1)}} for _ in range(2)]
        schema |= rng.choice([{}, {"oneOf": members}, {"allOf": members}, {"not": members[0]}])
        before = copy.deepcopy(schema)
        sent = portable(schema)
        assert schema == before
        _check_parameters(sent, "sent")
        original, ours = DRAFTS[draft](schema), jsonschema.Draft202012Validator(sent)
        for _ in range(20):
            value = {key: random_value(rng) for key in rng.sample("ab", rng.randint(1, 2))}
            if original.is_valid(value):
                accepted += 1
                assert ours.is_valid(value), (schema, sent, value)
    assert accepted > 1000


@pytest.mark.parametrize(
    "place", ["tools.14.custom.input_schema", "'tools[14].function'", "tools[0].function_declarations[14]"]
)  # fmt: skip
def test_an_error_about_a_place_names_the_tool(place):
    tools = [tool(lambda: 1, name=f"t{number}") for number in range(16)]
    with Provider(default=Failure(400, f"{place}: invalid")) as provider:
        chat = Chat("m", base_url=provider.url, tools=tools)
        with pytest.raises(RequestError, match="That is the tool t14"):
            chat.ask("Go")
