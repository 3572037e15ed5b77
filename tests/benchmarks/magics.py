"""Workloads in a real kernel: what the magics cost, and how fast they stop."""

import random
import threading
import time

import samples
from frontend import Metered, sent, used_widget
from report import ms, size


def live(bench):
    kernels = {"widget": bench.kernel(), "fallback": bench.kernel()}
    if "chatlas" in bench.names:
        kernels["chatlas"] = bench.enter_context(Metered("import chatlas"))

    def measure(case, tokens=2000):
        kernel, model = kernels[case], f"paced-{tokens}"
        if case == "chatlas":
            settings = f"model={model!r}, base_url={bench.url!r}, api_key='none'"
            kernel.ok(f"chat = chatlas.ChatOpenAICompletions({settings})")
            ran, figures = kernel.measure("chat.chat('Go.');")
            assert samples.prose(tokens) in ran.form("text/markdown")
        else:
            ran, figures = kernel.measure(f"%%ask --new --model {model}\nGo.", case == "widget")
            assert ran.turn.text == samples.prose(tokens) and samples.END in ran.html
            assert used_widget(ran) == (case == "widget")
        return figures

    for case in kernels:
        measure(case, 300)
    figures = bench.medians(measure, kernels, 3)
    title = "2,000 tokens shown live in a kernel, at 200 a second"
    for case in "widget", "fallback":
        for key, label, unit, factor in ("bytes", "iopub", size, 50), ("cpu", "CPU", ms, 4):
            values = {"nbtools": figures[case][key]}
            values |= {"chatlas": figures["chatlas"][key]} if "chatlas" in figures else {}
            target = f"{factor}x less than chatlas", "chatlas", factor
            bench.report.compared(title, f"With the {case}: {label}", values, unit, target)


def load_ext(bench):
    def measure(_):
        with Metered("pass") as kernel:
            empty, load = (kernel.measure(cell)[1] for cell in ("pass", "%load_ext nbtools"))
            cells = f"%chat rounds-1 --base-url {bench.url}", f"%%tools\n{samples.lookups(1)}"
            rest = [kernel.measure(cell) for cell in (*cells, "%%ask\nGo.")]
            assert rest[-1][0].turn.text == "1 rounds"
        first = sum(figures["wall"] for _, figures in rest)
        return {"load": load["wall"] - empty["wall"], "first": first}

    [figures] = bench.medians(measure, [None], 5).values()
    bench.report.bounded("`%load_ext nbtools`, over an empty cell", figures["load"], ms, 0.02)
    bench.report.bounded("Then the first `%chat`, `%%tools` and `%%ask`", figures["first"], ms)


def ask_overhead(bench):
    kernel = bench.kernel(
        f"%%tools\n{samples.lookups(1)}",
        "%chat rounds-1",
        "import nbtools; chat = nbtools.current_chat()",
    )

    def measure(cell):
        kernel.ok("chat.reset()")
        figures = kernel.measure(cell)[1]
        assert kernel.value("[turn.text for turn in chat.turns]") == ["1 rounds"]
        return figures

    cells = "%%ask\nGo.", "turn = chat.ask('Go.')"
    for cell in cells:
        measure(cell)
    magic, plain = (each["wall"] for each in bench.medians(measure, cells, 21).values())
    label = "What `%%ask` adds to `Chat.ask`, in a turn with one call"
    bench.report.bounded(label, magic - plain, ms, 0.015)


_SLEEPERS = {
    "in a sync tool": "import time\ndef fetch(n: int):\n    time.sleep(n)",
    "in an async tool": "import asyncio\nasync def fetch(n: int):\n    await asyncio.sleep(n)",
}


def interrupt(bench):
    kernel, moments = bench.kernel(), random.Random(0)
    models = {"while streaming": "paced-2000", "in a retry wait": "overloaded-20"}
    models |= dict.fromkeys(_SLEEPERS, "fetch-20")
    delays = {case: [] for case in models}

    def measure(case):
        if case in _SLEEPERS:
            kernel.ok(f"%%tools\n{_SLEEPERS[case]}")
        pressed = []

        def press():
            pressed.append(time.time())
            kernel.manager.interrupt_kernel()

        timer = threading.Timer(moments.uniform(0.4, 0.7), press)
        timer.start()
        try:
            ran = kernel.attend(f"%%ask --new --model {models[case]}\nGo.")
        finally:
            timer.cancel()
            timer.join()
        assert ran.status == "error" and ran.turn.status == "interrupted", ran.error
        last = ran.turn.rounds[-1]
        assert [call.status for call in last.calls] == ["interrupted"] * (case in _SLEEPERS)
        assert last.retries if case == "in a retry wait" else last.first_token
        delays[case].append(sent(ran.messages[-1]) - pressed[0])
        return {}

    bench.medians(measure, models, 5)
    for case, each in delays.items():
        label = f"Interrupt to idle {case}, the slowest of {len(each)}"
        bench.report.bounded(label, max(each), ms, 0.2)


WORKLOADS = [live, load_ext, ask_overhead, interrupt]
