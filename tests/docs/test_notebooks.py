"""Every tutorial runs from top to bottom with no key, and is committed with clean outputs."""

import copy
import os
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from nbtools.record import saved

FOLDER = Path(__file__).parents[2] / "notebooks"
FIRST, *QUICK = NAMES = sorted(path.name for path in FOLDER.glob("*.ipynb"))
SCRIPTED = "05-when-things-go-wrong.ipynb"
# What the prose points at, outside the %%ask cells.
LESSONS = {
    "02": ["x-api-key: $DEMO_KEY", "scripted, not a model"],
    "03": ["Ticket(order_id=1042, product='teapot', problem='damaged')", "4 of 4 · 0 failed"],
    "04": ["{'left': 0}", "{'left': -1}"],
    "07": ["Not replayed: the result of check_stock changed", "+3 kg", "Resumed 2 turns"],
}


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """execute(name) runs a notebook in a copy of the folder. A cell that fails raises."""
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def run(name, times=1):
        notebook = nbformat.read(folder / name, 4)
        notebook.cells = [copy.deepcopy(cell) for cell in notebook.cells * times]
        NotebookClient(notebook, timeout=1800, resources={"metadata": {"path": folder}}).execute()
        assert not [output for output in outputs(notebook) if output.output_type == "error"]
        return notebook

    return run


@pytest.fixture
def no_model(tmp_path, monkeypatch):
    """No model is cached and none can be fetched. Trying would leave files in the cache."""
    cache = tmp_path / "cache"
    cache.mkdir()
    monkeypatch.setenv("NBTOOLS_CACHE", str(cache))
    monkeypatch.setenv("HF_HOME", str(cache))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    yield
    assert list(cache.iterdir()) == []


def code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code(notebook) for output in cell.outputs]


def turns(notebook):
    """The turn of each %%ask cell."""
    asking = [cell for cell in code(notebook) if cell.source.startswith("%%ask")]
    bundles = [output.get("data", {}) for cell in asking for output in cell.outputs]
    found = [saved.load(data[saved.MIME]) for data in bundles if saved.MIME in data]
    assert 0 < len(found) == len(asking)
    return found


def story(notebook):
    return [
        (turn.question, turn.status, turn.text, [(c.name, c.status, c.content) for c in turn.calls])
        for turn in turns(notebook)
    ]


def shown(notebook):
    return "\n".join(
        output.get("text") or output.data.get("text/plain", "") for output in outputs(notebook)
    )


@pytest.mark.skipif(
    not os.environ.get("NBTOOLS_BIG_MODEL"),
    reason="downloads a model of 3 to 6 GB; set NBTOOLS_BIG_MODEL=1 to run it",
)
def test_a_real_model_asks_about_two_cities_at_once_and_uses_the_results(execute):
    (turn,) = turns(execute(FIRST))
    assert turn.status == "done"
    assert not any(round.scripted or round.replayed for round in turn.rounds)
    calls = turn.rounds[0].calls
    assert sorted((call.name, call.arguments["city"], call.status) for call in calls) == [
        ("get_weather", "Paris", "ok"),
        ("get_weather", "Tokyo", "ok"),
    ]
    assert max(call.started for call in calls) < min(call.ended for call in calls)
    assert {"18", "9"} <= set(re.findall(r"\d+", turn.text))


@pytest.mark.parametrize("name", QUICK)
def test_it_runs_with_no_model_and_tells_the_saved_story(name, execute, no_model):
    # The second Run All meets the tools and flags that the first one left in the kernel.
    notebook = execute(name, times=2)
    rounds = [round for turn in turns(notebook) for round in turn.rounds]
    expected = (False, True) if name == SCRIPTED else (True, False)
    assert {(round.replayed, round.scripted) for round in rounds} == {expected}
    assert story(notebook) == story(nbformat.read(FOLDER / name, 4)) * 2
    for words in LESSONS.get(name[:2], ()):
        assert words in shown(notebook)


@pytest.mark.parametrize("name", NAMES)
def test_it_is_committed_whole_and_clean(name):
    text = (FOLDER / name).read_text(encoding="utf-8")
    notebook = nbformat.reads(text, 4)
    nbformat.validate(notebook)
    cells = code(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert all(turn.ended_well for turn in turns(notebook))
    assert notebook.metadata.kernelspec.name == "python3"
    assert "widgets" not in notebook.metadata and "jupyter.widget" not in text
    assert not any("execution" in cell.metadata for cell in cells)
    assert not re.search(r"/(home|root|tmp|work|Users)/|site-packages", text)
    assert len(text.encode()) < 300_000
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert all((FOLDER / link).is_file() for link in re.findall(r"\]\((?!http)(.+?)\)", prose))
