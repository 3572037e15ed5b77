"""The `python` tool under the magics: the prompt, Interrupt, re-runs and replay."""

from kernels import Kernel

from nbtools.testing import call

SETUP = "%tools use python read\nimport pandas as pd\ndf = pd.DataFrame({'x': [1, 2]})\nn = 'mine'"
PLOT = (
    "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot(df.x)\nplt.show()\ndisplay(df)"
)


def code(source):
    return call("python", code=source)


def test_the_prompt_reruns_and_replay(kernel, provider, tmp_path):
    kernel.ok("%config NBTools.widget = False")
    kernel.ok(SETUP)
    provider.add(code("n = 1\ndf['x'] *= 2"), code(PLOT), "ok")
    first = kernel.ok("%%ask\n{{df}}", "A", answers=["Ａ"])
    (prompt,) = first.prompts
    assert (
        "  │ n = 1\n  │ df['x'] *= 2\nAllow this call? [y/N, a for all python" in prompt["prompt"]
    )
    assert len(first.turn.calls[1].images) == 1 and "2 rows" in first.turn.calls[1].content

    for _ in range(2):
        provider.add(code("df['x'] += n\nprint(df.x.sum())\nexit()"), "ok")
        assert kernel.ok("%%ask\nMore", "B", answers=["y"]).turn.calls[0].content == "8"
    assert kernel.value("(n, df.x.tolist())") == ("mine", [1, 2])

    kernel.ok("df = df.head(1)")
    provider.add(code("len(df)"), "ok")
    assert "given another value" in kernel.ok("%%ask\nAgain", "C").turn.calls[0].content
    kernel.save()

    with Kernel(tmp_path) as fresh:
        fresh.ok("%load_ext nbtools\n%chat --replay saved")
        fresh.ok(SETUP + "\n%tools use python --no-confirm")
        fresh.ok("%%ask\n{{df}}", "A")
        assert fresh.ok("%%ask\nMore", "B").turn.calls[0].content == "8"
        assert fresh.ok("%%ask\nAgain", "C").turn.calls[0].status == "invalid"


def test_interrupt_and_a_workspace(kernel, provider, tmp_path):
    kernel.ok(SETUP + "\n%tools use python --no-confirm")
    provider.add(code("import os, signal\nos.kill(os.getpid(), signal.SIGINT)\nwhile True: pass"))
    assert kernel.run("%%ask\n?").turn.calls[0].status == "interrupted"

    plot = "import matplotlib.pyplot as plt; _ = plt.plot([1])"
    ran = kernel.ok(
        f"from nbtools.builtin import python\nw = python.workspace()\nw.run({plot!r})\n"
        f"w.run({PLOT!r}, df=df)\nw.run('import asyncio; await asyncio.sleep(0, 77)')"
    )
    assert sum("image/png" in output.get("data", {}) for output in ran.outputs) == 2
    assert "77" in ran.text
