"""The `python` tool, through a chat on the scripted provider."""

import asyncio
import collections
import contextlib
import signal
import sqlite3
import time

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbtools import Chat, ConfigError, tool
from nbtools.builtin import python
from nbtools.builtin.code.copies import Copier, shared_in
from nbtools.builtin.code.tool import names_in
from nbtools.running.approval import Allow
from nbtools.stopping import signals
from nbtools.stopping.token import current_token
from nbtools.testing import call
from nbtools.view.approval import full_call

FREE = python.flagged(confirm=False)


@pytest.fixture
def chat(make):
    return make(tools=[FREE])


@pytest.fixture
def run(chat, provider):
    """Ask a question whose turn runs each piece of code, and return the calls."""

    def ask(*codes, on=chat, **variables):
        provider.add(*(call("python", code=code) for code in codes), "ok")
        return on.ask("?", variables=variables).calls

    return ask


def test_the_value_is_a_named_result_and_prints_go_with_it(run, chat):
    first, second, third = run("print('你好'); 6 * 7", "x = {{python_1}} + 1", "print(x)")
    assert (first.value, first.content) == (42, "{{python_1}}: 42\nOutput:\n你好")
    assert second.value is None and "no output" in second.content
    assert third.content == "43" and dict(chat.results) == {"python_1": 42}


@pytest.mark.parametrize(
    "code",
    [
        "```python\nx = 1\nx + 1\n```",
        "\n```\r\n1 + 1```\n",
        "    x = 1\n    x + 1",
        "%matplotlib inline\n%config InlineBackend.figure_format = 'retina'\n2",
        "s = '''\n%matplotlib inline\n'''\ns.count('i')  - 1",
        "import asyncio\nawait asyncio.sleep(0, 2)",
        "import asyncio\nasync def main(): return 2\nif __name__ == '__main__':\n    x = asyncio.run(main())\nx",
        "from dataclasses import dataclass\n@dataclass\nclass P:\n    x: int\nP(2).x",
        "n = 1\nsum(n for _ in range(2))",
        "2  # the answer\n\n",
    ],
)
def test_code_as_models_write_it(run, code):
    assert run(code)[0].value == 2
    assert python.workspace().run(code) == 2


def test_exit_ends_only_the_code_and_input_asks_nobody(run):
    quiet, failing, asking = run("print(1); exit(); 2", "import sys; sys.exit('bad')", "input()")
    assert (quiet.status, quiet.content) == ("ok", "1")
    assert failing.status == "error" and "exited with 'bad'" in failing.content
    assert "Ask the user in your answer" in asking.content


def test_a_traceback_has_the_models_lines_and_what_was_printed(run):
    code = "import json\ndef f(s):\n    return json.loads(s)\nprint('so far')\nkept = 1\nf('x')"
    failed, after, unknown = run(code, "kept", "kpt")
    assert failed.content == (
        "line 6\n    f('x')\nline 3, in f\n    return json.loads(s)\n"
        "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)\nOutput:\nso far"
    )
    assert after.value == 1
    assert "The names here are: python_1, json, f, kept" in unknown.content


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("1\nx = (", "line 2\n    x = (\nSyntaxError"),
        ("!pip install x", "no magics"),
        ("return 1", "outside function"),
        (" ", "no statement"),
        ("1\0", "null"),
        ("-" * 100_000 + "1", "nests too deeply"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_nobody_is_asked_about_code_that_cannot_run(make, run, code, words):
    asked = []
    (refused,) = run(code, on=make(tools=[python], approve=asked.append))
    assert refused.status == "invalid" and words in refused.content and not asked


def test_figures_go_back_once_each_and_the_backend_stays(run):
    mine = plt.figure()
    start = "import matplotlib\nmatplotlib.use('svg')\nimport matplotlib.pyplot as plt\n"
    two, one = run(
        start
        + "plt.figure(); plt.plot([1]); plt.show()\nplt.figure(); plt.bar([1], [2]); plt.show()",
        "fig, ax = plt.subplots(); ax.plot([1]); plt.show(); fig",
    )
    assert (len(two.images), two.output, len(one.images)) == (2, "", 1)
    assert matplotlib.get_backend().lower() == "agg" and plt.get_fignums() == [mine.number]
    plt.close(mine)


def test_the_users_data_never_changes(run):
    frame = pd.DataFrame({"n": [1, 2], "tags": [["a"], ["b"]], "m": pd.array([1, None], "Int64")})
    nested = {"rows": [{"a": np.zeros(2)}], "pair": ([1], frame), "polars": pl.Series([1])}
    (done,) = run(
        "frame.loc[0, 'n'] = 9; frame.tags[0].append('z'); frame.index.name = 'i'\n"
        "frame['m'].array[0] = 7\n"
        "d['rows'][0]['a'][0] = 9; d['pair'][0].clear(); d['polars'][0] = 9\n"
        "d['pair'][1] is frame, frame.tags[0]",
        frame=frame,
        d=nested,
    )
    assert done.value == (True, ["a", "z"])
    assert frame.n[0] == 1 and frame.tags[0] == ["a"] and frame.index.name is None
    assert frame.m[0] == 1
    assert (nested["rows"][0]["a"][0], nested["pair"][0], nested["polars"][0]) == (0, [1], 1)


def test_a_copy_keeps_types_cycles_and_depth():
    Point = collections.namedtuple("Point", "xs")
    loop = deep = []
    for _ in range(5000):
        deep.append(deep := [])
    deep.append(loop)
    series = pd.Series([[1, 2], [3, 4]], index=["a", "a"])
    value = [Point([1]), collections.defaultdict(list, a=[1]), series, series.to_frame(), loop]
    point, table, cells, frame, copied = Copier().copy(value)
    assert type(point) is Point and point.xs is not value[0].xs and table["new"] == []
    assert cells.tolist() == frame[0].tolist() == [[1, 2], [3, 4]]
    assert cells.iloc[0] is frame.iloc[0, 0] and cells.iloc[0] is not series.iloc[0]
    inner = copied
    for _ in range(5001):
        inner = inner[0]
    assert inner is copied and copied is not loop and shared_in(value) == []


def test_an_earlier_result_never_changes(run, chat):
    run("rows = [1]\nrows", "rows.append(2); python_1.append(3)")
    assert run("rows, python_1")[0].value == ([1, 2], [1, 3])
    assert chat.results["python_1"] == [1]


def test_only_what_the_code_can_use_is_copied(run):
    class Counted(np.ndarray):
        copies = 0

        def __copy__(self):
            Counted.copies += 1
            return super().__copy__()

    big = np.zeros(3).view(Counted)
    frame = pd.DataFrame({"x": [1, 5]})
    calls = run(
        "def f(big): return 1\nf(0)", "len(df.query('x > @limit'))", big=big, df=frame, limit=2
    )
    assert [each.value for each in calls] == [1, 1] and Counted.copies == 0
    assert names_in("a = b\nfor c in a: print(c, d.e)\nf += 1") == {"b", "c", "print", "d", "f"}


def test_a_turn_that_leaves_takes_its_names_and_its_changes(run, chat):
    run("rows = same = [1]\ndef total(): return sum(rows) * rate\nrate = 1", df=pd.Series([1]))
    run("rows.append(2); rate = 10; extra = 1; df *= 2; del total")
    assert run("same, int(df[0])")[0].value == ([1, 2], 2)
    chat.turns = chat.turns[:1]
    kept, gone = run("total(), same, int(df[0])", "extra")
    assert kept.value == (1, [1], 1) and "NameError" in gone.content
    chat.reset()
    assert "NameError" in run("rows")[0].content


def test_a_later_turn_that_only_used_a_name_does_not_keep_it_alive(run, chat):
    run("rate = [1]", rows=[1])
    run("own = 1; rate, rows")
    chat.turns, later = [], chat.turns[1]
    run("rate = [2]", rows=[2])
    chat.turns = [*chat.turns, later]
    assert run("rate, rows, own")[0].value == ([2], [2], 1)
    chat.turns = chat.turns[1:]
    assert [each.status for each in run("rate", "rows", "own")] == ["error", "error", "ok"]


def test_a_write_into_a_columns_array_reaches_no_original(run):
    frame = pd.DataFrame({"n": [1]})
    steps = ["same = df", "df.n.array[0] = 7; same is df"]
    assert run(*steps, df=frame)[1].value is True
    workspace = python.workspace()
    workspace.run(steps[0], df=frame)
    assert workspace.run(steps[1]) is True and frame.n[0] == 1


def test_an_iterator_serves_one_call(run):
    first, second = run("list(rows)", "list(rows)", rows=iter([1, 2]))
    assert first.value == [1, 2] and "only once" in second.content


def test_a_displayed_table_is_described_outside_ipython_too(run):
    (shown,) = run("display(df); 1", df=pd.DataFrame({"n": range(100)}))
    assert "Output:\nDataFrame, 100 rows" in shown.content and "\n50\n" in shown.content


def test_a_new_mention_replaces_its_binding_also_inside_functions(run):
    run("rows = rows + [2]\ndef size(): return len(rows)", rows=[1])
    assert run("size()")[0].value == 2
    assert run("size(), d_k", **{"rows": [], 'd["k"]': [5]})[0].value == (0, [5])


def test_rows_of_a_map_share_no_names(make, provider):
    code = "seen = globals().get('seen', 0) + 1\nrows.append(1)\nseen, len(rows)"
    provider.add(*[lambda request: "ok" if request.results else call("python", code=code)] * 8)
    turns = make(tools=[FREE]).map(list("abcd"), variables={"rows": []})
    assert [turn.calls[0].value for turn in turns] == [(1, 1)] * 4


def test_a_loaded_chat_says_what_was_lost(run, chat, provider, tmp_path):
    run("import math\nrate = 2\nrate", rows=[1])
    chat.save(tmp_path / "chat.json")
    loaded = Chat.load(tmp_path / "chat.json", "scripted", base_url=provider.url, tools=[FREE])
    own, mention, again = run("rate", "rows", "rate = 3\nrate", on=loaded)
    assert (
        own.stale_name
        and "restarted, with all that earlier code defined (math, rate)" in own.content
    )
    assert "mention it again" in mention.content and again.value == 3


@pytest.mark.parametrize(
    "stuck",
    [
        "while True: pass",
        "import asyncio; await asyncio.sleep(60)",
        "db.execute('with recursive c(x) as (select 1 union all select x from c) select count(*) from c')",
    ],
)
def test_a_time_out_stops_it(make, run, stuck):
    timed = make(tools=[FREE.flagged(timeout=0.5)])
    stopped, after = run(
        f"n = 1; print('began')\n{stuck}", "n", on=timed, db=sqlite3.connect(":memory:")
    )
    assert stopped.status == "timeout" and stopped.content.endswith("effects.\nOutput:\nbegan")
    assert after.value == 1


def test_it_runs_under_ask_async(chat, provider):
    provider.add(
        call("python", code="import asyncio\nx = await asyncio.sleep(0, 1)"),
        call("python", code="x"),
        "ok",
    )
    assert asyncio.run(chat.ask_async("?")).calls[1].value == 1


def test_it_asks_by_default_and_says_what_is_shared(make, run):
    assert run("1", on=make(tools=[python]))[0].status == "denied"
    prompts = []
    asking = make(tools=[python], approve=lambda each: prompts.append(full_call(each)) or True)
    db = sqlite3.connect(":memory:")
    run("c = db; pool, rows", "c.close()", on=asking, db=db, pool=[db], rows=[1], unused=object())
    assert prompts[0].splitlines()[2:] == [
        "  │ c = db; pool, rows",
        "db (Connection) is shared, not copied: the code can change it.",
        "pool is copied, but the Connection objects in it are shared: the code can change them.",
    ]
    assert "db (Connection) is shared" in prompts[1]


def test_allowing_the_rest_covers_only_python_and_only_this_turn(make, provider):
    asked = []
    send = tool(lambda: "sent", name="send", confirm=True)
    chat = make(
        tools=[python, send], approve=lambda each: asked.append(each.name) or Allow.REST_OF_TURN
    )
    provider.add(
        *[[call("python", code="1"), call("send")]] * 2, "ok", call("python", code="1"), "ok"
    )
    calls = chat.ask("?").calls
    chat.ask("?")
    assert asked == ["python", "send", "send", "python"]
    assert all(each.status == "ok" and each.asked is not None for each in calls)


def test_approval_shows_lines_and_hides_nothing(make, provider):
    prompts = []
    edit = tool(lambda path, edits: None, name="edit", confirm=True)
    chat = make(tools=[python, edit], approve=lambda each: prompts.append(full_call(each)))
    code = "# fine\rx\u3164 = '\u202e\u200b\x1b[2K'"
    provider.add(
        [call("python", code=code), call("edit", path="a", edits=[{"new": "甲\r\n乙"}])], "ok"
    )
    chat.ask("?")
    assert prompts == [
        "python(code=<below>)\ncode:\n  │ # fine\n  │ x\\u3164 = '\\u202e\\u200b\\x1b[2K'",
        "edit(path='a', edits=[{'new': <below>}])\nedits[0]['new']:\n  │ 甲\\r\n  │ 乙",
    ]


def test_a_workspace_needs_no_model(capsys):
    workspace, rows = python.workspace(), [1]
    first = workspace.run("code.append(self); print('hi'); code", code=rows, self=2)
    assert workspace.run("code.append(3); len(code)") == 3
    assert (first, rows, capsys.readouterr().out) == ([1, 2], [1], "hi\n")
    assert python("1 + 1") == 2
    with pytest.raises(ConfigError, match="SyntaxError"):
        workspace.run("(")


def test_a_time_out_during_the_setting_up_leaves_signals_as_they_were(make, monkeypatch):
    spawn = signals.spawn

    def slow_spawn(work):
        token = current_token.get()
        token.cancel("timeout")
        # This is long enough for the watchdog to deliver the stop.
        time.sleep(0.1)
        started.append(work)
        return spawn(work)

    started = []
    monkeypatch.setattr(signals, "spawn", slow_spawn)
    chat = make(call("python", code="db"), "ok", tools=[python], approve=lambda _: True)
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        turn = chat.ask("?", variables={"db": db})
    assert (turn.calls[0].status, len(started)) == ("timeout", 1)
    assert signal.set_wakeup_fd(-1) == -1
