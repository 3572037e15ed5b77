"""The saved form: version 2 holds all that it names, and version 1 opens whole."""

import dataclasses
import json
from pathlib import Path

import pytest

import nbtools
from nbtools import Chat, Tool
from nbtools.record import (
    Alone,
    Call,
    Citation,
    Document,
    Image,
    Reasoning,
    Round,
    Text,
    Turn,
    Variable,
    history_digest,
    saved,
)
from nbtools.record.turn import Shortening
from nbtools.testing import Reply, call
from nbtools.view import bundle

FIXTURES = Path(__file__).parents[1] / "fixtures"


def records(name):
    cells = json.loads((FIXTURES / name).read_bytes())["cells"]
    bundles = [output.get("data", {}) for cell in cells for output in cell["outputs"]]
    return [data[saved.MIME] for data in bundles if saved.MIME in data]


def test_every_field_is_named_as_saved():
    for kind, names in saved.SAVED_FIELDS.items():
        assert set(names.split()) == {field.name for field in dataclasses.fields(kind)}


def test_a_turn_with_every_kind_of_part_and_no_times():
    picture, report = (
        Image("image/png", "AAAA"),
        Document("报告.pdf", "application/pdf", "BB", "Hi"),
    )
    inner = Turn(
        [Text("inner")], rounds=[Round(parts=[Text("a")], stop="end")], status="done", chat="i"
    )
    parts = [
        Reasoning("hm"),
        Text("Before. "),
        Call("web_search", by_provider=True, status="ok", content="2 results"),
        Text("After.", (Citation("https://a.test", "A", "quoted", 0, 5),)),
        Call(
            "f",
            status="ok",
            content="x",
            images=[picture],
            documents=[report],
            turns=[inner],
            alone=Alone("marked", "so"),
        ),
    ]
    rounds = [
        Round("summary", parts=[Text("So far")], stop="end"),
        Round(shortening=Shortening(3, "digest", 1, 2, 1, 0, 8192, True), parts=parts, stop="end"),
    ]
    question = [Text("?"), Variable("v", "v: 1"), picture, report]
    turn = Turn(question, rounds=rounds, status="done", chat="c", imported=True)
    loaded = saved.load(saved.dump(turn))
    assert dataclasses.asdict(loaded) == dataclasses.asdict(turn)
    assert [part.type for part in loaded.rounds[1].parts] == [
        "reasoning",
        "text",
        "call",
        "text",
        "call",
    ]
    assert (loaded.duration, loaded.calls[1].turns[0].text) == (None, "a")
    assert all("web_search" in form and " ms" not in form for form in bundle(loaded).values())


def as_version_1(value, name):
    """Read a field of version 1 from the loaded record, as its docs describe it."""
    renamed = {
        "history": "history_digest",
        "answer": "answer_tool",
        "extra_body": "extra_body_digest",
    }
    if name == "attached":
        return value.prompt.removeprefix(f"{value.question}\n\n")
    if name == "alone":
        return value.alone.reason
    return getattr(value, renamed.get(name, name))


def assert_holds(new, old):
    if dataclasses.is_dataclass(new):
        for name, value in old.items():
            assert_holds(as_version_1(new, name), value)
    elif isinstance(new, list | tuple):
        for item, value in zip(new, old, strict=True):
            assert_holds(item, value)
    else:
        assert new == old


@pytest.mark.parametrize(
    "record",
    records("version1.ipynb") + json.loads((FIXTURES / "version1.json").read_bytes())["turns"],
)
def test_every_field_of_version_1_survives_and_saves_again(record):
    turn = saved.load(record)
    assert_holds(turn, json.loads(record["json"]))
    again = saved.dump(turn)
    assert again["version"] == 2
    assert_holds(saved.load(again), json.loads(record["json"]))


def test_the_digests_of_version_1_still_hold():
    """Replay compares them, so a change to how they are computed would end it."""
    for turns in (
        list(map(saved.load, records("version1.ipynb"))),
        Chat.load(FIXTURES / "version1.json").turns,
    ):
        for index, turn in enumerate(turns):
            assert turn.history_digest == history_digest(turns[:index])


def test_parts_keep_the_order_of_the_reply(make, protocol):
    chat = make(
        Reply("Looking.", [call("len", obj="a")], reasoning="hm"),
        "One.",
        tools=[len],
        protocol=protocol,
    )
    assert [part.type for part in chat.ask("?").rounds[0].parts] == ["reasoning", "text", "call"]


@pytest.mark.parametrize("depth", [150, 195, 198, 199, 200, 201, 5000])
def test_deep_arguments_never_cost_the_chat(make, protocol, depth, tmp_path):
    anything = Tool.from_schema({"name": "f"}, lambda **_: "ok")
    chat = make(
        call("f", '{"a":' * depth + "1" + "}" * depth),
        "Done.",
        "Next.",
        tools=[anything],
        protocol=protocol,
    )
    turn = chat.ask("?")
    assert turn.calls[0].status == ("ok" if depth <= 200 else "invalid")
    assert "Done." in bundle(turn)["text/html"]
    chat.save(tmp_path / "deep.json")
    chat.restore(Chat.load(tmp_path / "deep.json").turns)
    assert chat.turns[0].calls[0].arguments == turn.calls[0].arguments
    assert chat.export() and chat.ask("And?").text == "Next."


@pytest.mark.parametrize(
    "path", ["file/chat.json", "missing/chat.json", "folder", "nul\0", "x" * 300, "~nobody-here/a"]
)
def test_a_path_that_cannot_be_used_is_our_error(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").touch(), Path("folder").mkdir()
    with pytest.raises(nbtools.RecordError, match="cannot be written"):
        Chat().save(path)
    with pytest.raises(nbtools.RecordError, match="cannot be read"):
        Chat.load(path)
    assert sorted(p.name for p in tmp_path.iterdir()) == ["file", "folder"]
