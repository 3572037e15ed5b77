"""JSON as servers write it, and arguments as models write them."""

import pytest

from nbtools.protocols import jsontext
from nbtools.protocols.arguments import Arguments, read_arguments


def test_writing_is_compact_utf8_and_always_json():
    assert jsontext.write({"城": [1, float("nan")]}) == '{"城":[1,null]}'.encode()


def test_half_an_emoji_is_parsed():
    assert jsontext.parse('["\\uD83C"]') == ["\ud83c"]


@pytest.mark.parametrize("start", ["", '["\\ud83c",'])
def test_both_parsers_limit_nesting(start):
    with pytest.raises(jsontext.TooDeepError, match="200 levels"):
        jsontext.parse(start + "[" * 1_000_000)


def test_arguments_that_come_as_an_object_keep_their_digits_and_the_limit():
    reply = jsontext.parse_reply('{"input": {"a": [1.50, 1e3]}}')
    assert jsontext.write_arguments(reply["input"]) == '{"a":[1.50,1e3]}'
    with pytest.raises(jsontext.TooDeepError):
        jsontext.parse_reply('{"input": {"a": ' + "[" * 300 + "]" * 300 + "}}")


@pytest.mark.parametrize(
    ("pieces", "texts"),
    [
        ([' {"a"', ": 1} "], ['{"a": 1}']),
        *[([nothing], ["{}"]) for nothing in ("", "null", '""', "[]", "{}{}")],
        (['"{\\"a\\":1}"'], ['{"a":1}']),
        (["{}", '{"a', '{"a":1', '{"a":1}'], ['{"a":1}']),
        (['{} {"a":1}null{"a": 1}'], ['{"a":1}']),
        (['{"a":1}{"a":2}'], ['{"a":1}', '{"a":2}']),
        (['{\n"a": "x\n\ty\\"\r\n"}'], ['{\n"a": "x\\n\\ty\\"\\r\\n"}']),
        (['{"a":"\n"}{"b":"\\\\\n"}'], ['{"a":"\\n"}', '{"b":"\\\\\\n"}']),
        (['"{\\"a\\":\\"x\\ny\\"}"'], ['{"a":"x\\ny"}']),
    ],
)
def test_bent_arguments_are_understood(pieces, texts):
    assert read_arguments(pieces) == [Arguments(text) for text in texts]


@pytest.mark.parametrize(
    "text",
    ["{", '{"a":"x\ny', '{"a":"\n\\\ny"}', "[1]", "1", '"a"', "{'a':1}", '{"a":NaN}', '{"a":1}x', '{"a":"O"}{"a":"Os"}', '{"a":' + "[" * 100_000],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_doubtful_arguments_are_kept_as_written_with_a_problem(text):
    [arguments] = read_arguments([text])
    assert arguments.text == text
    assert arguments.problem
