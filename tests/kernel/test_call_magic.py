"""%call and %debug, in a real kernel and in a terminal."""

import subprocess
import sys
from pathlib import Path

from kernels import Kernel

from nbtools.testing import call

TOOLS = """%%tools
def echo(city: str, n: int = 1, ids: list[int] = [], flag: bool = False, zip: str = "",
         note: str | None = "x", extra=None):
    return dict(locals())

def divide(n: int):
    half = n // 2
    return 1 / (half - half)

async def later(n: int):
    triple = n * 3
    raise ValueError("no")
"""
TYPED = {
    "city=Oslo": ("city", "Oslo"),
    'city="New York" n=3': ("city", "New York"),
    "city=New York, n=3": ("city", "New York"),
    "city = O'Brien  # a comment": ("city", "O'Brien"),
    "city＝北京，n＝３": ("n", 3),
    "city=“北京 市”": ("city", "北京 市"),
    "city=why?": ("city", "why?"),
    "city=true": ("city", "true"),
    "city=__import__('os').getpid()": ("city", "__import__('os').getpid()"),
    r'city="a\nb"': ("city", "a\nb"),
    r"city=C:\new": ("city", "C:\\new"),
    "ids=[1, 2] n=3": ("ids", [1, 2]),
    "ids=【1，2】": ("ids", [1, 2]),
    "ids={{numbers}}": ("ids", [4, 5]),
    "n={{numbers[0]}}": ("n", 4),
    "flag=true": ("flag", True),
    "flag=True": ("flag", True),
    "zip=01234": ("zip", "01234"),
    "zip=1.50": ("zip", "1.50"),
    "zip=None": ("zip", "None"),
    "note=None": ("note", None),
    "extra=01234": ("extra", "01234"),
    "extra={'a b=': [1.5, None]}": ("extra", {"a b=": [1.5, None]}),
    'extra="3"': ("extra", "3"),
    "--drop n": ("n", 1),
    "—rerun": ("n", 2),
}


def test_showing_and_running_again(kernel, provider):
    kernel.ok(TOOLS)
    kernel.ok("numbers = [4, 5]")
    provider.add(call("echo", {"city": "x" * 3000, "n": 2}), "Done.")
    turn = kernel.ok("%%ask\nGo").turn
    for line in ["%call", "%call 1", "％Call 1.1", "%%call -1.1", f"%call {turn.tag}.1"]:
        assert kernel.ok(line).html.count("x" * 3000) == 2
    for typed, (key, value) in TYPED.items():
        ran = kernel.ok(f"%call 1 {typed}")
        assert "Before" in ran.html
        assert kernel.value(f"_.value[{key!r}]") == value, typed
    for typed, words in {
        "2": "has 1 call",
        "1 city=": "no value",
        '1 city="a': "do not close",
        "1 n=1 n=2": "twice",
        "1 Oslo": "key=value",
        "1 --debgu": "--debug",
        "1 --debug": "raised no error",
        "1 n={{nothing}}": "nothing",
    }.items():
        assert words in kernel.run(f"%call {typed}").error
    assert kernel.value("len(current_chat().turns)") == 1
    reply = kernel.client.complete("%call 1 ci", reply=True, timeout=30)
    assert "city=" in reply["content"]["matches"]


def test_debugging(kernel, provider):
    kernel.ok(TOOLS)
    kernel.run("def real(mine='first'): raise KeyError\nreal()")
    provider.add(call("later", {"n": 111}), call("divide", {"n": 1554}), "Done.", "Hello.")
    asked = kernel.ok("%%ask -o turn\nGo")
    assert f"%call {asked.turn.tag}.2 --debug" in asked.html
    shown = kernel.ok("%debug", answers=["p half", "args", "q"]).text
    assert "777" in shown and "n = 1554" in shown and "divide" in shown
    assert "333" in kernel.ok("%call 1 --debug", answers=["p triple", "c"]).text
    assert "333" in kernel.ok("turn.calls[0].debug()", answers=["p triple", "q"]).text
    assert "666" in kernel.ok("%call 1 n=222 --debug", answers=["p triple", "q"]).text
    assert "no input" in kernel.run("%call 1 --debug").error
    kernel.run("real('second')")
    kernel.ok("%%ask\nHi")
    assert "'second'" in kernel.ok("%debug", answers=["p mine", "q"]).text
    assert "latest turn" in kernel.run("%call 1.1 --debug").error
    assert "--debug" not in kernel.ok("%call 1.1").html


def test_fixing_a_tool_after_a_resume(kernel, provider, tmp_path):
    kernel.ok("%%tools\ndef total(rows: list[int]):\n    return sum(rows) / 0")
    kernel.ok("rows = [1, 2]")
    provider.add(call("total", {"rows": "rows"}), "Done.")
    kernel.ok("%%ask\nAdd {{rows}}", cell="a")
    fixed = "%%tools --confirm\ndef total(rows: list[int]):\n    return sum(rows)"
    kernel.ok(fixed)
    assert "denied" in kernel.ok("%call 1 --rerun", answers=["n"]).text
    kernel.save()
    with Kernel(tmp_path) as second:
        second.ok("%load_ext nbtools\n%chat --resume saved.ipynb")
        assert "ZeroDivisionError" in second.ok("%call 1").html
        assert "saved turn" in second.run("%call 1 --debug").error
        second.ok(fixed)
        assert "was lost" in second.ok("%call 1 --rerun").text
        second.ok("rows = [10, 20]")
        assert "as it is now" in second.ok("%call 1 --rerun", answers=["y"]).text
        assert second.value("_.value") == 30


def test_an_mcp_tool(kernel, provider):
    server = Path(__file__).parents[1] / "fixtures" / "mcp_server.py"
    kernel.ok(f"%tools mcp --no-confirm {sys.executable} {server}")
    provider.add(call("add", {"a": 1, "b": 2}), "Done.")
    kernel.ok("%%ask\nGo")
    kernel.ok("%call 1 b=40")
    assert "41" in kernel.value("_.content")


def test_a_terminal(provider, tmp_path):
    provider.add(call("divide", {"n": 1554}), "Done.")
    typed = [
        "%load_ext nbtools",
        f"%chat scripted --base-url {provider.url}",
        "def divide(n: int): half = n // 2; return 1 / 0\n",
        "%tools add divide",
        "%ask Go",
        *("%debug", "p half", "q"),
        *("%call 1 n=1776 --debug", "p half", "q"),
    ]
    command = [sys.executable, "-m", "IPython", "--simple-prompt", f"--ipython-dir={tmp_path}"]
    ran = subprocess.run(command, input="\n".join(typed), capture_output=True, text=True)
    assert "777" in ran.stdout and "888" in ran.stdout and "Before" in ran.stdout, ran.stdout
