"""For generated types and values, a call gets exactly what was meant, or is invalid."""

import dataclasses
import datetime as dt
import enum
import json
import re
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

import jsonschema
import pydantic
import pytest
from binding import annotated, answered, got, known
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nbtools import Tool
from nbtools.running.validation import InvalidCallError

quick = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))  # fmt: skip


class Side(enum.Enum):
    BUY = 1
    SELL = 2


class Sample(NamedTuple):
    meant: Any
    plain: Any
    """As JSON that follows the schema."""
    text: str
    """As a model may write it, which need not follow the schema."""


class Kind(NamedTuple):
    annotation: Any
    samples: st.SearchStrategy[Sample]


def leaf(annotation, values, plain=lambda value: value, bent=None):
    def samples(value):
        texts = [json.dumps(plain(value)), *([bent(value)] if bent else [])]
        return st.sampled_from([Sample(value, plain(value), text) for text in texts])

    return Kind(annotation, values.flatmap(samples))


def in_quotes(value):
    return json.dumps(str(value))


DIGITS = st.decimals(allow_nan=False, allow_infinity=False, places=3)
LEAVES = [
    leaf(int, st.integers(), bent=in_quotes),
    leaf(float, st.floats(allow_nan=False, allow_infinity=False), bent=in_quotes),
    leaf(bool, st.booleans(), bent=in_quotes),
    leaf(str, st.text(max_size=5) | st.sampled_from(["null", "7", "[1]", "{{x}}"])),
    leaf(str, DIGITS.map(str), bent=str),
    leaf(Decimal, DIGITS, str, bent=str),
    leaf(dt.datetime, st.datetimes().map(lambda at: at.replace(fold=0)), dt.datetime.isoformat),
    leaf(Side, st.sampled_from(Side), lambda side: side.name, lambda side: str(side.value)),
    leaf(Literal[1, 3], st.sampled_from([1, 3]), bent=in_quotes),
    leaf(int | None, st.none() | st.integers(), bent=in_quotes),
    leaf(int | str, st.integers() | st.integers().map(str)),
]


def perhaps_in_a_string(sample):
    return st.sampled_from([sample, sample._replace(text=json.dumps(sample.text))])


def as_list(samples, build=list):
    text = "[" + ", ".join(sample.text for sample in samples) + "]"
    meant = build(sample.meant for sample in samples)
    return perhaps_in_a_string(Sample(meant, [sample.plain for sample in samples], text))


def as_object(samples, build=dict):
    pairs = [f"{json.dumps(key)}: {sample.text}" for key, sample in samples.items()]
    meant = build(**{key: sample.meant for key, sample in samples.items()})
    plain = {key: sample.plain for key, sample in samples.items()}
    return perhaps_in_a_string(Sample(meant, plain, "{" + ", ".join(pairs) + "}"))


PASSES_ON = pydantic.WrapValidator(lambda value, handler: handler(value))


def containers_of(one, other):
    both = st.fixed_dictionaries({"a": one.samples, "名": other.samples})
    data = dataclasses.make_dataclass("Data", [("a", one.annotation), ("名", other.annotation)])
    model = pydantic.create_model("Model", a=(one.annotation, ...), 名=(other.annotation, ...))
    entries = st.dictionaries(st.sampled_from("kl"), one.samples)
    pairs = st.tuples(one.samples, other.samples)
    return st.sampled_from(
        [
            Kind(list[one.annotation], st.lists(one.samples, max_size=3).flatmap(as_list)),
            Kind(dict[str, one.annotation], entries.flatmap(as_object)),
            Kind(tuple[one.annotation, other.annotation], pairs.flatmap(lambda s: as_list(s, tuple))),
            Kind(Annotated[one.annotation, PASSES_ON], one.samples),
            Kind(data, both.flatmap(lambda samples: as_object(samples, data))),
            Kind(model, both.flatmap(lambda samples: as_object(samples, model))),
        ]
    )  # fmt: skip


KINDS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.tuples(inner, inner).flatmap(lambda pair: containers_of(*pair)),
    max_leaves=4,
)


@quick
@given(KINDS, st.data())
def test_the_function_gets_exactly_what_was_meant(kind, data):
    sample = data.draw(kind.samples)
    made = annotated(kind.annotation)
    jsonschema.validate({"x": sample.plain}, made.schema)
    for text in (sample.text, json.dumps(sample.plain)):
        assert repr(got(made, text)) == repr(sample.meant)
    assert repr(answered(list[kind.annotation], f"[{sample.text}]")) == repr([sample.meant])
    assert repr(got(made, '"{{it}}"', known({"it": sample.meant}))) == repr(sample.meant)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from([0.5, 2.0, 2**53 + 1, "", "1", "1.5", "a", "BUY", "true"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "名", "z"]), inner),
    max_leaves=4,
)  # fmt: skip


def mutated(plain):
    """The value, with any JSON in one place of it."""
    if not plain or not isinstance(plain, list | dict):
        return JSON
    if isinstance(plain, list):
        return JSON | mutated(plain[0]).map(lambda first: [first, *plain[1:]])
    key = next(iter(plain))
    return JSON.map(lambda more: plain | {"z": more}) | mutated(plain[key]).map(
        lambda item: plain | {key: item}
    )


def says_the_same(written, value):
    if dataclasses.is_dataclass(value) or isinstance(value, pydantic.BaseModel):
        value = vars(value)
    if isinstance(written, dict):
        same_keys = written.keys() == value.keys()
        return same_keys and all(says_the_same(written[key], value[key]) for key in written)
    if isinstance(written, list):
        return len(written) == len(value) and all(map(says_the_same, written, value))
    if isinstance(written, bool | None):
        return written is value
    if isinstance(value, bool):
        return str(written) in ({"1", "true"} if value else {"0"})
    if isinstance(value, Side):
        return written in (value.name, value.value, str(value.value))
    if isinstance(value, str):
        return value == str(written)
    if isinstance(value, dt.datetime):
        return value.isoformat() == written
    return Decimal(str(written)) == Decimal(str(value))


@quick
@given(KINDS, st.data())
def test_anything_else_is_kept_whole_or_refused_for_a_reason_in_the_schema(kind, data):
    written = data.draw(mutated(data.draw(kind.samples).plain))
    made = annotated(kind.annotation)
    json_tool = Tool.from_schema({"name": "f", "parameters": made.schema}, lambda x: x)
    allowed = is_allowed(made.schema, {"x": written})
    for each in (made, json_tool):
        try:
            value = got(each, json.dumps(written))
        except InvalidCallError as error:
            # JSON Schema cannot say which numbers a float holds.
            assert not allowed or f"a float cannot hold {2**53 + 1}" in str(error)
        else:
            assert says_the_same(written, value)


FORMATS = jsonschema.FormatChecker(())
FORMATS.checks("decimal", ArithmeticError)(
    lambda v: not isinstance(v, str) or Decimal(v).is_finite()
)
FORMATS.checks("date-time", ValueError)(
    lambda v: not isinstance(v, str) or dt.datetime.fromisoformat(v)
)


def is_allowed(schema, value):
    """By a reader who heeds formats, and the order that a tuple's description gives."""
    heeded = json.loads(json.dumps(schema), object_hook=with_order)
    return jsonschema.Draft202012Validator(heeded, format_checker=FORMATS).is_valid(value)


def with_order(node):
    order = re.search(r"In order: (.*)\.", node.get("description", ""))
    if not order:
        return node
    choices = node["items"]["anyOf"]
    named = {kind_of(choice): choice for choice in choices}
    named |= {f"choice {number}": choice for number, choice in enumerate(choices, 1)}
    return node | {"prefixItems": [named[name] for name in order[1].split(", ")]}


def kind_of(schema):
    if "anyOf" in schema:
        return " or ".join(map(kind_of, schema["anyOf"]))
    return schema.get("format") or schema.get("type", "any")


@quick
@given(st.decimals(allow_nan=False, allow_infinity=False) | st.integers(-(2**70), 2**70))
def test_a_float_has_every_digit_that_was_written(number):
    try:
        value = got(annotated(float), str(number))
    except InvalidCallError:
        assert len(Decimal(number).as_tuple().digits) > 15
    else:
        last_place = Decimal(1).scaleb(Decimal(number).as_tuple().exponent)
        assert Decimal(repr(value)) == number or abs(Decimal(value) - number) <= last_place / 2


@pytest.mark.parametrize("spell", [repr, json.dumps])
@quick
@given(st.lists(st.text(st.sampled_from("a'\"\\\n好()[]TrueNone"))))
def test_a_list_in_a_string_keeps_its_text(spell, words):
    assert got(annotated(list[str]), json.dumps(spell(words))) == words
