"""The `read` tool gets a model past any cut."""

import json
import random
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbtools import keys
from nbtools.builtin import python, read
from nbtools.testing import call

LIMIT = 500


@pytest.fixture
def chat(make):
    chat = make(tools=[read, python.flagged(confirm=False)], max_result=LIMIT)
    chat.max_rounds = 500
    return chat


@pytest.fixture
def follow(chat, provider):
    """Call read, and again wherever its last line points. Returns each answer."""

    def ask(name, variables=None, **arguments):
        def go_on(request):
            ending = request.results[-1].rpartition("\n")[2]
            place = {key: int(at) for key, at in re.findall(r"(line|offset)=(\d+)", ending)}
            if not place:
                return "ok"
            provider.add(go_on)
            return call("read", {"name": name} | arguments | place)

        provider.add(call("read", name=name, **arguments), go_on)
        answers = [each.content for each in chat.ask("?", variables=variables).calls]
        assert max(map(len, answers)) <= LIMIT
        return answers

    return ask


def joined(pages):
    text = ""
    for page in pages:
        _, *lines, ending = page.split("\n")
        text += "\n".join(lines) + ("" if "offset" in ending else "\n")
    return text


@pytest.mark.parametrize("seed", range(5))
def test_the_pages_add_up_to_the_text(follow, chat, seed):
    chance = random.Random(seed)
    lengths = chance.choices([0, 1, 40, 389, 390, 391, 780, 1500], k=12)
    text = "".join("".join(chance.choices("ab 汉\r😀", k=length)) + "\n" for length in lengths)
    assert joined(follow("{{doc}}", {"doc": text})) == text
    assert "call read with the name doc" in chat.turns[0].prompt


def test_json_and_arrays_are_whole(follow):
    value = {"rows": [{"id": n, "名": "x" * 30} for n in range(60)]}
    assert json.loads(joined(follow("d", {"d": value}))) == value
    numbers = re.findall(r"7\d{4}", joined(follow("a", {"a": np.arange(70_000, 71_200)})))
    assert set(map(int, numbers)) == set(range(70_000, 71_200))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_table_is_read_by_rows_under_its_header(follow, library):
    frame = library.DataFrame({"n": range(1_000_000), "城市": ["北京"] * 1_000_000})
    (page,) = follow("df", {"df": frame}, line=1_000_000)
    assert page == "[From line=1000000 of 1000001 lines]\nn,城市\n999998,北京\n999999,北京\n[End.]"


def test_a_search_of_a_large_table_goes_in_steps(follow, monkeypatch):
    monkeypatch.setattr("nbtools.builtin.pages._CELLS_IN_A_SEARCH", 600)
    assert follow("df", {"df": pd.DataFrame({"n": range(1000)})}, search="777") == [
        "No match so far.\n[Search on from: line=601]",
        "line=779: 777\n[End.]",
    ]


def test_a_search_is_literal_and_finds_each_match_once(follow):
    text = "axb\n" + ("-" * 300 + "A.*b") * 20
    answers = "\n".join(follow("doc", {"doc": text}, search="a.*B"))
    offsets = re.findall(r"^line=2, offset=(\d+): ", answers, re.M)
    assert offsets == [str(300 + 304 * n) for n in range(20)]
    assert follow("doc", search="doc") == ["No match.\n[End.]"]


@pytest.mark.parametrize("ending", ["", "42", "1 / 0"])
def test_cut_prints_are_reachable(chat, provider, follow, ending):
    provider.add(call("python", code=f"for n in range(400): print(n)\n{ending}"), "ok")
    (printing,) = chat.ask("?").calls
    assert printing.cut and printing.content.endswith("call read with the name python_1.output.]")
    assert joined(follow("python_1.output")) == "".join(f"{n}\n" for n in range(400))


def test_a_cut_result_tells_of_read_only_where_it_is_offered(chat, provider):
    provider.add(*[call("python", code="'x' * 900"), "ok"] * 2)
    assert "call read with the name python_1." in chat.ask("?").calls[0].content
    chat.tools.remove("read")
    assert chat.ask("?").calls[0].content.endswith("by its name, {{python_2}}.]")


def test_errors_say_what_there_is(follow):
    assert follow("dco", {"doc": "a\nb"}) == ["There is nothing named dco; the names are: doc"]
    assert follow("doc", line=3) == ["There is no line 3: it has 2 lines."]
    assert follow("doc", offset=5) == ["There is no offset 5: line 1 has 1 characters."]


def test_a_key_is_not_sent_in_halves(follow):
    key = "sk-made-up-for-reading-0123456789"
    keys.remember(key)
    assert "0123456789" not in joined(follow("doc", {"doc": "x" * 375 + key + "y" * 600}))
