"""How long a long answer keeps the user waiting after its last token."""

import functools

import samples
from report import ms, size

# The view is closed as soon as the reply is whole, and draws, saves and sends the final page.
TIME_THE_ENDING = """
import time
from nbtools.frontend.live.kernel import KernelView

def timed_close(view, *arguments, close=KernelView.close):
    global ending
    began = time.process_time()
    close(view, *arguments)
    ending = time.process_time() - began

KernelView.close = timed_close
"""


def last_token(bench):
    def measure(script, widget, tokens):
        # A new kernel remembers none of the text from an earlier run.
        kernel = bench.kernel(TIME_THE_ENDING, "%%ask --model paced-200\nGo.")
        ran, _ = kernel.measure(f"%%ask --new --model {script}-{tokens}\nGo.", widget)
        assert ran.turn.text == samples.prose(tokens) and samples.END in ran.html
        return {"cpu": float(kernel.ok("ending").text), "html": len(ran.html)}

    for label, script, widget in (
        ("5,000 a second, widget", "brisk", True),
        ("5,000 a second, plain updates", "brisk", False),
        ("unpaced", "chunks", True),
    ):
        figures = bench.medians(functools.partial(measure, script, widget), (10_000, 100_000), 1)
        bench.report.scaled(f"Tokens of Markdown, {label}: CPU after the last", figures, "cpu", ms)
    bench.report.scaled("Tokens of Markdown: saved HTML", figures, "html", size)


WORKLOADS = [last_token]
