"""The conversation is what the notebook shows: in a real kernel, with a stand-in for the page."""

import json

import nbformat
import pytest
from kernels import Kernel
from pages import Page, questions

from nbtools.testing import Provider, call


@pytest.fixture
def provider():
    with Provider(default="Fine.") as server:
        yield server


@pytest.fixture
def setup(provider):
    return f"%load_ext nbtools\n%chat scripted --base-url {provider.url}"


@pytest.fixture
def page(tmp_path, cache, setup):
    with Page(tmp_path, setup) as opened:
        opened.run(opened.setup)
        yield opened


@pytest.fixture
def sent(provider):
    return lambda: questions(provider.requests[-1])


def text(cell):
    return "\n".join(output.get("data", {}).get("text/plain", "") for output in cell.outputs)


def test_a_deleted_cell_takes_its_tools_and_names_and_undo_brings_them_back(page, provider):
    tools = page.add("%%tools\nrows = [1, 2]\ndef total(rows: list): return sum(rows)")
    other = page.add("%%tools --confirm\ndef drop(): ...")
    page.run(tools), page.run(other)
    mention = page.ask("Look at {{rows}}")
    page.delete(other), page.delete(mention)
    provider.add(call("total", rows="rows"))
    total = page.ask("Total?")
    assert (
        provider.requests[-1].tools == ["total"]
        and "should be a list" in provider.requests[-1].results[0]
    )

    page.cells[2:2] = [other, mention]
    provider.add(call("total", rows="rows"))
    assert page.run(total).turn.calls[0].content == "3"
    assert provider.requests[-1].tools == ["total", "drop"]

    page.delete(other)
    page.scratch("%tools add drop")
    assert (
        page.scratch("import nbtools; nbtools.current_chat().tools['drop'].confirm").text == "True"
    )


def test_an_answer_from_before_a_change_stays_and_is_pointed_out_once(page, sent):
    first, second, _ = page.ask("one"), page.ask("二"), page.ask("three")
    page.run(first)
    assert "before the cells" not in text(page.ask("The same again changes nothing"))
    first.source = "%%ask\nuno"
    page.run(first)
    assert "“二” and 2 later questions were answered before" in text(page.ask("five"))
    assert sent()[:3] == ["uno", "二", "three"]
    assert "before the cells" not in text(page.ask("six"))
    assert "before the cells" not in page.run_all().text + text(second)


def test_a_reset_forgets_what_is_above_it(page, sent):
    first, second = page.ask("one"), page.ask("two")
    reset = page.add("%chat --reset")
    page.run(reset)
    third = page.ask("three")
    page.delete(reset)
    page.run(third)
    assert sent() == ["three"]
    page.run(second), page.run(third)
    assert sent() == ["two", "three"]
    on_top = page.add("%chat --reset", at=page.cells.index(first))
    assert "still has 2 turns from the cells below" in page.run(on_top).text


def test_a_cell_that_no_longer_asks_has_no_turn(page, sent):
    first = page.ask("one")
    page.ask("two", flags="--new")
    page.delete(page.cells[-1])
    second = page.ask("three")
    assert sent() == ["one", "three"]
    first.source = "x = 1"
    page.run(first), page.run(second)
    assert sent() == ["three"]


def test_python_sees_the_turns_above_it_and_its_own_stay_where_they_were_added(page, sent):
    listing = "from nbtools import current_chat; [t.question for t in current_chat().turns]"
    page.ask("one")
    look = page.add(listing)
    page.ask("two")
    assert page.run(look).text == "['one', 'two']"
    page.run_all()
    assert text(look) == "['one']"

    page.scratch("current_chat().ask('from Python')")
    last = page.ask("three")
    assert sent() == ["one", "two", "from Python", "three"]
    page.run(page.cells[3])
    assert sent() == ["one", "two"]
    page.scratch("del current_chat().turns[0]")
    page.run(last)
    assert sent() == ["two", "from Python", "three"]
    page.scratch("current_chat().turns.reverse()")
    page.ask("four")
    assert sent() == ["three", "from Python", "two", "four"]


def test_without_reports_the_first_runs_give_the_order(tmp_path, cache, setup, sent):
    with Page(tmp_path, setup, reports=False) as page:
        page.run(page.setup)
        first, second = page.ask("one"), page.ask("two")
        page.ask("three", at=1)
        assert sent() == ["one", "two", "three"]
        page.delete(first)
        page.run(second)
        assert sent() == ["two"]

        page.kernel.client.session.session = "another page"
        assert "%chat --show 1" in text(page.ask("four", at=3))
        assert "--show" not in text(page.ask("five"))


def test_a_question_below_saved_turns_names_resume(page, sent):
    page.ask("old"), page.ask("one", flags="--new"), page.ask("two")
    page.save(), page.restart(), page.run(page.setup)
    assert "--resume" not in text(page.ask("on top", at=1))
    third = page.ask("three")
    assert "did not see 2 saved turns" in text(third) and "%chat --resume" in text(third)

    said = page.scratch("%chat --resume").text
    assert "Resumed 2 turns" in said and "1 more above" in said and "also keeps 1 turn" in said
    assert "--resume" not in page.run(third).text and sent() == ["one", "two", "three"]
    page.restart()
    page.run_all()
    assert not any("--resume" in text(cell) for cell in page.cells)


def test_resume_keeps_newer_turns_unless_it_comes_with_reset(page, sent):
    first = page.ask("one")
    page.save()
    first.source = "%%ask\nuno"
    page.run(first)
    page.ask("two")
    page.scratch("%chat --resume")
    last = page.ask("three")
    assert sent() == ["uno", "two", "three"]
    page.scratch("%chat --reset --resume")
    page.run(last)
    assert sent() == ["one", "three"]


def test_turns_from_another_file_stay_where_they_were_added(page, sent, tmp_path):
    there = page.ask("there")
    page.save()
    page.path.rename(tmp_path / "other.ipynb")
    there.source = "%%ask\nhere"
    page.run(there), page.save()
    resume = page.add("%chat --resume other")
    page.run(resume)
    last = page.ask("last")
    page.run(resume), page.delete(resume), page.run(last)
    assert sent() == ["here", "there", "last"]


def test_show_saves_the_record_of_a_turn_whose_cell_has_lost_it(page, sent):
    page.ask("one")
    lost = page.ask("two")
    gone = page.ask("three")
    page.ask("four")
    lost.outputs = []
    for number in (1, 2, 3):
        page.run(page.add(f"%chat --show {number}"))
    page.delete(gone)
    typed_over = page.ask("five")
    typed_over.source = "%chat --show"
    page.run(typed_over)
    last = page.ask("six")
    live = sent()
    page.save(), page.restart(), page.run(page.setup), page.scratch("%chat --resume")
    page.run(last)
    assert sent() == live == ["one", "two", "four", "five", "six"]


def test_a_file_from_before_cells_had_ids(page, sent):
    page.ask("one"), page.ask("two"), page.ask("three"), page.save()
    notebook = json.loads(page.path.read_text())
    for cell in notebook["cells"]:
        del cell["id"]
    page.path.write_text(json.dumps(notebook | {"nbformat_minor": 4}))
    page.restart(), page.run(page.setup)
    assert "Resumed 3 turns" in page.scratch("%chat --resume").text
    page.run(page.cells[2])
    assert sent() == ["one", "two"]
    page.ask("four")
    assert sent() == ["one", "two", "three", "four"]


def test_a_pasted_copy_holds_the_turn_that_it_shows(page, provider, sent):
    page.run(page.add("%%tools\ndef stock(): return 7"))
    page.ask("old")
    provider.add(call("stock"), "Seven.")
    first = page.ask("one", flags="--new")
    page.ask("two")
    copy = page.paste(first, at=page.cells.index(first))
    page.delete(first)
    last = page.ask("three")
    assert sent() == ["one", "two", "three"]
    page.scratch("%chat --show 1")
    page.delete(page.paste(page.cells[-2], at=len(page.cells) - 1))
    page.run(last)
    assert sent() == ["one", "two", "three"]

    copy.source = "%%ask\none"
    provider.add(call("stock"), "Seven.")
    page.run(copy)
    page.paste(copy)
    assert "before the cells" in text(page.ask("four"))
    assert "before the cells" not in text(page.ask("five"))
    assert sent() == ["old", "one", "two", "three", "one", "four", "five"]
    assert provider.refusals == []


def test_tools_stay_while_a_merged_cell_or_another_notebook_shows_them(page, provider):
    def offered():
        page.scratch("%ask Which tools?")
        return provider.requests[-1].tools

    tools = page.add("%%tools\ndef stock(): ...")
    page.run(tools), page.delete(tools)
    merged = page.add(f"{tools.source}\n\nx = 1")
    assert offered() == ["stock"]
    merged.source = "%%tools\ndef price(): ..."
    page.run(merged)
    assert offered() == ["price"]

    page.ask("in the first notebook")
    page.kernel.client.session.session = "another page"
    page.path, page.cells = page.path.with_name("second.ipynb"), []
    assert offered() == ["price"] and questions(provider.requests[-1]) == ["Which tools?"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("%ask one\n%ask --new two", ["two"]),
        ("%ask one\n%chat --reset", []),
        ("%chat --reset\n%ask one\n%ask two", ["one", "two"]),
        ("for _ in range(2):\n  %ask --new one", ["one"]),
        ("x = 1\n%ask Is --new a flag?", ["above", "Is --new a flag?"]),
    ],
)
def test_resume_finds_the_fresh_start_among_the_lines_of_a_cell(page, sent, source, expected):
    page.ask("above"), page.run(page.add(source)), page.save()
    last = page.ask("last")
    assert sent() == [*expected, "last"]
    page.scratch("%chat --reset --resume"), page.run(last)
    assert sent() == [*expected, "last"]


def test_a_reset_in_the_cell_that_loads_nbtools_again(page, sent):
    page.ask("one")
    page.run(page.add("%unload_ext nbtools", at=1))
    page.run(page.add("%load_ext nbtools\n%chat --reset"))
    page.ask("two")
    assert sent() == ["two"]


def test_what_is_no_turn_is_taken_out_of_the_list(page, sent):
    page.ask("one")
    page.scratch("import nbtools; nbtools.current_chat().turns += ['hi', {'role': 'user'}]")
    assert page.scratch("pass").text.endswith("took out 2 other items.\n")
    assert page.scratch("pass").outputs == []
    page.ask("two")
    assert sent() == ["one", "two"]


def vs_code(handle):
    digits = f"W{handle}" if handle < 7 else f"X{handle // 7}{handle % 7}"
    return {"cellId": f"vscode-notebook-cell:/w/a.ipynb#{digits}sZmlsZQ%3D%3D"}


def colab(number):
    return {"colab": {"cell_id": f"Xy{number}"}}


ASKED = ["How many orders came in May?", "哪个地区的退款最多？", "Plot that by week."]


@pytest.mark.parametrize(
    ("front_end", "before", "after", "new"),
    [
        (vs_code, [0, 2, 3, 4], [0, 2, 3, 4], 5),
        # The cells were added out of order, and the window stayed open through the restart.
        (vs_code, [0, 3, 9, 2], [0, 3, 9, 2], 10),
        # The same, but the file was opened again. A new cell gets a number that was once in use.
        (vs_code, [0, 3, 5, 2], [0, 2, 3, 4], 5),
        (colab, [0, 1, 2, 3], [0, 1, 2, 3], 4),
    ],
)
def test_the_ids_of_vs_code_and_colab(tmp_path, setup, sent, front_end, before, after, new):
    sources = [setup, *(f"%%ask\n{question}" for question in ASKED)]
    cells = []
    with Kernel(tmp_path) as kernel:
        for source, number in zip(sources, before, strict=True):
            ran = kernel.ok(source, metadata=front_end(number))
            cells.append(nbformat.v4.new_code_cell(source, outputs=ran.outputs))
    cells.insert(1, nbformat.v4.new_markdown_cell("# Orders"))
    notebook = nbformat.v4.new_notebook(cells=cells)
    if front_end is colab:
        notebook.nbformat_minor = 0
        for cell, number in zip(cells, [0, 99, 1, 2, 3], strict=True):
            del cell["id"]
            cell.metadata.id = colab(number)["colab"]["cell_id"]
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))

    with Kernel(tmp_path) as kernel:
        kernel.ok(f"{setup} --resume a.ipynb", metadata=front_end(after[0]))
        kernel.ok("%%ask\n哪个城市的退款最多？", metadata=front_end(after[2]))
        assert sent() == [ASKED[0], "哪个城市的退款最多？"]
        kernel.ok("%%ask\nThanks!", metadata=front_end(new))
        assert sent() == [ASKED[0], "哪个城市的退款最多？", ASKED[2], "Thanks!"]
        kernel.ok("%%ask\nHow many orders came in June?", metadata=front_end(after[1]))
        kernel.ok("%%ask\nThanks!", metadata=front_end(new))
        assert sent()[::2] == ["How many orders came in June?", ASKED[2]] and len(sent()) == 4
