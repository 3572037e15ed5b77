"""The magics in a real kernel, and in terminal IPython."""

import json
import subprocess
import sys

import pytest
from kernels import Kernel

from nbtools.testing import Failure, Provider, Reply, call

WEATHER = '''%%tools
from os.path import join
def _helper(): return "sunny"
def get_weather(city: str):
    """Current weather in a city."""
    print("checking", city)
    return _helper()
def bare(x): ...
'''


def test_tools_and_ask(kernel, provider):
    listed = kernel.ok(WEATHER).text
    assert (
        "get_weather(city)" in listed
        and "add a docstring" in listed
        and "add a type for x" in listed
    )
    provider.add(
        [call("get_weather", city="Tokyo"), call("get_weather", city="北京")], "都是**晴天**。"
    )
    ran = kernel.ok("%%ask -o turn\nIs it warmer in Tokyo or in 北京?")
    assert provider.requests[0].tools == ["get_weather", "bare"]
    assert provider.requests[0].question == "Is it warmer in Tokyo or in 北京?"
    assert len(ran.outputs) == 1
    assert "<strong>晴天</strong>" in ran.html and "scripted, not a model" in ran.html
    assert kernel.value("[c.output for c in turn.calls]") == ["checking Tokyo\n", "checking 北京\n"]
    assert "Is it warmer" in kernel.ok("%chat").text
    assert "晴天" in kernel.ok("%chat --show 1").html and "晴天" in kernel.ok("turn").html


def test_a_tools_cell_is_ordinary_code(kernel, provider):
    failed = kernel.run('%%tools\ndef f(): ...\n\nraise ValueError("bo" + "om")')
    assert failed.status == "error" and "-> 4 raise" in failed.error and "boom" in failed.error
    assert kernel.run("%%tools\ndef f(:").status == "error"
    assert kernel.value("len(current_chat().tools)") == 0
    kernel.ok("from __future__ import annotations")
    mixed = kernel.ok(
        "%%tools\n%pwd\ndef good(n: int):\n    return 1 / n\ndef bad(p: Nope): ...\n6 * 7"
    )
    assert "parameter p" in mixed.text and mixed.outputs[-1]["data"]["text/plain"] == "42"
    provider.add(call("good", n=0), "ok")
    assert "line 4, in good\n    return 1 / n" in kernel.ok("%%ask\n?").turn.calls[0].traceback


def test_the_tools_line(kernel):
    kernel.ok("def a(n: int): ...\ndef 天气(): ...\nimport textwrap")
    assert "timeout 2 s" in kernel.ok("%tools add a，天气 textwrap.dedent —Timeout ２").text
    sent = json.loads(kernel.ok("%tools schema a --protocol Messages").text)
    assert sent["input_schema"]["required"] == ["n"]
    kernel.ok("%tools remove a")
    assert kernel.value("current_chat().tools.names()") == ["天气", "dedent"]


def test_mistakes_get_one_line_with_a_suggestion(kernel, provider):
    kernel.ok(WEATHER + "sales = 1")
    for source, words in {
        "%%ask --max-round 3\n?": "Did you mean --max-rounds?",
        "%%ask --tools get_wether\n?": "Did you mean get_weather?",
        "%%ask gpt-5.5\n?": "lines below",
        "%%ask\n{{sale}}": "not defined. Did you mean sales?",
        "%%ask --schema Nope\n?": "Nope is not defined",
        "%%ask -o 1x\n?": "variable's name",
        "%tools ad x": "Did you mean add?",
        "%tools add sales": "not a function",
        "%%tools --serial --parallel\npass": "not allowed with",
        '%chat --system "be brief': "never closed",
        "%chat reset": "Did you mean %chat --reset?",
        "%chat --show 9": "0 turns",
        "%chat --resume": "--resume PATH",
    }.items():
        ran = kernel.run(source)
        assert ran.status == "error" and words in ran.error and "\n" not in ran.error, source
    assert provider.requests == []


def test_the_question_is_sent_as_typed(kernel, provider):
    question = (
        'Explain {"a": 1} {k: v for k in d} {100} $HOME {{a b}} \\n?\n>>> 1 + 1\n... 2\n  %ls'
    )
    kernel.ok("city, 销量, d = 'Oslo', [1, 2], 1")
    provider.add("a", "b", "c")
    kernel.ok('%chat --system "Costs $d {d}"')
    kernel.ok(f"%%ask\n{question}\n")
    kernel.ok("%%ask\r\n>>> In {{city}}: {{ 销量 }} and \\{{city}}\r\nok")
    kernel.ok("current_chat = __import__('nbtools').current_chat; current_chat().ask('{{city}}')")
    assert [r.question for r in provider.requests] == [
        question,
        "销量: [1, 2]\n\n>>> In Oslo: 销量 and {{city}}\nok",
        "{{city}}",
    ]
    assert provider.requests[0].body["messages"][0]["content"] == "Costs $d {d}"


def test_ask_flags_and_config(kernel, provider):
    kernel.ok(
        WEATHER + "from typing import TypedDict\nclass Person(TypedDict):\n  name: str\n  age: int"
    )
    kernel.ok("%config NBTools.temperature = 0.5")
    provider.add("a", call("Person", name="张三", age=30), "c")
    kernel.ok("%%ask --model claude-x --tools bare --choice NONE\nfirst")
    kernel.ok("%%ask --schema Person --new -o t\n我叫张三，30 岁")
    kernel.ok("%%ask\nthird")
    first, second, third = provider.requests
    assert (first.protocol, first.tools, first.choice) == ("messages", ["bare"], "none")
    assert (third.protocol, third.body["temperature"]) == ("chat", 0.5)
    assert b"first" not in second.raw + third.raw and "张三".encode() in third.raw
    assert kernel.value("t.value") == {"name": "张三", "age": 30}


def test_a_failed_turn_fails_its_cell(kernel, provider):
    provider.add(Failure(400, "no good"))
    ran = kernel.run("%%ask\n?")
    assert (ran.status, ran.turn.status) == ("error", "failed")
    assert ran.error.startswith("RequestError") and "no good" in ran.error


def test_loading_reloading_and_unloading(tmp_path, provider):
    heavy = "{'httpx', 'pydantic', 'ipywidgets', 'nbformat', 'markdown_it'} & set(__import__('sys').modules)"
    with Kernel(tmp_path) as kernel:
        assert kernel.ok(f"%load_ext nbtools\nprint({heavy})").text == "set()\n"
        assert "%chat local" in kernel.run("%%ask\n?").error
        kernel.ok(
            f"import os; os.environ.update(NBTOOLS_MODEL='m', OPENAI_BASE_URL='{provider.url}', OPENAI_API_KEY='k')"
        )
        provider.add("a", "b")
        kernel.ok("%%ask\n?")
        kernel.ok("%reload_ext nbtools")
        kernel.ok("%%ask\n?")
        assert kernel.value("len(current_chat().turns)") == 2
        kernel.ok("%unload_ext nbtools")
        assert kernel.run("%chat").status == "error"


def test_approval_through_input(kernel, provider):
    kernel.ok("%config NBTools.widget = False")
    kernel.ok("%%tools --confirm\ndef drop(table: str, force: bool = False): return 'gone'")
    provider.add(
        [call("drop", table=name) for name in ("a\u202e", "b", "c")],
        "ok",
        call("drop", table="d"),
        "ok",
    )
    ran = kernel.ok("%%ask\n?", answers=[" Ｙ ", "", "太危险"])
    assert "drop(table='a\\u202e', force=False)" in ran.prompts[0]["prompt"]
    assert [c.status for c in ran.turn.calls] == ["ok", "denied", "denied"]
    assert "太危险" in provider.requests[1].results[2]
    assert kernel.ok("%%ask\nno stdin").turn.calls[0].status == "denied"


def test_a_key_is_asked_for_with_a_hidden_prompt(kernel):
    with Provider(key="made-up-value", default="hi") as guarded:
        kernel.ok(f"%chat --base-url {guarded.url}")
        ran = kernel.ok("%%ask\n?", answers=["made-up-value "])
    assert ran.prompts[0]["password"] and ran.turn.text == "hi"
    assert "made-up-value" not in str(ran.messages)


def test_displays_and_figures_land_in_their_own_row(kernel, provider):
    kernel.ok("import time, matplotlib.pyplot as plt\nfrom IPython.display import HTML")
    kernel.ok(
        "%%tools --parallel\ndef show(n: int):\n  time.sleep(.05); display(HTML(f'<i>own {n}</i>')); print(n)"
    )
    kernel.ok(
        "%%tools\ndef shown(): plt.plot([1]); plt.show()\ndef left(): plt.plot([2])\n"
        "def both():\n  f = plt.figure(); plt.plot([3]); plt.show(); return f\n"
        "def twice():\n  f = plt.figure(); plt.plot([4]); display(f)\n"
        "def two():\n  plt.plot([5]); plt.show(); f = plt.figure(); plt.plot([6]); plt.close(f); return f"
    )
    shows = [call("show", n=n) for n in range(8)]
    plots = [call(name) for name in ("shown", "left", "both", "twice", "two")]
    provider.add(shows + plots, "ok")
    ran = kernel.ok("%%ask -o t\n?")
    assert len(ran.outputs) == 1 and ran.html.count("<img") == 6
    assert kernel.value("[(c.output, c.live.displays[0]['text/html']) for c in t.calls[:8]]") == [
        (f"{n}\n", f"<i>own {n}</i>") for n in range(8)
    ]
    assert [len(c.images) for c in ran.turn.calls[8:]] == [1, 1, 1, 1, 2]
    assert kernel.ok("print('back')").text == "back\n"


def test_an_analysts_notebook(kernel, provider):
    kernel.ok("""
import sqlite3, numpy as np, pandas as pd
con = sqlite3.connect(":memory:")
sales = pd.DataFrame({"day": np.arange(1_000_000) % 365, "region": np.tile(["EU", "华东"], 500_000), "revenue": np.linspace(0, 9, 1_000_000)})
sales.to_sql("sales", con, index=False)""")
    kernel.ok("""%%tools
def query(sql: str) -> pd.DataFrame: return pd.read_sql(sql, con)
def keep(df: pd.DataFrame, column: str, value: str): return df[df[column] == value]
def plot(df, x, y): df.groupby(x)[y].sum().plot()
def margin(df: pd.DataFrame): return df["cost"].sum()""")
    provider.add(
        call("query", sql="select * from sales"),
        call("keep", df="query_1", column="region", value="华东"),
        [call("plot", df="keep_1", x="day", y="revenue"), call("margin", df="sales")],
        "Flat.",
    )
    turn = kernel.ok("%%ask\nPlot 华东 from the database, and the margin of {{sales}}.").turn
    assert [c.status for c in turn.calls] == ["ok", "ok", "ok", "error"]
    assert (
        "500,000 rows" in turn.calls[1].content
        and "1,000,000 rows" in provider.requests[0].question
    )
    (image,) = turn.calls[2].images
    assert len(provider.requests[-1].raw) - len(image.data) < 30_000
    assert provider.refusals == []


def test_a_stuck_tool_does_not_hold_up_shutdown(kernel, provider):
    kernel.ok("%%tools --timeout 0.1\nimport time\ndef stuck(): time.sleep(600)")
    provider.add([call("stuck")] * 2, "ok")
    assert "may still be running" in kernel.ok("%%ask\n?").html
    process = kernel.manager.provisioner.process
    kernel.client.shutdown()
    assert process.wait(30) == 0


def test_map_shows_one_progress_bar(kernel, provider):
    provider.add(*["ok"] * 9, Failure(400))
    ran = kernel.ok("import nbtools; turns = nbtools.current_chat().map(['?'] * 10)")
    assert len(ran.outputs) == 1 and "<progress" in ran.html and "10 of 10 · 1 failed" in ran.text


def test_help_and_completion(kernel):
    kernel.ok(WEATHER)
    for magic in ("%chat", "%%ask", "%%tools"):
        reply = kernel.client.inspect(magic, reply=True)
        assert magic in reply["content"]["data"]["text/plain"].partition("Docstring")[2][:120]
    for line, expected in {
        "%%ask --max": "--max-rounds",
        "%%ask --tools bare,get_": "get_weather",
        "%chat deep": "deepseek/",
        "%chat local/smollm2-1.": "local/smollm2-1.7b",
        "%chat --base-": "--base-url",
        "%chat --protocol me": "messages",
        "%tools remove get": "get_weather",
        "%tools sch": "schema",
        "%%tools --con": "--confirm",
    }.items():
        found = kernel.client.complete(line, reply=True)["content"]
        completed = [line[: found["cursor_start"]] + match for match in found["matches"]]
        endings = (f" {expected}", f",{expected}")
        assert any(text.endswith(endings) for text in completed), (line, found)


def test_terminal_ipython(provider, tmp_path):
    provider.add(Reply(calls=[call("now"), call("天")], delay=0.2), "It is \x1b[2Jnoon.")
    cells = [
        "%load_ext nbtools",
        f"%chat m --base-url {provider.url}",
        "%%tools\nasync def now(): return '12:00'",
        "%%ask\n几点了？",
    ]
    script = f"for cell in {cells!r}: get_ipython().run_cell(cell).raise_error()"
    ipython = [sys.executable, "-m", "IPython", "--ipython-dir", tmp_path, "--colors=nocolor"]
    command = [*ipython, "-c", script]
    out = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)
    assert all(
        part in out
        for part in ("Round 1", "✓   1 now()", "12:00", "!   2 天()", "2 rounds", "noon.")
    )
    assert "<div" not in out and "\x1b[2J" not in out


@pytest.mark.parametrize("asking", ["map(['a', 'b'], concurrency=1)", "ask('a')"])
def test_an_interrupt_of_python_code_is_one_line(kernel, provider, asking):
    def interrupt(_):
        kernel.manager.interrupt_kernel()
        return Reply("Hal", stall=True)

    provider.add(interrupt)
    chat = f"from nbtools import Chat\nChat('m', base_url={provider.url!r})"
    ran = kernel.run(f"{chat}.{asking}")
    assert ran.error.startswith("KeyboardInterrupt") and "\n" not in ran.error
