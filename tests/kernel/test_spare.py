"""A recording outlives a Run All that fails, and its copy goes once it is not needed."""

import os
import shutil
import stat

import nbformat
import pytest
from pages import Page

from nbtools.testing import call

TOOLS = (
    '%%tools\nimport time\npause = 0\ndef stock():\n  """In kg."""\n  time.sleep(pause); return 7'
)


@pytest.fixture
def page(tmp_path, cache, provider):
    """A saved notebook of three turns that replays itself, in a fresh kernel."""
    with Page(tmp_path, f"%load_ext nbtools\n%chat scripted --base-url {provider.url}") as opened:
        opened.imports = opened.add("import json", at=0)
        opened.data = opened.add("rows = []")
        opened.replay = opened.add("pass")
        opened.tools = opened.add(TOOLS)
        for question in ("one", "two", "three"):
            opened.add(f"%%ask\n{question}")
        provider.add("1.", call("stock"), "2.", "3.")
        assert opened.run_all().status == "ok"
        opened.replay.source = "%chat --replay"
        opened.save()
        opened.restart()
        yield opened
    assert provider.refusals == []


def copies(cache):
    return list(cache.glob("*/*"))


def fail_and_undo(page, cell, source):
    original = cell.source
    cell.source = source
    assert page.run_all().status == "error"
    page.save()
    cell.source = original


def replays(page):
    ran = page.run_all()
    return ran.status == "ok" and ran.turn.text == "3." and ran.turn.rounds[0].replayed


@pytest.mark.parametrize("restart", [True, False])
def test_whatever_stops_run_all(page, cache, restart):
    for cell, source in [
        (page.tools, TOOLS.replace("In kg", "In tons")),
        (page.tools, TOOLS.replace("7", "8")),
        (page.data, "import no_such_package"),
        (page.cells[-2], "%%aks\ntwo"),
    ]:
        fail_and_undo(page, cell, source)
        assert page.cells[-1].outputs == []
        (copy,) = copies(cache)
        assert [stat.S_IMODE(each.stat().st_mode) for each in (copy, copy.parent)] == [0o600, 0o700]
        if restart:
            page.restart()
        assert replays(page) and copies(cache) == [copy]
        page.save()
        page.kernel.ok("pass")
        assert copies(cache) == []
        if restart:
            page.restart()
    assert {each.name for each in page.path.parent.iterdir()} == {"page.ipynb", "cache", ".ipython"}


def test_an_interrupt_and_two_failures_in_a_row(page):
    page.tools.source = TOOLS.replace("pause = 0", "pause = 60")
    for cell in page.cells:
        cell.outputs = []
    for cell in page.cells[:-2]:
        page.run(cell)
    pending = [page.kernel.manager.interrupt_kernel]
    ran = page.run(page.cells[-2], lambda _, c: "running" in str(c) and pending and pending.pop()())
    assert ran.turn.status == "interrupted"
    page.save(), page.restart()
    page.tools.source = TOOLS
    fail_and_undo(page, page.data, "1 / 0")
    page.restart()
    assert replays(page)


def test_a_cell_that_asks_twice_or_through_run(page, provider, cache):
    asking = [nbformat.v4.new_code_cell("%%ask\nthrough run")]
    nbformat.write(nbformat.v4.new_notebook(cells=asking), page.path.with_name("other.ipynb"))
    twice = page.add("%ask first\nrows.clear()\n%ask second", at=len(page.cells) - 1)
    through_run = page.add("%run other.ipynb", at=len(page.cells) - 1)
    page.replay.source = "%chat --replay --live"
    provider.add("a", "b", "c", "3.")
    assert page.run_all().status == "ok"
    page.replay.source = "%chat --replay"
    page.save(), page.restart()
    fail_and_undo(page, twice, twice.source.replace("rows", "rose"))
    page.restart()
    assert replays(page)

    twice.source, through_run.source = "%ask first", "pass"
    del page.cells[-1]
    assert page.run_all().status == "ok"
    page.save(), page.kernel.ok("pass")
    assert copies(cache) == []


def test_a_replay_that_ends_well_leaves_no_copy(page, cache):
    assert replays(page) and copies(cache) == []


def test_a_failure_before_nbtools_is_loaded_falls_back_on_the_checkpoint(page):
    checkpoints = page.path.parent / ".ipynb_checkpoints"
    checkpoints.mkdir()
    shutil.copy(page.path, checkpoints / "page-checkpoint.ipynb")
    fail_and_undo(page, page.imports, "import no_such_package")
    page.restart()
    assert replays(page)
    assert "has lost 3 turns" in page.replay.outputs[0].data["text/plain"]


def test_a_copy_whose_notebook_is_gone_is_swept_once_it_is_old(page, cache, tmp_path):
    fail_and_undo(page, page.data, "1 / 0")
    (copy,) = copies(cache)
    page.restart()
    page.path = page.path.rename(tmp_path / "renamed.ipynb")
    os.utime(copy, (0, 0))
    page.kernel.ok("%load_ext nbtools\n%chat --replay renamed --live")
    assert copies(cache) == []


def test_replay_goes_on_past_a_resume_cell_and_live_needs_no_saved_turn(page, provider):
    page.add("%chat --resume", at=len(page.cells) - 2)
    asked = len(provider.requests)
    assert replays(page) and len(provider.requests) == asked

    del page.cells[-4:]
    page.replay.source = "%chat --replay --live"
    page.add("%%ask\nnew")
    page.save(), page.restart()
    provider.add("Live.")
    assert page.run_all().turn.text == "Live."
