"""A signature knows whether binding may run the user's code."""

import datetime
import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypedDict

import annotated_types
import pandas as pd
import pytest
from pydantic import AfterValidator, BaseModel, Field

from nbtools import Tool, tool
from nbtools.tools.tool import answer_tool


@dataclass
class Ticket:
    number: int = field(default_factory=lambda: 1)

    def __post_init__(self): ...


class Order(BaseModel):
    n: int


class Side(enum.Enum):
    BUY = "buy"


class Row(TypedDict):
    ticket: Ticket


HARMLESS = [
    int,
    Any,
    Literal["a", 1, None],
    str | None,
    list[dict[str, float]],
    tuple[int, ...],
    set[bytes],
    Iterable[int],
    datetime.date,
    Annotated[int, "In pixels.", Field(gt=0, strict=True)],
    Annotated[str, Field(pattern="a+", max_length=3)],
]
THE_USERS = [
    Ticket,
    Order,
    Side,
    Row,
    dict[str, list[Ticket | None]],
    Annotated[Ticket, "A note."],
    Annotated[int, AfterValidator(abs)],
    list[Annotated[int, annotated_types.Predicate(bool)]],
]


def taking(annotation):
    def f(first: int, second: annotation): ...

    return tool(f)


@pytest.mark.parametrize("annotation", HARMLESS, ids=str)
def test_built_in_types_run_none(annotation):
    assert taking(annotation).signature.runs_user_code is False
    assert answer_tool(annotation).signature.runs_user_code is False


@pytest.mark.parametrize("annotation", THE_USERS)
def test_classes_and_validators_may(annotation):
    assert taking(annotation).signature.runs_user_code is True
    assert answer_tool(annotation).signature.runs_user_code is True


@pytest.mark.parametrize("annotation", [pd.DataFrame, pd.Timestamp, "list[Ticket]"])
def test_so_may_types_with_no_json_form_and_postponed_ones(annotation):
    assert taking(annotation).signature.runs_user_code is True


@pytest.mark.parametrize(
    ("default", "expected"),
    [
        (Ticket(), False),
        (Field(), False),
        (Field(3, ge=1), False),
        (Field(["a"]), False),
        (Field(default_factory=list), False),
        (Field(default_factory=lambda: 1), True),
        (Field({"a": Ticket()}), True),
    ],
)
def test_a_default_counts_only_if_binding_makes_it(default, expected):
    def f(value=default): ...

    assert tool(f).signature.runs_user_code is expected


def test_a_json_schema_and_an_empty_signature_run_none():
    definition = {"name": "f", "parameters": {"properties": {"n": {"type": "integer"}}}}
    assert Tool.from_schema(definition, lambda n: n).signature.runs_user_code is False
    assert tool(lambda: 1, name="f").signature.runs_user_code is False
