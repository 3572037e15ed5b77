"""JSON, text and prints: whole when they fit, said to be cut when not, and with nothing leaked."""

import io
import json
import sqlite3
from dataclasses import dataclass, field
from typing import Annotated, Any

import IPython.display
import pandas as pd
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    computed_field,
    field_serializer,
    model_serializer,
)

from nbtools.results.describe import Unfinished, describe
from nbtools.running import outcome
from nbtools.running.capture import Sink

texts = st.builds(
    lambda text, times: text * times, st.text('a"\n字', max_size=3), st.integers(0, 400)
)
values = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text("ab", max_size=3), inner),
)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(st.lists(values, max_size=5), st.integers(500, 3000))
def test_json_is_whole_exactly_when_it_fits(value, limit):
    full = json.dumps(value, ensure_ascii=False)
    described = describe(value, limit)
    assert len(described.text) <= limit
    assert described.cut == (len(full) > limit) == (described.text != full)
    assert describe(value, max(len(full), 500)).text == full


def test_a_document_and_a_nested_table_go_whole_if_they_fit():
    assert describe("字" * 9800).text == "字" * 9800
    nested = describe({"rows": pd.DataFrame({"n": range(3000)}), "total": 1})
    assert not nested.cut and "\\n1500\\n" in nested.text


@pytest.mark.parametrize(
    "value",
    [
        "\n" * 600,
        b"\xff" * 900,
        b"a" * 900,
        10**9999,
        Unfinished([1] * 900),
        [pd.Series(range(900))],
    ],
    ids=lambda value: type(value).__name__,
)
def test_whatever_is_cut_is_marked(value):
    described = describe(value, 500)
    assert described.cut and described.partial and len(described.text) <= 500
    assert "cut" in described.text or "not shown" in described.text


def test_an_unfinished_iterator_says_how_far_it_was_read():
    assert describe(Unfinished([0] * 100_000)).text.startswith("More than 100,000 items")


def test_keys_that_would_collide_are_all_kept():
    con = sqlite3.connect(":memory:")
    con.row_factory = sqlite3.Row
    row = con.execute("select 1 as name, 2 as name, 3 as NAME").fetchone()
    con.close()
    assert json.loads(describe(row).text) == {"name": 1, "name (2)": 2, "NAME": 3}
    assert json.loads(describe({1: "a", "1": "b"}).text) == {"1 (int)": "a", "1": "b"}
    assert len(json.loads(describe({object(): n for n in range(3)}).text)) == 3


class User(BaseModel):
    name: str = "Ana"
    password: str = Field("hunter2", repr=False)


@dataclass
class Login:
    name: str = "Ana"
    token: str = field(default="hunter2", repr=False)


class Computed(BaseModel):
    held: Any

    @computed_field
    def again(self) -> Any:
        return self.held

    @computed_field(repr=False)
    def digest(self) -> str:
        return "hunter2"


class Filtered(BaseModel):
    held: list[Any]

    @field_serializer("held")
    def first(self, held):
        return held[:1]


class Renamed(BaseModel):
    held: Any

    @model_serializer
    def write(self):
        return {"owner": self.held}


class Masked(BaseModel):
    held: Any
    card: Annotated[str, PlainSerializer(lambda _: "****")] = "hunter2"


@pytest.mark.parametrize("secret", [User(), Login()])
@pytest.mark.parametrize(
    "hold",
    [
        lambda item: Computed(held=item),
        lambda item: Computed(held={"a": [item]}),
        lambda item: Computed(held=[Computed(held=item)]),
        lambda item: Filtered(held=[item, item]),
        lambda item: Renamed(held=item),
        lambda item: Masked(held=item),
        lambda item: pd.Series([item, [item]]),
    ],
)
def test_hidden_fields_stay_hidden(hold, secret):
    text = describe(hold(secret)).text
    assert "Ana" in text and "hunter2" not in text


def test_a_key_is_not_dropped_because_another_object_hides_its_name():
    assert '"password": "policy"' in describe(Computed(held=[User(), {"password": "policy"}])).text


def test_printed_text_is_untouched():
    sink = Sink(24_000)
    sink.printed.write("   fault <main at 0x7ffe12> \n")
    assert outcome.of_value(None, [], sink).described.text == "   fault <main at 0x7ffe12> "
    assert describe(OSError("fault at 0x7ffe12")).text == "fault at 0x7ffe12"
    sink.printed.write("x" * 900)
    sink.objects += [pd.Series(range(9999))] * 5
    described = outcome.of_value(None, [], sink, 500).described
    assert described.cut and len(described.text) <= 500


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF"])
def test_ipythons_image_is_a_picture(kind):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (9, 9)).save(buffer, kind)
    described = describe({"map": IPython.display.Image(buffer.getvalue())})
    assert (described.text, len(described.images)) == ('{"map": "Image"}', 1)
