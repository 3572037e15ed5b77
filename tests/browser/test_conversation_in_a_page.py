"""The conversation is what the notebook shows, in real JupyterLab and Notebook 7."""

import json
import shutil
import threading

import pytest
from browsers import PANEL, needs_chromium
from pages import questions
from playwright.sync_api import expect

from nbtools.notebook.history import ipynb
from nbtools.testing import Failure, Provider, Reply, call

pytestmark = [needs_chromium, pytest.mark.parametrize("app", ["lab", "notebook"])]

TOOLS = '%%tools\nrows = [1, 2]\ndef total(rows: list):\n  """Adds."""\n  return sum(rows)'


@pytest.fixture
def provider():
    with Provider(default="Fine.") as server:
        yield server


@pytest.fixture
def write(lab, provider):
    setup = f"%load_ext nbtools\n%chat scripted --base-url {provider.url}"
    return lambda *cells: lab.write(setup, *cells)


@pytest.fixture
def sent(provider):
    """The questions in each of the latest requests, as one text for each."""
    return lambda last=1: [" ".join(questions(r)) for r in provider.requests[-last:]]


def asks(*numbers):
    return [f"%%ask\nQ{number}" for number in numbers]


def test_deleting_moving_and_inserting(lab, write, provider, sent, app):
    with lab.open(write(TOOLS, *asks(1, 2, 3, 4)), app) as notebook:
        notebook.run_through()
        notebook.act("Q2", "notebook:delete-cell")
        notebook.add("%%ask\nQ5")
        notebook.act("%%tools", "notebook:delete-cell")
        notebook.run("Q5")
        assert (sent(), provider.requests[-1].tools) == (["Q1 Q3 Q4 Q5"], [])
        notebook.act("Q1", "notebook:undo-cell-action")
        notebook.act("Q5", "notebook:move-cell-up", times=3)
        notebook.run("Q3")
        assert (sent(), provider.requests[-1].tools) == (["Q5 Q1 Q3"], ["total"])

        notebook.add("%%ask\nQ6", below="Q1")
        for _ in range(2):
            notebook.run_through()
            assert sent(5) == ["Q5", "Q5 Q1", "Q5 Q1 Q6", "Q5 Q1 Q6 Q3", "Q5 Q1 Q6 Q3 Q4"]
        notebook.act("Q5", "notebook:cut-cell")
        notebook.act("Q3", "notebook:paste-cell-below")
        notebook.run("Q4")
        assert sent() == ["Q1 Q6 Q3 Q5 Q4"]
        expect(
            notebook.page.get_by_text("were answered before the cells above them")
        ).to_be_visible()

        notebook.act("Q1", "notebook:copy-cell")
        notebook.act("Q1", "notebook:delete-cell")
        notebook.act("Q5", "notebook:paste-cell-below")
        notebook.add("pass", below="%%tools")
        notebook.act("%%tools", "notebook:merge-cell-below")
        notebook.run("Q4")
        assert (sent(), provider.requests[-1].tools) == (["Q6 Q3 Q5 Q1 Q4"], ["total"])
        assert "widgets" not in notebook.save().metadata


def test_a_reset_a_failure_and_an_interrupt_and_then_their_replay(lab, write, provider, sent, app):
    name = write("pass", TOOLS, *asks(1, 2), "%chat --reset", "%%ask\nQ3 {{rows}}")
    with lab.open(name, app) as notebook:
        for _ in range(2):
            notebook.run_through()
            assert sent(3) == ["Q1", "Q1 Q2", "rows: [1, 2]\n\nQ3 rows"]

        notebook.run(notebook.add("%%ask\nQ4"))
        provider.add(Failure(400, "no"), Reply("Half of", stall=True))
        notebook.run(notebook.edit("Q4", "%%ask\nQ4b"))
        notebook.start(notebook.add("%%ask\nQ5"))
        expect(notebook.page.locator(".nbt-answer").last).to_contain_text("Half of")
        notebook.command("notebook:interrupt-kernel")
        notebook.wait()
        notebook.run(notebook.add("%%ask\ngo on"))
        assert (
            sent()[0].endswith("Q3 rows Q4b Q5 go on") and b"Half of" in provider.requests[-1].raw
        )

        notebook.save(), notebook.restart(), notebook.run("%load_ext"), notebook.run("%%tools")
        notebook.run(notebook.add("%chat --resume"))
        provider.add(call("total", rows="rows"), "Lost.")
        notebook.run(notebook.add("%%ask\nQ7"))
        assert "lost when the kernel restarted" in provider.requests[-1].results[0]

        notebook.edit("pass", "%chat --replay")
        notebook.save(), notebook.restart()
        asked = len(provider.requests)
        notebook.run_through()
        notebook.save()
    last = ipynb.read(notebook.path).turns[-1]
    assert (last.text, last.rounds[0].replayed, len(provider.requests)) == ("Lost.", True, asked)


def test_resume_after_a_correction_a_copy_a_question_and_a_rename(lab, write, sent, app):
    name = write(*asks(1, 2, 3))
    with lab.open(name, app) as notebook:
        notebook.run_through()
        notebook.run(notebook.edit("Q2", "%%ask\nQ2b"))
        notebook.act("Q1", "notebook:copy-cell")
        notebook.act("Q3", "notebook:paste-cell-below")
        notebook.save(), notebook.restart(), notebook.run("%load_ext")
        notebook.run(notebook.add("%%ask\nQ4"))
        expect(notebook.page.get_by_text("did not see 4 saved turns")).to_be_visible()
        for _ in range(2):
            notebook.run(notebook.add("%chat --resume"))
            notebook.run(notebook.add("%%ask\nnext"))
        assert sent(2) == ["Q1 Q2b Q3 Q1 Q4 next", "Q1 Q2b Q3 Q1 Q4 next next"]

        notebook.save(), notebook.restart()
        notebook.page.evaluate(f"n => {PANEL}.context.rename(n)", f"改名 {name}")
        shutil.copy(lab.root / write(*asks(9)), lab.root / name)
        notebook.run(notebook.add("%load_ext nbtools\n%chat --resume"))
        expect(notebook.page.get_by_text(f"Resumed 7 turns from 改名 {name}")).to_be_visible()


def test_a_recording_outlives_a_failed_replay(lab, write, provider, app):
    with lab.open(
        write("import json", "%chat --replay --live", TOOLS, *asks(1, 2)), app
    ) as notebook:
        notebook.run_through()
        assert len(provider.requests) == 2
        notebook.edit("--live", "%chat --replay")
        notebook.save()
        for words, broken, mended in [
            ("%%tools", TOOLS.replace("Adds", "Sums"), TOOLS),
            ("import", "import no_such_package", "import json"),
        ]:
            notebook.edit(words, broken)
            notebook.run_through()
            assert notebook.save().cells[-1].outputs == []
            notebook.edit(words, mended)
            notebook.restart(), notebook.run_through(), notebook.save()
            assert [t.rounds[0].replayed for t in ipynb.read(notebook.path).turns] == [True] * 2
        notebook.run("import")
    assert len(provider.requests) == 2 and not (lab.cache / "recordings").exists()


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_reload_during_a_turn(lab, write, provider, sent, app, has_ids):
    gate = threading.Event()
    name = write(*asks(1, 2, 3))
    if not has_ids:
        content = json.loads((lab.root / name).read_text()) | {"nbformat_minor": 4}
        content["cells"] = [{k: v for k, v in c.items() if k != "id"} for c in content["cells"]]
        (lab.root / name).write_text(json.dumps(content))
    with lab.open(name, app) as notebook:
        notebook.run_through()
        notebook.act("Q1", "notebook:clear-cell-output")
        notebook.save()
        notebook.run(notebook.edit("Q3", "%%ask\nQ3b"))
        provider.add(lambda _: gate.wait(60) and "After the **reload**.")
        notebook.start(notebook.add("%%ask\nQ4"))
        expect(notebook.page.locator(".nbt-live")).to_be_visible()
        notebook.reload()
        gate.set()
        expect(notebook.page.locator(".nbt-answer strong")).to_have_text("reload")
        notebook.run(notebook.add("%%ask\nQ5"))
        assert sent() == ["Q1 Q2 Q3b Q4 Q5"]

        cells = notebook.save().cells
        assert [cell.source for cell in cells[1:]] == asks(1, 2, "3b", 4, 5)
        notebook.restart(), notebook.run("%load_ext"), notebook.run(notebook.add("%chat --resume"))
        notebook.run(notebook.add("%%ask\nQ6"))
        assert sent() == ["Q2 Q3b Q4 Q5 Q6"]
