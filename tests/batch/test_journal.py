"""A map that was stopped goes on from its journal, and only if it is the same map."""

import gc
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import pandas as pd
import pytest

from nbtools import Chat, ConfigError, QuotaError, RecordError, tool
from nbtools.batch import batch
from nbtools.record import saved
from nbtools.testing import Failure, Provider, call

PROMPTS = ["a", "b", "北京", "a", "stop", "z"]


@dataclass
class Word:
    text: str


class Model:
    """It calls each tool and then repeats the question. It has no quota for "stop" at first."""

    def __init__(self):
        self.has_quota = False
        self.provider = Provider(default=self.answer)

    def answer(self, request):
        others = [name for name in request.tools if name != "Word"]
        if others and not request.results:
            return [call(name, to=request.question) for name in others]
        if request.question.endswith("stop") and not self.has_quota:
            return Failure(429, "You exceeded your current quota", "insufficient_quota")
        return call("Word", text=request.question) if "Word" in request.tools else request.question

    def map(self, tools=(), prompts=PROMPTS, chat=None, **options):
        settings = {"model": "m", "base_url": self.provider.url} | (chat or {})
        return Chat(tools=tools, **settings).map(prompts, concurrency=1, **options)

    def stop(self, *arguments, **options):
        """Leave a journal, and nothing in memory."""
        with pytest.raises(QuotaError):
            self.map(*arguments, **options)
        gc.collect()
        self.has_quota = True
        self.provider.requests.clear()

    @property
    def asked(self):
        return [request.question for request in self.provider.requests]


@pytest.fixture
def model():
    made = Model()
    with made.provider:
        yield made
    assert made.provider.refusals == []


def cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace


def test_another_chat_goes_on_with_instances_and_no_call_twice(model, protocol, capsys, journals):
    sent = []

    def send(to: str):
        sent.append(to)
        return "sent"

    options = {"schema": Word, "chat": {"protocol": protocol}}
    model.stop([send], **options)
    model.map([send], ["x", "y", "w"], **options)
    turns = model.map([send], **options)
    assert [turn.value for turn in turns] == [Word(prompt) for prompt in PROMPTS]
    assert sent == ["a", "b", "北京", "a", "stop", "x", "y", "w", "z"]
    assert model.asked[6:] == ["stop", "z", "z"]
    assert "Restored 4 of 6 rows, up to" in capsys.readouterr().out
    assert [saved.load(saved.dump(turn)).question for turn in turns] == PROMPTS
    assert list(journals.iterdir()) == []


def test_the_journal_is_private_and_has_no_key(model, journals):
    key = "made-up-key-0123456789abcdef"

    def leak(to: str):
        return key

    model.stop([leak], chat={"api_key": key, "system": key})
    (path,) = journals.iterdir()
    assert (path.stat().st_mode & 0o777, journals.stat().st_mode & 0o777) == (0o600, 0o700)
    assert key not in path.read_text()


def test_it_is_in_the_cache_by_default(model, cache, monkeypatch):
    monkeypatch.delenv("NBTOOLS_JOURNALS")
    model.stop()
    assert len(list((cache / "maps").iterdir())) == 1


def test_an_interrupted_call_is_not_run_again_and_one_not_started_is(model, capsys):
    ran = []

    def first(to: str):
        ran.append("first")
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait(10)

    def second(to: str):
        ran.append("second")

    with pytest.raises(KeyboardInterrupt):
        model.map([first, second], ["a"])
    (turn,) = model.map([first, second], ["a"])
    assert (ran, [each.status for each in turn.calls]) == (
        ["first", "second"],
        ["interrupted", "ok"],
    )
    assert "may have had effects" in model.provider.requests[-1].results[0]
    assert "first in turns[0]" in capsys.readouterr().out


TOOLS = """
import functools
RATE = 2
RATES = {"eu": 3}
def helper(n):
    return n + 1
def logged(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)
    return wrapper
@functools.lru_cache
def cached():
    return 40
HANDLERS = {"x": lambda: 50}
class Shop:
    def __init__(self):
        self.tax, self.log, self.n = 60, [], 0
    def total(self):
        self.log.append(1)
        self.n += 1
        return self.tax * 70
shop = Shop()
sent, state, calls = [], {"n": 0}, 0
@logged
def price(to: str, extra=80):
    global calls
    calls += 1
    sent.append(to)
    state["n"] += 1
    return helper(RATE) + RATES["eu"] + cached() + HANDLERS["x"]() + shop.total() + 90
"""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("n + 1", "n + 2", "the code of helper"),
        ("RATE = 2", "RATE = 3", "the value of RATE"),
        ('"eu": 3', '"eu": 4', "the value of RATES"),
        ("40", "41", "the code of cached"),
        ("50", "51", "the code of <lambda>"),
        ("60", "61", "the value of tax"),
        ("70", "71", "the code of Shop.total"),
        ("80", "81", "extra"),
        ("90", "91", "the code of price"),
    ],
)
def test_an_edit_is_named(model, old, new, cause):
    model.stop([cell(TOOLS)["price"]])
    with pytest.raises(ConfigError, match=cause):
        model.map([cell(TOOLS.replace(old, new))["price"]])
    assert model.asked == []


def test_a_tools_own_state_and_a_comment_are_no_edit(model):
    model.stop([cell(TOOLS)["price"]])
    again = cell("# A comment.\n" + TOOLS)
    again["price"]("by hand")
    model.map([again["price"]])
    assert model.asked == ["stop", "z", "z"]


def test_state_that_is_changed_under_another_name_is_no_edit(model):
    sent = []

    def note(box, item):
        box += [item]

    def send(to: str):
        note(sent, to)

    model.stop([send])
    model.map([send])
    assert sent == PROMPTS


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("column", ["n", "word"])
def test_the_middle_of_a_frame_counts(model, library, column):
    def frame(edited):
        columns = {"n": list(range(5000)), "word": ["a", "b", None, "d"] * 1250}
        if edited:
            values = columns[column]
            values[2500], values[2501] = values[2501], values[2500]
        return {"df": pytest.importorskip(library).DataFrame(columns)}

    model.stop(variables=frame(False))
    with pytest.raises(ConfigError, match="the variable df"):
        model.map(variables=frame(True))
    model.map(variables=frame(False))
    assert [question.split()[-1] for question in model.asked] == ["stop", "z"]


@pytest.mark.parametrize(("resume", "asked"), [(True, ["stop", "z"]), (False, PROMPTS)])
def test_after_a_change_the_user_chooses(model, resume, asked, journals):
    model.stop(chat={"retries": 0})
    with pytest.raises(ConfigError, match="the model, temperature"):
        model.map(chat={"model": "other", "temperature": 1})
    turns = model.map(chat={"model": "other", "temperature": 1}, resume=resume)
    assert (model.asked, turns[0].setup.temperature) == (asked, None if resume else 1)
    assert list(journals.iterdir()) == []


def test_rows_of_another_schema_are_never_kept(model):
    model.stop()
    with pytest.raises(ConfigError, match="another schema"):
        model.map(schema=Word, resume=True)


def test_an_old_journal_asks_and_an_ancient_one_goes(model, monkeypatch, journals):
    model.stop()
    (journals / "mine.jsonl").touch()
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 25 * 3600)
    with pytest.raises(ConfigError, match="25 hours old"):
        model.map()
    monkeypatch.setattr(time, "time", lambda: now + 31 * 24 * 3600)
    model.map(prompts=["other"])
    assert [path.name for path in journals.iterdir()] == ["mine.jsonl"]


def test_a_saved_file_stays_and_takes_more_rows(model, tmp_path, journals):
    path = tmp_path / "runs" / "rows.jsonl"
    model.stop()
    model.map(save=path)
    assert (model.asked, list(journals.iterdir())) == (["stop", "z"], [])
    with pytest.raises(ConfigError, match="the prompts"):
        model.map(prompts=["new", *PROMPTS], save=path)
    turns = model.map(prompts=["new", *PROMPTS], save=str(path), resume=True)
    assert ([turn.text for turn in turns], model.asked[2:]) == (["new", *PROMPTS], ["new"])


def test_a_file_of_the_users_is_left_alone(model, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a,b")
    with pytest.raises(ConfigError, match="did not write it"):
        model.map(save=path, resume=False)
    with pytest.raises(RecordError, match="cannot be written"):
        model.map(save=tmp_path)
    assert (path.read_text(), model.asked) == ("a,b", [])


def test_a_journal_may_be_cut_anywhere(model, tmp_path):
    def send(to: str):
        return to

    path = tmp_path / "rows.jsonl"
    model.has_quota = True
    model.map([send], schema=Word, save=path)
    whole = path.read_bytes()
    for size in [3, *random.Random(1).sample(range(len(whole)), 15)]:
        path.write_bytes(whole[:size])
        finished = sum("end" in json.loads(line) for line in whole[:size].split(b"\n")[:-1])
        model.provider.requests.clear()
        turns = model.map([send], schema=Word, save=path)
        assert [turn.value.text for turn in turns] == PROMPTS
        assert 0 <= 2 * (len(PROMPTS) - finished) - len(model.asked) <= 1
        assert all(map(json.loads, path.read_bytes().splitlines()))


@pytest.mark.parametrize("room", range(5, 10))
def test_a_full_disk_stops_the_map_and_loses_nothing(model, monkeypatch, capsys, room):
    sent, written, write = [], [], os.write

    @tool(parallel=True)
    def send(to: str):
        sent.append(to)

    def write_until_full(descriptor, data):
        if data.startswith(b'{"row"'):
            written.append(data)
            if len(written) >= room:
                write(descriptor, data[:9])
                raise OSError(28, "No space left on device")
        return write(descriptor, data)

    model.has_quota = True
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        with pytest.raises(RecordError, match="No space left"):
            model.map([send])
        with pytest.raises(RecordError, match="No space left"):
            model.map([send])
    gc.collect()
    turns = model.map([send])
    assert "damaged" not in capsys.readouterr().out
    assert ([turn.text for turn in turns], sent, len(model.asked)) == (PROMPTS, PROMPTS, 12)


def test_with_no_place_for_a_journal_memory_serves(model, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NBTOOLS_JOURNALS", str(tmp_path / "file" / "maps"))
    model.stop()
    model.map()
    assert model.asked == ["stop", "z"]
    assert "No journal can be kept" in capsys.readouterr().out


def test_a_second_kernel_is_kept_out_of_a_running_map(journals):
    outcomes = []
    program = (
        "import nbtools, sys\n"
        "print(nbtools.Chat('other', base_url=sys.argv[1]).map(['a', 'b'])[0].text)\n"
        "nbtools.Chat('m', base_url=sys.argv[1]).map(['a', 'b'])"
    )

    def answer(request):
        if (request.body["model"], request.question) == ("m", "b"):
            command = [sys.executable, "-c", program, provider.url]
            outcomes.append(subprocess.run(command, capture_output=True, text=True))
        return request.body["model"]

    with Provider(default=answer) as provider:
        turns = Chat("m", base_url=provider.url).map(["a", "b"], concurrency=1)
    (second,) = outcomes
    assert ([turn.text for turn in turns], second.stdout) == (["m", "m"], "other\n")
    assert "Another kernel is running this same map" in second.stderr


def test_a_failed_row_goes_on_from_its_calls(make):
    sent = []

    def send():
        sent.append(1)

    chat = make(call("send"), Failure(400), "done", tools=[send])
    turns = chat.map(["a"], resume=chat.map(["a"]))
    assert (turns[0].text, sent) == ("done", [1])


def test_resuming_a_batch_brings_in_no_rows_of_another_run(model, tmp_path):
    earlier = model.map(prompts=["z"])
    model.stop(chat={"system": "Old."})
    model.has_quota = False
    model.stop(prompts=PROMPTS, resume=earlier)
    assert {turn.setup.system for turn in model.map()} == {""}

    model.map(prompts=["mine"], save=tmp_path / "rows")
    with pytest.raises(ConfigError, match="rows of another map"):
        model.map(resume=earlier, save=tmp_path / "rows")


def test_a_kernel_goes_on_where_a_process_died(model, tmp_path):
    pytest.importorskip("ipykernel")
    import kernels

    source = """
import nbtools
from os import _exit
def send(to: str):
    with open("outbox", "a") as outbox:
        print(to, file=outbox)
    if to == "b":
        _exit(1)
chat = nbtools.Chat("m", [send], base_url={url!r})
turns = chat.map(["a", "b", "c"], concurrency=1)
"""
    source = source.format(url=model.provider.url)
    assert subprocess.run([sys.executable, "-c", source], cwd=tmp_path).returncode == 1
    with kernels.Kernel(tmp_path) as kernel:
        kernel.ok(source + "assert turns[1].calls[0].status == 'interrupted'")
    assert (tmp_path / "outbox").read_text().split() == ["a", "b", "c"]


@pytest.mark.parametrize("kind", [dict, pd.Series, lambda column: list(column.values())])
def test_sorted_rows_keep_their_prompts_and_labels(model, kind):
    prompts = kind({"x": "b", "y": "c", "z": "a"})
    labels = [2, 0, 1] if isinstance(prompts, list) else ["z", "x", "y"]
    turns = model.map(prompts=prompts)
    turns.sort(key=lambda turn: turn.text)
    assert turns.to_frame().text.to_dict() == dict(zip(labels, "abc", strict=True))
    del turns[0]
    turns = pickle.loads(pickle.dumps(turns))
    assert (turns.prompts, list(turns.to_frame().index)) == (["b", "c"], labels[1:])
    assert [turn.text for turn in model.map(prompts=prompts, resume=turns)] == ["b", "c", "a"]
    assert model.asked == ["b", "c", "a", "a"]


def test_a_blank_cell_says_so(model):
    turns = model.map(prompts=[None, float("nan"), pd.NA, pd.NaT, "", " \u3000", "nan"])
    assert [turn.error for turn in turns] == ["This row is blank, so it was not asked."] * 6 + [""]


def test_a_packed_row_is_the_same_turn(model, monkeypatch):
    monkeypatch.setattr(batch, "MOST_UNPACKED_ROWS", 0)
    stock = {"tea": [1]}

    def look(to: str):
        return stock

    model.stop([look], schema=Word)
    chat = Chat("m", [look], base_url=model.provider.url)
    turns = chat.map(PROMPTS, Word)
    last = turns[-1]
    assert turns.to_frame().text.tolist() == PROMPTS
    assert last.calls[0].value is stock and last.calls[0].rerun().value is stock
    assert turns[0].calls[0].rerun().value is stock
    assert last.rounds[0].request["model"] == "m" and "look" in last.rounds[0].reply
    assert saved.load(saved.dump(last)).digest == last.digest
    assert pickle.loads(pickle.dumps(turns))[-1].value == Word("z")
    assert "look" in last.code() and "look" in str(last._repr_mimebundle_())
