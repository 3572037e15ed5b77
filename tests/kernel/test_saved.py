"""Saved turns: the record, resume and replay."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from kernels import Kernel

import nbtools
from nbtools.notebook.history import ipynb, resuming
from nbtools.record import saved
from nbtools.testing import Provider, Reply, call

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version1.ipynb"
TOOLS = """%%tools
import pandas as pd
runs = []
def load(n: int):
    runs.append(n)
    return pd.DataFrame({"a": range(n)})
def total(df: pd.DataFrame): return int(df.a.sum())
"""


@pytest.fixture
def recorded(kernel, provider):
    """A kernel that has run a notebook of three turns, the first of them twice."""
    kernel.ok("%chat --protocol messages --system Brief")
    kernel.ok(TOOLS, "tools")
    for name in ("load_1", "load_2"):
        provider.add(
            Reply(calls=[call("load", n=500)], reasoning="plan"), call("total", df=name), "Loaded."
        )
        kernel.ok("%%ask\n第一", "A")
    provider.add("Two.", "Three.")
    kernel.ok("%%ask\nsecond", "B")
    kernel.ok("%%ask\nthird", "C")
    return kernel


def test_resume_after_a_restart(recorded, provider, tmp_path):
    path = recorded.save("我的 notebook.ipynb")
    before = path.read_bytes()
    provider.add("Four.", call("total", df="load_2"), call("load", n=500), "Four.", "Two again.")
    recorded.ok("%%ask\nfourth")
    with Kernel(tmp_path, JPY_SESSION_NAME=str(path)) as fresh:
        fresh.ok("%load_ext nbtools")
        fresh.ok(TOOLS)
        assert "Resumed 3 turns" in fresh.ok("%chat --resume").text
        assert fresh.value("(runs, current_chat().model)") == ([], None)
        fresh.ok(f"%chat scripted --base-url {provider.url} --protocol messages")
        lost, again = fresh.ok("%%ask\nfourth").turn.calls
        unbroken, resumed = provider.requests[-4:-2]
        assert resumed.raw == unbroken.raw and b"plan" in resumed.raw
        assert "load_2 was lost when the kernel restarted" in lost.content and again.ref == "load_3"
        fresh.ok("%%ask\nsecond again", "B")
        assert (
            b'second"' not in provider.requests[-1].raw
            and b"third" not in provider.requests[-1].raw
        )
    assert (path.read_bytes(), provider.refusals) == (before, [])


def test_resume_asks_for_the_path(recorded):
    recorded.save()
    assert "Resumed 3 turns" in recorded.ok("%chat --resume", answers=["saved"]).text


def edited(tmp_path, change):
    notebook = json.loads(VERSION_1.read_bytes())
    outputs = [
        o["data"]
        for c in notebook["cells"]
        for o in c["outputs"]
        if saved.MIME in o.get("data", {})
    ]
    change(outputs[-1][saved.MIME])
    (tmp_path / "edited.ipynb").write_text(json.dumps(notebook))
    return tmp_path / "edited.ipynb"


def with_fields(**fields):
    return lambda kept: kept.update(json=json.dumps(json.loads(kept["json"]) | fields))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda kept: kept.update(version=3), "version 3.*upgrade"),
        (lambda kept: kept.update(json=kept["json"][:50]), "damaged"),
        (lambda kept: kept.clear(), "damaged"),
        (with_fields(rounds=[{"calls": [{"name": 5}]}]), "damaged at rounds.0.parts.0.call.name"),
        (
            with_fields(
                rounds=[{"calls": [{"name": "f", "status": "ok", "content": "x", "written": "{"}]}]
            ),
            "damaged",
        ),
        (with_fields(status="running"), "damaged"),
    ],
)
def test_a_damaged_or_newer_record_names_its_cell(tmp_path, change, words):
    notebook = ipynb.read(edited(tmp_path, change))
    (problem,) = notebook.problems
    assert re.search(rf"cell \d+ .*{words}", problem) and len(notebook.turns) == 2


def test_a_record_cannot_bring_markup(tmp_path):
    evil = "'><script>x</script>"
    fields = {
        "name": evil,
        "status": "ok",
        "content": evil,
        "summary": evil,
        "alone": evil,
        "ref": evil,
        "displays": [{"text/html": evil}],
        "table": [[evil]],
        "images": [{"mime": "image/png", "data": evil}],
    }
    rounds = [
        {
            "model": evil,
            "host": evil,
            "notes": [evil],
            "retries": [evil],
            "wire": evil,
            "draft": evil,
            "calls": [fields],
        }
    ]
    turn = ipynb.read(edited(tmp_path, with_fields(rounds=rounds, notes=[evil]))).turns[-1]
    assert "<script" not in turn._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b'{"cells": 5}', b'{"cells": [5], "metadata": {}}', b"[" * 10**6, b"\xff"],
)
def test_a_file_that_is_no_notebook(tmp_path, content):
    (tmp_path / "x.ipynb").write_bytes(content)
    with pytest.raises(nbtools.RecordError, match=r"x\.ipynb"):
        ipynb.read(tmp_path / "x.ipynb")


def test_the_version_1_notebook_opens_whole():
    """The fixture is never regenerated: every later release must read it as it is."""
    notebook = ipynb.read(VERSION_1)
    turns, notes = resuming.last_chat(notebook), notebook.problems
    assert ([turn.status for turn in turns], notes) == (["done", "failed", "done"], [])
    first = turns[0].rounds[0]
    assert (first.reasoning, first.native[0]["type"], first.usage.cached) == (
        "先查天气。",
        "thinking",
        64,
    )
    assert [c.status for c in turns[0].calls] == ["ok", "error", "invalid", "ok"]
    assert (
        turns[0].calls[0].arguments == {"city": "北京", "n": 2**60 + 1} and turns[0].calls[3].images
    )
    assert turns[2].value == {"name": "张三", "height": 1.0}


def test_the_record_and_the_page_do_not_grow_with_the_chat():
    with Provider(*[call("len", obj="abc"), "ok"] * 500, strict=False, record=False) as provider:
        chat = nbtools.Chat("m", [len], base_url=provider.url)
        for _ in range(500):
            chat.ask("How long?")
    early, late = (
        len(saved.dump(t)["json"] + t._repr_mimebundle_()["text/html"])
        for t in (chat.turns[49], chat.turns[499])
    )
    assert late < early * 1.05


@pytest.fixture
def replayable(recorded, tmp_path):
    notebook = nbformat.read(recorded.save(), 4)
    setup = "%load_ext nbtools\n%chat gpt-5.5 --system Brief --replay saved.ipynb"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    notebook.cells.append(nbformat.v4.new_code_cell("assert runs == [500]"))
    notebook.metadata.kernelspec = {
        "name": "python3",
        "display_name": "Python 3",
        "language": "python",
    }
    nbformat.write(notebook, tmp_path / "saved.ipynb")
    return notebook


def test_replay_under_nbclient_and_papermill(replayable, provider, tmp_path):
    asked = len(provider.requests)
    nbclient.execute(replayable, cwd=str(tmp_path))
    assert "widgets" not in replayable.metadata
    nbformat.write(replayable, tmp_path / "saved.ipynb")
    subprocess.run(
        [sys.executable, "-m", "papermill", "saved.ipynb", "out.ipynb"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    turns = ipynb.read(tmp_path / "out.ipynb").turns
    assert [turn.text for turn in turns] == ["Loaded.", "Two.", "Three."]
    assert all(round.replayed for turn in turns for round in turn.rounds)
    assert "replayed" in turns[0]._repr_mimebundle_()["text/html"]
    assert len(provider.requests) == asked


def test_replay_never_serves_a_stale_answer(recorded, provider):
    recorded.save()
    for before, question, words in [
        (
            TOOLS.replace("a.sum()", "a.max()"),
            "%%ask\n第一",
            "the result of total changed (- saved, + now)\n-124750\n+499",
        ),
        (TOOLS.replace("n: int", "n: float"), "%%ask\n第一", '"type": "number"'),
        (TOOLS, "%%ask\n第二", "+第二"),
        (TOOLS, "%%ask --choice none\n第一", "tool choice"),
        (TOOLS, "%%ask\nthird", "the turns before"),
    ]:
        recorded.ok("%chat --replay saved.ipynb")
        recorded.ok(before, "tools")
        ran = recorded.run(question, "A")
        assert ran.status == "error" and words in ran.error and ran.turn.text == ""
    provider.add("Fresh.")
    recorded.ok("%chat --replay saved.ipynb --live")
    recorded.ok(TOOLS.replace("a.sum()", "a.max()"), "tools")
    ran = recorded.ok("%%ask\n第一", "A")
    assert ([r.replayed for r in ran.turn.rounds], ran.turn.text) == ([True, True, False], "Fresh.")
    assert "Not replayed" in ran.html and provider.refusals == []


def test_replay_still_asks_for_approval(kernel, provider):
    kernel.ok("%config NBTools.widget = False")
    kernel.ok("%%tools --confirm\ndef drop(): return 'gone'", "tools")
    provider.add(call("drop"), "Dropped.")
    kernel.ok("%%ask\n?", "A", answers=["y"])
    kernel.save()
    kernel.ok("%chat --replay saved.ipynb")
    assert kernel.ok("%%ask\n?", "A", answers=["y"]).turn.text == "Dropped."
    assert "denied" in kernel.run("%%ask\n?", "A").error


def test_a_difference_from_the_last_releases_recording_names_the_upgrade(kernel):
    kernel.ok(f"%chat --replay {VERSION_1}")
    assert "cause is the upgrade" in kernel.run("%%ask\nAnd Oslo?").error
    assert "upgrade" not in kernel.run("%%ask\nSomething new").error
