"""Workloads in a real kernel, at their usual size and ten times that."""

import functools
import json

import samples
from frontend import used_widget
from report import ms, number, size

from nbtools.record import saved


def tools_magic(bench):
    kernel = bench.kernel("import nbtools")

    def measure(count):
        kernel.ok("nbtools.current_chat().tools.clear()")
        figures = kernel.measure(f"%%tools\n{samples.varied(count)}")[1]
        assert kernel.ok("%%ask --new --model offered\nGo.").turn.text == f"{count} tools"
        return figures

    measure(10)
    bench.report.scaled(
        "Tools in one `%%tools`", bench.medians(measure, (100, 1000), 3), "wall", ms
    )


def markdown(bench):
    kernel = bench.kernel()

    def measure(script, text, tokens):
        ran, figures = kernel.measure(f"%%ask --new --model {script}-{tokens}\nGo.")
        assert ran.turn.text == text(tokens) and samples.END in ran.html
        return figures

    measure("paced", samples.prose, 200)
    for label, script, text, usual in (
        ("Tokens of Markdown through `%%ask`, unpaced", "chunks", samples.prose, 10_000),
        ("Tokens in one code block, 5,000 a second", "block", samples.code, 2000),
    ):
        figures = bench.medians(functools.partial(measure, script, text), (usual, usual * 10), 3)
        bench.report.scaled(f"{label}: CPU", figures, "cpu", ms)
        bench.report.scaled(f"{label}: iopub", figures, "bytes", size)


def busy_turn(bench):
    kernel = bench.kernel(
        '%%tools\ndef square(n: int) -> str:\n    """Square it."""\n    return f"{n} gives {n * n}"'
    )

    def measure(widget, calls):
        cell = f"%%ask --new --model busy-{calls} --max-rounds {calls}\nGo."
        ran, figures = kernel.measure(cell, widget)
        turn = ran.turn
        assert [call.status for call in turn.calls] == ["ok"] * calls
        assert turn.text == samples.prose(20 * calls) and samples.END in ran.html
        assert calls < 1000 or used_widget(ran) == widget
        return figures

    measure(True, 100)
    for case in "widget", "fallback":
        figures = bench.medians(functools.partial(measure, case == "widget"), (100, 1000), 3)
        label = f"Calls in a turn, with 20 tokens for each; {case}"
        bench.report.scaled(f"{label}: iopub", figures, "bytes", size, limit=1.5e6)
        bench.report.scaled(f"{label}: CPU", figures, "cpu", ms)
        bench.report.scaled(f"{label}: messages", figures, "messages", number)
        # Jupyter Server drops messages beyond 1,000 a second.
        bench.report.scaled(f"{label}: most in a second", figures, "rate", number, limit=1000)


def resume(bench):
    kernel = bench.kernel(f"%%tools\n{samples.lookups(1)}", "%chat rounds-1")
    stored = {}
    for count in range(1, 501):
        kernel.ok(f"%%ask\nQuestion {count}.", cell=f"cell{count}")
        if count in (50, 500):
            outputs = [output for ran in kernel.cells.values() for output in ran.outputs]
            stored[count] = {
                "records": sum(len(json.dumps(output.data[saved.MIME])) for output in outputs),
                "file": kernel.save(f"{count}.ipynb").stat().st_size,
            }

    def measure(count):
        kernel.ok("%chat --reset")
        figures = kernel.measure(f"%chat --resume {count}.ipynb")[1]
        ran, following = kernel.measure("%%ask\nAnd next?")
        assert ran.turn.text == "1 rounds"
        assert kernel.value("len(current_chat().turns)") == count + 1
        return figures | stored[count] | {"next": following["wall"]}

    measure(50)
    figures = bench.medians(measure, stored, 5)
    for label, key, unit in (
        ("`%chat --resume`", "wall", ms),
        ("the next `%%ask`", "next", ms),
        ("their records", "records", size),
        ("the notebook", "file", size),
    ):
        bench.report.scaled(f"Saved turns with a 1 kB result: {label}", figures, key, unit)


# Built without large temporaries, which would raise the peak and pass for a copy.
_COLUMNS = "{'id': numpy.arange(n), 'x': numpy.arange(float(n)), 'y': numpy.ones(n)}"
_LARGE = {
    "Rows of a pandas result": (
        "numpy, pandas",
        f"pandas.DataFrame({_COLUMNS}, copy=False)",
        10**6,
    ),
    "Rows of a polars result": ("numpy, polars", f"polars.DataFrame({_COLUMNS})", 10**6),
    "Bytes of a string result": ("sys", "'some text\\n' * (n // 10)", 10**8),
}
_MEMORY = """import psutil, resource, sys
def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit"""


def _fetch(kernel, n):
    ran, figures = kernel.measure(f"%%ask --new --model fetch-{n}\nGo.")
    [call] = ran.turn.calls
    assert call.status == "ok" and ran.turn.text == f"{len(call.content)} characters"
    assert kernel.value(f"current_chat().turns[-1].calls[0].value is data[{n}]")
    return figures


def large_results(bench):
    for label, (modules, make, usual) in _LARGE.items():
        sizes = usual, usual * 10
        kernel = bench.kernel(
            f"import {modules}\ndata = {{n: {make} for n in {(10_000, *sizes)}}}",
            "%%tools\ndef fetch(n: int):\n    return data[n]",
            _MEMORY,
        )
        _fetch(kernel, 10_000)
        before = kernel.value("psutil.Process().memory_info().rss")
        figures = bench.medians(functools.partial(_fetch, kernel), sizes, 5)
        bench.report.scaled(f"{label}: the whole `%%ask`", figures, "wall", ms, limit=0.3)
        # A copy of even one column would take 80 MB.
        added = max(kernel.value("peak()") - before, 0)
        bench.report.bounded(f"{label}, {sizes[1]:,}: peak memory added", added, size, 20e6)
        kernel.ok("del data; current_chat().reset()")


# Frames of `n` cells. Five million is the most that is always profiled exactly.
_WORDS = "numpy.array(['华东', '华北', 'south', None])[numpy.arange(n) % 4]"
_TIMES = "pandas.date_range('2000', periods=n // 5, freq='s')"
_PROFILED = {
    "100 columns of floats": "pandas.DataFrame(numpy.ones((n // 100, 100)))",
    "10,000 columns of floats": "pandas.DataFrame(numpy.ones((n // 10_000, 10_000)))",
    "text with few levels": f"pandas.Series({_WORDS}, dtype=object)",
    "text with few levels, in polars": f"polars.Series({_WORDS}.tolist())",
    "text that is all different": "pandas.Series([f'订单{i}' for i in range(n)], dtype=object)",
    "Decimals, in two columns": (
        "pandas.DataFrame(dict.fromkeys('ab', [decimal.Decimal(i) for i in range(n // 2)]))"
    ),
    "mixed Python types, in two columns": (
        "pandas.DataFrame(dict.fromkeys('ab', [1, 'x', None, 2.5] * (n // 8)))"
    ),
    "a category": f"pandas.Series({_WORDS}, dtype='category')",
    "times in a MultiIndex": (
        f"pandas.Series(1.0, pandas.MultiIndex.from_product([{_TIMES}, list('abcde')]))"
    ),
    "large dicts": "pandas.Series([dict.fromkeys(range(100_000))] * (n // 100))",
}


def profiles(bench):
    sizes = 500_000, 5_000_000
    kernel = bench.kernel(
        "import decimal, numpy, pandas, polars", "%%tools\ndef fetch(n: int):\n    return data[n]"
    )
    for label, make in _PROFILED.items():
        kernel.ok(f"data = {{n: {make} for n in {sizes}}}")
        _fetch(kernel, sizes[0])
        figures = bench.medians(functools.partial(_fetch, kernel), sizes, 3)
        bench.report.scaled(f"Cells in a profile, {label}", figures, "wall", ms, limit=0.3)
        kernel.ok("del data; current_chat().reset()")


WORKLOADS = [tools_magic, markdown, busy_turn, resume, large_results, profiles]
