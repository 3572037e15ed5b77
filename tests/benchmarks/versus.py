"""Workloads that set nbtools beside the other clients, outside a kernel."""

from clients import LOOPS
from report import ms
from worker import Worker

_MAIN, _WIDE = "Streaming over Chat Completions", "Other protocols, async and many tools"


def _add(bench, title, label, figures, target):
    walls = {name: each["wall"] for name, each in figures.items()}
    more = {"Provider's CPU": ms(figures["nbtools"]["provider"])}
    bench.report.compared(title, label, walls, ms, target, more)


def _race(bench, names, script, warm, size, repeats, *how):
    for name in names:
        bench.job("turn", name, script, warm, *how)
    return bench.medians(lambda name: bench.job("turn", name, script, size, *how), names, repeats)


def cold(bench):
    def measure(name):
        with Worker() as worker:
            return bench.job("cold", name, worker=worker)

    label = "Import to first answer with one call, IPython already loaded"
    figures = bench.medians(measure, bench.names, 5)
    _add(bench, _MAIN, label, figures, ("3x faster than chatlas", "chatlas", 3))


def rounds(bench):
    figures = _race(bench, bench.names, "rounds", 20, 50, 7)
    target = "2x faster than chatlas", "chatlas", 2
    _add(bench, _MAIN, "50 rounds, 20 tools, 1 kB results", figures, target)


def chunks(bench):
    figures = _race(bench, bench.names, "chunks", 200, 20_000, 5)
    target = "3x faster than chatlas", "chatlas", 3
    _add(bench, _MAIN, "An answer of 20,000 chunks", figures, target)


def parallel(bench):
    figures = _race(bench, bench.names, "waits", 2, 16, 3)
    target = "within 5% of bare httpx", "Bare httpx", 1 / 1.05
    _add(bench, _MAIN, "16 calls of 250 ms in one reply", figures, target)


def _wide(bench, label, protocol, asynchronous=False):
    names = [name for name in bench.names if protocol == "chat" or name not in LOOPS]
    for script, warm, size, repeats, factor in (
        ("rounds", 20, 50, 5, 2),
        ("chunks", 200, 20_000, 3, 3),
    ):
        figures = _race(bench, names, script, warm, size, repeats, protocol, asynchronous)
        target = f"{factor}x faster than the best peer", None, factor
        _add(bench, _WIDE, f"{size:,} {script}, {label}", figures, target)


def messages(bench):
    _wide(bench, "Messages", "messages")


def responses(bench):
    _wide(bench, "Responses", "responses")


def ask_async(bench):
    _wide(bench, "async, with async tools", "chat", asynchronous=True)


def register(bench):
    names = [name for name in bench.names if name not in LOOPS]
    for name in names:
        bench.job("register", name, 10)
    figures = bench.medians(lambda name: bench.job("register", name, 100), names, 5)
    target = "2x faster than the best peer", None, 2
    _add(bench, _WIDE, "Registering 100 tools, to the first answer", figures, target)


WORKLOADS = [cold, rounds, chunks, parallel, messages, responses, ask_async, register]
