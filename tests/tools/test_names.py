"""A function never gets a name where the object was meant, nor a document for a plain word."""

import collections
import datetime as dt
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import pytest
from binding import annotated, answered, bound, from_schema, got, known, turn_with
from pydantic import Field

from nbtools import Tool, tool
from nbtools.record import LOST
from nbtools.running.validation import InvalidCallError
from nbtools.testing import call
from nbtools.tools.names import VERBATIM, Names, ResultCounts, spelled

DOCUMENT = "条款 " * 5000
FRAME = pd.DataFrame({"sales": [1]})
STRING = {"type": "string"}


@dataclass
class Report:
    rows: list[dict[str, int]]


@pytest.fixture
def names():
    variables = {"contract": DOCUMENT, "sales": FRAME, "n": 5, "ids": [1, 2], "gone": LOST}
    return known(variables, {"read_1": DOCUMENT, "query_1": FRAME})


@pytest.mark.parametrize(
    "made",
    [annotated(str), annotated(Any), annotated(str | None), from_schema(STRING), from_schema({}, remote=True)],
)  # fmt: skip
def test_where_text_could_be_meant(made, names):
    for name in ('"{{contract}}"', '"{{ contract }}"', '"read_1"', '"{{read_1}}"'):
        assert got(made, name, names) == DOCUMENT
    for word in ("contract", "n", "{{other}}", "see {{contract}}", "{{sales.T}}", "read_2"):
        assert got(made, f'"{word}"', names) == word


def test_at_any_depth(names):
    text = '{"parts": ["read_1", "{{contract}}", "contract", "sales"]}'
    meant = {"parts": [DOCUMENT, DOCUMENT, "contract", "sales"]}
    for made in (annotated(dict[str, list[str]]), annotated(dict), from_schema({"type": "object"})):
        assert got(made, text, names) == meant
    assert answered(dict[str, list[str]], text, names) == meant
    assert got(annotated(list), '["{{sales}}", "query_1"]', names)[0] is FRAME


def test_a_bare_name_counts_where_no_text_is_meant(names):
    for annotation in (pd.DataFrame, pd.DataFrame | str, Any, Any | None):
        assert got(annotated(annotation), '"sales"', names) is FRAME
    assert got(annotated(int), '"n"', names) == 5
    assert got(annotated(pd.DataFrame | str), '"ids"', names) == "ids"
    assert got(annotated(pd.DataFrame | None), '"None"', names) is None
    assert got(annotated(Literal["sales", "query_1"]), '"query_1"', names) == "query_1"


def test_a_guess_of_text_keeps_a_bare_word(names):
    def f(x="region"): ...

    assert got(tool(f), '"sales"', names) == "sales"
    assert got(tool(f), '"{{sales}}"', names) is FRAME


@pytest.mark.parametrize(
    ("made", "value", "words"),
    [
        (annotated(Annotated[list, Field(max_length=3)]), list(range(5000)), "at most 3"),
        (from_schema({"type": "array", "maxItems": 3}), list(range(5000)), "this is too long"),
        (annotated(list[int]), ["a"], r"x.0: should be an integer, not \"a\" \(taken from it\)"),
        (annotated(list[int]), [True], "an integer"),
        (annotated(list[str]), pd.Series(["a", np.nan]), "x.1"),
        (annotated(list[int]), np.array([1], "m8[ns]"), "an integer"),
        (annotated(list), FRAME, "not a DataFrame"),
        (annotated(str), FRAME, "not a DataFrame"),
        (annotated(Annotated[str, Field(max_length=9)]), DOCUMENT, "at most 9"),
        (annotated(Report), {"rows": [], "more": 1}, "no such key"),
        (annotated(str), LOST, "lost when the kernel restarted"),
        (from_schema({}, remote=True), [FRAME], "x.0: .* only JSON, which a DataFrame is not"),
        (from_schema({}, remote=True), {1: 2}, "keys are not strings"),
        (from_schema({}, remote=True), [float("nan")], "only JSON"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_object_is_validated_like_any_value(made, value, words):
    with pytest.raises(InvalidCallError, match=words):
        got(made, '"{{it}}"', known({"it": value}))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list, [FRAME]), (list[int], [1]), (list[float], [1, float("nan")]), (list[pd.DataFrame], [FRAME]),
        (dict, {"a": FRAME}), (dict[str, list[int]], collections.defaultdict(list, a=[1])), (set[int], {1}),
        (tuple[int, str], (1, "a")), (Report, Report([])), (Path, Path("a")), (dt.date, dt.date.min),
        (list[int] | str, [1]),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_an_object_that_fits_arrives_itself(annotation, value):
    names = known({"it": value})
    assert got(annotated(annotation), '"it"', names) is value
    assert names.taken == {id(value): "it"}
    assert got(annotated(dict[str, list[annotation]]), '{"k": ["it"]}', names)["k"][0] is value


def test_an_object_arrives_itself_in_a_dataclass_and_in_a_json_tool():
    rows = [{"a": 1}]
    names = known({"rows": rows})
    assert got(annotated(Report), '{"rows": "rows"}', names).rows is rows
    assert got(from_schema({"type": "array", "items": {"type": "object"}}), '"rows"', names) is rows


@pytest.mark.parametrize("value", [["1", 2], (1, 2), np.array([1, 2]), pd.Series([1, 2])])
def test_a_converted_copy_is_known_by_the_name_too(value):
    names = known({"it": value})
    before = repr(value)
    copy = got(annotated(list[int]), '"it"', names)
    assert (repr(copy), names.taken[id(copy)], repr(value)) == ("[1, 2]", "it", before)


def test_a_remote_tool_gets_json():
    value = {"n": np.int64(1), "v": np.array([0.5]), "t": (dt.date(2031, 5, 6), Path("a"))}
    sent = got(from_schema({"type": "object"}, remote=True), '"it"', known({"it": value}))
    assert repr(sent) == "{'n': 1, 'v': [0.5], 't': ['2031-05-06', 'a']}"


def test_strings_inside_an_object_are_no_names():
    names = known({"words": ["{{n}}", "read_1"], "n": 1}, {"read_1": DOCUMENT})
    assert got(annotated(list[str]), '"words"', names) == ["{{n}}", "read_1"]


def test_a_verbatim_parameter_is_never_resolved(names):
    assert got(annotated(Annotated[str, VERBATIM]), '"query_1"', names) == "query_1"


def test_a_variable_that_was_bound_anew_is_refused():
    old, new = [1], [2]
    turn = turn_with({"followed": old, "deleted": old, "passed": old})
    turn.live.followed = {"followed": old, "deleted": old}
    namespace = {"followed": new, "passed": new}
    names = Names([turn], ResultCounts(), namespace)
    with pytest.raises(InvalidCallError, match="mention it again"):
        got(annotated(list), '"followed"', names)
    assert (
        got(annotated(list), '"deleted"', names) is got(annotated(list), '"passed"', names) is old
    )
    assert got(annotated(str), '"followed"', names) == "followed"
    again = Names([turn, turn_with({"followed": new})], ResultCounts(), namespace)
    assert got(annotated(list), '"followed"', again) is new


@pytest.mark.parametrize(
    "value", [DOCUMENT, 5, Path("a"), FRAME, [1]], ids=lambda value: type(value).__name__
)
def test_a_name_as_it_is_shown_reaches_an_untyped_parameter(value):
    text = f'{{"x": "{spelled("it", value)}"}}'
    assert bound(annotated(Any), text, known({"it": value})).kwargs["x"] is value


def test_a_cut_result_is_written_whole_by_a_json_tool(make):
    def read_file():
        return DOCUMENT * 9

    definition = {"name": "write_file", "parameters": {"properties": {"content": STRING}}}
    write_file = Tool.from_schema(definition, lambda content: len(content))
    script = [call("read_file", {}), call("write_file", {"content": "read_file_1"}), "ok"]
    turn = make(*script, tools=[read_file, write_file]).ask("?")
    assert turn.calls[1].value == len(DOCUMENT) * 9
