"""The rule for arguments also holds behind a user's validator, and once members are built."""

import datetime as dt
import enum
import json
import uuid
from collections import defaultdict, deque
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pydantic
import pytest
from binding import annotated, bound, got, known
from pydantic import AfterValidator, BaseModel, BeforeValidator, PlainValidator, WrapValidator
from typing_extensions import TypeAliasType

from nbtools import tool
from nbtools.running.validation import InvalidCallError

NOON = ["2031-05-06T12:00:00Z", "2031-05-06T20:00:00+08:00"]
ID = "a8098c1a-f86e-11da-bd1a-00112444be1e"
Lower = Annotated[str, AfterValidator(str.lower)]
Moments = TypeAliasType("Moments", set[dt.datetime])


class Crossed(enum.Enum):
    A = "B"
    B = 2


class Trimmed(BaseModel, str_strip_whitespace=True):
    tags: set[str] = set()
    default: dict[str, int] = {}


class Outer(BaseModel):
    type: list[Trimmed]


@pytest.mark.parametrize(
    ("annotation", "written"),
    [
        (set[dt.datetime], NOON),
        (frozenset[tuple[dt.datetime]], [[at] for at in NOON]),
        (tuple[Moments, Moments], [[], NOON]),
        (dict[dt.datetime, int], dict.fromkeys(NOON, 1)),
        (set[dt.timedelta] | None, ["P1D", "PT24H"]),
        (Sequence[set[dt.datetime]], [NOON]),
        (deque[set[dt.datetime]], [NOON]),
        (defaultdict[dt.datetime, int], dict.fromkeys(NOON, 1)),
        (set[uuid.UUID], [ID, ID.upper()]),
        (dict[Path, int], {"a/b": 1, "a//b": 2}),
        (set[Lower], ["EU", "eu"]),
        (Trimmed, {"tags": ["华东", "华东 "]}),
        (Outer, {"type": [{"default": {"a": 1, " a": 2}}]}),
    ],
)
def test_members_that_would_merge_are_refused(annotation, written):
    with pytest.raises(InvalidCallError, match="equal once converted"):
        got(annotated(annotation), json.dumps(written))


def test_members_that_stay_apart_are_kept():
    assert got(annotated(set[Lower]), '["EU", "US"]') == {"eu", "us"}
    assert got(annotated(Outer), '{"type": [{"tags": ["a "]}]}') == Outer(type=[{"tags": ["a"]}])
    assert got(annotated(set[pydantic.OnErrorOmit[float]]), '[1, "x"]') == {1.0}
    days = {dt.date(2031, 5, 6)}
    assert got(annotated(set[dt.date]), '"days"', known({"days": days})) is days


def test_the_users_class_is_left_as_it_was():
    annotated(Outer)
    assert Trimmed.__pydantic_complete__
    assert Trimmed(tags=["a", "a "]).tags == {"a"}


def wrapped(kind):
    return Annotated[kind, WrapValidator(lambda value, handler: handler(value))]


def informed(kind):
    return Annotated[kind, BeforeValidator(lambda value, info: info.mode and value)]


def in_a_model(kind):
    return pydantic.RootModel[wrapped(kind)]


@pytest.mark.parametrize("behind", [wrapped, informed, in_a_model])
class TestBehindAValidator:
    @pytest.mark.parametrize(
        ("kind", "text", "words"),
        [
            (dt.datetime, '"1998"', "such as"),
            (int, "true", "an integer"),
            (float, str(2**53 + 1), "without loss"),
            (list[dt.date], "[0]", r"x\.0: should be a date"),
            (Trimmed, '{"tag": []}', "tag: there is no such key"),
            (set[int], "[1, 1]", "repeats"),
        ],
    )
    def test_a_value_with_no_reading_is_refused(self, behind, kind, text, words):
        with pytest.raises(InvalidCallError, match=words):
            got(annotated(behind(kind)), text)

    @pytest.mark.parametrize(
        ("kind", "text", "meant"),
        [
            (int, '"7"', 7),
            (str, "1.50", "1.50"),
            (Decimal, "12345678901234567.89", Decimal("12345678901234567.89")),
            (list[str], "\"['a']\"", ["a"]),
            (list[Crossed], '["A", "B"]', [Crossed.A, Crossed.B]),
        ],
    )
    def test_one_reading_is_converted(self, behind, kind, text, meant):
        value = got(annotated(behind(kind)), text)
        assert repr(getattr(value, "root", value)) == repr(meant)


@pytest.mark.parametrize("text", ['"7"', '"¥7"', "7"])
def test_a_validator_runs_once(text):
    seen = []

    class Price(BaseModel):
        yuan: int

        @pydantic.field_validator("yuan", mode="before")
        @classmethod
        def bare(cls, given):
            seen.append(given)
            return str(given).lstrip("¥")

    assert got(annotated(list[Price]), f'[{{"yuan": {text}}}]')[0].yuan == 7
    assert seen == [json.loads(text)]


def test_a_validator_inside_a_sequence_is_held_to_the_rule():
    with pytest.raises(InvalidCallError, match="an integer"):
        got(annotated(Sequence[wrapped(int)]), "[true]")


def test_a_wrap_validator_can_catch_the_refusal():
    def or_zero(value, handler):
        try:
            return handler(value)
        except pydantic.ValidationError:
            return 0

    assert got(annotated(Annotated[int, WrapValidator(or_zero)]), "true") == 0


def test_a_plain_validator_gets_what_was_written_and_has_the_last_word():
    made = annotated(Annotated[dt.datetime, PlainValidator(lambda value: [value])])
    assert got(made, '"1998"') == ["1998"]


def test_a_number_keeps_its_digits_through_a_validator():
    listed = Annotated[list[str], BeforeValidator(lambda value: iter([value]))]
    assert got(annotated(listed), "1.50") == ["1.50"]


def test_a_member_that_fits_goes_before_one_that_a_validator_might_mend():
    assert got(annotated(wrapped(list[int]) | int), '"7"') == 7


def test_null_gives_the_default_behind_a_validator():
    stripped = Annotated[str, BeforeValidator(str.strip)]

    class Form(BaseModel):
        name: stripped = "a"

    def f(form: Form, name: stripped = "b"): ...

    values = bound(tool(f), '{"form": {"name": null}, "name": null}').values
    assert values == {"form": Form(), "name": "b"}


def test_a_model_with_its_own_init_is_held_to_its_fields():
    class Event(BaseModel):
        at: wrapped(dt.datetime)

        def __init__(self, **fields):
            super().__init__(**fields)

    with pytest.raises(InvalidCallError, match="such as"):
        got(annotated(Event), '{"at": 1998}')
